"""A header followed by voxels, which is what NIfTI, NRRD, MetaImage and MGH all are."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

import numpy as np

from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.image import LABELS, Image, Inference
from medmeld.io import limits
from medmeld.io.colour import over_black, without_idle_colour
from medmeld.io.files import PIECE_BYTES, File, on_disk, read_exactly
from medmeld.io.meaning import (
    Meaning,
    is_named_as_labels,
    may_be_scan,
    meaning_of,
    read_stamp,
    with_hounsfield,
    with_uptake,
    without_padding,
)
from medmeld.io.scan import FoundScan, Rank
from medmeld.io.uptake import Conversion, body_attributes, bq_per_ml
from medmeld.io.volumes.regrid import is_orthogonal, orthogonal, orthogonal_grid
from medmeld.io.volumes.sidecar import Sidecar
from medmeld.io.volumes.template import SCANNER, Space, space_attributes
from medmeld.space.labels import looks_like_labels, whole_numbers

_MOST_ANISOTROPY = 1e6  # If a voxel is this many times as long as it is wide, float32 loses its width.
_MOST_ROUNDING_STEPS = 0.6  # This allows half a step, and the rounding of the slope itself.
_LARGEST_ROUNDING_STEP = 0.25  # With a larger one, most values are that near a whole number.


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a file stores its voxels: components vary fastest, then i, j, k, and last the volumes.

    Attributes:
        open_voxels: Gives a stream that stands at the first voxel.
        colour: Whether the components or, if there is one, the volumes are colour channels. If not, they are frames.
        is_labels: The header says that it is a label map.
    """

    open_voxels: Callable[[], AbstractContextManager[BinaryIO]]
    shape: tuple[int, ...]
    dtype: np.dtype
    affine: np.ndarray
    data_file: File | None = None
    components: int = 1
    volumes: int = 1
    colour: bool = False
    is_labels: bool = False
    slope: float = 1.0
    intercept: float = 0.0
    comment: str = ""
    space: Space = SCANNER
    notes: tuple[str, ...] = ()


def volume_scan(file: File | None, layout: Layout, typed: Dosing = Dosing()) -> FoundScan:
    """`file` is `None` for an image that is only in memory."""
    name = file.name if file else ""
    if not np.isfinite(layout.affine).all() or np.linalg.cond(layout.affine[:3, :3]) > _MOST_ANISOTROPY:
        raise MedmeldError("Its header gives voxels no size or direction. Convert it again from the original scan.")
    if min(layout.components, layout.volumes) != 1:
        raise MedmeldError("It has more axes than space and time. Save the volume that you need by itself.")
    frames = 1 if layout.colour else layout.components * layout.volumes
    limits.require_within(frames, limits.MAX_FILES, "frames", "Save the one that you need by itself.")
    limits.require_few_voxels(math.prod(layout.shape) * (1 if layout.colour else layout.components))
    stamped = read_stamp(layout.comment)
    # What medmeld saved in 8 bits with no modality is a fused image or labels, whatever its name.
    is_known = stamped is not None and bool(stamped.modality or layout.dtype == np.uint8)
    sidecar = Sidecar((), {}) if is_known or not file else Sidecar.of(file)
    meaning = stamped or Meaning()
    if not is_known and not layout.colour:
        found = meaning_of(name, sidecar)
        meaning = replace(found, units=meaning.units or found.units, inverted=meaning.inverted)
    is_guess = bool(meaning.inference.basis) or not meaning.modality
    meaning, conversion = _in_suv(meaning, sidecar, typed, frames) if not is_known else (meaning, Conversion(()))
    geometry = orthogonal_grid(Geometry(layout.shape, layout.affine))
    header = {**sidecar.sequence(name), **conversion.attributes, **space_attributes(layout.space, geometry.affine)}

    def read(wanted: Sequence[int]) -> Iterator[Image]:
        for frame, data in zip(wanted, _read_frames(layout, wanted), strict=True):
            if layout.colour and not stamped:
                data = without_idle_colour(over_black(data))
            if conversion.factors:
                data = np.multiply(data, conversion.factors[frame], dtype=np.float32)
            image = Image(data, layout.affine, meaning.modality, meaning.units, meaning.notes, meaning.inverted, header)
            image = without_padding(replace(image, inference=meaning.inference), meaning.missing)
            # A mask is often saved with a copy of its scan's header or sidecar.
            is_a_scan = bool(meaning.modality or is_known)
            is_called_labels = layout.is_labels or (
                is_named_as_labels(name) and (not is_a_scan or looks_like_labels(data))
            )
            if is_called_labels and not layout.colour and whole_numbers(data) is not None:
                image = replace(image, modality=LABELS, units="", notes=(), inference=Inference())
            elif not is_known:
                image = with_hounsfield(image, is_guess=is_guess)
                image = with_uptake(image) if may_be_scan(name) else image
            is_unnamed = not (image.units or layout.colour)
            if is_unnamed and not is_orthogonal(layout.affine) and looks_like_labels(data):
                # Straightening its grid must not mix the labels.
                image = replace(image, modality=LABELS, notes=(), inference=Inference())
            yield orthogonal(replace(image, notes=layout.notes + image.notes))

    return FoundScan(
        files=on_disk(filter(None, (file, layout.data_file, *sidecar.files))),
        label=name,
        rank=Rank.VOLUME_FILE,
        modality=meaning.modality,
        units=meaning.units,
        shape=geometry.shape,
        spacing=tuple(geometry.spacing.tolist()),
        durations=sidecar.durations(frames) or (1.0,) * frames,
        starts=sidecar.starts(frames) if sidecar.durations(frames) else (),
        notes=layout.notes + meaning.notes,
        read=read,
        file=file,
        with_dosing=partial(volume_scan, file, layout),
    )


