from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundglass.imaging.window import lung_window
from tests.phantom import chest, dataset, encoded, picture
from tests.support import write
from training.data.datasets import load_set
from training.data.feeds import Feed, augmented
from training.data.samples import Sample
from training.data.splits import BY_IMAGE, BY_PATIENT, Scheme, make_splits
from training.data.survey import Corpus, survey
from training.engine.batches import from_feed
from training.errors import TrainingError

INDEX = (
    "file,label,patient,split,hu_slope,hu_intercept\na/1.png,covid,p1,train,11.5,-2048\nb/2.png,non-covid,p2,test,,\n"
)


def png(number):
    return picture(np.full((20, 20), number, np.uint8))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + INDEX.replace("\n", "\r\n"),
        "sep=;\n" + INDEX.replace(",", ";").replace("11.5", "11,5"),
        INDEX.replace(",", "\t"),
        "My scans,,\n\n" + INDEX + ",,,,,\n\n",
        INDEX.replace(",", " , ").replace("/", "\\"),
        INDEX.upper().replace("A/1.PNG", "a/1.png").replace("B/2.PNG", "b/2.png").replace("HU_", "HU "),
        INDEX.replace("-2048", '"−2,048.00"').replace(",covid,", ',"COVID-19",'),
    ],
)
def test_an_index_from_a_spreadsheet(text, tmp_path):
    clean = load_set(write({"index.csv": INDEX.encode()}, tmp_path))
    assert clean[0] == Sample(tmp_path / "a/1.png", "covid", tmp_path.name, "p1", "train", rescale=(11.5, -2048))
    assert load_set(write({"index.csv": text.encode()}, tmp_path)) == clean


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (INDEX.encode("utf-16"), "CSV UTF-8"),
        (b"path,class\n", "columns file and label, or patient and label"),
        (INDEX.replace("train", "trian").encode(), "line 2: the split is 'trian'"),
        (INDEX.replace("11.5", "n/a").encode(), "line 2: hu_slope is 'n/a'"),
        (INDEX.replace("11.5", "11,5").encode(), "line 2: there are more cells"),
        (INDEX.replace("non-covid", "").encode(), "line 3: the label is empty"),
    ],
)
def test_a_wrong_index_names_the_line_and_the_fix(content, words, tmp_path):
    with pytest.raises(TrainingError, match=words):
        load_set(write({"index.csv": content}, tmp_path))


@pytest.mark.parametrize(
    "folders", [("COVID", "non-COVID"), ("CT_COVID/CT_COVID", "CT_NonCOVID/CT_NonCOVID"), ("train/pCT", "val/nCT")]
)
def test_the_original_layouts(folders, tmp_path):
    files = {f"{folder}/{i}.png": png(9 * side + i) for side, folder in enumerate(folders) for i in range(2)}
    corpus = survey([write(files | {f"{folders[0]}/.DS_Store": b"x"}, tmp_path)])
    assert [sample.label for sample in corpus.samples] == ["covid"] * 2 + ["non-covid"] * 2
    assert len(set(corpus.patients)) == 4


def test_dicom_is_windowed_as_the_app_does_it_and_names_its_patient(tmp_path):
    files = {"flu/a": encoded(dataset(chest(), PatientID="A")), "well/b": encoded(dataset(chest(0.3), PatientID="B"))}
    corpus = survey([write(files, tmp_path)], positive="Flu")
    assert [sample.patient for sample in corpus.samples] == ["A", "B"]
    assert np.array_equal(corpus.samples[0].grey(), lung_window(chest()))


def test_problems_are_reported_and_no_duplicate_crosses_a_split(tmp_path):
    files = {"train/a/1.png": png(1), "train/b/2.png": png(2), "train/a/3.png": png(3), "test/a/3.png": png(3)}
    files |= {"train/a/4.png": png(4), "train/b/4.png": png(4), "train/c/5.png": b"junk"}
    corpus = survey([write(files, tmp_path)])
    assert sorted((sample.path.name, sample.split) for sample in corpus.samples) == [
        ("1.png", "train"),
        ("2.png", "train"),
        ("3.png", "test"),
    ]
    for words in ("Duplicates across a split", "different labels", "Unreadable", "The class c is empty"):
        assert any(words in problem for problem in corpus.problems)


