"""One way in for every format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.image import FUNCTIONAL_MODALITIES, Image
from medmeld.io.files import reading
from medmeld.io.frames import Frame, Frames, choose_frames
from medmeld.io.meaning import as_modality, modality_code
from medmeld.io.scan import FoundScan, choose_scan, foremost
from medmeld.io.sources import ScanSource, as_image, is_bare, name_of, scans_in
from medmeld.layers.layer import AddedScan
from medmeld.registration.resample import resample

_FEWEST_VOXELS_TO_ALIGN = 8  # A volume that is thinner along any axis shows no motion.


class Reading(TypedDict, total=False):
    """The keyword arguments of `load`. They describe a scan, whichever layer it is."""

    series: str | int | None
    frame: Frame
    modality: str | None
    fill_gaps: bool
    dosing: Dosing
    lean_mass: bool


def load(
    path: ScanSource,
    *,
    series: str | int | None = None,
    frame: Frame = None,
    modality: str | None = None,
    fill_gaps: bool = False,
    dosing: Dosing = Dosing(),
    lean_mass: bool = False,
) -> Image:
    """Read a scan in physical values: HU for CT, and body-weight SUV for PET wherever its header allows.

    Args:
        path: DICOM (a folder, a zip archive, a DICOMDIR or one file), NIfTI, NRRD, MetaImage, FreeSurfer's
            MGZ, PNG, TIFF or JPEG.
            A nibabel or SimpleITK image is read as its file would be.
        series: Which scan, if there are several: its number, description, UID or modality.
        frame: Which time points, if there are several: an index from 0; a range such as `"4-7"`, with both ends;
            or `"mean"` for all. Several are corrected for motion, and averaged by their durations.
        modality: What the scan is, if its file does not say: CT, MR, PET or SPECT.
        fill_gaps: Interpolate slices that are missing from a DICOM series, instead of refusing it.
        dosing: The weight, dose, time of injection and so on, for a PET whose header lacks them or has them wrong.
        lean_mass: Give SUV by lean body mass, with the units SUL.

    Returns:
        A picture, or a volume on an orthogonal grid. Its `notes` say whatever was assumed or changed.
    """
    scans, name = scans_in(path), name_of(path)
    with reading(name):
        scan = choose_scan(scans, series)
    return one_image(
        choose_frames(scan, name, frame, modality=modality, fill_gaps=fill_gaps, dosing=dosing, lean_mass=lean_mass)
    )


def read_scan(
    source: "ScanSource | Frames | AddedScan", *, is_anatomy: bool = False, **options: Unpack[Reading]
) -> tuple[AddedScan, Frames | None]:
    """A scan for a study, which has yet to name it, and any CT beside it that was taken with it."""
    if isinstance(source, AddedScan):
        return source, None
    if isinstance(source, Frames):
        return _added(source, options), None
    if isinstance(source, Image) or is_bare(source):
        image, modality = as_image(source), options.pop("modality", None)
        if image.is_volume and is_bare(source):
            raise MedmeldError(
                "A scan must be a path or an Image, which has a size of voxel: medmeld.Image(data, affine)."
            )
        if asked := [name for name, value in options.items() if value not in (None, False, Dosing())]:
            raise MedmeldError(f"An Image is already read, so it takes no {asked[0]}. Give its path instead.")
        return AddedScan(name="", image=as_modality(image, modality_code(modality)) if modality else image), None
    frames, ct = find_frames(source, is_anatomy=is_anatomy, **options)
    return _added(frames, options), ct


def _added(frames: Frames, options: Reading) -> AddedScan:
    frames = replace(frames, poses=_motion(frames))
    return AddedScan(name="", image=one_image(frames), frames=frames, reading=options)


def find_frames(
    source: ScanSource, *, is_anatomy: bool = False, **options: Unpack[Reading]
) -> tuple[Frames, Frames | None]:
    """What `load` would read, from headers alone, and any CT beside it that was taken with it.

    Of one PET and its CTs, the PET is meant; or the CT, where the scan `is_anatomy`.
    """
    scans, name, series = scans_in(source), name_of(source), options.pop("series", None)
    candidates = foremost(scans)
    rest = [scan for scan in candidates if scan.modality != "CT"]
    if series is None and len(rest) == 1 and _own_ct(rest[0], candidates):
        candidates = [scan for scan in candidates if (scan.modality == "CT") == is_anatomy]
    with reading(name):
        scan = choose_scan(candidates if series is None else scans, series)
    chosen: dict[str, Any] = {"frame": None, **options}
    ct = _own_ct(scan, scans)
    return choose_frames(scan, name, **chosen), choose_frames(ct, name, None) if ct else None


def find_via(source: ScanSource, carried: Image | FoundScan, *, fill_gaps: bool = False) -> Frames:
    """The scan at `source` that is to carry another: its own CT, if there are several."""
    scans, name = scans_in(source), name_of(source)
    with reading(name):
        return choose_frames(_own_ct(carried, scans) or choose_scan(scans, None), name, None, fill_gaps=fill_gaps)


def is_own_ct(ct: Image | FoundScan, tracer: Image | FoundScan) -> bool:
    """Whether a CT was taken with a PET or SPECT, as their frame of reference shows."""
    is_one_frame = bool(tracer.frame_of_reference) and ct.frame_of_reference == tracer.frame_of_reference
    return is_one_frame and ct.modality == "CT" and tracer.modality in FUNCTIONAL_MODALITIES


def _own_ct(tracer: Image | FoundScan, scans: Sequence[FoundScan]) -> FoundScan | None:
    """The longest of its CTs that can be read."""
    own = [
        scan
        for scan in foremost(scans)
        if is_own_ct(scan, tracer)
        and scan.is_volume
        and len(scan.durations) == 1
        and not (scan.problem or scan.gap_problem)
    ]
    return max(own, key=lambda scan: scan.shape[2] * scan.spacing[2], default=None)


def one_image(frames: Frames) -> Image:
    """The one frame, or the mean of several."""
    count, total = len(frames.chosen), len(frames.scan.durations)
    if count == 1:
        (image,) = frames
        note = f"Frame {frames.chosen[0]} of frames 0 to {total - 1} is used."
        return replace(image, notes=(*image.notes, note)) if total > 1 else image
    poses = frames.poses or _motion(frames)
    mean = _weighted_mean(frames, poses)
    which = f"{count} frames" if count == total else f"frames {frames.chosen[0]} to {frames.chosen[-1]}"
    notes = [f"The mean of {which} is used{', weighted by duration' if np.ptp(frames.durations) else ''}."]
    if moved := sum(pose is not None for pose in poses):
        notes.append(f"The patient moved, so {moved} of them {'was' if moved == 1 else 'were'} aligned with the rest.")
    return replace(mean, notes=(*mean.notes, *notes))


def _motion(frames: Frames) -> list[np.ndarray | None]:
    if len(frames.chosen) == 1 or not frames.scan.is_volume or min(frames.scan.shape) < _FEWEST_VOXELS_TO_ALIGN:
        return [None] * len(frames.chosen)
    from medmeld.registration.motion import frame_poses

    # The longest frame has the least noise, and of equal ones a middle one looks most like the rest.
    longest = np.flatnonzero(np.equal(frames.durations, max(frames.durations)))
    index = longest[len(longest) // 2]
    (reference,) = replace(frames, chosen=frames.chosen[index : index + 1])
    return [None] * len(frames.chosen) if reference.is_colour else frame_poses(frames, frames.durations, reference)


def _weighted_mean(frames: Frames, poses: Sequence[np.ndarray | None]) -> Image:
    """A voxel that a frame lacks, or no longer covers once it is moved, takes the mean of the others."""
    total: Any = 0
    seconds: Any = 0
    for image, pose, duration in zip(frames, poses, np.array(frames.durations, np.float32), strict=True):
        aligned = image if pose is None else resample(image, image, pose, labels=False)
        weight = duration if aligned.coverage is None else duration * aligned.coverage
        total, seconds = total + np.multiply(aligned.data, weight, dtype=np.float32), seconds + weight
    if np.all(seconds):
        return replace(image, data=total / seconds, coverage=None)
    mean = np.divide(total, seconds, out=np.full_like(total, image.background), where=seconds > 0)
    return replace(image, data=mean, coverage=seconds > 0)
