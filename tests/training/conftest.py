import json

import numpy as np
import pytest
from click.testing import CliRunner

from groundglass.imaging.window import lung_window
from tests.phantom import chest, picture
from tests.support import write
from training import cli


def slices(count, opacity, start):
    return [picture(lung_window(chest(height, opacity))) for height in np.linspace(start, start + 0.1, count)]


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Class folders, six patients of two slices in each."""
    classes = {"COVID": slices(12, "right", 0.3), "non-COVID": slices(12, None, 0.3)}
    files = {f"{name}/{name}-{i // 2}/{i}.png": png for name, pngs in classes.items() for i, png in enumerate(pngs)}
    return write(files, tmp_path_factory.mktemp("data") / "phantoms")


@pytest.fixture(scope="session")
def elsewhere(tmp_path_factory):
    files = {f"CT_COVID/{i}.png": png for i, png in enumerate(slices(2, "left", 0.26))}
    files |= {f"CT_NonCOVID/{i}.png": png for i, png in enumerate(slices(2, None, 0.255))}
    return write(files, tmp_path_factory.mktemp("data") / "elsewhere")


@pytest.fixture
def train(store, tmp_path, monkeypatch):
    """Run the command, and give its report's figures and what it printed."""
    monkeypatch.setenv("GROUNDGLASS_PRECISION", "float32")

    def run(command, *arguments, status=0):
        out = tmp_path / "out"
        result = CliRunner().invoke(
            cli.main, [command, *map(str, arguments), "--out", str(out)], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return None if status else json.loads((out / "report.json").read_text()), result.output

    return run
