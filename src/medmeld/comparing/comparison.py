"""The table of changes between two layers."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypedDict, cast

import numpy as np

from medmeld.comparing import likeness
from medmeld.comparing.matching import Lesion, Visit, match, visits_of
from medmeld.core.image import Image
from medmeld.layers.layer import Layer
from medmeld.measuring.carrying import between, error_between
from medmeld.measuring.findings import DrawnRegions
from medmeld.measuring.growing import as_regions
from medmeld.measuring.picks import Picks
from medmeld.measuring.spots import Spot, find_spots
from medmeld.measuring.statistics import PLACE_KEYS, Columns, Row, Threshold, noted, place_of, placed_at
from medmeld.measuring.table import measure_frames
from medmeld.regions.patch import Patch
from medmeld.regions.region import Regions
from medmeld.space.resampler import resample_onto

Layers = tuple[Layer, Layer]

_SIDES = "before", "after"
_COMPARED = "max", "peak", "mean", "volume_ml", "total"
_USUAL_ERROR_MM = 3.0  # This is taken for an alignment that states none.
_MOST_ERROR_MM = 10.0  # To allow more would not tell spots apart.
_WHOLLY_COVERED = 0.95
_LEAST_Z = 3.0
_LEAST_BRAIN_CHANGE = 0.05  # Interpolation alone leaves a few per cent, which scans without noise would show.
_CLUSTER = Threshold(0.5)
_BY_CHANCE = 0.05


class Change(TypedDict):
    """The keys that every row of a comparison has. The manual lists the others, of a body and of a brain."""

    region: str
    status: Literal["matched", "new", "gone", "total", "rise", "fall"]
    change: float | None
    max_r_mm: float | None
    max_a_mm: float | None
    max_s_mm: float | None
    note: str


@dataclass(eq=False, repr=False)
class Comparison(list[Change]):
    """A list of rows, each a dictionary, with the greatest change first.

    Attributes:
        part: `"body"` or `"brain"`.
        layers: The earlier and the later.
        outlines: For each of them, the rows' own outlines in its world.
        cautions: What differs between the visits by more than it should. Each was also a warning.
        burden: For a body, the row of its spots together.
        scales: For a brain, what each scan was divided by.
    """

    rows: InitVar[Iterable[Columns]]
    part: Literal["body", "brain"]
    layers: Layers
    outlines: Sequence[Regions]
    cautions: Sequence[str]
    burden: Change | None = None
    scales: tuple[float, float] | None = None
    _z: Image | None = None

    def __post_init__(self, rows: Iterable[Columns]) -> None:
        self.extend(cast(Iterable[Change], rows))

    @property
    def table(self) -> list[Change]:
        """The rows, and then the burden's."""
        return [*self, *filter(None, [self.burden])]

    @cached_property
    def difference(self) -> Image:
        """The later scan less the earlier, on the reference's grid. A brain's is its z-map."""
        before, after = (layer.alignment.image for layer in self.layers)
        if self._z:
            values = resample_onto(self._z, before.geometry, self.layers[0].transform).data
            return Image(values, before.affine, units=self._z.units, header=before.header)
        known = [image.coverage for image in (before, after) if image.coverage is not None]
        coverage = np.logical_and.reduce(known) if known else None
        values = np.subtract(after.data, before.data, dtype=np.float32)
        values = values if coverage is None else np.where(coverage, values, 0)
        return Image(values, before.affine, units=before.units, header=before.header, coverage=coverage)


def compare_layers(
    layers: Layers, part: str, sets: Sequence[DrawnRegions], picks: Picks, threshold: Threshold
) -> Comparison:
    found = _of_brains(layers, sets, picks.layers) if part == "brain" else _of_bodies(layers, sets, picks, threshold)
    for caution in found.cautions:
        warnings.warn(caution, stacklevel=3)
    return found


