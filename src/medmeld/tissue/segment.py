"""Labelling the tissues of a brain MRI."""

import warnings
from typing import NamedTuple, overload

import numpy as np

from medmeld.core.choices import Weighting
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.display.colour_maps import luma
from medmeld.io.sources import ImageSource, ScanSource, as_image, is_bare
from medmeld.tissue.fit import Fit
from medmeld.tissue.morphology import sample_of
from medmeld.tissue.weighting import stated_weighting


class Tissues(NamedTuple):
    """The labels, and each tissue's probability as float32. Probabilities sum to 1 in the brain and are 0 outside."""

    labels: Image
    csf: Image
    grey_matter: Image
    white_matter: Image


@overload
def segment(mri: ScanSource, *, weighting: Weighting | None = ..., mask: "ImageSource | None" = ...) -> Image: ...


@overload
def segment(mri: np.ndarray, *, weighting: Weighting | None = ..., mask: "ImageSource | None" = ...) -> np.ndarray: ...


def segment(
    mri: ImageSource, *, weighting: Weighting | None = None, mask: "ImageSource | None" = None
) -> Image | np.ndarray:
    """Label a slice or volume by HMRF-EM with bias-field correction (Zhang et al. 2001, doi:10.1109/42.906424).

    Lesions have no class of their own. If no brain is found, all is background, with a warning.

    Args:
        mri: A head, or a brain whose skull is already stripped.
        weighting: The contrast, which decides the tissues' order of brightness. By default the header gives it,
            or else the image; a scan that shows neither is an error.
        mask: Non-zero in the brain, on the same grid. By default it is found.

    Returns:
        8-bit labels on the same grid: 0 background, 1 CSF, 2 grey matter, 3 white matter.
        An array for an array, and otherwise an `Image`.
    """
    image = as_image(mri)
    labels = _checked_fit(image, weighting, mask).labels()
    return labels if is_bare(mri) else _like(image, labels)


def segment_tissues(
    mri: ImageSource, *, weighting: Weighting | None = None, mask: "ImageSource | None" = None
) -> Tissues:
    """As `segment`, with the probability of each tissue too. All four are `Image`s."""
    image = as_image(mri)
    fit = _checked_fit(image, weighting, mask)
    return Tissues(*(_like(image, data) for data in (fit.labels(), *fit.probabilities())))


def _checked_fit(image: Image, weighting: Weighting | None, mask: "ImageSource | None") -> Fit:
    if image.modality == "CT" or image.is_functional:
        raise MedmeldError(f"Tissue labels need an MRI, but this scan's modality is {image.modality}.")
    values = np.nan_to_num(_grey(image).astype(np.float32), copy=False, posinf=0, neginf=0)
    if image.inverted:
        np.subtract(values.max(), values, out=values)
    _zero_background(values)
    weighting = weighting or stated_weighting(image.header)
    fit = Fit(values, image.spacing, weighting, None if mask is None else _checked_mask(mask, image))
    if fit.is_empty:
        warnings.warn("Found no brain with three tissues, so everything is labelled background.", stacklevel=3)
    return fit


def _zero_background(values: np.ndarray) -> None:
    """Undo the offset of a standardised image, whose air is below zero."""
    sample = sample_of(values.ravel("K"))
    low, high = np.percentile(sample, (1, 99.9))
    if low < -0.05 * (high - low):
        # One that was standardised within its brain mask keeps zeros outside it.
        np.subtract(values, low, out=values, where=values != 0)
        values[values < 0] = 0.01 * (high - low)


def _checked_mask(mask: ImageSource, image: Image) -> np.ndarray:
    given = as_image(mask)
    if given.shape != image.shape or not (is_bare(mask) or image.shares_grid(given)):
        raise MedmeldError(f"The mask {given!r} is not on the grid of the MRI {image!r}. Resample it onto the MRI.")
    return _grey(given) > 0


def _grey(image: Image) -> np.ndarray:
    return luma(image.data) if image.is_colour else image.data


def _like(image: Image, data: np.ndarray) -> Image:
    return Image(data, image.affine, header=image.header)
