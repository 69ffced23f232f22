"""Data sets of whole studies."""

import csv
import json

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner

from groundglass import cli
from tests.phantom import chest, dataset, encoded, named, volume, zipped
from tests.support import write
from tests.training.phantom_sets import chest_with_masks, studies
from training.data.datasets import load_set
from training.data.examples import examples_of
from training.data.splits import with_splits
from training.data.survey import read_sets, survey


def predictions(tmp_path):
    with (tmp_path / "out/predictions.csv").open(encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A patient,label table beside a folder, a zip, a NIfTI file, a study of two series and one with no lung."""
    two = volume(9, SeriesNumber=2) + volume(12, "left", SeriesNumber=3, SeriesInstanceUID="1.2.3.2")
    files = named(volume(10, "right"), "folder/{}.dcm") | named(two, "two/{}.dcm")
    files |= named([dataset(chest(0), z) for z in range(3)], "neck/{}.dcm") | {"007.zip": zipped(named(volume(11)))}
    files["labels.csv"] = b"patient,label\nfolder,1\ntwo,1\nneck,0\n7,0\nnifti,0\n"
    folder = write(files, tmp_path_factory.mktemp("data") / "mixed")
    voxels = np.stack([chest(height) for height in np.linspace(0, 1, 12)]).T
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1.35, -1.35, -29, 1])), folder / "nifti.nii.gz")
    return folder


def test_evaluate_predicts_what_groundglass_read_does(train, mixed, tmp_path):
    figures, printed = train("evaluate", mixed, "--labels", "1=covid,0=non-covid")
    rows = predictions(tmp_path)
    assert sorted(row["patient"] for row in rows) == ["7", "folder", "neck", "nifti", "two"]
    for row in rows:
        result = json.loads(CliRunner().invoke(cli.main, ["read", row["file"], "--json"]).stdout)
        assert row["verdict"] == result.get("verdict", "refused")
        assert row["probability"] == str(result.get("probabilities", {}).get("covid", ""))
    assert figures["models"]["default"]["protocols"]["mixed, studies"]["images"] == 5
    assert "1 refused" in printed


def test_coded_labels_are_an_error_that_names_the_option(train, mixed):
    assert "--labels 1=covid,0=non-covid" in train("evaluate", mixed, status=2)[1]


def test_evaluate_keeps_to_the_split_asked_for(train, tmp_path):
    train("evaluate", studies(tmp_path / "set", {"train": [None], "val": ["left", None]}, 8), "--split", "val")
    assert [row["patient"] for row in predictions(tmp_path)] == ["val-0", "val-1"]


def test_slices_beyond_the_lungs_are_counted_and_a_wholly_refused_patient_stays(train, read, tmp_path):
    files = {f"{i}.dcm": encoded(dataset(chest(0.3 + i / 50, "right"), -9 * i)) for i in range(4)}
    files |= {f"neck{i}.dcm": encoded(dataset(chest(i / 50), 50, PatientID=str(i))) for i in range(2)}
    patients = dict(zip(files, "aabbac", strict=True))
    index = "file,label,patient\n" + "".join(f"{name},covid,{patient}\n" for name, patient in patients.items())
    figures, printed = train("evaluate", write(files | {"index.csv": index.encode()}, tmp_path / "mine"))
    called = [read({name: content})[0].get("verdict") == "covid" for name, content in files.items()]
    protocols = figures["models"]["default"]["protocols"]
    assert protocols["mine, slices"]["metrics"]["sensitivity"]["value"] == sum(called) / 5
    assert protocols["mine, slices"]["patients"] == 3
    assert "1 slices lie beyond the lungs" in printed
    assert "1 refused" in printed


def test_the_papers_methods_get_a_studys_slices_from_apex_to_base(tmp_path):
    corpus = survey([studies(tmp_path / "set", {"": ["left", None]}, 12)])
    assert len(set(corpus.patients)) == 2
    assert len(corpus.samples) == 8 + 9
    assert all(sample.grey().shape == (256, 256) for sample in corpus.samples)
    assert any("beyond the lungs" in problem for problem in corpus.problems)


def test_a_missing_split_is_made_by_patient(tmp_path):
    rows = "".join(f"{i}.dcm,{'covid' if i // 2 % 2 else 'non-covid'},p{i // 2}\n" for i in range(40))
    files = {f"{i}.dcm": encoded(dataset(chest(0.3 + i / 100))) for i in range(40)}
    found, _ = read_sets([write(files | {"index.csv": f"file,label,patient\n{rows}".encode()}, tmp_path)])
    dealt = {(sample.patient, sample.split) for sample in with_splits(list(found))}
    assert len(dealt) == 20
    assert {split for _, split in dealt} == {"train", "val", "test"}


def test_a_nifti_mask_lands_on_its_slices(tmp_path):
    [sample] = load_set(studies(tmp_path, {"train": [None]}, 9))
    for example, height in zip(examples_of(sample, 5), np.linspace(0, 1, 9), strict=True):
        assert np.array_equal(example.lung > 0, chest_with_masks(height)[1])
