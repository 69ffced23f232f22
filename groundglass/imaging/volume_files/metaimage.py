"""MetaImage, as a .mha or as a .mhd with its data file.

Its libraries take only a path, open whatever file the header names, and inflate without bound. So its few lines of
`Key = value` are read here, as ITK reads them.
"""

import io
from collections.abc import Iterable

import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.compression import from_zlib_or_gzip
from groundglass.imaging.geometry import affine_of
from groundglass.imaging.volume_files.layout import Layout, rare_form, several_volumes

TYPES = {
    **{"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8", "FLOAT": "f4", "DOUBLE": "f8"},
    **{"UCHAR": "u1", "USHORT": "u2", "UINT": "u4", "ULONG": "u4", "ULONG_LONG": "u8"},
}


def layout_of(head: bytes, name: str) -> Layout:
    lines = io.BytesIO(head)
    fields = _fields(lines)

    def numbers(*synonyms: str) -> Array | None:
        return next((np.array(fields[key].replace(",", ".").split(), float) for key in synonyms if key in fields), None)

    def true(*synonyms: str) -> bool:
        return any(fields.get(key, "").startswith(("T", "t", "1")) for key in synonyms)

    data_name = fields["ElementDataFile"]
    if data_name.split()[0] == "LIST" or ("%" in data_name and data_name.split()[-1].isdigit()):
        raise rare_form("in a file for each slice")
    if "BinaryData" in fields and not true("BinaryData"):
        raise rare_form("as text")
    if int(fields.get("ElementNumberOfChannels", 1)) > 1:
        raise several_volumes()
    shape, local = tuple(map(int, fields["DimSize"].split())), data_name.upper() == "LOCAL"
    spacing, origin = numbers("ElementSpacing", "ElementSize"), numbers("Offset", "Position", "Origin")
    directions, affine = numbers("TransformMatrix", "Rotation", "Orientation"), None
    if len(shape) >= 3 and spacing is not None and directions is not None:
        steps = directions.reshape(len(shape), -1)[:3, :3] * spacing[:3, None]
        affine = affine_of(steps, np.zeros(3) if origin is None else origin[:3])
    order = ">" if true("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    return Layout(
        shape,
        np.dtype(order + TYPES[fields["ElementType"].removeprefix("MET_")]),
        affine,
        None if spacing is None else tuple(map(float, spacing)),
        data_names=() if local else (data_name,),
        start=int(fields.get("HeaderSize", 0)) or (lines.tell() if local else 0),
        decompress=from_zlib_or_gzip if true("CompressedData") else None,
    )


def _fields(lines: Iterable[bytes]) -> dict[str, str]:
    fields = {}
    for line in lines:
        key, _, value = line.decode(errors="replace").partition("=")
        fields[key.strip()] = value.strip()
        if "ElementDataFile" in fields:
            break
    return fields
