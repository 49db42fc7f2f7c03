"""From a scan and its regions to a table."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io.discovery import find_scans
from medmeld.io.frames import Frames, choose_frames
from medmeld.measuring.carrying import carry_over
from medmeld.measuring.points import Point, parse_point
from medmeld.measuring.statistics import Row, Threshold
from medmeld.measuring.table import are_outside, as_curves, measure_frames, with_alignment
from medmeld.regions.placement import placed_on
from medmeld.regions.reading import RegionSource, as_regions
from medmeld.regions.region import Regions
from medmeld.registration.alignment import Alignment
from medmeld.study.inputs import choose_other
from medmeld.study.loading import one_image
from medmeld.study.options import InputOptions

ScanSource = Image | str | Path


class Measurements(list[Row]):
    """A list of rows, each a dictionary.

    Attributes:
        scan: What was measured; for a dynamic scan, its mean.
        regions: The regions in that scan's world.
        alignment: How it was aligned with the scan that the regions were drawn on, if that is another.
    """

    def __init__(self, rows: Iterable[Row], scan: Image, regions: Regions, alignment: Alignment | None) -> None:
        super().__init__(rows)
        self.scan, self.regions, self.alignment = scan, regions, alignment


def measure(
    scan: ScanSource,
    regions: "RegionSource | None" = None,
    *,
    like: ScanSource | None = None,
    threshold: float | str | None = None,
    reference: str | None = None,
    at: Sequence[Point] = (),
    allow_different_patients: bool = False,
) -> Measurements:
    """The volume and the values of each region, on the scan's own voxels.

    Args:
        scan: An image or a path. A dynamic scan's path gives a row for each region and time point.
        regions: An RTSTRUCT, a SEG or a label volume: a path, `Regions`, or an `Image` of labels. Without them,
            regions are grown from `at`, from a `threshold` that is a value, or else from the five hottest spots.
        like: The scan that the regions were drawn on, or the points picked on. It is aligned as `fuse` would.
        threshold: For the metabolic volume and for growing: a value, or a share of the maximum. The default is `"41%"`.
        reference: The region whose mean divides the others' values, as `suvr`, `suvr_max` and `suvr_peak`.
        at: Points to grow regions from, in RAS+ millimetres.
        allow_different_patients: Go on although the patient IDs differ.

    Returns:
        Rows with the keys `region`, `volume_ml`, `mean`, `max`, `peak`, `total`, `threshold`, `metabolic_volume_ml`,
        `metabolic_total`, `units`, the place of the maximum, `coverage` and `note`. What cannot be measured is `None`.

    Examples:
        >>> import numpy as np, medmeld
        >>> uptake = np.ones((20, 20, 20), np.float32)
        >>> uptake[5:15, 5:15, 5:15] = 6
        >>> pet = medmeld.Image(uptake, np.diag([2.0, 2.0, 2.0, 1.0]), "PET", "SUV")
        >>> (row,) = medmeld.measure(pet, medmeld.Image(uptake > 2, pet.affine))
        >>> [round(row[key], 2) for key in ("volume_ml", "mean", "peak", "total")]
        [8.0, 6.0, 6.0, 48.0]
    """
    options = InputOptions(allow_different_patients=allow_different_patients)
    return measure_with(options, scan, regions, like=like, threshold=threshold, reference=reference, at=at)


def measure_with(
    options: InputOptions,
    scan: ScanSource,
    regions: "RegionSource | None",
    *,
    like: ScanSource | None,
    threshold: float | str | None,
    reference: str | None,
    at: Sequence[Point],
) -> Measurements:
    """`measure`, reading and aligning as a run does in which `like` is the anatomical scan and `scan` the other."""
    level, points = Threshold.parse(threshold), [parse_point(point) for point in at]
    if not (isinstance(scan, ScanSource) and isinstance(like, ScanSource | None)):
        raise MedmeldError("A scan must be a path or an Image, which has a size of voxel: medmeld.Image(data, affine).")
    if regions is not None and points:
        raise MedmeldError("Give either regions or points to grow them from, not both.")
    if like is None and (options.via or options.transform or options.register != "auto"):
        raise MedmeldError("Nothing is aligned without --like. Name the scan that the regions were drawn on.")
    if like is not None and regions is None and not points:
        raise MedmeldError("--like names the scan that regions were drawn on, or points picked on. Give either.")
    drawn = None if regions is None else as_regions(regions)
    source = scan if isinstance(scan, Image) else _frames(Path(scan), options)
    if like is None:
        image, alignment = source if isinstance(source, Image) else one_image(source), None
        drawn = drawn and placed_on(drawn, image, allow_different_patients=options.allow_different_patients)
    else:
        drawn_on = like if isinstance(like, Image) else Path(like)
        image, drawn, points, alignment = carry_over(drawn, points, drawn_on, source, options)
    _require_values(image)
    if drawn is None:
        drawn = _grown(image, points, level)

    dynamic = source if isinstance(source, Frames) and options.frame is None and len(source.chosen) > 1 else None
    tables = measure_frames(dynamic or [image], drawn, level, reference)
    if are_outside(tables[0]):
        remedy = "" if like else " If they were drawn on another scan, name it with --like (in Python, like=)."
        raise MedmeldError(f"No region lies within the scan.{remedy}")
    rows = as_curves(tables, dynamic.scan) if dynamic else tables[0]
    return Measurements(with_alignment(rows, alignment) if alignment else rows, image, drawn, alignment)


def _frames(path: Path, options: InputOptions) -> Frames:
    scan = choose_other(find_scans(path), path, options.other_series)
    frame = "mean" if options.frame is None else options.frame
    return choose_frames(scan, path, frame, modality=options.modality, fill_gaps=options.fill_gaps, **options.suv)


def _require_values(image: Image) -> None:
    if not image.is_volume or image.is_colour:
        raise MedmeldError("Only a volume of values can be measured, not a picture or colours. Give the scan itself.")


def _grown(image: Image, points: list[np.ndarray], threshold: Threshold) -> Regions:
    from medmeld.measuring import growing

    if points:
        return growing.from_points(image, points, threshold)
    if not threshold.is_relative:
        return growing.from_threshold(image, threshold.value)
    if not (spots := growing.hottest_spots(image, threshold)):
        raise MedmeldError("Nothing in the scan stands out as a hot spot. Give regions, --at or --threshold.")
    return spots
