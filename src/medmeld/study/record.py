"""The run record: what is needed to repeat a run, and nothing that identifies a patient."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from medmeld import __version__
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, digest
from medmeld.display.pair import Source
from medmeld.layers.layer import ANATOMICAL, OTHER, Layer
from medmeld.measuring.quantities import Quantities
from medmeld.measuring.statistics import Row
from medmeld.registration.alignment import Alignment, AppliedMode, word_verdict
from medmeld.report.contents import Contents

FORMAT_VERSION = 3


class Input(TypedDict):
    sha256: str
    modality: str
    units: str
    shape: list[int]
    spacing: list[float]
    notes: list[str]


class Registration(TypedDict):
    """The fields are those of `Alignment` and its `movement`, which records before version 3 lack."""

    mode: AppliedMode
    verdict: str
    doubtful: bool
    error_mm: float | None
    moved_mm: float | None
    shift_mm: NotRequired[list[float]]
    rotation_degrees: NotRequired[list[float]]
    jacobian: NotRequired[list[float]]
    quality: float | None
    transform: list[list[float]] | None


class RecordedLayer(TypedDict):
    parent: str | None
    registration: Registration | None
    window: list[float]
    scale: str
    colour_map: str | None


class Record(TypedDict):
    """`windows`, `scales`, `colour_map` and `registration` repeat what `layers` says of the two that were `fused`."""

    format_version: int
    medmeld_version: str
    method: str
    parameters: dict[str, Any]
    notes: list[str]
    inputs: dict[str, Input]
    fused: list[str]
    windows: dict[str, list[float]]
    scales: dict[str, str]
    colour_map: str | None
    registration: Registration
    layers: dict[str, RecordedLayer]
    regions: list[dict[str, Any]]
    quantities: NotRequired[dict[str, Any]]
    parcellation: NotRequired[dict[str, Any]]
    measurements: NotRequired[list[Row]]
    overlaps: NotRequired[list[dict[str, Any]]]
    audit: NotRequired[dict[str, Any]]


def make_record(contents: Contents) -> Record:
    fusion = contents.fusion
    assert fusion, "Only a fusion has a record."
    layers, sources = contents.layers, {ANATOMICAL: fusion.pair.anatomical, OTHER: fusion.pair.other}
    record: Record = {
        "format_version": FORMAT_VERSION,
        "medmeld_version": __version__,
        "method": fusion.method,
        "parameters": dict(fusion.parameters),
        "notes": list(fusion.image.notes),
        "inputs": {name: _describe_input(layer.image, contents.digests[name]) for name, layer in layers.items()},
        "fused": [fusion.below, fusion.above],
        "windows": {role: _window(source) for role, source in sources.items()},
        "scales": {role: source.window.scale for role, source in sources.items()},
        "colour_map": fusion.pair.other.colour_map,
        "registration": describe_alignment(layers[fusion.above].alignment),
        "layers": {name: _describe_layer(layer, contents.sources[name]) for name, layer in layers.items()},
        "regions": [
            {"layer": each.layer, "names": each.regions.names, "sha256": each.sha256} for each in contents.regions
        ],
    }
    if contents.quantities != Quantities():
        record["quantities"] = asdict(contents.quantities)
    if contents.brain:
        found = contents.brain.parcellation
        record["parcellation"] = {
            "layer": contents.brain.regions.layer,
            "template_sha256": digest(found.template),
            "labels_sha256": digest(found.labels),
            "likeness": round(found.likeness, 3),
        }
    if contents.findings:
        record["measurements"] = contents.rows
    if contents.overlaps:
        record["overlaps"] = [each._asdict() | {"layers": [*each.layers]} for each in contents.overlaps]
    if contents.audit:
        record["audit"] = contents.audit.to_dict()
    return record


def how_read(below: Layer, above: Layer) -> dict[str, Any]:
    """The parameters that say how the two fused scans were read."""

    def frame(reading: Mapping[str, Any]) -> int | str | None:
        chosen = reading.get("frame")
        return f"{chosen[0]}-{chosen[-1]}" if isinstance(chosen, range) else chosen

    return {
        "frame": frame(above.reading),
        "anatomical_frame": frame(below.reading),
        "fill_gaps": any(layer.reading.get("fill_gaps") for layer in (below, above)),
        "lean_mass": above.reading.get("lean_mass", False),
    }


def write_record(record: Record, path: Path) -> None:
    path.write_text(json.dumps(record, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def is_record(path: Path) -> bool:
    """Whether there is a run record at `path`, and not another program's sidecar."""
    return path.is_file() and b'"medmeld_version"' in path.read_bytes()


def read_record(path: Path) -> Record:
    """A record of any release, in today's format."""
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format_version"])
        for migrate in (_from_version_1, _from_version_2)[version - 1 :]:
            record = migrate(record)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise MedmeldError(f"{path} is not a medmeld run record. Run medmeld fuse again to write one.") from error
    if version > FORMAT_VERSION:
        raise MedmeldError(f"{path} was written by a newer medmeld (record format {version}). Upgrade to read it.")
    return record


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """Version 1 stated no distances, and had only linear windows."""
    done = record["registration"]
    verdict = word_verdict(done["mode"], math.nan, doubtful=done["doubtful"])
    added = {"verdict": verdict, "error_mm": None, "moved_mm": None}
    scales = {ANATOMICAL: "linear", OTHER: "linear"}
    return record | {"format_version": 2, "scales": scales, "registration": done | added}


def _from_version_2(record: dict[str, Any]) -> dict[str, Any]:
    """Version 2 placed only the two fused scans, and did not say where its regions were drawn."""
    looks = {role: {"window": record["windows"][role], "scale": record["scales"][role]} for role in (ANATOMICAL, OTHER)}
    layers = {
        ANATOMICAL: {"parent": None, "registration": None, **looks[ANATOMICAL], "colour_map": None},
        OTHER: {
            "parent": ANATOMICAL,
            "registration": record["registration"],
            **looks[OTHER],
            "colour_map": record["colour_map"],
        },
    }
    return record | {"format_version": 3, "fused": [ANATOMICAL, OTHER], "layers": layers, "regions": [], "notes": []}


def _describe_input(image: Image, sha256: str) -> Input:
    return {
        "sha256": sha256,
        "modality": image.modality,
        "units": image.units,
        "shape": list(image.shape),
        "spacing": [round(step, 4) for step in image.spacing],
        "notes": list(image.notes),
    }


def _describe_layer(layer: Layer, source: Source) -> RecordedLayer:
    return {
        "parent": layer.parent,
        "registration": describe_alignment(layer.alignment) if layer.parent else None,
        "window": _window(source),
        "scale": source.window.scale,
        "colour_map": source.colour_map,
    }


def describe_alignment(alignment: Alignment) -> Registration:
    is_matrix = isinstance(alignment.transform, np.ndarray)
    shift, rotation, jacobian = ((np.round(numbers, 3) + 0.0).tolist() for numbers in alignment.movement)
    return {
        "mode": alignment.mode,
        "verdict": alignment.verdict,
        "doubtful": alignment.doubtful,
        "error_mm": alignment.error_mm if np.isfinite(alignment.error_mm) else None,
        "moved_mm": round(alignment.moved_mm, 2),
        "shift_mm": shift,
        "rotation_degrees": rotation,
        "jacobian": jacobian,
        "quality": alignment.quality if np.isfinite(alignment.quality) else None,
        "transform": np.asarray(alignment.transform).tolist() if is_matrix else None,
    }


def _window(source: Source) -> list[float]:
    return [float(value) for value in source.window]
