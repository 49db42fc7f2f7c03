"""Reading an RT Structure Set, after DICOM PS3.3 C.8.8.5 and C.8.8.6."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS, affine_of
from medmeld.io import limits
from medmeld.io.dicom.header import Header, read_instance, study_attributes
from medmeld.io.files import File
from medmeld.regions import tracing
from medmeld.regions.region import Colour, Provenance, Region, Regions
from medmeld.regions.shapes import Contours, Mask, Shape
from medmeld.regions.slabs import Canvas, Planes, Slabs, distinct_planes, is_steady

_KEYWORDS = (
    "ReferencedFrameOfReferenceSequence", "StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence",
    "ManufacturerModelName",
)  # fmt: skip
_XOR = "CLOSEDPLANAR_XOR"
# The last is not in the standard, but is how some planning systems mark the outlines between those drawn by hand.
_CLOSED = ("CLOSED_PLANAR", _XOR, "INTERPOLATED_PLANAR")
# Points written to one decimal stay within this of their plane.
_FLAT_MM = 0.25
_PARALLEL_COSINE = 0.9999  # That is under a degree.
_FARTHEST_MM = 1e5


class _Outlines(NamedTuple):
    """A region's closed outlines in RAS+ millimetres, with the item of each.

    Attributes:
        is_traced: The program that wrote them runs them through the centres of a mask's outermost pixels.
        thickness: What the file states of each plane, or 0.
    """

    points: list[np.ndarray]
    items: list[Header]
    is_xor: bool
    is_traced: bool
    thickness: float


@dataclass(frozen=True, eq=False)
class _Drawing:
    """A region as its file has it, which a scan may show more of.

    Attributes:
        shape: The best reading of the file alone.
    """

    name: str
    outlines: _Outlines
    planes: Planes
    shape: Contours | Mask

    def on(self, canvas: Canvas) -> Shape:
        points, items, is_xor, is_traced, _ = self.outlines
        images = list(map(_image_of, items)) if is_traced and canvas.source else []
        # rt-utils misplaces pixels that are not square, so only their scan can say where those lie.
        width, height = np.linalg.norm(self.shape.affine[:3, :2], axis=0)
        is_oblong = not np.isclose(width, height, rtol=0.01)
        needs_pixel = is_traced and (is_oblong or isinstance(self.shape, Contours))
        # Outlines of one or two points show no plane, so the scan's own slices are tried too.
        for normal in (self.planes.normal, canvas.grid.directions[:, 2]) if canvas.source or needs_pixel else ():
            slices = canvas.slices_across(normal, np.concatenate(points))
            mask = None if is_xor else tracing.on_slices(points, slices, images, is_stated=is_traced)
            if mask and (slices.uids or (needs_pixel and normal is not self.planes.normal)):
                return mask
            is_parallel = slices.normal @ normal > _PARALLEL_COSINE
            if mask and needs_pixel and is_parallel and mask.voxels.shape[2] == len(self.planes.heights):
                slabs, shift = self.planes.slabs_on(canvas), points[0][0] @ (slices.normal - normal)
                return replace(mask, slabs=Slabs(slabs.lows + shift, slabs.highs + shift))
        if needs_pixel and (is_oblong or all(len(corners) <= 4 for corners in points)):
            raise MedmeldError(
                f"The outlines of {self.name!r} run through the centres of voxels, and do not show where those "
                "lie. Name the scan that they were drawn on with --like (in Python, like=), or first save them on it."
            )
        return replace(self.shape, slabs=self.planes.slabs_on(canvas))


def read_rtstruct(file: File) -> Regions:
    header = read_instance(file, _KEYWORDS).header
    listed, drawn = header.items("StructureSetROISequence"), header.items("ROIContourSequence")
    if not (listed and drawn):
        raise MedmeldError("It holds no contours, or is cut short. Export it again.")
    limits.require_few_regions(len(listed))
    numbers = [item.number("ROINumber") for item in listed]
    by_number: dict[float, list[Header]] = {}
    for item in drawn:
        # A region that was deleted may leave its empty item behind.
        if (number := item.number("ReferencedROINumber")) in numbers or item.items("ContourSequence"):
            by_number.setdefault(number, []).append(item)
    if len(set(numbers)) < len(numbers) or not set(by_number) <= set(numbers):
        raise MedmeldError("Its contours and its names are numbered differently. Export it again.")
    frames = {item.text("ReferencedFrameOfReferenceUID") for item in listed} - {""}
    if len(frames) > 1:
        raise MedmeldError("Its regions lie in several frames of reference. Export each scan's by themselves.")

    observed = {item.number("ReferencedROINumber"): item for item in header.items("RTROIObservationsSequence")}
    is_rt_utils = header.code("ManufacturerModelName") == "RT-UTILS" or header.code("Manufacturer") == "QURIT"
    read = [
        _region(item.under([observed[number]] if number in observed else []), by_number.get(number, []), is_rt_utils)
        for item, number in zip(listed, numbers, strict=True)
    ]
    regions, outlines = zip(*read, strict=True)
    reference = header.within(["ReferencedFrameOfReferenceSequence"])
    series = reference.within(["RTReferencedStudySequence"]).items("RTReferencedSeriesSequence")[:1]
    images = [image.text("ReferencedSOPInstanceUID") for each in series for image in each.items("ContourImageSequence")]
    drawings = _drawings(outlines, [region.name for region in regions], images)
    return Regions(
        tuple(
            replace(region, shape=drawing and drawing.shape, drawing=drawing)
            for region, drawing in zip(regions, drawings, strict=True)
        ),
        study_attributes(header) | {"FrameOfReferenceUID": next(iter(frames), reference.text("FrameOfReferenceUID"))},
        series[0].text("SeriesInstanceUID") if series else "",
    )


def _region(described: Header, items: Sequence[Header], is_traced: bool) -> tuple[Region, _Outlines]:
    """A region without its shape, and its outlines."""
    name = described.text("ROIName")
    closed, skipped = list[tuple[np.ndarray, Header]](), 0
    for contour in (contour for item in items for contour in item.items("ContourSequence")):
        numbers = contour.array("ContourData")
        if len(numbers) % 3 or len(numbers) != 3 * contour.number("NumberOfContourPoints", len(numbers) // 3):
            raise MedmeldError(f"A contour of {name!r} has another number of points than it states. Export it again.")
        if not np.abs(numbers).max(initial=0) < _FARTHEST_MM:
            raise MedmeldError(f"A contour of {name!r} lies far outside any scanner. Export it again.")
        points, kind = numbers.reshape(-1, 3), contour.code("ContourGeometricType") or _CLOSED[0]
        is_loop = kind == "OPEN_PLANAR" and len(points) > 2 and (points[0] == points[-1]).all()
        if len(points) and (kind in _CLOSED or is_loop):
            closed.append((points * LPS_RAS.diagonal()[:3], contour))
        else:
            skipped += bool(len(points))
    # A traced pixel is one point, and a traced row of them two.
    if not is_traced and all(len(points) < 3 for points, _ in closed):
        closed, skipped = [], skipped + len(closed)
    outlines = _Outlines(
        [points for points, _ in closed],
        [contour for _, contour in closed],
        any(contour.code("ContourGeometricType") == _XOR for _, contour in closed),
        is_traced,
        abs(closed[0][1].hint("ContourSlabThickness")) if closed else 0.0,
    )
    provenance = Provenance.of(described, described.code("ROIGenerationAlgorithm"))
    note = f"{skipped} point(s) or open line(s) have no volume, and are left out." if skipped else ""
    return Region.from_file(
        name, None, _colour(items[0]) if items else None, note=note, provenance=provenance
    ), outlines


def _image_of(contour: Header) -> str:
    return contour.within(["ContourImageSequence"]).text("ReferencedSOPInstanceUID")


def _colour(item: Header) -> Colour | None:
    try:
        red, green, blue = np.clip(item.numbers("ROIDisplayColor"), 0, 255).astype(int).tolist()
    except (MedmeldError, ValueError):
        return None
    return red, green, blue


def _drawings(regions: Sequence[_Outlines], names: Sequence[str], images: Sequence[str]) -> Iterator[_Drawing | None]:
    """Regions that lie in one direction show each other their slices and their pixels."""
    everything = [points for own in regions for points in own.points]
    axes = _plane_axes(everything) if everything else np.eye(3)
    if axes is None:
        if len(regions) == 1:
            raise MedmeldError(f"The contours of {names[0]!r} do not lie in parallel planes. Export it as a SEG.")
        for own, name in zip(regions, names, strict=True):
            yield from _drawings([own], [name], images)
        return
    affine = affine_of(axes)
    heights, members = distinct_planes(np.array([points.mean(axis=0) @ axes[:, 2] for points in everything]))
    planes_of = np.split(members, np.cumsum([len(own.points) for own in regions])[:-1])
    listed = _listed_slabs(heights, members, [item for own in regions for item in own.items], images)
    # The region with the most planes is usually the body, which is drawn on every slice.
    longest = max(map(np.unique, planes_of), key=len)
    flat = [[points @ axes[:, :2] for points in own.points] for own in regions]
    for own, name, lines, planes, pixel in zip(regions, names, flat, planes_of, _pixels(regions, flat), strict=True):
        if not lines:
            yield None
            continue
        used, planes = np.unique(planes, return_inverse=True)
        (left, low), (right, high) = (end(np.concatenate(lines), axis=0) for end in (np.min, np.max))
        width = max(right - left, high - low)
        shown = (listed and listed[used]) or _shown_by_others(heights, used, longest)
        slabs = shown or _own_slabs(heights[used], own.thickness, width)
        box = [[(x, y, height) for x in (left, right) for y in (low, high)] for height in heights[used]]
        shape: Contours | Mask
        if pixel is not None and (pixels := tracing.pixels_along(lines, pixel, lines[0][0])):
            on_pixels = np.eye(4)
            on_pixels[:2, :2], on_pixels[:2, 3] = pixel, lines[0][0]
            shape = tracing.filled(pixels, planes, affine @ on_pixels, slabs or Slabs.around(heights[used], np.nan))
        else:
            shape = Contours.of(lines, planes, heights[used], affine, slabs, is_xor=own.is_xor)
        yield _Drawing(name, own, Planes(box @ axes.T, axes[:, 2], heights[used], slabs, bool(shown)), shape)


def _pixels(regions: Sequence[_Outlines], flat: Sequence[list[np.ndarray]]) -> list[np.ndarray | None]:
    """The pixel that each region may have been traced on. One too small to show its own takes another's."""
    stated = [line for own, lines in zip(regions, flat, strict=True) if own.is_traced for line in lines]
    shared = tracing.own_pixel(stated, is_stated=True) if stated else None
    found = [
        shared
        if own.is_traced and shared is not None
        else tracing.own_pixel(lines, is_stated=own.is_traced)
        if lines and not own.is_xor
        else None
        for own, lines in zip(regions, flat, strict=True)
    ]
    unstated = (pixel for own, pixel in zip(regions, found, strict=True) if pixel is not None and not own.is_traced)
    borrowed = next(unstated, None)
    return [borrowed if pixel is None else pixel for pixel in found]


