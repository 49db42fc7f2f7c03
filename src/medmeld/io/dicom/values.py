"""From stored pixels to physical values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.image import AIR_HU, Inference
from medmeld.io.dicom.pixels import is_colour, read_frames, stored_type
from medmeld.io.dicom.planes import Plane
from medmeld.io.dicom.stacks import grouped
from medmeld.io.dicom.suv import stated_dosing, stated_timing, suv_conversion
from medmeld.io.dicom.units import Calibration, calibration_of
from medmeld.io.files import reading
from medmeld.io.meaning import Meaning, read_stamp
from medmeld.io.uptake import SUV_KINDS, body_attributes
from medmeld.system.threads import thread_count, thread_map

_DENSEST_BONE_HU = 3000


@dataclass(frozen=True)
class Scaling:
    """What a stack's values mean, how to get them from each plane, and the attributes that say how SUV was found."""

    meaning: Meaning
    calibrations: dict[Plane, Calibration] = field(repr=False)
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def background(self) -> float:
        return AIR_HU if self.meaning.units == "HU" else 0.0


def scaling_of(planes: Sequence[Plane], typed: Dosing) -> Scaling:
    header = planes[0].header
    found = {plane: Calibration("") if is_colour(header) else calibration_of(plane.header) for plane in planes}
    stamped = read_stamp(header.text("DerivationDescription"))
    # A PET that medmeld exported states its units as any other does.
    if stamped and not header.text("Units"):
        return Scaling(stamped, found)
    modality = header.code("Modality") if header.code("Modality").isalnum() else ""
    units = found[planes[0]].units if len({calibration.units for calibration in found.values()}) == 1 else ""
    meaning = Meaning(modality, units, header.code("PhotometricInterpretation") == "MONOCHROME1")
    if is_colour(header) or not (modality == "PT" or units in SUV_KINDS):
        return Scaling(meaning, found)
    dosing = typed.over(stated_dosing(header))
    attributes = body_attributes(dosing) | {"Timing": stated_timing(planes, dosing)}
    try:
        conversion = suv_conversion(planes, units, dosing)
    except MedmeldError as reason:
        return Scaling(replace(meaning, inference=Inference(no_suv=str(reason))), found, attributes)
    for (plane, calibration), factor in zip(found.items(), conversion.factors, strict=True):
        found[plane] = replace(calibration, slope=calibration.slope * factor, intercept=calibration.intercept * factor)
    return Scaling(replace(meaning, units="SUV"), found, {**attributes, **conversion.attributes})


def read_values(planes: Sequence[Plane], scaling: Scaling) -> tuple[np.ndarray, np.ndarray | None]:
    """The planes as `(slice, row, column)`; and which voxels are not padding, if any is. Padding becomes background.

    Whole numbers stay in 16 bits if they fit, and everything else is float32.
    """
    calibrations = [scaling.calibrations[plane] for plane in planes]
    lines = {(calibration.slope, calibration.intercept) for calibration in calibrations}
    types = {stored_type(instance) for instance in {plane.instance for plane in planes}}
    if any(calibration.table is not None for calibration in calibrations):
        types = {np.dtype(np.float32)}
    if lines == {(1, 0)} and len(types) == 1 and not scaling.background:
        return _fill(planes, scaling, types.pop())
    if all(part.is_integer() for line in lines for part in line) and all(dtype.kind != "f" for dtype in types):
        try:
            return _fill(planes, scaling, np.dtype(np.int16))
        except OverflowError:
            pass
    return _fill(planes, scaling, np.dtype(np.float32))


def _fill(planes: Sequence[Plane], scaling: Scaling, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
    rows, columns = planes[0].shape
    volume = np.empty((len(planes), rows, columns, *([3] if is_colour(planes[0].header) else [])), dtype)
    targets = dict(zip(planes, volume, strict=True))

    paddings: dict[Plane, np.ndarray] = {}

    def fill_from_file(share: list[Plane]) -> None:
        instance = share[0].instance
        by_frame = grouped(share, lambda plane: plane.index)
        frames = read_frames(instance, [tiles[0].index for tiles in by_frame])
        for tiles in by_frame:
            with reading(instance.file):
                frame = next(frames)
            for plane in tiles:
                top, left = plane.corner
                padded = _rescale(frame[top : top + rows, left : left + columns], targets[plane], plane, scaling)
                if padded is not None and padded.any():
                    paddings[plane] = np.packbits(padded, axis=1)

    files = grouped(sorted(planes, key=lambda plane: plane.index), lambda plane: plane.instance)
    # The frames of a single large file are shared between the threads too.
    step = -(-len(planes) // thread_count())
    shares = [file[start : start + step] for file in files for start in range(0, len(file), step)]
    thread_map(fill_from_file, shares, "Reading slices" if len(shares) > 100 else "")
    if not paddings:
        return volume, None
    covered = np.ones(volume.shape[:3], bool)
    for plane, target in zip(planes, covered, strict=True):
        if plane in paddings:
            target[:] = np.unpackbits(~paddings[plane], axis=1, count=columns)
    return volume, covered


def _rescale(stored: np.ndarray, target: np.ndarray, plane: Plane, scaling: Scaling) -> np.ndarray | None:
    """Fill `target`, and return which of its pixels are padding."""
    calibration = scaling.calibrations[plane]
    slope, intercept = calibration.slope, calibration.intercept
    padding = _padding(stored, plane, scaling)
    if calibration.table is not None:
        stored = calibration.table[stored]
    if padding is not None:
        stored = np.where(padding, 0, stored)
    if target.dtype == np.int16 and (stored.dtype != np.int16 or (slope, intercept) != (1, 0)):
        ends = [slope * int(end) + intercept for end in (stored.min(), stored.max())]
        if not -(2**15) <= min(ends) <= max(ends) < 2**15:
            raise OverflowError
    # 16-bit arithmetic wraps around on the way, but lands on the right value when that fits.
    target[:] = stored
    if slope != 1:
        target *= target.dtype.type(slope)
    if intercept:
        target += target.dtype.type(intercept)
    if padding is not None:
        target[padding] = scaling.background
    return padding


def _padding(stored: np.ndarray, plane: Plane, scaling: Scaling) -> np.ndarray | None:
    header = plane.header
    stated = header.numbers("PixelPaddingValue")[:1] + header.numbers("PixelPaddingRangeLimit")[:1]
    if not stated or stored.ndim > 2:
        return None
    # Writers often give these the wrong sign type, so only their bits count.
    ends = np.array(stated).astype(np.int64).astype(np.int16 if stored.dtype.kind == "i" else np.uint16).tolist()
    slope, intercept = scaling.calibrations[plane].slope, scaling.calibrations[plane].intercept
    # A padding value of 0 that was left in a signed CT would turn water into air.
    if scaling.background and any(AIR_HU < slope * end + intercept < _DENSEST_BONE_HU for end in ends):
        return None
    if all(slope * end + intercept == scaling.background for end in ends):
        return None
    return (stored >= min(ends)) & (stored <= max(ends))
