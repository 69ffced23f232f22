"""NIfTI, MetaImage and NRRD, written by ITK and nibabel, against the DICOM series that they were made from."""

import gzip
import itertools
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from groundglass import Reader, Volume, cli
from groundglass.errors import Refusal
from groundglass.imaging.files import Spool
from groundglass.imaging.upload import sort_upload
from groundglass.imaging.volume_files import read_mask
from groundglass.settings import Settings
from tests.containers import itk_image, itk_series, tarred, volume_files
from tests.phantom import chest, named, volume, zipped
from tests.support import contents, in_spool, numbers, write

DICOM = named(volume(9, "right"))
IMAGE = itk_series(DICOM)
VOXELS = sitk.GetArrayFromImage(IMAGE)
ORIENTATIONS = [
    "".join(letters) for axes in itertools.permutations(("RL", "AP", "SI")) for letters in itertools.product(*axes)
]


def nifti(voxels, affine=None, kind=nibabel.Nifti1Image, **fields):
    image = kind(voxels, np.diag([-1.35, -1.35, 40, 1]) if affine is None else affine)
    content = bytearray(image.to_bytes())
    header = type(image.header)(bytes(content[: image.header.sizeof_hdr]))
    for field, value in fields.items():
        header[field] = value
    return header.binaryblock + bytes(content[header.sizeof_hdr :])


@pytest.fixture(scope="module")
def clean(read):
    [reading] = read(DICOM)
    assert reading["involvement"]["right"]["opacity_ml"] > reading["involvement"]["left"]["opacity_ml"]
    return numbers(reading)


SAME = {
    **{
        f"{name}, {orientation}": lambda given=(name, packed), orientation=orientation: volume_files(
            sitk.DICOMOrient(IMAGE, orientation), *given
        )
        for name, packed, orientation in (
            ("ct.nii", False, "LPS"),
            ("ct.nii.gz", True, "SRA"),
            ("ct.hdr", False, "RAS"),
            ("ct.mha", True, "AIL"),
            ("ct.mhd", False, "PLI"),
            ("ct.nrrd", True, "RSP"),
            ("ct.nhdr", False, "IAR"),
        )
    },
    "a header and its data in a zip": lambda: {"ct.zip": zipped(volume_files(IMAGE, "ct.mhd", True))},
    "in a tar": lambda: {"ct.tar": tarred(volume_files(IMAGE, "ct.nii.gz"))},
    "NIfTI-2 in floating point": lambda: {"ct": nifti(VOXELS.T.astype("f4"), kind=nibabel.Nifti2Image)},
    "scaled": lambda: {"ct": nifti((2 * VOXELS.T + 2200).astype("u2"), scl_slope=0.5, scl_inter=-1100)},
    "with an axis of time": lambda: {"ct": nifti(VOXELS.T[..., None])},
}


@pytest.mark.parametrize("case", SAME)
def test_the_same_as_the_dicom_series(case, everywhere, clean):
    [reading] = everywhere(SAME[case]())
    assert numbers(reading) == clean


def test_a_real_study_in_each_format(dicom, read):
    files = contents(dicom / "chest/covid-whole")
    [original], image = read(files), itk_series(files)
    for name, orientation in (("ct.nii", "SAR"), ("ct.mha", "RPI"), ("ct.nrrd", "AIL")):
        [reading] = read(volume_files(sitk.DICOMOrient(image, orientation), name))
        assert reading["probabilities"] == pytest.approx(original["probabilities"], abs=0.01)
        assert reading["involvement"] == original["involvement"]


@given(st.sampled_from(ORIENTATIONS), st.sampled_from(["nii", "mha", "nrrd"]), st.floats(-0.3, 0.3))
def test_every_axis_order_gives_the_standard_view(orientation, ending, tilt):
    head_first = np.stack([chest(0.4)[8::8, ::8] + np.int16(place) for place in range(17)])
    image = itk_image(head_first[::-1], (10, 10, 12))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), tilt, 0, 0).GetMatrix())
    with Spool() as spool:
        files = in_spool(volume_files(sitk.DICOMOrient(image, orientation), f"ct.{ending}"), spool)
        slices = sort_upload(files, Settings(threads=1), spool)[0].series[0].volume.slices
        assert np.array_equal([item.hounsfield() for item in slices], head_first)
    assert np.diff([item.position for item in slices]) == pytest.approx(-12, abs=1e-3)
    assert slices[0].pixel_area == pytest.approx(100)


