"""Reading a DICOM Segmentation: binary, fractional or a label map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS, affine_of, apply_matrix, starting_at
from medmeld.io import limits
from medmeld.io.dicom.geometry import slice_axes
from medmeld.io.dicom.header import Header, Instance, read_instance, study_attributes
from medmeld.io.dicom.pixels import read_frames, require_decodable
from medmeld.io.dicom.planes import Plane, planes_of
from medmeld.io.dicom.stacks import are_parallel
from medmeld.io.files import File
from medmeld.regions.region import Colour, Provenance, Region, Regions
from medmeld.regions.shapes import Mask
from medmeld.regions.slabs import Canvas, Planes, Slabs, are_spaced_by, distinct_planes, is_steady

_KEYWORDS = "SegmentSequence", "SegmentationType", "MaximumFractionalValue", "ReferencedSeriesSequence"
_BACKGROUND = ("125040", "DCM")
_ON_PIXEL = 0.1  # Frames that are shifted by whole pixels, to within this, are cropped and not tilted.


class _Piece(NamedTuple):
    """The part of one frame that a segment takes."""

    plane: int
    corner: np.ndarray  # This is a column and a row.
    pixels: np.ndarray


@dataclass(frozen=True, eq=False)
class _Drawing:
    """A segment whose slices a scan may show better than its file does."""

    mask: Mask
    planes: Planes

    def on(self, canvas: Canvas) -> Mask:
        return replace(self.mask, slabs=self.planes.slabs_on(canvas))


def read_seg(file: File) -> Regions:
    instance = read_instance(file, _KEYWORDS)
    header, segments = instance.header, instance.header.items("SegmentSequence")
    if not (segments and instance.pixels):
        raise EOFError("it has no segments or no pixel data")
    limits.require_few_regions(len(segments))
    require_decodable(instance)
    frames = planes_of(instance)
    limits.require_few_voxels(frames[0].shape[0] * frames[0].shape[1])
    if not all(frame.is_placed for frame in frames) or not are_parallel(frames):
        raise MedmeldError("Its frames have no place in the patient, or are not parallel. Export it again.")

    affine, places = _places(frames)
    heights, members = distinct_planes(places[:, 2])
    background = _background(header, segments)
    pieces: dict[int, list[_Piece]] = {int(item.number("SegmentNumber")): [] for item in segments}
    for index, number, pixels in _segment_frames(instance, frames, background):
        if number not in pieces:
            raise MedmeldError(f"It draws a segment {number} that it does not describe. Export it again.")
        columns, rows = (np.flatnonzero(pixels.any(axis=axis)) for axis in (0, 1))
        if len(rows):
            corner = places[index, :2].round().astype(int) + np.array([columns[0], rows[0]])
            crop = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            pieces[number].append(_Piece(members[index], corner, crop.T.copy(order="K")))

    planes, regions = _planes(heights, affine, frames[0].header), []
    for item in segments:
        if (number := int(item.number("SegmentNumber"))) not in background:
            drawing = _drawing(pieces[number], affine, planes) if pieces[number] else None
            provenance = Provenance.of(item, item.code("SegmentAlgorithmType"))
            described = item.text("SegmentLabel"), drawing.mask if drawing else None, _colour(item)
            regions.append(Region.from_file(*described, provenance=provenance, drawing=drawing))
    referenced = header.items("ReferencedSeriesSequence")
    series = referenced[0].text("SeriesInstanceUID") if referenced else ""
    return Regions(tuple(regions), study_attributes(header), series)


def _places(frames: Sequence[Plane]) -> tuple[np.ndarray, np.ndarray]:
    """The affine of a column, a row and a height in millimetres; and where each frame starts by it."""
    affine = affine_of(slice_axes(frames[0].orientation) * (*frames[0].spacing[::-1], 1), frames[0].position)
    places = apply_matrix(np.linalg.inv(affine), np.array([frame.position for frame in frames]))
    farthest = places[np.abs(places[:, 2]).argmax()]
    # Under a tilted gantry, each frame starts a little to the side of the one below.
    if np.abs(places - places.round())[:, :2].max() > _ON_PIXEL and farthest[2]:
        tilt = np.append(farthest[:2] / farthest[2], 0)
        affine[:3, 2] += affine[:3, :3] @ tilt
        places -= np.outer(places[:, 2], tilt)
    return LPS_RAS @ affine, places


def _background(header: Header, segments: Sequence[Header]) -> set[int]:
    """The numbers that are no region. A label map names them by its padding value or by a code, or else means 0."""
    if header.code("SegmentationType") != "LABELMAP":
        return set()
    numbers = {int(item.number("SegmentNumber")): Provenance.of(item, "").type_code[:2] for item in segments}
    stated = {number for number, code in numbers.items() if code == _BACKGROUND}
    stated.update(map(int, header.numbers("PixelPaddingValue")[:1]))
    return stated if stated and 0 in numbers else {0, *stated}


def _segment_frames(
    instance: Instance, frames: Sequence[Plane], background: set[int]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The index of a frame, a segment's number, and the pixels of that frame that are in it."""
    kind, indices, least = instance.header.code("SegmentationType"), range(len(frames)), 1.0
    # Some viewers store a plain mask as 0 and 1, and still state a maximum of 255.
    if kind == "FRACTIONAL" and any(stored.max() > 1 for stored in read_frames(instance, indices)):
        least = max(least, instance.header.number("MaximumFractionalValue") / 2)
    for index, stored in enumerate(read_frames(instance, indices, through_tables=False)):
        if kind == "LABELMAP":
            numbers = set(np.flatnonzero(np.bincount(stored.ravel())).tolist()) - background
            yield from ((index, number, stored == number) for number in numbers)
        else:
            yield index, int(frames[index].header.number("ReferencedSegmentNumber")), stored >= least