def _in_suv(meaning: Meaning, sidecar: Sidecar, typed: Dosing, frames: int) -> tuple[Meaning, Conversion]:
    """A PET's meaning once it is in SUV, and how each frame gets there."""
    if meaning.modality != "PT":
        return meaning, Conversion(())
    dosing = typed.over(sidecar.dosing)
    body = Conversion((), body_attributes(dosing) | {"Timing": sidecar.timing(dosing)})
    # BIDS has no name for SUV but its unit.
    if meaning.units == "g/ml" and sidecar.text("SUVType") in ("", "BW"):
        return replace(meaning, units="SUV"), body
    if not bq_per_ml(meaning.units):
        return meaning, body
    try:
        found = sidecar.suv_conversion(meaning.units, dosing, frames)
    except MedmeldError as reason:
        return replace(meaning, inference=replace(meaning.inference, no_suv=str(reason))), body
    return replace(meaning, units="SUV"), Conversion(found.factors, {**body.attributes, **found.attributes})


def _read_frames(layout: Layout, wanted: Sequence[int]) -> Iterator[np.ndarray]:
    if layout.components > 1:
        (block,) = _read_volumes(layout, [0])
        yield from [block] if layout.colour else (block[..., frame].copy(order="K") for frame in wanted)
    elif layout.colour:
        yield np.concatenate(list(_read_volumes(layout, range(layout.volumes))), axis=-1)
    else:
        yield from (block[..., 0] for block in _read_volumes(layout, wanted))


def _read_volumes(layout: Layout, wanted: Sequence[int]) -> Iterator[np.ndarray]:
    with layout.open_voxels() as stream:
        start = stream.tell()
        for index in wanted:
            block = np.empty((*layout.shape[::-1], layout.components), layout.dtype)
            stream.seek(start + index * block.nbytes)
            read_exactly(stream, block.reshape(-1).view(np.uint8).data)
            if index == wanted[-1]:
                # A decompressor checks its checksum only when it meets the end.
                while stream.read(PIECE_BYTES):
                    pass
            yield _physical(block, layout).transpose(2, 1, 0, 3)


def _physical(block: np.ndarray, layout: Layout) -> np.ndarray:
    if not block.dtype.isnative:
        block = block.byteswap(inplace=True).view(block.dtype.newbyteorder())
    if (layout.slope, layout.intercept) == (1, 0):
        return block.astype(np.float32) if block.dtype == np.float64 else block
    if block.dtype.kind in "iu" and layout.slope == 1 and layout.intercept.is_integer():
        low, high = int(block.min()) + layout.intercept, int(block.max()) + layout.intercept
        if max(-low, high, abs(layout.intercept)) < 2**15:
            return block.astype(np.int16, copy=False) + np.int16(layout.intercept)
    values = block.astype(np.float32, copy=False)
    values *= layout.slope
    values += layout.intercept
    return np.rint(values) if block.dtype.kind in "iu" and _were_labels(values, abs(layout.slope)) else values


def _were_labels(values: np.ndarray, step: float) -> bool:
    """nibabel and SPM spread a label map's floats over the stored range, which leaves each half a step off."""
    # The middle plane rules out nearly every scan.
    parts = values[len(values) // 2], values
    is_near = (np.abs(part - np.rint(part)).max() < _MOST_ROUNDING_STEPS * step for part in parts)
    return step < _LARGEST_ROUNDING_STEP and all(is_near) and looks_like_labels(np.rint(values[..., 0].T))