def _listed_slabs(
    heights: np.ndarray, members: np.ndarray, items: Sequence[Header], listed: Sequence[str]
) -> Slabs | None:
    """By the series' images, if the file lists more of them than it draws on."""
    places = {image: number for number, image in enumerate(listed)}
    if len(places) <= len(heights):
        return None
    named = [_image_of(items[first]) for first in np.unique(members, return_index=True)[1].tolist()]
    if not set(named) <= set(places):
        return None
    return Slabs.by_slice_numbers(heights, np.array([places[image] for image in named]))


def _shown_by_others(heights: np.ndarray, used: np.ndarray, longest: np.ndarray) -> Slabs | None:
    """The slabs of the planes `used`, if other regions show their slices better than they do themselves."""
    gaps = np.diff(heights[used])
    if len(gaps) > 1 and np.ptp(gaps) < _FLAT_MM:
        return None
    others = longest if np.isin(used, longest).all() else np.arange(len(heights)) if len(used) < 3 else used
    if len(others) == len(used) or not is_steady(heights[others]):
        return None
    return Slabs.between(heights[others])[np.searchsorted(others, used)]


def _own_slabs(heights: np.ndarray, thickness: float, width: float) -> Slabs | None:
    """Two planes that are farther apart than twice the region's width are two islands, and show no spacing."""
    if len(heights) > 2 or (len(heights) == 2 and np.ptp(heights) <= 2 * (thickness or width)):
        return Slabs.between(heights)
    return Slabs.around(heights, thickness) if thickness else None


def _plane_axes(outlines: Sequence[np.ndarray]) -> np.ndarray | None:
    """Two directions within the outlines' planes and their normal, one a column; `None` if they have none in common."""
    centred = np.concatenate([points - points.mean(axis=0) for points in outlines])
    spread = np.abs(centred).max(axis=0)
    # Most outlines lie exactly across an axis, and those that are mere lines show no plane of their own.
    if spread.min() < 1e-6:
        return LPS_RAS[:3, :3] @ np.roll(np.eye(3), spread[::-1].round(6).argmin(), axis=1)
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    if np.abs(centred @ normal).max() > _FLAT_MM:
        return None
    first = np.cross(np.eye(3)[np.abs(normal).argmin()], normal)
    first /= np.linalg.norm(first)
    return np.column_stack([first, np.cross(normal, first), normal])