def _planes(heights: np.ndarray, affine: np.ndarray, header: Header) -> Planes:
    """Empty frames are usually left out, so a stated spacing says more than the gaps, wherever it fits them.

    A thickness says less: slices may overlap, or have room between them.
    """
    spacing, thickness = (abs(header.hint(keyword)) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    planes = Planes(np.empty(0), normal / np.linalg.norm(normal), heights, None)
    least = np.diff(heights).min(initial=np.inf)
    if are_spaced_by(heights, spacing):
        is_borne_out = least < 1.5 * spacing
        return replace(planes, slabs=Slabs.around(heights, spacing), is_sure=True, spacing=spacing * is_borne_out)
    if are_spaced_by(heights, thickness) and not (is_steady(heights) and least > 1.5 * thickness):
        return replace(planes, slabs=Slabs.between(heights, thickness))
    return replace(planes, slabs=Slabs.between(heights)) if len(heights) > 1 else planes


def _drawing(pieces: list[_Piece], affine: np.ndarray, planes: Planes) -> _Drawing:
    used, levels = np.unique([piece.plane for piece in pieces], return_inverse=True)
    first = np.min([piece.corner for piece in pieces], axis=0)
    size = np.max([piece.corner + piece.pixels.shape for piece in pieces], axis=0) - first
    limits.require_few_voxels(int(size[0]) * int(size[1]) * len(used))
    voxels = np.zeros((*size, len(used)), bool, order="F")
    for piece, level in zip(pieces, levels, strict=True):
        (column, row), (columns, rows) = piece.corner - first, piece.pixels.shape
        voxels[column : column + columns, row : row + rows, level] |= piece.pixels
    shifted = starting_at(affine, (*first, 0))
    heights, slabs = planes.heights[used], planes.slabs and planes.slabs[used]
    box = np.array([[(x, y, height) for x in (0, size[0]) for y in (0, size[1])] for height in heights])
    own = replace(planes, corners=apply_matrix(shifted, box), heights=heights, slabs=slabs)
    return _Drawing(Mask(voxels, shifted, slabs=slabs or Slabs.around(heights, np.nan)), own)


def _colour(item: Header) -> Colour | None:
    import cv2

    lab = item.numbers("RecommendedDisplayCIELabValue")
    if len(lab) != 3:
        return None
    # DICOM's 16-bit encoding is OpenCV's 8-bit one, times 257.
    red, green, blue = cv2.cvtColor(np.rint(np.divide([[lab]], 257)).astype(np.uint8), cv2.COLOR_Lab2RGB)[0, 0].tolist()
    return red, green, blue
