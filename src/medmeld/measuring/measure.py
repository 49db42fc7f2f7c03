"""From a layer and regions, or places to grow them from, to a table."""

from collections.abc import Iterable, Sequence

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.layers.layer import Layer, titles_of
from medmeld.measuring.carrying import carrying, with_carrying
from medmeld.measuring.findings import DrawnRegions, Findings, Table, name_apart, tabulate
from medmeld.measuring.picks import Picks
from medmeld.measuring.quantities import Quantities, combined, with_same_keys
from medmeld.measuring.statistics import Columns, Row, Threshold, blank_row, merged, place_of
from medmeld.measuring.table import are_outside, as_curves, measure_frames
from medmeld.regions.region import Regions
from medmeld.registration.alignment import Alignment
from medmeld.space.transforms import Affine

_AMOUNTS = "volume_ml", "total", "metabolic_volume_ml", "metabolic_total"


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
    target: Layer, sets: Sequence[DrawnRegions], picks: Picks, threshold: Threshold, asked: Quantities, curves: bool
) -> Measurements:
    """The rows of every set of regions, each carried over from the layer that it was drawn on."""
    placed = [(each.on(target, picks.layers), picks.layers[each.layer]) for each in sets]
    rows = _measure(target, placed, picks, threshold, asked, curves)
    if are_outside(rows):
        remedy = " If they were drawn on another scan, name it with --like (in Python, like=)."
        raise MedmeldError("No region lies within the scan." + remedy * (len(picks.layers) == 1))
    return rows


def measure_grown(
    target: Layer, picks: Picks, threshold: Threshold, asked: Quantities, curves: bool, *, total: bool
) -> Measurements:
    """The rows of regions that are grown from points, from a threshold that is a value, or from the hottest spots."""
    from medmeld.measuring import growing

    scan = target.image
    if picks.points:
        spots = growing.from_points(scan, [picks.on(target, point) for point in picks.points], threshold)
    elif not threshold.is_relative:
        spots = growing.from_threshold(scan, threshold.value)
    elif picks.sphere is not None and not (total or asked.reference):
        return _measure(target, [], picks, threshold, asked, curves)
    elif not (spots := growing.hottest_spots(scan, threshold)):
        raise MedmeldError("Nothing in the scan stands out as a hot spot. Give regions, --at or --threshold.")
    (spots,) = picks.kept((target, spots))
    regions, threshold = growing.as_regions(scan, spots, threshold, are_picked=bool(picks.points))
    sets = [(regions, picks.picked_on if picks.points else target)]
    return _measure(target, sets, picks, threshold, asked, curves, total=total)


def hottest_of(layer: Layer, reference: Layer) -> Findings | None:
    """The hottest spots of a PET or SPECT that the reference covers; `None` for any other kind of scan."""
    if not (layer.image.is_functional and layer.image.is_volume) or layer.image.is_colour:
        return None
    from medmeld.measuring.growing import as_regions, hottest_spots

    scan, shown = layer.image, reference.image.geometry
    to_reference = Affine(scan.geometry.affine).then(layer.transform.inverse())
    found = hottest_spots(scan, Threshold(), lambda spot: shown.contains(to_reference.map_points(spot.summit)))
    spots, threshold = as_regions(scan, found, Threshold())
    (rows,) = measure_frames([scan], spots, threshold)
    return Findings(spots.moved(layer.transform, reference.image), rows, layer.name, are_drawn=False) if rows else None


def _measure(
    target: Layer,
    sets: Sequence[tuple[Regions, Layer]],
    picks: Picks,
    threshold: Threshold,
    asked: Quantities,
    curves: bool,
    *,
    total: bool = False,
) -> Measurements:
    if sphere := picks.sphere_on(target):
        sets = [*sets, (sphere, picks.picked_on)]
    dynamic = target.frames if curves and target.frames and len(target.frames.chosen) > 1 else None
    tables, rows = tabulate(target, sets, threshold, asked, dynamic), []
    for spots in tables[0].frames if total else ():
        spots.append(_total(spots, target.image))
    for table, (_, source) in zip(tables, sets, strict=True):
        own = as_curves(table.frames, dynamic.scan) if dynamic else table.frames[0]
        carried = with_carrying(own, table.regions, source, target)
        name_apart(carried, titles_of(picks.layers)[source.name], sets)
        rows += carried
    return Measurements(with_same_keys(rows), target.image, tables[0], carrying(sets[0][1], target))


def _total(rows: Sequence[Columns], scan: Image) -> Row:
    """The tumour burden. Two points on one spot count once."""
    spots = [*{str(place_of(row)): row for row in rows}.values()]
    total = combined("Total", spots) if spots else blank_row("Total", scan.units, "No spot is left.")
    amounts = {key: [spot[key] for spot in spots] for key in _AMOUNTS}
    return merged(total, {key: float(sum(values)) for key, values in amounts.items() if None not in values})
