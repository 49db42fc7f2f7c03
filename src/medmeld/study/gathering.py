"""Making a study of all that is found: choosing the reference, and leaving out what does not fit."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import MedmeldError, RegistrationError
from medmeld.core.image import Image, may_share_frame, share_frame
from medmeld.io.files import reading
from medmeld.io.frames import Frames, choose_frames
from medmeld.io.meaning import require_no_hidden_uptake
from medmeld.io.scan import choose_scan
from medmeld.layers.layer import AddedScan, Layer
from medmeld.layers.loading import read_scan
from medmeld.regions.placement import UnplacedRegionsError, drawn_on, reaches
from medmeld.regions.reading import holds_regions, read_regions
from medmeld.regions.region import Regions, placed_on
from medmeld.registration.register import follow, register
from medmeld.registration.resample import resample
from medmeld.registration.verdict import MOST_ERROR_MM
from medmeld.space.transforms import as_transform
from medmeld.study.finding import Ask, Found, find_patient
from medmeld.study.study import Study

# The kinds of scan by how well they show anatomy. Any other weighting of an MRI comes third.
_ANATOMY = "t1", "mri", "", "ct", "scan", "dwi", "adc", "pet", "spect", "dose"
_WANTED_FIRST = _ANATOMY[-3:]
_SAMPLES_PER_AXIS = 24  # These are enough to find a region's centre.
_MOST_LAYERS = 12  # Each one more makes the page coarser.
_SAME_VALUES = 1e-3  # A conversion may differ from its series by this share of the highest value.


@dataclass
class Gathered:
    """What `gather` found.

    Attributes:
        study: The aligned study.
        layers: Where each layer came from.
        regions: Each set of regions, with the layer that it was drawn on.
        left_out: All the rest, each with the reason.
    """

    study: Study
    layers: dict[str, Found]
    regions: list[tuple[Found, str]] = field(default_factory=list)
    left_out: list[tuple[Found, str]] = field(default_factory=list)


def gather(
    *paths: str | Path,
    on: str | None = None,
    patient: str | None = None,
    register: RegistrationMode = "auto",
    allow_different_patients: bool = False,
    ask: Ask | None = None,
) -> Gathered:
    """Find one patient's scans and regions and align them, as `medmeld view` does.

    Args:
        paths: A disc, folders, zips or files.
        on: The reference: its path, or its series' number or description. The default is the best anatomical scan.
        patient: Which patient, if there are several.
        register: As `mode` in `register`.
        allow_different_patients: Take all the scans as one person's, whatever their IDs.
        ask: Takes a question and its answers, and returns the index of one. Without it, the finest of equal scans is
            the reference, regions that fit several are left out, and several patients are an error.
    """
    if not paths:
        raise MedmeldError("Give a folder, a zip or the files of the scans.")
    places = [Path(path).expanduser() for path in paths]
    found = find_patient(places, patient=patient, is_one_patient=allow_different_patients, ask=ask)
    left_out = [(each, each.problem) for each in found if each.problem]
    usable = [each for each in found if not each.problem]
    outlines = [each for each in usable if each.is_regions or holds_regions(each.scan, is_alone=each.kind == "scan")]
    scans = sorted((each for each in usable if each not in outlines), key=_preference)
    if not scans:
        reasons = "".join(f"\n  {each}: {reason}" for each, reason in left_out[:_MOST_LAYERS])
        raise MedmeldError(f"Found no scan to show in {', '.join(map(str, paths))}. Give a scan too.{reasons}")
    first = _reference(scans, on, ask)
    study = Study(_frames(first), allow_different_patients=allow_different_patients)
    gathered = Gathered(study, {study.reference.name: first}, left_out=left_out)
    # If there are too many, the tracers are what the user came for.
    others = sorted((each for each in scans if each is not first), key=lambda each: each.kind not in _WANTED_FIRST)
    added = {}
    for each in others:
        with _leaving_out(gathered, each):
            scan = _checked_scan(gathered, each)
            name = list(study.add(scan, register=register).scans)[-1]
            gathered.layers[name], added[name] = each, scan
    drawn = {}
    for each in sorted(outlines, key=lambda each: not each.is_regions):
        with _leaving_out(gathered, each):
            drawn[each] = read_regions(each.scan)
    for name in list(study.align(leave_out=True).left_out):
        if layer := _vouched_layer(study, added[name], [*drawn.values()]):
            study.add(layer, name=name, via=layer.parent, register="rigid")
    left_out += [(gathered.layers.pop(name), reason) for name, reason in study.left_out.items()]
    for each, regions in drawn.items():
        with _leaving_out(gathered, each):
            _add_regions(gathered, each, regions, ask)
    return gathered


@contextmanager
def _leaving_out(gathered: Gathered, found: Found) -> Iterator[None]:
    try:
        yield
    except MedmeldError as error:
        gathered.left_out.append((found, str(error)))


def _preference(found: Found) -> tuple[int, int, bool, int]:
    """Of one kind, DICOM comes before a file, a PET in SUV before an uncorrected one, and then the finer."""
    scan, kind = found.scan, found.kind
    return _ANATOMY.index(kind if kind in _ANATOMY else ""), scan.rank, not scan.units.startswith("SU"), -scan.voxels


def _reference(scans: Sequence[Found], on: str | None, ask: Ask | None) -> Found:
    if on is not None:
        named = [each for each in scans if Path(on).expanduser().resolve() == each.place.resolve()]
        with reading(scans[0].given):
            scan = choose_scan([each.scan for each in named or scans], None if named else on)
        return next(each for each in scans if each.scan is scan)
    alike = [each for each in scans if _preference(each)[:2] == _preference(scans[0])[:2]]
    if ask and len(alike) > 1:
        return alike[
            ask("Which scan should the others be aligned with?", [f"{each} ({each.scan.size})" for each in alike])
        ]
    return scans[0]


def _frames(found: Found) -> Frames:
    return choose_frames(found.scan, found.place, "mean")


def _checked_scan(gathered: Gathered, found: Found) -> AddedScan:
    study = gathered.study
    if len(study.scans) >= _MOST_LAYERS:
        raise MedmeldError(f"A page holds {_MOST_LAYERS} scans. Name the files or folders that you need.")
    scan = read_scan(_frames(found))[0]
    if scan.image.is_colour and scan.image.is_volume and found.place != found.given:
        raise MedmeldError("It is a coloured picture of a scan, and holds no values.")
    for name, image in study.scans.items():
        if _is_copy(scan.image, image):
            raise MedmeldError(f"It is a copy of {gathered.layers[name]}.")
    require_no_hidden_uptake(study.reference.image, scan.image)
    return scan


def _vouched_layer(study: Study, added: AddedScan, drawn: Sequence[Regions]) -> Layer | None:
    """The scan in the rigid fit that is best borne out by outlines that were drawn on it and on another under one name.

    The images alone cannot vouch for a PET on a limb that lay differently, but the outlines are independent of the fit.
    """
    scan, fits, gaps_mm = added.image, {}, {}
    own = {name: centre for each in drawn if share_frame(each, scan) for name, centre in _centres(each, scan).items()}
    for name, image in study.scans.items():
        sets = [each for each in drawn if share_frame(each, image) and not share_frame(each, scan)]
        pairs = [(at, own[key]) for each in sets for key, at in _centres(each, image).items() if key in own]
        if pairs:
            with suppress(RegistrationError), warnings.catch_warnings(action="ignore"):
                fits[name] = register(image, scan, mode="rigid", allow_different_patients=True)
                found = as_transform(fits[name].transform)
                gaps_mm[name] = max(float(np.linalg.norm(found.map_points(at) - there)) for at, there in pairs)
    best = min(gaps_mm, key=gaps_mm.__getitem__, default=None)
    if best is None or gaps_mm[best] > MOST_ERROR_MM:
        return None
    parent = study[best]
    alignment = follow(study.reference.image, scan, parent.alignment, fits[best]) if parent.parent else fits[best]
    if alignment.doubtful:
        warnings.warn(alignment.verdict, stacklevel=3)
    return added.aligned(alignment, best)


def _centres(regions: Regions, scan: Image) -> dict[str, np.ndarray]:
    placed = placed_on(regions, scan, allow_different_patients=True)
    samples = {region.name.casefold(): region.shape.samples(_SAMPLES_PER_AXIS) for region in placed if region.shape}
    return {name: points.mean(axis=0) for name, points in samples.items() if len(points)}


def _is_copy(first: Image, second: Image) -> bool:
    """Whether two volumes hold the same values at the same places, in whatever order of axes."""
    if not first.is_volume or sorted(first.data.shape) != sorted(second.data.shape):
        return False
    values = resample(first, second, labels=False).data.astype(np.float32)
    return np.allclose(values, second.data, atol=_SAME_VALUES * np.nanmax(np.abs(values)), equal_nan=True)


def _add_regions(gathered: Gathered, found: Found, regions: Regions, ask: Ask | None) -> None:
    study = gathered.study
    if not any(may_share_frame(regions, scan) and reaches(regions, scan) for scan in study.scans.values()):
        raise MedmeldError("It was drawn on none of the scans that are shown.")
    likeliest = drawn_on(regions, study.scans, lambda first, second: 0)
    for (earlier, layer), held in zip(gathered.regions, study.regions, strict=True):
        if layer == likeliest and _are_same(regions, held.regions, study.scans[layer]):
            raise MedmeldError(f"It is a copy of {earlier}.")
    try:
        study.add_regions(regions)
    except UnplacedRegionsError as error:
        if not ask:
            raise MedmeldError(
                "Nothing shows which scan it was drawn on. Run this at a terminal to be asked."
            ) from None
        choices = [str(gathered.layers[name]) for name in error.scans]
        study.add_regions(regions, on=error.scans[ask(f"Which scan was {found} drawn on?", choices)])
    gathered.regions.append((found, study.regions[-1].layer))


def _are_same(given: Regions, held: Regions, scan: Image) -> bool:
    if len(given) != len(held):
        return False
    sets = placed_on(given, scan, allow_different_patients=True), held
    voxels = ([np.argwhere(patch.mask) + patch.first for patch in each.patches(scan.geometry)] for each in sets)
    return all(map(np.array_equal, *voxels))