def _of_bodies(layers: Layers, sets: Sequence[DrawnRegions], picks: Picks, threshold: Threshold) -> Comparison:
    (before, after), transform = layers, between(*layers)
    gain = likeness.body_gain(before, after, transform)
    error_mm = error_between(before, after, *(each.alignment.error_mm if each.parent else 0 for each in layers))
    error_mm = _USUAL_ERROR_MM if math.isnan(error_mm) else min(error_mm, _MOST_ERROR_MM)
    visits = visits_of(before.image, after.image, transform, gain, error_mm)
    found, unseen = match(visits, threshold)
    found.sort(key=lambda lesion: -max(spot.maximum for spots in lesion.spots for spot in spots))
    lesions = {f"Spot {number}": lesion for number, lesion in enumerate(found, 1)}
    spots = [{name: _joined(each.spots[side]) for name, each in lesions.items() if each.spots[side]} for side in (0, 1)]
    spots = picks.kept(*zip(layers, spots, strict=True))
    grown = [as_regions(layer.image, each, threshold) for layer, each in zip(layers, spots, strict=True)]
    tables = [_by_name(layer, *each) for layer, each in zip(layers, grown, strict=True)]
    rows = [
        _row(
            name, [_at_visit(n, lesion, tables[n].get(name), visits, threshold) for n in (0, 1)], layers, lesion.status
        )
        for name, lesion in lesions.items()
        if name in tables[0] or name in tables[1]
    ]
    burden, references = _burden(rows, lesions, layers, threshold), None
    rows += _region_rows(layers, sets, picks.layers, threshold)
    if picks.sphere is not None:
        spheres = [row for each in layers for row in _by_name(each, picks.sphere_on(each), threshold).values()]
        rows.append(row := _row(spheres[0]["region"], [each | {"threshold": None} for each in spheres], layers))
        row["change"] = row["mean_change"]
        references = None if row["change"] is None else (row["mean_before"], row["mean_after"])
    cautions = likeness.tracer_cautions(before.image, after.image)
    cautions += likeness.body_cautions(before.image, after.image, gain, references)
    cautions += [f"Spots that only one of the scans reaches are left out: {unseen}."] * bool(unseen)
    rows.sort(key=lambda row: math.inf if row["change"] is None else -abs(row["change"]))
    return Comparison(rows, "body", layers, [regions for regions, _ in grown], cautions, burden)


def _of_brains(layers: Layers, sets: Sequence[DrawnRegions], every: Mapping[str, Layer]) -> Comparison:
    """The clusters of the z-map that noise would not usually match, each out to half of its height."""
    from medmeld.comparing.subtraction import subtract

    (before, after), transform = layers, between(*layers)
    subtraction = subtract(before.image, after.image, transform)
    z, scales, rows, kept = subtraction.z, subtraction.scales, list[Columns](), dict[str, Spot]()

    def outlines(spots: Mapping[str, Spot]) -> list[Regions]:
        clusters = as_regions(z, spots, _CLUSTER)[0]
        return [clusters, clusters.moved(transform, after.image, inverse=True)]

    signed = {sign: find_spots(replace(z, data=sign * z.data), _CLUSTER, _LEAST_Z) for sign in (1, -1)}
    found = [(spot, sign) for sign, spots in signed.items() for spot in spots.standing_out()]
    found.sort(key=lambda each: -each[0].maximum)
    candidates = outlines({str(number): spot for number, (spot, _) in enumerate(found)})
    tables = [_by_name(*each, Threshold()) for each in zip(layers, candidates, strict=True)]
    drawn = [each.on(before, every) for each in sets]
    anatomy = [named for each in drawn for named in zip(each.names, each.patches(z.geometry), strict=True)]
    for number, (spot, sign) in enumerate(found):
        means = [(table[str(number)]["mean"] or 0) / scale for table, scale in zip(tables, scales, strict=True)]
        if sign * (change := _change(*means) or 0) < _LEAST_BRAIN_CHANGE:
            continue
        name, chance = f"Cluster {len(kept) + 1}", subtraction.chance(spot.maximum)
        kept[name], volume_ml = spot, len(spot.voxels) * z.geometry.voxel_volume / 1000
        row: dict[str, Any] = {"region": name, "status": "rise" if sign > 0 else "fall", "change": change}
        row |= {"z": sign * spot.maximum, "p_value": chance, "volume_ml": volume_ml}
        row |= {"mean_before": means[0], "mean_after": means[1]}
        row |= {"lies_in": _holder(spot, z, anatomy)} if sets else {}
        row |= placed_at(before.transform.inverse().map_points(z.geometry.to_world(spot.summit)))
        rows.append(row | {"note": "Noise alone often makes a cluster like it." * (chance > _BY_CHANCE)})
    cautions = likeness.tracer_cautions(before.image, after.image)
    return Comparison(rows, "brain", layers, outlines(kept), cautions, None, scales, z)


def _holder(spot: Spot, z: Image, anatomy: Sequence[tuple[str, Patch]]) -> str | None:
    """The region that holds most of a cluster's z."""
    weights = np.zeros(z.shape, np.float32)
    weights[*spot.voxels.T] = spot.values
    held = {name: float(patch.values(weights).sum()) for name, patch in anatomy}
    return max(held, key=held.__getitem__) if any(held.values()) else None


def _by_name(layer: Layer, regions: Regions | None, threshold: Threshold) -> dict[str, Row]:
    return {row["region"]: row for row in measure_frames([layer.image], regions, threshold)[0]} if regions else {}


