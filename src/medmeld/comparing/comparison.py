"""The table of changes between two layers."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from medmeld.comparing import likeness
from medmeld.comparing.matching import Lesion, Visit, match, visits_of
from medmeld.core.image import Image
from medmeld.layers.layer import Layer
from medmeld.measuring.carrying import between
from medmeld.measuring.findings import DrawnRegions
from medmeld.measuring.growing import as_regions
from medmeld.measuring.picks import Picks
from medmeld.measuring.spots import Spot, find_spots
from medmeld.measuring.statistics import PLACE_KEYS, Row, Threshold
from medmeld.measuring.table import measure_frames
from medmeld.regions.patch import Patch
from medmeld.regions.region import Region, Regions
from medmeld.space.resampler import resample_onto

SIDES = "before", "after"
BURDEN = "Burden"
_COMPARED = "max", "peak", "mean", "volume_ml", "total"
_USUAL_ERROR_MM, _MOST_ERROR_MM = 3.0, 10.0  # of an alignment that states none; beyond this, spots cannot be told apart
_WHOLLY_COVERED = 0.95
_LEAST_Z = 3.0
_LEAST_BRAIN_CHANGE = 0.05  # interpolation alone leaves a few per cent, which scans without noise would show
_CLUSTER = Threshold(0.5)
_BY_CHANCE = 0.05


@dataclass(eq=False, repr=False)
class Comparison(list[Row]):
    """A list of rows, each a dictionary, with the greatest change first.

    Attributes:
        part: `"body"` or `"brain"`.
        layers: The earlier and the later.
        outlines: For each of them, the rows' own outlines in its world.
        cautions: What differs between the visits by more than it should. Each was also a warning.
        burden: For a body, the row of all its spots together.
        scales: For a brain, what each scan was divided by.
    """

    rows: InitVar[Iterable[Row]]
    part: Literal["body", "brain"]
    layers: tuple[Layer, Layer]
    outlines: Sequence[Regions]
    cautions: Sequence[str]
    burden: Row | None = None
    scales: tuple[float, float] | None = None
    _z: Image | None = None

    def __post_init__(self, rows: Iterable[Row]) -> None:
        self.extend(rows)

    @property
    def table(self) -> list[Row]:
        """The rows, and then the burden's."""
        return [*self, *filter(None, [self.burden])]

    @cached_property
    def difference(self) -> Image:
        """The later scan less the earlier, on the reference's grid. A brain's is its z-map."""
        before, after = (layer.alignment.image for layer in self.layers)
        if self._z:
            moved = resample_onto(self._z, before.geometry, self.layers[0].transform)
            values, units, coverage = moved.data, moved.units, None
        else:
            known = [image.coverage for image in (before, after) if image.coverage is not None]
            coverage = np.logical_and.reduce(known) if known else None
            values, units = np.subtract(after.data, before.data, dtype=np.float32), before.units
            values = values if coverage is None else np.where(coverage, values, 0)
        return Image(values, before.affine, units=units, header=before.header, coverage=coverage)


def compare_layers(
    layers: tuple[Layer, Layer], part: str, sets: Sequence[DrawnRegions], picks: Picks, threshold: Threshold
) -> Comparison:
    found = _of_brains(layers, sets, picks.layers) if part == "brain" else _of_bodies(layers, sets, picks, threshold)
    for caution in found.cautions:
        warnings.warn(caution, stacklevel=3)
    return found


