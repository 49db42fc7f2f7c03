"""Regions on the layers of a study, and the numbers that its report and figures show."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io.frames import Frames
from medmeld.layers.layer import Layer, titles_of
from medmeld.measuring import quantities
from medmeld.measuring.carrying import Overlap, between, overlap, with_carrying
from medmeld.measuring.quantities import Quantities
from medmeld.measuring.statistics import Row, Threshold
from medmeld.measuring.table import are_outside, measure_frames
from medmeld.regions.placement import reaches
from medmeld.regions.region import Regions, placed_on
from medmeld.space.transforms import IDENTITY, Affine, Transform

if TYPE_CHECKING:
    from medmeld.measuring.partial_volume import TransferMatrix
    from medmeld.parcellation.parcellate import Parcellation


@dataclass(frozen=True, eq=False)
class DrawnRegions:
    """Regions in the world of the layer that they were drawn on.

    Attributes:
        sha256: Of the files that they were read from, if any.
    """

    regions: Regions
    layer: str
    sha256: str | None = None

    def on(self, target: Layer, layers: Mapping[str, Layer]) -> Regions:
        """The same regions in another layer's world."""
        if (source := layers[self.layer]) is target:
            return self.regions
        return self.regions.moved(between(source, target), target.image, inverse=True)


@dataclass(frozen=True, eq=False)
class Findings:
    """Regions in the reference's world, and a row of numbers for each.

    Attributes:
        layer: The scan that the numbers are of.
        are_drawn: The user gave the regions. If not, they are the hottest spots.
        composites: Further rows, for regions taken together.
        matrix: What corrected the rows for partial volumes, if anything.
    """

    regions: Regions
    rows: list[Row]
    layer: str
    are_drawn: bool
    composites: Sequence[Row] = ()
    matrix: "TransferMatrix | None" = None


class Brain(NamedTuple):
    """A T1's parcellation, and the regions that it gave."""

    parcellation: "Parcellation"
    regions: DrawnRegions


class Table(NamedTuple):
    """One set of regions in the world of the layer that was measured, with its rows at each time point."""

    regions: Regions
    frames: list[list[Row]]
    matrix: "TransferMatrix | None"


def drawn(regions: Regions, layer: str, scans: Mapping[str, Image], sha256: str | None = None) -> DrawnRegions:
    """Regions as they were read, checked to lie in the space of one of `scans`."""
    if layer not in scans:
        raise MedmeldError(f"There is no {layer} scan. Choose {' or '.join(scans)} for --regions-on (in Python, on=).")
    placed = placed_on(regions, scans[layer], allow_different_patients=True)
    return DrawnRegions(placed.without_identifiers(*(scan.header for scan in scans.values())), layer, sha256)


def overlaps_of(sets: Sequence[DrawnRegions], layers: Mapping[str, Layer]) -> list[Overlap]:
    """Of each region that was drawn under one name on two layers, on the reference's grid."""
    reference, found = next(iter(layers.values())), []
    grid = reference.image.geometry
    for both in combinations(sets, 2):
        first, second = ({region.name.casefold(): region for region in each.regions} for each in both)
        for name in (name for name in first if name in second and both[0].layer != both[1].layer):
            one, other = (
                replace(each.on(reference, layers), regions=(named[name],)).patches(grid)[0]
                for each, named in zip(both, (first, second), strict=True)
            )
            if not (one.is_empty or other.is_empty):
                found.append(overlap(first[name].name, (both[0].layer, both[1].layer), one, other, grid))
    return found


