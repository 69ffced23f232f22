"""The real command, over a folder of studies."""

import codecs
import csv
import errno
import json
import os
import subprocess
import zlib

import pytest
from click.testing import CliRunner

from groundglass import cli
from groundglass.reading.reader import Reader
from tests.phantom import named, volume, zipped
from tests.support import BIN, free_port, until, write

STUDIES = 30
COMMAND = [BIN / "groundglass", "read", "cohort", "--each", "--out"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, reader):
    scans = [named(volume(12, side)) for side in (None, "right", "left")]
    files = {f"cohort/{i}/{name}": content for i in range(STUDIES - 2) for name, content in scans[i % 3].items()}
    odd = {"cohort/5.zip": zipped(scans[1])[:9000], "cohort/=cmd().zip": zipped(scans[1]), "cohort/Thumbs.db": b"x"}
    return write(files | odd, tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="module")
def local(folder):
    done = subprocess.run([*COMMAND, "local.jsonl"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"{STUDIES}/{STUDIES}" in done.stderr
    return (folder / "local.jsonl").read_bytes()


def lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def test_it_carries_on_past_a_bad_study(local):
    results = [json.loads(line) for line in local.splitlines()]
    assert len({result["source"] for result in results}) == len(results) == STUDIES
    assert [result["source"] for result in results if result["status"] == "refused"] == ["cohort/5.zip"]


def test_a_killed_run_goes_on_where_it_stopped(folder, local):
    with subprocess.Popen([*COMMAND, "killed.csv"], cwd=folder, stderr=subprocess.DEVNULL) as process:
        until(lambda: lines(folder / "killed.csv") > 8)
        process.kill()
    before = lines(folder / "killed.csv")
    assert before <= STUDIES
    done = subprocess.run([*COMMAND, "killed.csv"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1
    assert f" {before - 1}/{STUDIES}" in done.stderr
    rows = list(csv.DictReader((folder / "killed.csv").read_text("utf-8-sig").splitlines()))
    results = [json.loads(line) for line in local.splitlines()]
    assert [(row["source"], row["verdict"]) for row in rows] == [(r["source"], r.get("verdict", "")) for r in results]


def test_a_cluster_that_loses_a_worker_gives_the_local_results(folder, local, cluster):
    address, workers = cluster
    with subprocess.Popen([*COMMAND, "spread.jsonl", "--cluster", address], cwd=folder) as process:
        until(lambda: lines(folder / "spread.jsonl") > 2)
        workers[0].kill()
        assert lines(folder / "spread.jsonl") < STUDIES
    assert process.returncode == 1
    assert (folder / "spread.jsonl").read_bytes() == local


def test_a_failure_is_told_and_tried_again(folder, tmp_path, monkeypatch):
    arguments = ["read", *(str(folder / "cohort" / name) for name in "012"), "--out", str(tmp_path / "out.jsonl")]
    examine = Reader.examine
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "examine", lambda *given: 1 / 0 if given[1].endswith("1") else examine(*given))
        first = CliRunner().invoke(cli.main, arguments)
    assert (first.exit_code, lines(tmp_path / "out.jsonl")) == (1, 2)
    assert "cohort/1 was not read" in first.stderr
    assert (CliRunner().invoke(cli.main, arguments).exit_code, lines(tmp_path / "out.jsonl")) == (0, 3)


@pytest.fixture
def invoke(reader, folder, monkeypatch):
    monkeypatch.setattr("groundglass.cohort.run.Reader", lambda *_, **__: reader)
    monkeypatch.chdir(folder)
    return lambda *arguments: CliRunner().invoke(cli.main, ["read", *map(str, arguments)], catch_exceptions=False)


def test_a_crash_is_not_called_wrong_usage(invoke, monkeypatch):
    monkeypatch.setattr(Reader, "examine", lambda *_: int("Doe^Jane"))
    done = invoke("cohort/0")
    assert done.exit_code == 1
    assert "crashed with ValueError" in done.stderr
    assert "invalid literal" not in done.stderr


def test_a_full_disk_stops_the_run_and_loses_nothing(invoke, tmp_path, monkeypatch):
    def sync(_):
        if lines(out) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    out = tmp_path / "out.jsonl"
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        stopped = invoke("cohort/0", "cohort/1", "cohort/2", "--out", out)
    assert stopped.exit_code == 1
    assert "No space left on device" in stopped.stderr
    assert (invoke("cohort/0", "cohort/1", "cohort/2", "--out", out).exit_code, lines(out)) == (0, 3)


def test_a_file_that_version_0_1_began_goes_on_under_its_own_columns(invoke, reader, folder, tmp_path):
    header = codecs.BOM_UTF8 + (
        b"source,patient_name,patient_id,study_date,series,status,verdict,probability,involvement_percent,coverage,"
        b"finding,operating_point,model,model_version\r\n"
    )
    row = b'"cohort/0","A","1","2020-04-01","","read","covid",0.9,9.0,"whole","Its words","balanced","default","1"\r\n'
    versions = (reader.classifiers["default"].manifest.version, reader.finder.manifest.version)
    choices = "Choices(model='default', one_study=False, series=None, operating_point=None, threshold=None)"
    journal = "".join(
        json.dumps({"key": key, "end": len(text), "checksum": zlib.crc32(text), "refused": False}) + "\n"
        for key, text in ((f"{choices} {versions} None", header), (f"{folder}/cohort/0", header + row))
    )
    write({"old.csv": header + row, "old.csv.journal": journal.encode()}, tmp_path)
    assert invoke("cohort/0", "cohort/1", "--out", tmp_path / "old.csv").exit_code == 0
    written = (tmp_path / "old.csv").read_bytes()
    assert written.startswith(header + row)
    rows = list(csv.reader(written.decode("utf-8-sig").splitlines()))
    assert [(row[0], len(row)) for row in rows] == [("source", 14), ("cohort/0", 14), ("cohort/1", 14)]


def test_links_count_apart_and_the_results_may_lie_among_the_scans(folder, tmp_path):
    for name in "ab":
        (tmp_path / name).symlink_to(folder / "cohort/0")
    for _ in range(2):
        done = CliRunner().invoke(cli.main, ["read", str(tmp_path), "--each", "--out", str(tmp_path / "out.jsonl")])
        assert (done.exit_code, lines(tmp_path / "out.jsonl")) == (0, 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--out", "a.xlsx"], ".csv or .jsonl"), (["--cluster", f"udp://127.0.0.1:{free_port()}"], "No Dask scheduler")],
    ids=["format", "address"],
)
def test_wrong_usage(folder, options, words):
    done = CliRunner().invoke(cli.main, ["read", str(folder / "cohort/0"), *options])
    assert done.exit_code == 2
    assert words in done.stderr
