import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundglass.cohort.ledger import open_ledger
from groundglass.errors import ChoiceError

ROWS = {f"study-{i}": f"{i},a\n{i},b\n".encode() for i in range(4)}


def run(path, header=b"head\n", purpose="same", rows=ROWS):
    with open_ledger(path, purpose, header) as ledger:
        for key in [key for key in rows if key not in ledger.done]:
            ledger.add(key, rows[key], refused=False)
    return path.read_bytes()


@given(st.sampled_from([b"head\n", b""]), st.floats(0, 1))
def test_a_kill_at_any_byte_repeats_and_loses_nothing(tmp_path_factory, header, moment):
    path = tmp_path_factory.mktemp("ledger") / "out.csv"
    whole, journal = run(path, header), path.with_suffix(".csv.journal")
    pairs = zip(journal.read_bytes().splitlines(keepends=True), [header, *ROWS.values()], strict=True)
    writes = [(file, byte) for line, rows in pairs for file, part in ((journal, line), (path, rows)) for byte in part]
    for target in (journal, path):
        target.write_bytes(bytes(byte for file, byte in writes[: round(moment * len(writes))] if file == target))
    assert run(path, header) == whole == header + b"".join(ROWS.values())


@pytest.mark.parametrize(
    "edit", [lambda text: text + b"my note", lambda text: text.replace(b"1,a", b"1;a"), lambda text: text[:12]]
)
def test_an_edited_file_is_left_alone(edit, tmp_path):
    path = tmp_path / "out.csv"
    path.write_bytes(edited := edit(run(path)))
    with pytest.raises(ChoiceError, match="was changed"):
        run(path)
    assert path.read_bytes() == edited


def test_a_strangers_file_other_options_and_a_second_run_are_turned_away(tmp_path):
    (other := tmp_path / "mine.csv").write_text("precious")
    with pytest.raises(ChoiceError, match="not written by this command"):
        run(other)
    assert other.read_text() == "precious"
    whole = run(path := tmp_path / "out.csv")
    with pytest.raises(ChoiceError, match="other options"):
        run(path, purpose="another model")
    with open_ledger(path, "same", b""), pytest.raises(ChoiceError, match="Another run"):
        run(path)
    path.unlink()
    assert run(path, purpose="another model") == whole
