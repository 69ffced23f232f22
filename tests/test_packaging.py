"""An installed copy works with no checkout near it."""

import json
import subprocess
import sys

import pytest
import requests

from tests.phantom import named, volume
from tests.support import ROOT, require, serving, write


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_reads_and_serves(origin, reader, tmp_path, monkeypatch):
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True)
        source = next(tmp_path.glob("*.whl"))
    else:
        require((ROOT / ".git").exists(), "this is not a git checkout")
        source = f"git+{ROOT.as_uri()}"
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.chdir(write(named(volume(7), "scan/{}"), tmp_path))

    where = "from groundglass.settings import bundled; print(bundled('model_store'))"
    assert subprocess.check_output([sys.executable, "-c", where], text=True).startswith(str(site))
    assert json.loads(subprocess.check_output([site / "bin/groundglass", "read", "scan", "--json"]))["status"] == "read"
    with serving([site / "bin/groundglass", "serve", "--port", "{port}"], tmp_path / "log", cwd=tmp_path) as (url, _):
        for path in ("", "models", "static/groundglass.css", "bootstrap/static/css/bootstrap.min.css"):
            assert requests.get(f"{url}/{path}", timeout=60).ok
    assert (site / "training/evaluation/templates/report.html").exists()
    assert "non-commercial" in next(site.glob("*.dist-info/METADATA")).read_text().partition("\n\n")[0]
