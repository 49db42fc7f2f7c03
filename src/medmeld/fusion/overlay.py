"""The yardsticks of every comparison: the two overlays that viewers give, and the anatomy alone."""

import numpy as np

from medmeld.core.choices import MethodOptions
from medmeld.display.colour_maps import OWN_MAPS, colourise, luma
from medmeld.display.pair import Pair
from medmeld.fusion.method import Fuser, Method, Slab

_THRESHOLD = 1 / 3  # The overlay shows the other scan from this brightness upwards.
# A body has the customary SUV, and a brain a share of its cortex's uptake.
_OWN_THRESHOLDS = {"trunk": 2.5, "limb": 2.5, "brain": 0.45}
_OPACITY = 0.6


def anatomy_alone(slab: Slab) -> np.ndarray:
    """A copy of the anatomical slices in the shape of the other source's."""
    return np.moveaxis(np.stack([slab.anatomical] * 3), 0, 3) if slab.other.ndim == 4 else slab.anatomical.copy()


def _blend(slab: Slab) -> np.ndarray:
    return (anatomy_alone(slab) + slab.other) / 2


def _prepare_overlay(pair: Pair, options: MethodOptions) -> Fuser:
    name = pair.other.colour_map

    def is_shown(other: np.ndarray) -> np.ndarray:
        if name in _OWN_THRESHOLDS:
            # A rainbow's luma falls again towards red, but its brightest channel does not.
            first_shown = colourise(OWN_MAPS[name][1].levels(np.array([_OWN_THRESHOLDS[name]])), name)
            return np.maximum(np.maximum(other[..., :1], other[..., 1:2]), other[..., 2:]) >= first_shown.max()
        return (luma(other)[..., None] if other.ndim == 4 else other) >= _THRESHOLD

    def overlay(slab: Slab) -> np.ndarray:
        anatomy = anatomy_alone(slab)
        return np.where(is_shown(slab.other), anatomy + _OPACITY * (slab.other - anatomy), anatomy)

    return overlay


METHODS = (
    Method("overlay", "What clinics use: the other scan at 60%, above a threshold", _prepare_overlay),
    Method("blend", "The 50% overlay that viewers give", lambda pair, options: _blend),
    Method("anatomical", "The control: the anatomical scan alone", lambda pair, options: anatomy_alone),
)
