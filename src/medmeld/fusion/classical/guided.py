"""Guided filtering fusion (Li, Kang and Hu 2013): weights that follow each source's own edges."""

import cv2
import numpy as np

from medmeld.fusion.classical.rules import BandPair, Rule, weigh
from medmeld.multiscale.decomposition import TwoScale

# These sizes, in pixels, and the filters' constants below are those of the authors' program.
_BASE_WINDOW = (31, 31)
_SALIENCY_WINDOW = (11, 11)
_SALIENCY_SIGMA = 5


def guided_filter(guide: np.ndarray, image: np.ndarray, radius: int, regularisation: float) -> np.ndarray:
    """`image` as a locally linear function of `guide`. Windows stop at the border."""

    def total(values: np.ndarray) -> np.ndarray:
        return cv2.boxFilter(values, -1, (2 * radius + 1,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT)

    area = total(np.ones_like(guide))
    mean_guide, mean_image = total(guide) / area, total(image) / area
    variance = np.maximum(total(guide * guide) / area - mean_guide**2, 0)
    slope = (total(guide * image) / area - mean_guide * mean_image) / (variance + regularisation)
    return (total(slope) * guide + total(mean_image - slope * mean_guide)) / area


def _saliency(source: np.ndarray) -> np.ndarray:
    edges = np.abs(cv2.Laplacian(source, -1, borderType=cv2.BORDER_REPLICATE))
    return cv2.GaussianBlur(edges, _SALIENCY_WINDOW, _SALIENCY_SIGMA, borderType=cv2.BORDER_REPLICATE)


def _guided_weights(radius: int, regularisation: float) -> Rule:
    def apply(bands: BandPair, _: None) -> np.ndarray:
        a, b = bands.sources
        a_wins = (_saliency(a) >= _saliency(b)).astype(np.float32)
        guided = (a, a_wins), (b, 1 - a_wins)
        return weigh(bands, *(guided_filter(*pair, radius, regularisation).clip(0, 1) for pair in guided))

    return Rule(apply)


BASE_AND_DETAIL = TwoScale(lambda image: cv2.blur(image, _BASE_WINDOW, borderType=cv2.BORDER_REPLICATE))
BASE = _guided_weights(radius=45, regularisation=0.3)
DETAIL = _guided_weights(radius=7, regularisation=1e-6)