def _of_bodies(
    layers: tuple[Layer, Layer], sets: Sequence[DrawnRegions], picks: Picks, threshold: Threshold
) -> Comparison:
    (before, after), transform = layers, between(*layers)
    gain = likeness.body_gain(before, after, transform)
    visits = visits_of(before.image, after.image, transform, gain, _error_between(before, after))
    found, unseen = match(visits, threshold)
    found.sort(key=lambda lesion: -max(spot.maximum for spots in lesion.spots for spot in spots))
    lesions = {f"Spot {number}": lesion for number, lesion in enumerate(found, 1)}
    spots = [{name: _joined(each.spots[side]) for name, each in lesions.items() if each.spots[side]} for side in (0, 1)]
    spots = picks.kept(*zip(layers, spots, strict=True))
    outlines, thresholds = zip(
        *(as_regions(layers[side].image, spots[side], threshold) for side in (0, 1)), strict=True
    )
    tables = [_by_name(*each) for each in zip(layers, outlines, thresholds, strict=True)]
    rows = [
        _lesion_row(name, lesion, [table.get(name) for table in tables], layers, visits, threshold)
        for name, lesion in lesions.items()
        if name in tables[0] or name in tables[1]
    ]
    # By shares, a faint outline or one that a visit lacks would count as a change that did not happen.
    sure = [row for row in rows if row["status"] != "matched" or lesions[row["region"]].is_measurable]
    sure = [row for row in sure if None not in (row["total_before"], row["total_after"])]
    counted = sure if threshold.is_relative else rows
    burden, references = _burden(counted, layers), None
    if left_out := len(rows) - len(counted):
        burden["note"] = f"It leaves out faint spots: {left_out}. A threshold that is a value counts all that reach it."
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
    return Comparison(rows, "body", layers, outlines, cautions, burden)


def _of_brains(layers: tuple[Layer, Layer], sets: Sequence[DrawnRegions], every: Mapping[str, Layer]) -> Comparison:
    """The clusters of the z-map that noise would not usually match, each out to half of its height."""
    from medmeld.comparing.subtraction import subtract

    (before, after), transform = layers, between(*layers)
    subtraction = subtract(before.image, after.image, transform)
    z = subtraction.z
    found = [
        (spot, sign)
        for sign in (1, -1)
        for spot in find_spots(replace(z, data=sign * z.data), _CLUSTER, _LEAST_Z).standing_out()
    ]
    found.sort(key=lambda each: -each[0].maximum)
    clusters = as_regions(z, {str(index): spot for index, (spot, _) in enumerate(found)}, _CLUSTER)[0]
    clusters = replace(clusters, regions=tuple(replace(each, note="") for each in clusters))
    tables = [
        _by_name(*each, Threshold()) for each in zip(layers, (clusters, _on_after(clusters, layers)), strict=True)
    ]
    drawn = [each.on(before, every) for each in sets]
    anatomy = [
        (name, patch) for each in drawn for name, patch in zip(each.names, each.patches(z.geometry), strict=True)
    ]
    rows, kept = list[Row](), list[Region]()
    for (spot, sign), cluster in zip(found, clusters, strict=True):
        means = [
            (table[cluster.name]["mean"] or 0) / scale for table, scale in zip(tables, subtraction.scales, strict=True)
        ]
        if sign * (change := _change(*means) or 0) < _LEAST_BRAIN_CHANGE:
            continue
        kept.append(replace(cluster, name=f"Cluster {len(kept) + 1}"))
        chance = subtraction.chance(spot.maximum)
        row: Row = {"region": kept[-1].name, "status": "rise" if sign > 0 else "fall", "change": change}
        row |= {
            "z": sign * spot.maximum,
            "p_value": chance,
            "volume_ml": len(spot.voxels) * z.geometry.voxel_volume / 1000,
        }
        row |= {f"mean_{side}": mean for side, mean in zip(SIDES, means, strict=True)}
        row |= {"lies_in": _holder(spot, z, anatomy)} if sets else {}
        note = "Noise alone often makes a cluster like it." * (chance > _BY_CHANCE)
        rows.append(row | _place(z.geometry.to_world(spot.summit), before) | {"note": note})
    clusters = replace(clusters, regions=tuple(kept))
    cautions = likeness.tracer_cautions(before.image, after.image)
    return Comparison(
        rows, "brain", layers, (clusters, _on_after(clusters, layers)), cautions, None, subtraction.scales, z
    )


