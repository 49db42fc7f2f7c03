"""MetaImage, ITK's own format."""

import math
import re
from pathlib import Path

import numpy as np

from medmeld.core.geometry import LPS_RAS
from medmeld.core.image import Image
from medmeld.io import limits
from medmeld.io.files import File, open_binary
from medmeld.io.scan import FoundScan
from medmeld.io.volumes.text_headers import data_file, header_lines, numbers, spelled, voxel_opener
from medmeld.io.volumes.voxels import Layout, volume_scan
from medmeld.io.volumes.writing import Voxels, write_voxels

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_MOST_AXES = 10  # ITK has the same limit.
# Of several keys for one thing, ITK takes the first of these.
_OFFSET_KEYS = "imageposition", "origin", "offset", "position"
_MATRIX_KEYS = "transformmatrix", "rotation", "orientation"
_BYTE_ORDER_KEYS = "binarydatabyteordermsb", "elementbyteordermsb"


def metaimage_scan(file: File) -> FoundScan:
    fields: dict[str, str] = {}
    with open_binary(file) as stream:
        for line in header_lines(stream):
            key, *value = re.split(r"\s*[=:]\s*", line, maxsplit=1)
            fields[key.lower()] = "".join(value)
            if "elementdatafile" in fields:
                break
        start = stream.tell()

    def is_set(*keys: str, default: str = "false") -> bool:
        return next((fields[key] for key in keys if key in fields), default).lower() in ("true", "t", "1")

    sizes = [int(size) for size in fields["dimsize"].split()]
    limits.require_within(len(sizes), _MOST_AXES, "axes", "Save the volume that you need by itself.")
    code = _TYPES[fields["elementtype"].upper().removesuffix("_ARRAY")]
    dtype = np.dtype((">" if is_set(*_BYTE_ORDER_KEYS) else "<") + code)
    components = int(fields.get("elementnumberofchannels", 1))
    encoding = "zlib" if is_set("compresseddata") else "raw" if is_set("binarydata", default="true") else "text"
    name = fields["elementdatafile"]
    source, start = (file, start) if name.upper() == "LOCAL" else (data_file(file, name), 0)
    if not source.exists() and (packed := data_file(file, f"{name}.gz")).exists():
        source, encoding = packed, "zlib"
    size = components * math.prod(sizes) * dtype.itemsize
    layout = Layout(
        open_voxels=voxel_opener(source, int(fields.get("headersize", 0)) or start, encoding, dtype, size),
        shape=(*sizes, 1, 1)[:3],
        dtype=dtype,
        affine=_affine(fields, len(sizes)),
        data_file=source,
        components=components,
        volumes=math.prod(sizes[3:]),
        colour=components in (3, 4) and code == "u1",
        comment=fields.get("comment", ""),
    )
    return volume_scan(file, layout)


def _affine(fields: dict[str, str], axes: int) -> np.ndarray:
    def given(keys: tuple[str, ...], default: np.ndarray) -> np.ndarray:
        return next((np.reshape(numbers(fields[key]), default.shape) for key in keys if key in fields), default)

    spacing = given(("elementspacing", "elementsize"), np.ones(axes))
    spatial = min(axes, 3)
    affine = np.eye(4)
    # Each row of the matrix is the direction of one axis.
    affine[:spatial, :spatial] = (given(_MATRIX_KEYS, np.eye(axes)).T * spacing)[:3, :3]
    affine[:spatial, 3] = given(_OFFSET_KEYS, np.zeros(axes))[:3]
    return LPS_RAS @ affine


def write_metaimage(image: Image, path: Path) -> None:
    voxels, affine = Voxels.of(image), LPS_RAS @ image.voxel_to_world
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "Comment": voxels.stamp,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": False,
        "TransformMatrix": spelled((affine[:3, :3] / image.spacing).T),
        "Offset": spelled(affine[:3, 3]),
        "ElementSpacing": spelled(np.array(image.spacing)),
        "DimSize": " ".join(map(str, image.shape)),
        "ElementNumberOfChannels": 3 if image.is_colour else 1,
        "ElementType": next(name for name, code in _TYPES.items() if code == voxels.dtype.str[1:]),
        "ElementDataFile": "LOCAL",
    }
    write_voxels(path, voxels, plain="".join(f"{key} = {value}\n" for key, value in fields.items()).encode())
