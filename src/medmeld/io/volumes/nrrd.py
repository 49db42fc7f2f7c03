"""NRRD, as https://teem.sourceforge.net/nrrd/format.html defines it."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS
from medmeld.core.image import Image
from medmeld.io.files import File, open_binary
from medmeld.io.scan import FoundScan
from medmeld.io.volumes.text_headers import data_file, header_lines, numbers, spelled, voxel_opener
from medmeld.io.volumes.voxels import Layout, volume_scan
from medmeld.io.volumes.writing import Voxels, write_voxels

_SIGNATURE = b"NRRD"
# The format allows all these spellings, and the first is written.
_TYPES = {
    "i1": ("int8", "int8_t", "signed char"),
    "u1": ("uint8", "uint8_t", "uchar", "unsigned char"),
    "i2": ("int16", "int16_t", "short", "short int", "signed short", "signed short int"),
    "u2": ("uint16", "uint16_t", "ushort", "unsigned short", "unsigned short int"),
    "i4": ("int32", "int32_t", "int", "signed int"),
    "u4": ("uint32", "uint32_t", "uint", "unsigned int"),
    "i8": ("int64", "int64_t", "longlong", "long long", "long long int", "signed long long", "signed long long int"),
    "u8": ("uint64", "uint64_t", "ulonglong", "unsigned long long", "unsigned long long int"),
    "f4": ("float",),
    "f8": ("double",),
}
_COLOUR_KINDS = ("rgb-color", "rgba-color", "3-color", "4-color")
_ENCODINGS = {"gz": "gzip", "bz2": "bzip2", "txt": "text", "ascii": "text"}
_SIGNS_TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}
_UNORIENTED = "It names no anatomical space. Its axes are taken as left, posterior and superior, as in ITK."


def key_values(file: File) -> dict[str, str]:
    """The pairs that a program added to the header; none if the file is no NRRD."""
    with open_binary(file) as stream:
        return _entries(stream, ":=") if stream.read(len(_SIGNATURE)) == _SIGNATURE else {}


def _entries(stream: BinaryIO, separator: str) -> dict[str, str]:
    parts = (line.partition(separator) for line in takewhile(bool, header_lines(stream)))
    return {key: value.strip() for key, is_entry, value in parts if is_entry}


def nrrd_scan(file: File) -> FoundScan:
    with open_binary(file) as stream:
        fields = {key.lower().replace(" ", ""): value for key, value in _entries(stream, ": ").items()}
        start = stream.tell()
    sizes = [int(size) for size in fields["sizes"].split()]
    code = {name: code for code, names in _TYPES.items() for name in names}[fields["type"].lower()]
    dtype = np.dtype((">" if fields.get("endian", "").lower() == "big" else "<") + code)

    directions = re.findall(r"none|\([^)]*\)", fields.get("spacedirections", "").lower())
    kinds = fields.get("kinds", "domain").lower().split()
    has_components = directions[0] == "none" if directions else kinds[0] not in ("domain", "space", "???")
    components = sizes.pop(0) if has_components else 1
    spatial = directions[has_components:][:3]
    if len(sizes) == 3 and kinds[-1] in _COLOUR_KINDS:  # It is one slice.
        sizes, spatial = [*sizes[:2], 1, sizes[2]], spatial[:2]
    if "none" in spatial:
        raise MedmeldError("Its spatial axes are not together, or are fewer than three. Save it as NIfTI.")
    affine, notes = _affine(fields, spatial, has_components)

    encoding = _ENCODINGS.get(fields["encoding"].lower(), fields["encoding"].lower())
    source, start = (data_file(file, fields["datafile"]), 0) if "datafile" in fields else (file, start)
    with open_binary(source) as stream:
        stream.seek(start)
        start += sum(map(len, islice(stream, int(fields.get("lineskip", 0)))))
    volumes = math.prod(sizes[3:])
    size = components * math.prod(sizes) * dtype.itemsize
    # ITK writes colour as a first axis of any kind; a last axis is colour only if it says so.
    is_colour = components in (3, 4) and kinds[0] not in ("list", "time")
    is_colour |= volumes in (3, 4) and kinds[-1] in _COLOUR_KINDS
    layout = Layout(
        open_voxels=voxel_opener(source, start, encoding, dtype, size, int(fields.get("byteskip", 0))),
        shape=(*sizes, 1, 1)[:3],
        dtype=dtype,
        affine=affine,
        data_file=source,
        components=components,
        volumes=volumes,
        colour=is_colour and (code == "u1" or not {kinds[0], kinds[-1]}.isdisjoint(_COLOUR_KINDS)),
        comment=fields.get("content", ""),
        notes=notes,
    )
    return volume_scan(file, layout)


def _affine(fields: dict[str, str], directions: list[str], has_components: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    affine = np.eye(4)
    for axis, spacing in enumerate(numbers(fields.get("spacings", ""))[has_components:][:3]):
        affine[axis, axis] = 1.0 if math.isnan(spacing) else spacing
    for axis, text in [*enumerate(directions), (3, fields.get("spaceorigin", ""))]:
        vector = numbers(text)[:3]
        affine[: len(vector), axis] = vector
    if len(directions) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    units = fields.get("spaceunits", "mm").split()[0].strip('"').lower()
    space = fields.get("space", "").lower()
    signs = _SIGNS_TO_RAS.get(("".join(word[0] for word in space.split("-")) if "-" in space else space)[:3])
    affine[:3] *= np.c_[list(signs or _SIGNS_TO_RAS["lps"])] * _MILLIMETRES.get(units, 1.0)
    return affine, () if signs else (_UNORIENTED,)


def write_nrrd(image: Image, path: Path, layers: Sequence[np.ndarray] = (), pairs: Mapping[str, object] = {}) -> None:
    """Write a volume, or several `layers` on its grid, with `pairs` of keys and values in the header."""
    voxels = Voxels.of(image)
    if len(layers) > 1:
        data = np.stack([layer.T for layer in layers], axis=-1).swapaxes(0, 2)
        voxels = Voxels(data, data.dtype, voxels.stamp)
    *directions, origin = (f"({spelled(column, ',')})" for column in (LPS_RAS @ image.voxel_to_world)[:3].T)
    axes = [(str(size), "none", "RGB-color" if image.is_colour else "list") for size in voxels.data.shape[3:]]
    axes += [(str(size), direction, "domain") for size, direction in zip(image.shape, directions, strict=True)]
    sizes, vectors, kinds = (" ".join(column) for column in zip(*axes, strict=True))
    fields = {
        "content": voxels.stamp,
        "type": _TYPES[voxels.dtype.str[1:]][0],
        "dimension": len(axes),
        "space": "left-posterior-superior",
        "sizes": sizes,
        "space directions": vectors,
        "kinds": kinds,
        "endian": "little",
        "encoding": "gzip",
        "space origin": origin,
    }
    lines = [f"{key}: {value}" for key, value in fields.items()] + [f"{key}:={value}" for key, value in pairs.items()]
    write_voxels(path, voxels, plain="\n".join(["NRRD0004", *lines, "", ""]).encode(), packed=b"")
