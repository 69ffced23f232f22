"""NRRD, as one file or as a .nhdr with its data file. Follows teem.sourceforge.net/nrrd/format.html."""

import re

import nrrd
import numpy as np

from groundglass.imaging import compression
from groundglass.imaging.geometry import affine_of
from groundglass.imaging.volume_files.layout import AT_THE_END, Layout, rare_form, several_volumes

ENCODINGS: dict[str, compression.Decompress | None] = {
    "raw": None,
    **dict.fromkeys(("gzip", "gz"), compression.from_gzip),
    **dict.fromkeys(("bzip2", "bz2"), compression.from_bzip2),
}
SPACES = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}
"""To DICOM's axes. The other spaces do not say how the patient lay."""
MILLIMETRES = {"cm": 10, "m": 1000}
SEVERAL_FILES = re.compile(r"^data ?file: *(LIST|\S*%\S* +-?\d)", re.MULTILINE)


def layout_of(head: bytes, name: str) -> Layout:
    end = blank.end() if (blank := re.search(rb"\n\r?\n", head)) else len(head)
    if SEVERAL_FILES.search(text := head[:end].decode(errors="replace")):
        raise rare_form("in a file for each slice")
    header = nrrd.read_header(text.split("\n"))
    fields = {key.replace(" ", ""): value for key, value in header.items()}
    if fields["encoding"] not in ENCODINGS or fields.get("lineskip"):
        raise rare_form("as text")
    sizes, scale = fields["sizes"], MILLIMETRES.get(fields.get("spaceunits", ["mm"])[0], 1)
    affine, spacing = None, fields.get("spacings", ())
    if "spacedirections" in fields:
        # An axis that is not in space, such as a colour's, has no direction.
        spatial = np.isfinite(fields["spacedirections"]).all(axis=1)
        if sizes[~spatial].max(initial=1) > 1:
            raise several_volumes()
        sizes, steps = sizes[spatial], scale * fields["spacedirections"][spatial]
        spacing = np.linalg.norm(steps, axis=1)
        if steps.shape == (3, 3) and (signs := SPACES.get(fields.get("space", "").lower())):
            affine = affine_of(steps * signs, scale * np.nan_to_num(fields.get("spaceorigin", np.zeros(3))) * signs)
    decompress, skip, data_name = ENCODINGS[fields["encoding"]], fields.get("byteskip", 0), fields.get("datafile")
    start = 0 if data_name else end
    return Layout(
        tuple(map(int, sizes)),
        nrrd.reader._determine_datatype(header),
        affine,
        tuple(map(float, spacing)),
        data_names=(data_name,) if data_name else (),
        start=AT_THE_END if skip == AT_THE_END and not decompress else start,
        decompress=decompress,
        skip=0 if skip == AT_THE_END and not decompress else skip,
    )
