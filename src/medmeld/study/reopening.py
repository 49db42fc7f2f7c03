"""Recovering a study from the result that it saved."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, digest
from medmeld.display.windows import SCALES
from medmeld.layers.layer import AddedScan, Layer
from medmeld.measuring.findings import DrawnRegions
from medmeld.registration.register import place
from medmeld.space.transforms import IDENTITY
from medmeld.study.record import Record, is_record, read_record
from medmeld.study.saving import files_of_result
from medmeld.study.store import Stored, read_store


class OtherScansError(MedmeldError):
    """A result was made from other scans than those given."""


class Reopened(NamedTuple):
    layers: dict[str, Layer]
    regions: list[DrawnRegions]


def is_result(path: Path) -> bool:
    """Whether a volume has a run record beside it. A picture never has."""
    is_picture = path.suffix.lower() in (".png", ".tif", ".tiff", ".jpg", ".jpeg")
    return bool(path.name) and not is_picture and path.exists() and is_record(files_of_result(path).record)


def record_of(result: Path) -> Record:
    if not is_result(result):
        raise MedmeldError(f"{result} is no result of medmeld with its run record beside it. Give the fused volume.")
    return read_record(files_of_result(result).record)


def reopen(result: Path, record: Record, given: Mapping[str, AddedScan], is_registered: bool) -> Reopened:
    """The layers as the run aligned and showed them. Scans that are `given` stand in for those that it stored."""
    files, above = files_of_result(result), record["fused"][1]
    stored = read_store(files.store) if files.store.is_file() else Stored({}, {}, (), {})
    _require_same(
        {name: scan.image for name, scan in given.items() if not (is_registered and name == above)}, record, result
    )
    _require_same(stored.scans, record, files.store)
    scans = {name: AddedScan(name=name, image=image) for name, image in stored.scans.items()} | dict(given)
    transforms = {**stored.transforms, **({above: IDENTITY} if is_registered else {})}
    if not scans.keys() >= {next(iter(record["layers"])), *record["fused"]}:
        raise MedmeldError(
            f"There is no {files.store.name} beside {result} to hold its scans. Give the two scans too, as they were "
            "given to fuse."
        )
    first, *others = filter(scans.__contains__, record["layers"])
    reference = _as_shown(first, scans[first], record).as_reference()
    layers = {first: reference}
    # A parent comes before its child, whose verdict names it.
    for name in sorted(others, key=lambda name: _generation(name, record)):
        parent = record["layers"][name]["parent"] or first
        done = record["layers"][name]["registration"] or record["registration"]
        scan = _as_shown(name, scans[name], record)
        recorded = np.array(done["transform"]) if done["transform"] else files.transform
        alignment = replace(
            place(reference.image, scan.image, transforms.get(name) or recorded),
            mode=done["mode"],
            doubtful=done["doubtful"],
            error_mm=math.nan if done["error_mm"] is None else done["error_mm"],
            quality=math.nan if done["quality"] is None else done["quality"],
            via_transform=None if parent == first else transforms.get(parent),
            via=layers[parent].alignment if parent != first and parent in layers else None,
            errors=stored.errors.get(name),
        )
        layers[name] = scan.aligned(alignment, parent if parent in scans else first)
    if record["registration"]["doubtful"]:
        warnings.warn(record["registration"]["verdict"], stacklevel=2)
    return Reopened({name: layers[name] for name in (first, *others)}, list(stored.regions))


def _generation(name: str, record: Record) -> int:
    parent = record["layers"][name]["parent"]
    return _generation(parent, record) + 1 if parent else 0


def _require_same(scans: Mapping[str, Image], record: Record, source: Path) -> None:
    digests = {name: described["sha256"] for name, described in record["inputs"].items()}
    for name, scan in scans.items():
        if (found := digest(scan)) == digests.get(name):
            continue
        if found in digests.values():
            raise MedmeldError(
                "The run record shows that the scans are in the wrong order. Give the anatomical one first."
            )
        raise OtherScansError(
            f"The {name} scan is not the one that {source} was made from. "
            "Give both scans as they were given to fuse, with the same series and SUV options."
        )


def _as_shown(name: str, scan: AddedScan, record: Record) -> AddedScan:
    meaning, look = record["inputs"][name], record["layers"][name]
    return replace(
        scan,
        name=name,
        image=replace(scan.image, modality=meaning["modality"], units=meaning["units"]),
        window=SCALES[look["scale"]](*look["window"]),
        colour_map=look["colour_map"],
        grey=bool(record["parameters"].get("grey")),
    )