def tabulate(
    target: Layer,
    sets: Sequence[tuple[Regions, Layer]],
    threshold: Threshold,
    asked: Quantities,
    dynamic: Frames | None = None,
) -> list[Table]:
    """Measure regions in the world of `target`, each set with the layer that it came from. One reference serves all."""
    named = [quantities.named_for(regions, asked.reference) for regions, _ in sets]
    known_mean = None if dynamic else asked.reference_means.get(target.name)
    try:
        found = None if asked.reference is None else quantities.find_reference(named, asked.reference)
    except MedmeldError:
        if not known_mean:
            raise
        found = None  # The study's own reference also serves regions that do not include it.
    frames: Iterable[Image] = dynamic or [target.image]
    poses, tables = dynamic.poses if dynamic else (), []
    for regions, (_, source) in zip(named, sets, strict=True):
        curve, matrix = measure_frames(frames, regions, threshold, poses), None
        if asked.fwhm_mm:
            matrix = _matrix(target, regions, source, asked.fwhm_mm, IDENTITY)
            means = (
                (matrix if pose is None else _matrix(target, regions, source, asked.fwhm_mm, Affine(pose))).means(scan)
                for scan, pose in zip_longest(frames, poses)
            )
            curve = list(map(quantities.with_corrected, curve, means))
        for rows, (name, members) in product(curve, quantities.composites_of(regions).items()):
            rows.append(quantities.combined(name, [rows[at] for at in members]))
        tables.append(Table(regions, [*map(quantities.with_asymmetry, curve)], matrix))
    if asked.reference is None:
        return tables
    bases = [rows[found[1]] for rows in tables[found[0]].frames] if found else [{"mean": known_mean}]
    for table in tables:
        for rows, base in zip(table.frames, bases, strict=True):
            rows[:] = [quantities.with_ratios(row, base) for row in rows]
    return tables


def findings_of(
    sets: Sequence[DrawnRegions], target: Layer, layers: Mapping[str, Layer], asked: Quantities = Quantities()
) -> list[Findings]:
    reference, findings = next(iter(layers.values())), []
    placed = [(each.on(target, layers), layers[each.layer]) for each in sets]
    for own, table in zip(sets, tabulate(target, placed, Threshold(), asked), strict=True):
        source, count = layers[own.layer], len(own.regions)
        rows = with_carrying(table.frames[0], table.regions, source, target)
        if are_outside(rows) and not reaches(own.regions, source.image):
            raise MedmeldError("No region lies within any of the scans. Give those that were drawn on one of them.")
        name_apart(rows, titles_of(layers)[own.layer], placed)
        shown = own.on(reference, layers)
        findings.append(Findings(shown, rows[:count], target.name, True, rows[count:], table.matrix))
    return findings


def name_apart(rows: Iterable[Row], title: str, sets: Sequence[tuple[Regions, Layer]]) -> None:
    """A tumour is often outlined on each scan under one name, so such rows get the `title` of their own scan."""
    counts = Counter(name for regions, _ in sets for name in set(regions.names))
    for row in rows:
        row["region"] += f" on {title}" * (counts[row["region"]] > 1)


def reference_mean(reference: str, sets: Sequence[DrawnRegions], target: Layer, layers: Mapping[str, Layer]) -> float:
    """What turns a layer's values into SUVR."""
    named = [quantities.named_for(each.on(target, layers), reference) for each in sets]
    number, index = quantities.find_reference(named, reference)
    regions = named[number]
    parts = [*([at] for at in range(len(regions))), *quantities.composites_of(regions).values()][index]
    chosen = replace(regions, regions=tuple(regions.regions[at] for at in parts))
    (rows,) = measure_frames([target.image], chosen, Threshold())
    if not (mean := quantities.combined(reference, rows)["mean"] or 0) > 0:
        raise MedmeldError(f"The reference region {reference!r} has no uptake in {target.origin}. Choose another.")
    return mean


def _matrix(target: Layer, regions: Regions, source: Layer, fwhm_mm: float, pose: Transform) -> "TransferMatrix":
    """For a time point at which the patient had moved by `pose`."""
    from medmeld.measuring.partial_volume import TransferMatrix

    moved = replace(regions, transform=regions.transform.then(pose))
    if source is target or source.image.is_functional:
        return TransferMatrix(target.image, moved, fwhm_mm)
    return TransferMatrix(target.image, moved, fwhm_mm, source.image, pose.inverse().then(between(target, source)))
