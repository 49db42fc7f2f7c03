"""One way in for every format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from medmeld.core.dosing import Dosing
from medmeld.core.image import Image
from medmeld.io.files import reading
from medmeld.io.frames import Frame, Frames, choose_frames
from medmeld.io.scan import choose_scan
from medmeld.io.sources import ScanSource, name_of, scans_in
from medmeld.registration.resample import resample

_FEWEST_VOXELS_TO_ALIGN = 8  # along each axis; a smaller volume shows no motion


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
        path: DICOM (a folder, a zip archive, a DICOMDIR or one file), NIfTI, NRRD, MetaImage, PNG, TIFF or JPEG.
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


def one_image(frames: Frames) -> Image:
    """The one frame, or the mean of several."""
    count, total = len(frames.chosen), len(frames.scan.durations)
    if count == 1:
        (image,) = frames
        note = f"Frame {frames.chosen[0]} of frames 0 to {total - 1} is used."
        return replace(image, notes=(*image.notes, note)) if total > 1 else image
    poses = _motion(frames)
    mean = _weighted_mean(frames, poses)
    which = f"{count} frames" if count == total else f"frames {frames.chosen[0]} to {frames.chosen[-1]}"
    notes = [f"The mean of {which} is used{', weighted by duration' if np.ptp(frames.durations) else ''}."]
    if moved := sum(pose is not None for pose in poses):
        notes.append(f"The patient moved, so {moved} of them {'was' if moved == 1 else 'were'} aligned with the rest.")
    return replace(mean, notes=(*mean.notes, *notes))


def _motion(frames: Frames) -> list[np.ndarray | None]:
    if not frames.scan.is_volume or min(frames.scan.shape) < _FEWEST_VOXELS_TO_ALIGN:
        return [None] * len(frames.chosen)
    from medmeld.registration.motion import frame_poses

    # The longest frame has the least noise, and of equal ones a middle one looks most like the rest.
    longest = np.flatnonzero(np.equal(frames.durations, max(frames.durations)))
    index = longest[len(longest) // 2]
    (reference,) = replace(frames, chosen=frames.chosen[index : index + 1])
    return [None] * len(frames.chosen) if reference.is_colour else frame_poses(frames, frames.durations, reference)


def _weighted_mean(frames: Frames, poses: Sequence[np.ndarray | None]) -> Image:
    """A voxel that a moved frame no longer covers takes the mean of the others."""
    total: Any = 0
    seconds: Any = 0
    for image, pose, duration in zip(frames, poses, np.array(frames.durations, np.float32), strict=True):
        aligned = image if pose is None else resample(image, image, pose, labels=False)
        weight = duration if aligned.coverage is None else duration * aligned.coverage
        total, seconds = total + np.multiply(aligned.data, weight, dtype=np.float32), seconds + weight
    return replace(image, data=total / seconds)
