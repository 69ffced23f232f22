import json
import shutil

import pytest

from tests.pacs.peers import PLUGIN, Desk, Orthanc, Ward
from tests.support import free_port, require


@pytest.fixture
def tool():
    def find(name):
        # pynetdicom installs programs with the same names as dcmtk's.
        require(path := shutil.which(name, path="/usr/bin:/usr/sbin:/usr/local/bin"), f"{name} is not installed")
        return path

    return find


@pytest.fixture
def stopped_orthanc(tool, tmp_path):
    require(PLUGIN.exists(), "orthanc-dicomweb is not installed")
    return Orthanc(tool("Orthanc"), tmp_path / "orthanc")


@pytest.fixture
def orthanc(stopped_orthanc):
    with stopped_orthanc.running() as pacs:
        yield pacs


@pytest.fixture
def ward(sqlite_url, reader, tmp_path, stopped_orthanc):
    yield (made := Ward(sqlite_url, reader, tmp_path, stopped_orthanc.listener))
    for line in made.log.read_text().splitlines() if made.log.exists() else []:
        assert json.loads(line)["level"] != "ERROR"
        assert not any(word in line for word in ("MIDRC", "Phantom", "PH-1", "1.2.3"))


@pytest.fixture
def desk(database_url, clear, tmp_path):
    yield (made := Desk(Ward(database_url, clear, tmp_path, free_port()), clear))
    made.entity.shutdown()
