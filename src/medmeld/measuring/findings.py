"""Regions on the layers of a study, and the numbers that its report and figures show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.layers.layer import Layer
from medmeld.measuring.statistics import Row, Threshold
from medmeld.measuring.table import are_outside, measure_frames, with_alignment
from medmeld.regions.placement import reaches
from medmeld.regions.region import Regions, placed_on
from medmeld.registration.alignment import Alignment
from medmeld.space.transforms import Transform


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
        source = layers[self.layer]
        return (
            self.regions
            if source is target
            else self.regions.moved(between(source, target), target.image, inverse=True)
        )


@dataclass(frozen=True, eq=False)
class Findings:
    """Regions in the reference's world, and a row of numbers for each.

    Attributes:
        layer: The scan that the numbers are of.
        are_drawn: The user gave the regions. If not, they are the hottest spots.
    """

    regions: Regions
    rows: list[Row]
    layer: str
    are_drawn: bool


def drawn(regions: Regions, layer: str, scans: Mapping[str, Image], sha256: str | None = None) -> DrawnRegions:
    """Regions as they were read, checked to lie in the space of one of `scans`."""
    if layer not in scans:
        raise MedmeldError(f"There is no {layer} scan. Choose {' or '.join(scans)} for --regions-on (in Python, on=).")
    placed = placed_on(regions, scans[layer], allow_different_patients=True)
    return DrawnRegions(placed.without_identifiers(*(scan.header for scan in scans.values())), layer, sha256)


def between(source: Layer, target: Layer) -> Transform:
    """From one layer's world to another's."""
    return source.transform.inverse().then(target.transform)


def carrying(source: Layer, target: Layer) -> Alignment | None:
    """The least certain alignment on the way between two layers. A scan and the CT that carries it count as one."""
    if source is target or (target.parent == source.name and source.parent):
        return None
    alignments = [layer.alignment for layer in (source, target) if layer.parent]
    return max(alignments, key=lambda alignment: (alignment.doubtful, alignment.error_mm))


def with_carrying(rows: Sequence[Row], source: Layer, target: Layer) -> list[Row]:
    alignment = carrying(source, target)
    return with_alignment(rows, alignment) if alignment else list(rows)


def findings_of(own: DrawnRegions, target: Layer, layers: Mapping[str, Layer]) -> Findings:
    source, reference = layers[own.layer], next(iter(layers.values()))
    (rows,) = measure_frames([target.image], own.on(target, layers), Threshold())
    if are_outside(rows) and not reaches(own.regions, source.image):
        raise MedmeldError("No region lies within any of the scans. Give the regions that were drawn on one of them.")
    return Findings(own.on(reference, layers), with_carrying(rows, source, target), target.name, are_drawn=True)


def hottest_of(layer: Layer, reference: Layer) -> Findings | None:
    """The hottest spots of a PET or SPECT that the reference covers; `None` for any other kind of scan."""
    if not (layer.image.is_functional and layer.image.is_volume) or layer.image.is_colour:
        return None
    from medmeld.measuring.growing import hottest_spots

    spots = hottest_spots(
        layer.image, Threshold(), within=reference.image.geometry, transform=layer.transform.inverse()
    )
    (rows,) = measure_frames([layer.image], spots, Threshold())
    return Findings(spots.moved(layer.transform, reference.image), rows, layer.name, are_drawn=False) if rows else None
