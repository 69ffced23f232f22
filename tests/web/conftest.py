import pytest

from tests.stored_models import install
from tests.support import BIN, serving


@pytest.fixture(scope="module")
def url(reader, tmp_path_factory):
    """Two gunicorn workers, so that nothing can depend on meeting the same one again."""
    folder = tmp_path_factory.mktemp("server")
    install(folder / "store/always-clear")
    command = [BIN / "gunicorn", "--bind", "127.0.0.1:{port}", "--workers", "2", "app:app"]
    with serving(command, folder / "log", GROUNDGLASS_MODEL_STORE=str(folder / "store")) as (url, _):
        yield url
    assert "Traceback" not in (folder / "log").read_text()
