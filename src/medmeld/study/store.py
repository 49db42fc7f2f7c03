"""The file that lets a result be reopened by itself: its scans, transforms and regions, exactly as they were.

It is a zip archive of `contents.json` and gzipped NumPy arrays. Like the run record, it identifies nobody by a header.
"""

import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from isal import igzip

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
    names: dict[int, str] = {}
    with zipfile.ZipFile(path, "w") as archive:

        def encoded(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if is_dataclass(value):
                return {"type": type(value).__name__, "fields": {f.name: getattr(value, f.name) for f in fields(value)}}
            if id(value) in names:
                return {"type": "array", "file": names[id(value)]}
            # A member that is given no date has one of 1980, so the same study always gives the same bytes.
            name = names[id(value)] = f"{len(archive.filelist)}.npy.gz"
            with (
                archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member,
                igzip.IGzipFile("", "wb", 1, member, mtime=0) as stream,
            ):
                np.save(stream, value, allow_pickle=False)
            return {"type": "array", "file": name}

        text = json.dumps({"format_version": FORMAT_VERSION, **contents._asdict()}, default=encoded)
        archive.writestr(zipfile.ZipInfo(_CONTENTS), text)


def _anonymous(regions: Regions) -> Regions:
    return Regions(tuple(replace(region, given_name="") for region in regions), transform=regions.transform)


def read_store(path: Path) -> Stored:
    with reading(path), zipfile.ZipFile(path) as archive:

        @cache
        def array(name: str) -> np.ndarray:
            with archive.open(name) as member, igzip.IGzipFile(fileobj=member) as stream:
                return np.lib.format.read_array(stream)

        def decoded(entry: dict[str, Any]) -> Any:
            if not isinstance(entry.get("type"), str):
                return entry
            if entry["type"] == "array":
                return array(entry["file"])
            values = {key: tuple(value) if isinstance(value, list) else value for key, value in entry["fields"].items()}
            return _TYPES[entry["type"]](**values)

        text = archive.read(_CONTENTS)
        if json.loads(text)["format_version"] > FORMAT_VERSION:
            raise MedmeldError("It was written by a newer medmeld. Upgrade to read it.")
        contents = json.loads(text, object_hook=decoded)
        return Stored(*(contents[name] for name in Stored._fields))
