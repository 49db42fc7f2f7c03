"""Measuring one scan, in a study that is made for the purpose."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from medmeld.core.choices import RegistrationMode
from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.image import FUNCTIONAL_MODALITIES, Image
from medmeld.io.frames import Frame
from medmeld.io.sources import ScanSource, is_bare
from medmeld.io.transforms import TransformSource
from medmeld.layers.layer import Aligning
from medmeld.layers.loading import Reading, find_frames, read_scan
from medmeld.measuring.measure import Measurements
from medmeld.measuring.picks import Point
from medmeld.measuring.quantities import Quantities
from medmeld.regions.reading import RegionSource
from medmeld.registration.steering import Part, Start
from medmeld.study.reopening import is_result
from medmeld.study.stack import Exclusion
from medmeld.study.study import Study

_SCAN, _LIKE = "scan", "like"


def measure(
    scan: ScanSource,
    regions: "RegionSource | None" = None,
    *,
    like: "ScanSource | None" = None,
    threshold: float | str | None = None,
    reference: str | None = None,
    fwhm_mm: float | None = None,
    at: Sequence[Point] = (),
    sphere: Point | None = None,
    sphere_mm: float = 30,
    total: bool = False,
    exclude: Sequence[Exclusion] = (),
    parcellate: bool = False,
    template: "ScanSource | None" = None,
    atlas: "RegionSource | None" = None,
    via: "ScanSource | None" = None,
    register: RegistrationMode = "auto",
    transform: TransformSource | None = None,
    initial: "Start | None" = None,
    within: "Part | None" = None,
    like_series: str | int | None = None,
    regions_on: str | None = None,
    allow_different_patients: bool = False,
    series: str | int | None = None,
    frame: Frame = None,
    modality: str | None = None,
    fill_gaps: bool = False,
    dosing: Dosing = Dosing(),
    lean_mass: bool = False,
) -> Measurements:
    """The volume and the values of each region, on the scan's own voxels.

    Args:
        scan: A path or an image. A dynamic scan's path gives a row for each region and time point. A result of `fuse`
            stands for its second scan, with the run's own alignment and regions.
        regions: An RTSTRUCT, a SEG or a label volume: a path, `Regions`, or an `Image` of labels. Without them,
            regions are grown from `at`, from a `threshold` that is a value, or else from the five hottest spots.
        like: The scan that the regions were drawn on, or the points picked on. It is aligned as `fuse` would.
        threshold: For the metabolic volume and for growing: a value, or a share of the maximum. The default is `"41%"`.
        reference: The region whose mean divides the others' values, as `suvr`, `suvr_max` and `suvr_peak`.
            In a brain it may be `cerebellum`, `cerebellar-cortex`, `pons` or a lobe.
        fwhm_mm: The scan's resolution. Rows then gain `corrected_mean`, with partial volumes corrected.
        at: Points to grow regions from, in RAS+ millimetres.
        sphere: The centre of a reference sphere, such as PERCIST takes in the liver. Its row is called `Sphere`.
        sphere_mm: Its diameter.
        total: Add the row `Total` to spots that are grown: with a `threshold` that is a value, the tumour burden.
        exclude: What to leave out of that, which it implies: spots by name or by a point, files of regions, or one
            region of a file as `"organs.dcm:bladder"`.
        parcellate: Measure the regions that `medmeld.parcellate` finds in `like`, or in a scan that is itself a T1.
        template: As for `medmeld.parcellate`, which it implies.
        atlas: Likewise.
        via: The CT that was taken with the PET or SPECT, to register in its place.
        register: How to align the scan with `like`, as `mode` in `register`.
        transform: Your own alignment with `like`: from the anatomical scan to the functional one, as `fuse` writes it.
            If they are of one kind, from `like` to `scan`.
        initial: Where that alignment starts, in the same direction, as for `register`.
        within: The part of the anatomical scan to fit, as for `register`; or the name of one of the regions.
        like_series: Which series of `like`.
        regions_on: For a result, the layer that new regions were drawn on, where nothing else shows it.
        allow_different_patients: Go on although the patient IDs differ.
        series: As for `load`, of `scan`.
        frame: Likewise.
        modality: Likewise.
        fill_gaps: Likewise.
        dosing: Likewise.
        lean_mass: Likewise.

    Returns:
        Rows with the keys `region`, `volume_ml`, `mean`, `sd`, `min`, `max`, `peak`, `total`, `threshold`,
        `metabolic_volume_ml`, `metabolic_total`, `units`, the place of the maximum, `coverage` and `note`. What cannot
        be measured is `None`.

    Examples:
        >>> import numpy as np, medmeld
        >>> uptake = np.ones((20, 20, 20), np.float32)
        >>> uptake[5:15, 5:15, 5:15] = 6
        >>> pet = medmeld.Image(uptake, np.diag([2.0, 2.0, 2.0, 1.0]), "PET", "SUV")
        >>> (row,) = medmeld.measure(pet, medmeld.Image(uptake > 2, pet.affine))
        >>> [round(row[key], 2) for key in ("volume_ml", "mean", "peak", "total")]
        [8.0, 6.0, 6.0, 48.0]
    """
    reading = Reading(
        series=series, frame=frame, modality=modality, fill_gaps=fill_gaps, dosing=dosing, lean_mass=lean_mass
    )
    asked: dict[str, Any] = {"threshold": threshold, "reference": reference, "fwhm_mm": fwhm_mm, "at": at}
    asked |= {"sphere": sphere, "sphere_mm": sphere_mm, "total": total, "exclude": exclude}
    Quantities(fwhm_mm=fwhm_mm)  # A mistyped resolution is refused before the work.
    parcellate = parcellate or template is not None or atlas is not None
    if parcellate and (regions is not None or len(at)):
        raise MedmeldError(
            "--parcellate finds the regions. Leave out the others, or measure them in a run of their own."
        )
    if like is None and (any(each is not None for each in (via, transform, initial, within)) or register != "auto"):
        raise MedmeldError("Nothing is aligned without --like. Name the scan that the regions were drawn on.")
    if isinstance(scan, str | Path) and is_result(Path(scan).expanduser()):
        if like is not None:
            raise MedmeldError(f"{scan} is a result, which has its own alignment. Leave out --like.")
        study = Study.open(scan)
        study.allow_different_patients |= allow_different_patients
        if parcellate:
            study.parcellate(template=template, atlas=atlas)
        return study.measure(None, regions, on=regions_on, **asked)
    if like is not None and regions is None and sphere is None and not (len(at) or parcellate or exclude):
        raise MedmeldError("--like names the scan that regions were drawn on, or points picked on. Give either.")
    curves = frame is None
    sources = {_SCAN: (scan, _with_frames(scan, reading))}
    if like is not None:
        like_reading = _with_frames(like, {"series": like_series, "fill_gaps": fill_gaps})
        sources = {_LIKE: (like, like_reading), **sources}
    # A functional scan is never the one that the other is aligned to.
    first, *second = sorted(sources, key=lambda name: like is not None and _is_functional(*sources[name]))
    source, options = sources[first]
    # Of a folder with a PET and its CT, the PET is the one to measure.
    held = find_frames(source, **options)[0] if first == _SCAN and _is_unread(source) else source
    study = Study(held, name=first, allow_different_patients=allow_different_patients, **options)
    for name in second:
        aligning = Aligning(via=via, register=register, transform=transform, initial=initial, within=within)
        study.add(sources[name][0], name=name, **aligning, **sources[name][1])
    if isinstance(within, str) and regions is not None:
        study.add_regions(regions, on=_LIKE)  # One of them may be the part to fit.
        regions = None
    if parcellate and like is None and study.scans[_SCAN].is_functional:
        raise MedmeldError("A brain's regions are found in its T1. Name that with --like (in Python, like=).")
    if parcellate:
        study.parcellate(_SCAN if like is None else _LIKE, template=template, atlas=atlas)
    return study.measure(_SCAN, regions, on=_SCAN if like is None else _LIKE, curves=curves, **asked)


def _is_unread(source: ScanSource) -> bool:
    return not (isinstance(source, Image) or is_bare(source))


def _with_frames(source: ScanSource, reading: Reading) -> Reading:
    """A dynamic scan is aligned by its mean."""
    is_open = reading.get("frame") is None and _is_unread(source)
    return {**reading, "frame": "mean"} if is_open else reading


def _is_functional(source: ScanSource, reading: Reading) -> bool:
    if not _is_unread(source):
        return read_scan(source, **reading)[0].image.is_functional
    frames, _ = find_frames(source, **reading)
    return (frames.modality or frames.scan.modality) in FUNCTIONAL_MODALITIES