def test_a_set_that_is_all_test_is_an_unseen_site(tmp_path):
    rows = {"home": "1.png,covid,train\n2.png,non-covid,val", "away": "3.png,covid,test"}
    files = {f"{name}/index.csv": f"file,label,split\n{text}".encode() for name, text in rows.items()}
    files |= {"home/1.png": png(1), "home/2.png": png(2), "away/3.png": png(3)}
    corpus = survey([write(files, tmp_path)])
    assert list(corpus.sources[corpus.unseen]) == ["away"]
    with pytest.raises(TrainingError, match="never trained on"):
        survey([tmp_path / "away"])


def corpus_of(sizes, marked):
    samples = tuple(
        Sample(f"{patient}/{i}", "ab"[patient % 2], "set", str(patient), "test" if patient < marked else "")
        for patient, size in enumerate(sizes)
        for i in range(size)
    )
    return Corpus(samples, np.zeros(len(samples), bool), ("a", "b"), 0, "", ())


SIZES = st.lists(st.integers(1, 9), min_size=14, max_size=40)


@given(SIZES, st.integers(0, 4), st.booleans(), st.booleans(), st.integers(0, 99))
def test_splits_never_leak(sizes, marked, folds, balance, seed):
    corpus = corpus_of(sizes, marked)
    for split in make_splits(corpus, Scheme(0.2, 0.2, 5, folds, balance), seed):
        units = corpus.patients if split.protocol == BY_PATIENT else np.arange(len(corpus.samples))
        train, val, test = (set(units[part]) for part in (split.train, split.val, split.test))
        assert not (train & val or train & test or val & test)
        if split.exported or split.protocol == BY_PATIENT:
            assert all(corpus.samples[i].split != "test" for i in (*split.train, *split.val))


@given(SIZES, st.integers(1, 4))
def test_by_image_takes_every_row_and_is_not_exported(sizes, marked):
    corpus, scheme = corpus_of(sizes, marked), Scheme(0.2, 0.2, 2)
    first, *others = make_splits(corpus, scheme, 0)
    assert (first.protocol, first.exported) == (BY_PATIENT, True)
    for split in [*others, *make_splits(corpus, scheme, 0, [BY_IMAGE])]:
        assert not split.exported
        assert sorted([*split.train, *split.val, *split.test]) == list(range(len(corpus.samples)))


def test_with_too_few_patients_the_split_by_image_is_exported_and_sees_no_test_row():
    samples = tuple(
        Sample(Path(f"{label}{split}{i}"), label, "set", label + split, split)
        for label in "ab"
        for split in ("", "test")
        for i in range(10)
    )
    [split] = make_splits(Corpus(samples, np.zeros(40, bool), ("a", "b"), 0, "", ()), Scheme(0.2, 0.2, 1), 0)
    assert (split.protocol, split.exported) == (BY_IMAGE, True)
    assert {samples[i].split for i in (*split.train, *split.val, *split.test)} == {""}


def test_epochs_take_each_view_in_turn_and_validation_only_the_plain_one():
    feed, rows = Feed("views", (1,), 2, lambda _, views: views[:, None]), np.arange(1)
    training, validation = (from_feed(feed, rows, rows, seed) for seed in (0, None))
    assert sorted(next(training.batches(epoch, 1))[0].item() for epoch in range(3)) == [0, 1, 2]
    assert {next(validation.batches(epoch, 1))[0].item() for epoch in range(3)} == {0}


@given(SIZES, st.sampled_from([BY_IMAGE, BY_PATIENT]))
def test_five_folds_test_every_image_once(sizes, protocol):
    corpus = corpus_of(sizes, 0)
    tested = [
        i
        for split in make_splits(corpus, Scheme(0.1, 0.2, 5, folds=True), 0)
        if split.protocol == protocol
        for i in split.test
    ]
    assert sorted(tested) == list(range(len(corpus.samples)))


def test_a_view_is_computed_once_and_is_the_same_in_any_batch(tmp_path):
    asked = []
    images = np.random.default_rng(0).integers(256, size=(5, 30, 30, 1), dtype=np.uint8)
    source = augmented(
        Feed("plain", (30, 30, 1), 0, lambda indices, _: asked.extend(indices) or images[indices]), 2, seed=0
    )
    first = source.cached(tmp_path, 5).rows(np.array([3, 3, 1]), np.array([0, 2, 1]))
    again = source.cached(tmp_path, 5).rows(np.array([1, 3]), np.array([1, 2]))
    assert asked == [3, 3, 1]
    assert np.array_equal(first[0], images[3])
    assert not np.array_equal(first[1], images[3])
    assert np.array_equal(again, first[:0:-1])
    assert np.array_equal(source.rows(np.array([1]), np.array([1])), again[:1])