def test_a_volume_with_no_orientation_gets_no_sides(everywhere):
    [reading] = everywhere({"ct": nifti(VOXELS.T, sform_code=0, qform_code=0)})
    assert list(reading["involvement"]) == ["both"]
    assert "right and left" in reading["notes"][0]


REFUSED = {
    "a mask": (lambda: nifti((VOXELS.T < -500).astype("u1")), "no-hounsfield", "mask"),
    "normalised": (lambda: nifti((VOXELS.T + 1100) / np.float32(2200)), "no-hounsfield", "normalised"),
    "MR": (lambda: nifti(np.abs(VOXELS.T + 1000)), "no-hounsfield", "MR"),
    "a time series": (lambda: nifti(np.stack([VOXELS.T] * 2, axis=-1)), "unsupported", "several volumes"),
    "coronal": (lambda: nifti(VOXELS.T, np.diag([1.35, 1.35, 40, 1])[[0, 2, 1, 3]]), "not-axial", "axial"),
    "truncated": (lambda: nifti(VOXELS.T)[:-9], "damaged", "truncated"),
    "truncated, gzipped": (lambda: gzip.compress(nifti(VOXELS.T), 1)[:-900], "damaged", "truncated"),
    "a header alone": (lambda: volume_files(IMAGE, "ct.mhd")["ct.mhd"], "damaged", "data file"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused_with_its_cause(case, everywhere):
    make, reason, words = REFUSED[case]
    [result] = everywhere({"ct": make()})
    assert result["reason"] == reason
    assert words in result["message"]


def test_a_header_cannot_name_a_file_outside_its_upload(tmp_path):
    files = volume_files(IMAGE, "ct.mhd")
    write({"ct.raw": files["ct.raw"]}, tmp_path)
    reader = Reader()
    for name in ("../ct.raw", str(tmp_path / "ct.raw")):
        folder = write({"ct.mhd": files["ct.mhd"].replace(b"ct.raw", name.encode())}, tmp_path / "upload")
        assert [reader.read(path)[0].reason for path in (folder, folder / "ct.mhd")] == ["damaged"] * 2


@pytest.mark.parametrize("shape", [(4000, 4000, 4000), (30_000, 30_000, 1), (16, 16, 30_000)])
def test_a_header_is_held_to_the_limits_before_its_data_is_read(shape, read):
    files = {"ct.nii.gz": gzip.compress(nifti(VOXELS.T[..., :1], dim=[3, *shape, 1, 1, 1, 1]), 1)}
    tracemalloc.start()
    [result] = read(files)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result["reason"] == "limit"
    assert peak < 20e6


@pytest.mark.parametrize("source", ["DICOM", "LPS", "SAR"])
def test_the_label_map_lies_on_the_lungs_of_the_sources_own_grid(source, reader, tmp_path, monkeypatch):
    image = IMAGE if source == "DICOM" else sitk.DICOMOrient(IMAGE, source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("groundglass.cohort.run.Reader", lambda *_, **__: reader)
    write(DICOM if source == "DICOM" else volume_files(image, "ct.mha"), tmp_path / "scan")
    assert CliRunner().invoke(cli.main, ["read", "scan", "--masks-out", "masks"]).exit_code == 0
    [path] = (tmp_path / "masks").iterdir()
    written = sitk.ReadImage(path)
    for property in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(written, property)() == pytest.approx(getattr(image, property)(), abs=1e-3)
    labels, hounsfield = sitk.GetArrayFromImage(written), sitk.GetArrayFromImage(image)
    assert np.median(hounsfield[labels == 1]) < -800 < np.median(hounsfield[labels == 2]) < -200
    assert np.median(np.nonzero(sitk.GetArrayFromImage(sitk.DICOMOrient(written, "LPS")) == 2)[2]) < 128


def test_a_mask_in_any_axis_order_is_laid_on_its_scan(tmp_path):
    write(volume_files(sitk.DICOMOrient(IMAGE > 100, "ASL"), "mask.nrrd"), tmp_path)
    write({"short.nii": nifti(np.ones((256, 256, 3), "u1"))}, tmp_path)
    scan = Volume.from_array(VOXELS.T, nibabel.Nifti1Image.from_bytes(volume_files(IMAGE, "a.nii")["a.nii"]).affine)
    assert np.array_equal(read_mask(tmp_path / "mask.nrrd", scan), VOXELS[::-1] > 100)
    with pytest.raises(Refusal, match="does not lie"):
        read_mask(tmp_path / "short.nii", scan)
