"""The file that lets a result be reopened by itself: its scans, transforms and regions, exactly as they were.

It is a zip archive of `contents.json` and of arrays, which are cut into pieces and compressed by Blosc. Like the run
record, it identifies nobody by a header.
"""

import json
import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from imagecodecs import blosc_decode, blosc_encode

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.image import Image, Inference
from medmeld.io.files import reading
from medmeld.layers.layer import Layer
from medmeld.measuring.findings import DrawnRegions
from medmeld.regions.region import Provenance, Region, Regions
from medmeld.regions.shapes import Contours, Mask
from medmeld.regions.slabs import Slabs
from medmeld.space.transforms import Affine, Chain, DisplacementField, Transform

FORMAT_VERSION = 1

# These names and their fields are part of the format, which the files in tests/fixtures hold to.
_TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        Image,
        Inference,
        Geometry,
        Affine,
        DisplacementField,
        Chain,
        DrawnRegions,
        Regions,
        Region,
        Provenance,
        Mask,
        Contours,
        Slabs,
    )
}
_CONTENTS = "contents.json"
_PIECE_VALUES = 2**21  # A piece fits in the cache, and its memory is used again for the next.


class Stored(NamedTuple):
    scans: Mapping[str, Image]
    transforms: Mapping[str, Transform]
    regions: Sequence[DrawnRegions]
    errors: Mapping[str, Image | None]


def write_store(path: Path, layers: Mapping[str, Layer], regions: Sequence[DrawnRegions]) -> None:
    contents = Stored(
        {name: replace(layer.image, header={}, source=None) for name, layer in layers.items()},
        {name: layer.transform for name, layer in layers.items()},
        [replace(each, regions=_anonymous(each.regions)) for each in regions],
        {name: layer.alignment.errors for name, layer in layers.items()},
    )
    # Scattered labels share one array, which is written once and read once.
    arrays: dict[int, dict[str, Any]] = {}
    with zipfile.ZipFile(path, "w") as archive:

        def encoded(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if is_dataclass(value):
                return {"type": type(value).__name__, "fields": {f.name: getattr(value, f.name) for f in fields(value)}}
            if id(value) not in arrays:
                arrays[id(value)] = _write_array(archive, str(len(arrays)), value)
            return arrays[id(value)]

        text = json.dumps({"format_version": FORMAT_VERSION, **contents._asdict()}, default=encoded)
        archive.writestr(zipfile.ZipInfo(_CONTENTS), text)


def _write_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> dict[str, Any]:
    order: Literal["F", "C"] = "F" if array.flags.f_contiguous else "C"
    values = array.ravel(order)
    for start in range(0, values.size, _PIECE_VALUES):
        piece = values[start : start + _PIECE_VALUES].tobytes()
        packed = blosc_encode(piece, compressor="lz4", shuffle=True, typesize=values.itemsize, numthreads=1)
        # A member that is given no date has one of 1980, so the same study always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(f"{name}/{start}"), packed)
    return {"type": "array", "name": name, "dtype": array.dtype.str, "shape": array.shape, "order": order}


def _read_array(archive: zipfile.ZipFile, entry: Mapping[str, Any]) -> np.ndarray:
    values = np.empty(math.prod(entry["shape"]), entry["dtype"])
    for start in range(0, values.size, _PIECE_VALUES):
        piece = blosc_decode(archive.read(f"{entry['name']}/{start}"))
        values[start : start + _PIECE_VALUES] = np.frombuffer(piece, values.dtype)
    return values.reshape(entry["shape"], order=entry["order"])


def _anonymous(regions: Regions) -> Regions:
    """Without the header, and without the free text in which a name may stand."""
    kept = (replace(each, given_name="", provenance=replace(each.provenance, algorithm_name="")) for each in regions)
    return Regions(tuple(kept), transform=regions.transform)


def read_store(path: Path) -> Stored:
    with reading(path), zipfile.ZipFile(path) as archive:
        arrays: dict[str, np.ndarray] = {}

        def decoded(entry: dict[str, Any]) -> Any:
            if not isinstance(entry.get("type"), str):
                return entry
            if entry["type"] == "array":
                if entry["name"] not in arrays:
                    arrays[entry["name"]] = _read_array(archive, entry)
                return arrays[entry["name"]]
            values = {key: tuple(value) if isinstance(value, list) else value for key, value in entry["fields"].items()}
            return _TYPES[entry["type"]](**values)

        text = archive.read(_CONTENTS)
        if json.loads(text)["format_version"] > FORMAT_VERSION:
            raise MedmeldError("It was written by a newer medmeld. Upgrade to read it.")
        contents = json.loads(text, object_hook=decoded)
        return Stored(*(contents[name] for name in Stored._fields))
