"""Making use of a PET or SPECT of a body being much coarser than the anatomical scan that it is fused with.

Its chroma is blurred, since a body's steep colours turn its noise into grain. On a fine grid it is also fused at half
the size, and the finest detail is put back as in the fast guided filter (He and Sun, 2015).
"""

import cv2
import numpy as np

from medmeld.display.colour_maps import LUMA_WEIGHTS, luma
from medmeld.fusion.method import SliceFunction

_BLUR_MM = 1.6  # The tracer's resolution is two or three times as coarse.
_FINE_PIXEL_MM = 1.2  # Two such pixels are still finer than a tracer's own.
_AROUND = (5, 5)  # A gain is measured over this many of the larger pixels.
# With less of either scan's finest detail than this, the audit loses faint lesions of a few millimetres.
_LEAST_GAIN, _TRACER_GAIN = 0.5, 0.6
_NOISE = 0.01  # Where the anatomy has less detail than this share of its window, there is no gain to measure.


def for_coarse_tracer(fuse: SliceFunction, spacing: tuple[float, float]) -> tuple[SliceFunction, int]:
    """`fuse` for slices of this spacing, and how many of their pixels along each axis it takes as one."""
    pixel_mm = np.array(spacing)
    if pixel_mm.max() > _FINE_PIXEL_MM:
        return lambda anatomical, other: fuse(anatomical, _softened(other, _BLUR_MM / pixel_mm)), 1
    # Halving and doubling blur by one pixel themselves.
    deviations = np.sqrt(_BLUR_MM**2 - pixel_mm**2) / (2 * pixel_mm)

    def at_half_size(anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
        small = np.stack([_halved(plane) for plane in anatomical])
        colours = np.array([[_halved(rgb[..., channel]) for rgb in other] for channel in range(3)])
        colours = np.moveaxis(colours, 0, -1)
        fused = fuse(small, _softened(colours, deviations))
        planes = np.empty((3, *anatomical.shape), np.float32)
        for index, plane in enumerate(anatomical):
            gain = _gain(small[index], luma(fused[index]))
            detail = _doubled(gain, plane.shape) * plane
            for channel, weight in enumerate((_TRACER_GAIN * LUMA_WEIGHTS).tolist()):
                cv2.scaleAdd(other[index, ..., channel], weight, detail, detail)
            held = gain * small[index] + _TRACER_GAIN * luma(colours[index])
            for channel, target in enumerate(planes[:, index]):
                np.add(_doubled(fused[index, ..., channel] - held, plane.shape), detail, out=target)
        return np.moveaxis(planes, 0, -1)

    return at_half_size, 2


def _softened(slices: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """RGB slices with their chroma blurred. Their brightness stays sharp, and with it the smallest lesions."""
    down, across = deviations.tolist()
    size = (2 * round(2.5 * across) + 1, 2 * round(2.5 * down) + 1)
    planes = np.empty((3, *slices.shape[:3]), np.float32)
    for index in np.ndindex(planes.shape[:2]):
        cv2.GaussianBlur(slices[index[1], ..., index[0]], size, across, planes[index], down)
    soft = np.moveaxis(planes, 0, -1)
    planes += luma(slices) - luma(soft)
    return soft


def _gain(anatomical: np.ndarray, fused: np.ndarray) -> np.ndarray:
    """How much of the anatomy's detail came through around each pixel. Still finer detail is given the same."""
    given, kept = (plane - cv2.blur(plane, (3, 3)) for plane in (anatomical, fused))
    return (cv2.blur(given * kept, _AROUND) / (cv2.blur(given * given, _AROUND) + _NOISE**2)).clip(_LEAST_GAIN, 1)


def _halved(plane: np.ndarray) -> np.ndarray:
    below, right = (size % 2 for size in plane.shape)
    even = cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE) if below or right else plane
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _doubled(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(plane, None, fx=2, fy=2)[: shape[0], : shape[1]]
