"""The real command, over a folder of studies."""

import csv
import json
import subprocess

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