def _error_between(first: Layer, second: Layer) -> float:
    """In millimetres. A layer's error includes its parent's, which does not lie between the two."""
    squares = [layer.alignment.error_mm**2 if layer.parent else 0.0 for layer in (first, second)]
    is_chain = first.name == second.parent or second.name == first.parent
    error_mm = math.sqrt(abs(squares[0] - squares[1]) if is_chain else sum(squares))
    return _USUAL_ERROR_MM if math.isnan(error_mm) else min(error_mm, _MOST_ERROR_MM)


def _on_after(regions: Regions, layers: tuple[Layer, Layer]) -> Regions:
    return regions.moved(between(*layers), layers[1].image, inverse=True)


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


def _place(point: np.ndarray, layer: Layer) -> Row:
    """A point of a layer, in the reference's world."""
    return dict(zip(PLACE_KEYS, layer.transform.inverse().map_points(point).round(2).tolist(), strict=True))


def _row(name: str, measured: Sequence[Row], layers: tuple[Layer, Layer], status: str = "matched") -> Row:
    """Both visits' numbers side by side. The change is the peak's, as in PERCIST, and the place is the earlier's."""
    row: Row = {"region": name, "status": status, "change": _change(*(each.get("peak") for each in measured))}
    for key in (*_COMPARED, "threshold"):
        values = [each.get(key) for each in measured]
        row |= {f"{key}_{side}": value for side, value in zip(SIDES, values, strict=True)}
        row |= {f"{key}_change": _change(*values)} if key in _COMPARED else {}
    row |= {"units": layers[0].image.units or layers[1].image.units, **dict.fromkeys(PLACE_KEYS)}
    for each, layer in reversed([*zip(measured, layers, strict=True)]):
        if each.get(PLACE_KEYS[0]) is not None:
            row |= _place(np.array([each[key] for key in PLACE_KEYS]), layer)
    notes = [each.get("note", "") for each in measured]
    if notes[0] != notes[1]:
        notes = [f"{side.capitalize()}: {note}" for side, note in zip(SIDES, notes, strict=True) if note]
    return row | {"note": " ".join(dict.fromkeys(notes))}


def _lesion_row(
    name: str,
    lesion: Lesion,
    found: Sequence[Row | None],
    layers: tuple[Layer, Layer],
    visits: tuple[Visit, Visit],
    threshold: Threshold,
) -> Row:
    measured = []
    for side, (spots, row) in enumerate(zip(lesion.spots, found, strict=True)):
        own, other = visits[side], visits[1 - side]
        if row:
            reached = np.mean(other.scan.geometry.contains(own.across(_joined(spots).voxels)))
            notes = [row["note"], *[f"It is {len(spots)} spots, each cut at its own threshold."] * (len(spots) > 1)]
            notes += [f"The other scan reaches only {reached:.0%} of it."] * bool(reached < _WHOLLY_COVERED)
            measured.append(row | {"note": " ".join(notes).strip()})
            continue
        maximum, peak = own.near(other.across(lesion.spots[1 - side][0].summit))
        row = {"max": maximum, "peak": peak, "note": ""}
        if lesion.status != "matched":
            row |= {"volume_ml": 0.0, "total": 0.0}
        elif not threshold.is_relative and maximum < threshold.value:
            row |= {"volume_ml": 0.0, "total": 0.0, "note": "It lies below the threshold."}
        else:
            row["note"] = "It does not stand out, so it has no outline of its own."
        measured.append(row)
    return _row(name, measured, layers, lesion.status)


def _burden(rows: Sequence[Row], layers: tuple[Layer, Layer]) -> Row:
    sums = [
        {key: float(sum(row[f"{key}_{side}"] or 0 for row in rows)) for key in ("volume_ml", "total")} for side in SIDES
    ]
    return _row(BURDEN, sums, layers, "total") | {"change": _change(*(each["total"] for each in sums))}


def _region_rows(
    layers: tuple[Layer, Layer], sets: Sequence[DrawnRegions], every: Mapping[str, Layer], threshold: Threshold
) -> list[Row]:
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
            measured = [each[name] for each in both]
            active = [
                row | {"volume_ml": row["metabolic_volume_ml"], "total": row["metabolic_total"]} for row in measured
            ]
            rows.append(_row(name, active, layers))
    return rows
