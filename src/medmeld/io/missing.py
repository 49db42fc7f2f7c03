"""Voxels that were not measured. An `Image` has them in its `coverage`, and a file as NaN or as a padding value."""

from dataclasses import replace

import numpy as np

from medmeld.core.image import Image


def with_missing(image: Image, covered: np.ndarray, kind: str) -> Image:
    """`image`, whose voxels outside `covered` were a `kind` of missing value and already hold its background."""
    note = f"{covered.size - np.count_nonzero(covered):,} voxels are {kind}, and count as not measured."
    coverage = covered if image.coverage is None else covered & image.coverage
    return replace(image, coverage=coverage, notes=(*image.notes, note))


def without_non_finite(image: Image) -> Image:
    """Changes the data in place."""
    data = image.data
    if data.dtype.kind != "f" or np.isfinite([data.min(), data.max()]).all():
        return image
    covered = np.isfinite(data)
    data[~covered] = image.background
    return with_missing(image, covered.all(axis=-1) if image.is_colour else covered, "not finite")


def without_padding(image: Image, value: int | None) -> Image:
    """Changes the data in place."""
    if value is None or (covered := image.data != value).all():
        return image
    image.data[~covered] = image.background
    return with_missing(image, covered, "padding")


def measured(image: Image) -> np.ndarray | None:
    """Which voxels a file is to have a value for; `None` if all. Labels and colours are simply 0 elsewhere."""
    is_plain = image.is_labels or image.is_colour or image.data.dtype == bool
    return None if is_plain or image.coverage is None or image.coverage.all() else image.coverage


def with_missing_marked(image: Image) -> tuple[Image, str]:
    """`image` as a volume's file holds it, and the stamp to go with that.

    ITK reads NaN as 0, which in a CT is water. So a CT gets a value just below its lowest, which the stamp names.
    """
    if (covered := measured(image)) is None:
        return image, image.stamp
    data = image.data
    if image.units != "HU":
        return replace(image, data=_where(covered, data, np.nan, np.float32)), image.stamp
    padding = int(np.floor(min(float(np.nanmin(data)), image.background))) - 1
    marked = _where(covered, data, padding, np.min_scalar_type(padding))
    return replace(image, data=marked), f"{image.stamp};missing {padding}"


def _where(covered: np.ndarray, data: np.ndarray, mark: float, least_type: np.dtype | type) -> np.ndarray:
    marked = data.astype(np.promote_types(data.dtype, least_type))
    marked[~covered] = mark
    return marked
