import bz2
import gzip
import io
import struct
import tracemalloc
import zlib

import numpy as np
import pydicom
import pytest
from pydicom import uid

from groundglass.imaging.dicom import decoder_process
from groundglass.imaging.files import Spool
from groundglass.settings import Settings
from groundglass.web import create_app
from tests.containers import deflate64_zipped, tarred
from tests.encodings import ENCODERS, enhanced, in_syntax
from tests.phantom import chest, dataset, encoded, named, picture, volume, zipped
from tests.support import form

ITEM = dataset(chest())
SMALL = {
    "max_upload_bytes": 900_000,
    "max_unpacked_bytes": 2_500_000,
    "max_files": 12,
    "max_frames": 5,
    "max_pixels": 70_000,
}


@pytest.fixture(scope="module")
def strict():
    return create_app(Settings(**SMALL))


def nested(depth):
    return {"a.zip": zipped(nested(depth - 1))} if depth else {"a.dcm": encoded(ITEM)}


def png_claiming(side):
    png = picture(np.zeros((8, 8), np.uint8))
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


PAST = {
    "bytes": ("MAX_UPLOAD_BYTES", lambda: {"a": bytes(1_000_000)}),
    "unpacked bytes": ("MAX_UNPACKED_BYTES", lambda: {"a.zip": zipped({"a": bytes(3_000_000)})}),
    "a tar bomb": ("MAX_UNPACKED_BYTES", lambda: {"a": tarred({"a": bytes(3_000_000)}, "gz")}),
    "a gzip bomb": ("MAX_UNPACKED_BYTES", lambda: {"a": gzip.compress(encoded(ITEM) + bytes(3_000_000))}),
    "a bzip2 bomb": ("MAX_UNPACKED_BYTES", lambda: {"a": bz2.compress(encoded(ITEM) + bytes(3_000_000))}),
    "a Deflate64 bomb": ("MAX_UNPACKED_BYTES", lambda: {"a": deflate64_zipped({"a": bytes(3_000_000)})}),
    "files in a tar": ("MAX_FILES", lambda: {"a": tarred({str(i): b"x" for i in range(13)})}),
    "nested tars": ("MAX_NESTING", lambda: {"a": tarred({"b": tarred(nested(2))})}),
    "files": ("MAX_FILES", lambda: {str(i): b"x" for i in range(13)}),
    "files in a zip": ("MAX_FILES", lambda: {"a.zip": zipped({str(i): b"x" for i in range(13)})}),
    "a vast zip directory": (
        "MAX_FILES",
        lambda: {"a.zip": zipped({"b.zip": zipped({f"{i}": b"" for i in range(21_000)})})},
    ),
    "frames": ("MAX_FRAMES", lambda: {"a": encoded(enhanced(volume(6)))}),
    "DICOM pixels": ("MAX_PIXELS", lambda: {"a": encoded(dataset(np.zeros((300, 300), np.int16)))}),
    "picture pixels": ("MAX_PIXELS", lambda: {"a": png_claiming(300)}),
    "a picture bomb": ("MAX_PIXELS", lambda: {"a": png_claiming(60_000)}),
    "a deflated bomb": (
        "MAX_PIXELS",
        lambda: {"a": in_syntax(dataset(np.zeros((900, 900), np.int16)), uid.DeflatedExplicitVRLittleEndian)},
    ),
    "nesting": ("MAX_NESTING", lambda: nested(4)),
}


@pytest.mark.parametrize("case", PAST)
def test_past_a_limit(case, strict, read):
    setting, make = PAST[case]
    answer = strict.test_client().post("/api/v1/readings", data=form(make()))
    page = strict.test_client().post("/predict", data=form(make()))
    assert answer.status_code == page.status_code == 413
    for [result] in (answer.json["readings"], read(make(), using=strict.extensions["groundglass"].reader())):
        assert result["reason"] == "limit"
        assert setting in result["message"]


def test_at_the_limits_a_study_is_read(strict):
    for files in (named(volume(5)), nested(3)):
        assert strict.test_client().post("/api/v1/readings", data=form(files)).status_code == 200


def test_the_defaults_lie_above_what_hospitals_send(read):
    defaults = Settings()
    assert defaults.max_upload_bytes >= 2**31
    assert min(defaults.max_files, defaults.max_frames) >= 5000
    large = np.kron(chest(), np.ones((8, 8), np.int16))
    assert read({"a": in_syntax(dataset(large), uid.JPEGLosslessSV1)})[0]["key_slices"][0]["width"] == 2048


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless], ids=lambda syntax: syntax.name)
@pytest.mark.parametrize(
    "claim", [{"Rows": 4000, "Columns": 4000}, {"NumberOfFrames": 15_000}], ids=["pixels", "frames"]
)
def test_a_header_that_claims_more_than_the_file_holds_costs_little(syntax, claim, read):
    liar = pydicom.dcmread(io.BytesIO(in_syntax(ITEM, syntax)))
    liar.update(claim)
    files = {"a": encoded(liar)}
    tracemalloc.start()
    [result] = read(files)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result["reason"] == "damaged"
    assert peak < 50e6


def test_a_decoder_that_crashes_costs_one_frame():
    segments_past_the_end = struct.pack("<16L", 2, 64, 2**31, *[0] * 13) + b"\x7f" * 10
    with pytest.raises(ValueError, match="could not be decoded"):
        decoder_process.decode("dicomrle", segments_past_the_end, 256, 256, "<i2")
    stream = bytes(ENCODERS[uid.JPEGLSLossless](chest()))
    assert decoder_process.decode("jpegls", stream, 256, 256, "<i2") == chest().tobytes()
    for child in decoder_process._idle:
        child.kill()
        child.wait()
    assert decoder_process.decode("jpegls", stream, 256, 256, "<i2") == chest().tobytes()


def test_the_spool_has_no_name_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with Spool() as spool:
        file = spool.file("a", "", spool.size, spool.write(b"patient"))
        assert file.open().read() == b"patient"
        assert not list(tmp_path.iterdir())
