"""The one resampler: a scan, through any transform, onto any grid, in a single step."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.core.image import Image
from medmeld.space.kernels import sample_points, sample_rows
from medmeld.space.layout import in_kernel_layout, measured_values
from medmeld.space.transforms import IDENTITY, Affine, Transform
from medmeld.system.threads import thread_map

_PLANES_PER_TASK = 8  # This is enough work to hide the cost of handing it to a thread.
_MOST_SAMPLES_PER_AXIS = 32  # This bounds the time that a voxel takes when a header gives an absurd spacing.
_ROUNDING_STEP = 1e-9  # A smaller entry of a matrix is rounding.
_VOXELS_WORTH_A_PROGRESS_BAR = 5e7  # Fewer take well under a second.


def resample_onto(
    image: Image,
    geometry: Geometry,
    transform: Transform = IDENTITY,
    *,
    order: Sequence[int] = (2, 1, 0),
    keep_type: bool = False,
) -> Image:
    """`image` on `geometry`. Intensities are interpolated linearly, and labels take the nearest voxel's.

    Args:
        image: The scan or label map. Its NaN voxels count as not measured.
        geometry: The grid wanted.
        transform: From the world of `geometry` to that of `image`.
        order: The result's axes from the slowest in memory to the fastest.
        keep_type: Round to the type of `image`, as CT, RGB and pictures always are. The rest become float32.
    """
    target = geometry.transposed(order)
    values, measured = measured_values(image)
    is_whole = values.dtype.kind in "iu" and np.iinfo(values.dtype).min <= image.background
    keep_type |= image.is_labels or (is_whole and (image.modality == "CT" or image.is_colour or not image.is_volume))
    channels = np.moveaxis(values, 3, 0) if image.is_colour else values[None]
    data = np.empty((*target.shape, len(channels)), values.dtype.newbyteorder("=") if keep_type else np.float32)
    coverage = np.empty(target.shape, bool)
    to_image = Affine(target.affine).then(transform)
    fill = _fill_nearest if image.is_labels else _fill_linear
    if measured is None or image.is_labels:
        for index, channel in enumerate(channels):
            fill(channel, image.voxel_to_world, to_image, image.background, data[..., index], coverage)
        if measured is not None:
            fill(measured, image.voxel_to_world, to_image, 0, coverage.view(np.uint8), np.empty(target.shape, bool))
    else:
        _fill_from_measured(channels, measured, image, to_image, data, coverage)

    def restored(array: np.ndarray) -> np.ndarray:
        array = array.transpose(*np.argsort(order), *range(3, array.ndim))
        return array if image.is_volume else array[:, :, 0]

    return replace(
        image,
        data=restored(data if image.is_colour else data[..., 0]),
        affine=geometry.affine,
        coverage=None if coverage.all() else restored(coverage),
    )


def _fill_from_measured(
    channels: np.ndarray, measured: np.ndarray, image: Image, to_world: Transform, out: np.ndarray, covered: np.ndarray
) -> None:
    """As `_fill_linear`, with each voxel the mean of only what was measured, so that a gap does not dim its rim."""
    shares, found = np.empty((2, *covered.shape), np.float32)
    _fill_linear(measured, image.voxel_to_world, to_world, 0, shares, covered)
    is_covered = shares > 0.5
    for index, channel in enumerate(channels):
        _fill_linear(channel * measured, image.voxel_to_world, to_world, 0, found, covered)
        np.divide(found, shares, out=found, where=is_covered)
        found[~is_covered] = image.background
        out[..., index] = found if out.dtype.kind == "f" else np.rint(found, out=found)
    covered[:] = is_covered


def _fill_linear(
    values: np.ndarray, affine: np.ndarray, to_world: Transform, background: float, out: np.ndarray, covered: np.ndarray
) -> None:
    """Fill `out` and `covered`, whose voxels `to_world` takes to the world of `values`."""
    source = in_kernel_layout(values, affine)
    to_source = to_world.then(Affine(source.voxel_to_world).inverse())
    offsets = _footprint(to_source.matrix_part[:3, :3])

    def fill(planes: range) -> None:
        part = slice(planes.start, planes.stop)
        found = (
            out[part] if out.dtype == np.float32 and out.flags.c_contiguous else np.empty_like(out[part], np.float32)
        )
        found[:] = background
        if isinstance(to_source, Affine):
            sample_rows(source.data, to_source.matrix, offsets, planes.start, found, covered[part])
        else:
            for plane, values in zip(planes, found, strict=True):
                positions = _positions(to_source, plane, out.shape)
                sample_points(source.data, positions, offsets, values.reshape(-1), covered[plane].reshape(-1))
        out[part] = found if out.dtype.kind == "f" else np.rint(found, out=found)

    _in_slabs(fill, out)


def _fill_nearest(
    labels: np.ndarray, affine: np.ndarray, to_world: Transform, background: float, out: np.ndarray, covered: np.ndarray
) -> None:
    """As `_fill_linear`, by indexing, so that labels of any type and size come through exactly."""
    to_source = to_world.then(Affine(affine).inverse())
    if isinstance(to_source, Affine) and np.count_nonzero(np.abs(to_source.matrix[:3, :3]) > _ROUNDING_STEP) == 3:
        _take_nearest(labels, to_source.matrix, background, out, covered)
        return

    def fill(planes: range) -> None:
        for plane in planes:
            voxels = np.floor(_positions(to_source, plane, out.shape).T + 0.5)
            held = [axis.clip(0, size - 1) for axis, size in zip(voxels, labels.shape, strict=True)]
            inside = (held[0] == voxels[0]) & (held[1] == voxels[1]) & (held[2] == voxels[2])
            found = labels[*(axis.astype(np.intp) for axis in held)]
            found[~inside] = background
            out[plane], covered[plane] = found.reshape(out.shape[1:]), inside.reshape(out.shape[1:])

    _in_slabs(fill, out)


def _take_nearest(
    labels: np.ndarray, to_source: np.ndarray, background: float, out: np.ndarray, covered: np.ndarray
) -> None:
    """`_fill_nearest` where the grids are parallel, an axis at a time."""
    axes = np.abs(to_source[:3, :3]).argmax(axis=0)
    found = labels.transpose(axes)
    covered[:] = True
    for axis, (source, length) in enumerate(zip(axes, out.shape, strict=True)):
        voxels = np.floor(to_source[source, axis] * np.arange(length) + to_source[source, 3] + 0.5)
        held = voxels.clip(0, labels.shape[source] - 1)
        if not np.array_equal(held, np.arange(found.shape[axis])):
            found = found.take(held.astype(np.intp), axis)
        np.moveaxis(covered, axis, 0)[held != voxels] = False
    out[:] = found
    out[~covered] = background


def _in_slabs(fill: Callable[[range], None], out: np.ndarray) -> None:
    slabs = [range(len(out))[first : first + _PLANES_PER_TASK] for first in range(0, len(out), _PLANES_PER_TASK)]
    thread_map(fill, slabs, "Resampling" if out.size > _VOXELS_WORTH_A_PROGRESS_BAR else "")


def _positions(to_source: Transform, plane: int, shape: tuple[int, ...]) -> np.ndarray:
    """`(n, 3)`: where the voxels of one plane lie in the source."""
    voxels = np.empty((*shape[1:], 3))
    voxels[..., 0], voxels[..., 1], voxels[..., 2] = plane, np.arange(shape[1])[:, None], np.arange(shape[2])
    return to_source.map_points(voxels.reshape(-1, 3))


def _footprint(steps: np.ndarray) -> np.ndarray:
    """Where to sample around the centre of a target voxel, in source voxels, so that none is skipped."""
    counts = np.clip(np.floor(np.abs(steps).max(axis=0) + 0.5), 1, _MOST_SAMPLES_PER_AXIS)
    fractions = itertools.product(*((np.arange(count) + 0.5) / count - 0.5 for count in counts))
    return np.array(list(fractions)) @ steps.T
