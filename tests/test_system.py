import os
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from groundglass.system import PYTHONS, objection
from tests.support import ROOT, write


@pytest.mark.parametrize(
    ("where", "words"),
    [
        (("3.14", "Linux", "x86_64", "2.41"), "Python 3.11 to 3.13"),
        (("3.9", "Darwin", "arm64", "15.1"), "Python 3.11 to 3.13"),
        (("3.12", "Darwin", "x86_64", "15.1"), "Apple silicon"),
        (("3.12", "Linux", "aarch64", "2.31"), "glibc 2.35"),
        (("3.12", "Linux", "x86_64", ""), "glibc 2.28"),
    ],
)
def test_where_it_cannot_be_installed(where, words):
    assert words in objection(*where)


def test_the_package_allows_the_same_pythons():
    allowed = SpecifierSet(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])
    assert tuple(allowed.filter(f"3.{minor}" for minor in range(20))) == PYTHONS
    assert not any(objection(python, "Darwin", "arm64", "26.0") for python in PYTHONS)
    subprocess.run([sys.executable, "-S", "-m", "groundglass.system"], cwd=ROOT, check=True)


def test_make_says_so_before_it_installs_anything(tmp_path):
    for name in ("Makefile", "requirements.txt", "pyproject.toml", "groundglass"):
        (tmp_path / name).symlink_to(ROOT / name)
    newer = write(
        {"sitecustomize.py": b"import platform; platform.python_version = lambda: '3.14.0'"}, tmp_path / "site"
    )
    command, variables = ["make", "run", f"PYTHON={sys.executable}"], os.environ | {"PYTHONPATH": str(newer)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert "this is 3.14" in done.stderr
    assert not (tmp_path / ".venv").exists()
