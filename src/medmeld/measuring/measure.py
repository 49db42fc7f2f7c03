"""From a layer and regions, or places to grow them from, to a table."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.layers.layer import Layer
from medmeld.measuring.findings import DrawnRegions, Table, between, carrying, tabulate, with_carrying
from medmeld.measuring.quantities import Quantities, with_same_keys
from medmeld.measuring.statistics import Row, Threshold
from medmeld.measuring.table import are_outside, as_curves
from medmeld.regions.region import Regions
from medmeld.registration.alignment import Alignment


class Measurements(list[Row]):
    """A list of rows, each a dictionary.

    Attributes:
        scan: What was measured; for a dynamic scan, its mean.
        regions: The regions in that scan's world. Of several sets, they are the first.
        alignment: How it was aligned with the scan that those were drawn on, if that is another.
    """

    def __init__(self, rows: Iterable[Row], scan: Image, table: Table, alignment: Alignment | None) -> None:
        super().__init__(rows)
        self.scan, self.regions, self.alignment, self._matrix = scan, table.regions, alignment, table.matrix

    def corrected_image(self) -> Image:
        """The scan with its partial volumes corrected, on the grid of the MRI or CT that the regions were drawn on."""
        if not self._matrix:
            raise MedmeldError("A corrected image needs the scan's resolution. Give --fwhm (in Python, fwhm_mm=).")
        return self._matrix.corrected(self.scan)


def measure_drawn(
    target: Layer,
    sets: Sequence[DrawnRegions],
    layers: Mapping[str, Layer],
    threshold: Threshold,
    asked: Quantities,
    curves: bool,
) -> Measurements:
    """The rows of every set of regions, each carried over from the layer that it was drawn on."""
    rows = _measure(target, [(each.on(target, layers), layers[each.layer]) for each in sets], threshold, asked, curves)
    if are_outside(rows):
        remedy = " If they were drawn on another scan, name it with --like (in Python, like=)." * (len(layers) == 1)
        raise MedmeldError(f"No region lies within the scan.{remedy}")
    return rows


def measure_grown(
    target: Layer,
    points: Sequence[np.ndarray],
    picked_on: Layer,
    threshold: Threshold,
    asked: Quantities,
    curves: bool,
) -> Measurements:
    """The rows of regions that are grown from points, from a threshold that is a value, or from the hottest spots."""
    from medmeld.measuring import growing

    if points:
        regions = growing.from_points(target.image, [*map(between(picked_on, target).map_points, points)], threshold)
    elif not threshold.is_relative:
        regions = growing.from_threshold(target.image, threshold.value)
    elif not (regions := growing.hottest_spots(target.image, threshold)):
        raise MedmeldError("Nothing in the scan stands out as a hot spot. Give regions, --at or --threshold.")
    return _measure(target, [(regions, picked_on if points else target)], threshold, asked, curves)


def _measure(
    target: Layer, sets: Sequence[tuple[Regions, Layer]], threshold: Threshold, asked: Quantities, curves: bool
) -> Measurements:
    dynamic = target.frames if curves and target.frames and len(target.frames.chosen) > 1 else None
    tables, rows = tabulate(target, sets, threshold, asked, dynamic), []
    for table, (_, source) in zip(tables, sets, strict=True):
        rows += with_carrying(as_curves(table.frames, dynamic.scan) if dynamic else table.frames[0], source, target)
    return Measurements(with_same_keys(rows), target.image, tables[0], carrying(sets[0][1], target))
