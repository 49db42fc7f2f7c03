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