def _joined(spots: Sequence[Spot]) -> Spot:
    spots = sorted(spots, key=lambda spot: -spot.maximum)
    voxels, values = (np.concatenate([getattr(spot, name) for spot in spots]) for name in ("voxels", "values"))
    return replace(spots[0], voxels=voxels, values=values)


def _change(before: float | None, after: float | None) -> float | None:
    return after / before - 1 if before and before > 0 and after is not None else None


def _row(name: str, measured: Sequence[Columns], layers: Layers, status: str = "matched") -> dict[str, Any]:
    """Both visits' numbers side by side. The change is the peak's, as in PERCIST, and the place is the earlier's."""
    row: dict[str, Any] = {
        "region": name,
        "status": status,
        "change": _change(*(each.get("peak") for each in measured)),
    }
    for key in (*_COMPARED, "threshold"):
        values = [each.get(key) for each in measured]
        row |= {f"{key}_{side}": value for side, value in zip(_SIDES, values, strict=True)}
        row |= {f"{key}_change": _change(*values)} if key in _COMPARED else {}
    row |= {"units": layers[0].image.units or layers[1].image.units, **dict.fromkeys(PLACE_KEYS)}
    for side in (1, 0):
        if np.isfinite(place := place_of(measured[side])).all():
            row |= placed_at(layers[side].transform.inverse().map_points(place))
    notes = [each.get("note", "") for each in measured]
    if notes[0] != notes[1]:
        notes = [f"{side.capitalize()}: {note}" for side, note in zip(_SIDES, notes, strict=True) if note]
    return row | {"note": " ".join(dict.fromkeys(notes))}


def _at_visit(side: int, lesion: Lesion, row: Row | None, visits: Sequence[Visit], threshold: Threshold) -> Row:
    """A lesion's numbers at one visit: those of its outline, or else what the scan shows at its place."""
    spots, own, other = lesion.spots[side], visits[side], visits[1 - side]
    if row:
        reached = float(np.mean(other.scan.geometry.contains(own.across(_joined(spots).voxels))))
        row = noted(row, f"It is {len(spots)} spots, each cut at its own threshold." * (len(spots) > 1))
        return noted(row, f"The other scan reaches only {reached:.0%} of it." * (reached < _WHOLLY_COVERED))
    maximum, peak = own.near(other.across(lesion.spots[1 - side][0].summit))
    if lesion.status == "matched" and (threshold.is_relative or maximum >= threshold.value):
        return {"max": maximum, "peak": peak, "note": "It does not stand out, so it has no outline of its own."}
    note = "It lies below the threshold." * (lesion.status == "matched")
    return {"max": maximum, "peak": peak, "volume_ml": 0.0, "total": 0.0, "note": note}


def _burden(rows: Sequence[Columns], lesions: Mapping[str, Lesion], layers: Layers, threshold: Threshold) -> Change:
    """By shares, a faint outline or one that a visit lacks would count as a change that did not happen."""
    sure = [row for row in rows if row["status"] != "matched" or lesions[row["region"]].is_measurable]
    sure = [row for row in sure if None not in (row["total_before"], row["total_after"])]
    counted, keys = sure if threshold.is_relative else rows, ("volume_ml", "total")
    sums = [{key: float(sum(row[f"{key}_{side}"] or 0 for row in counted)) for key in keys} for side in _SIDES]
    row = _row("Burden", sums, layers, "total")
    if left_out := len(rows) - len(counted):
        row["note"] = f"It leaves out faint spots: {left_out}. A threshold that is a value counts all that reach it."
    return cast(Change, row | {"change": row["total_change"]})


def _region_rows(
    layers: Layers, sets: Sequence[DrawnRegions], every: Mapping[str, Layer], threshold: Threshold
) -> list[dict[str, Any]]:
    """A name that is drawn on both visits has its own outline in each. Any other region is carried to both."""
    tables = [(each.layer, [_by_name(layer, each.on(layer, every), threshold) for layer in layers]) for each in sets]
    own = [
        {name: row for drawn_on, both in tables if drawn_on == layer.name for name, row in both[side].items()}
        for side, layer in enumerate(layers)
    ]
    twice = [name for name in own[0] if name in own[1]]
    rows = [_row(name, [each[name] | {"threshold": None} for each in own], layers) for name in twice]
    for drawn_on, both in tables:
        for name in (name for name in both[0] if name not in twice or all(drawn_on != each.name for each in layers)):
            # The carried outline is the same at both visits, so the volume is what reaches the threshold inside it.
            found = [each[name] for each in both]
            active = [
                {**row, "volume_ml": row["metabolic_volume_ml"], "total": row["metabolic_total"]} for row in found
            ]
            rows.append(_row(name, active, layers))
    return rows
