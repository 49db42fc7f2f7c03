"""Metrics built on models of vision: VIF, VIFF and Qcb."""

import numpy as np

from medmeld.quality.measures.local import Moments, gaussian, local_mean, moments_in_strips, window_count
from medmeld.quality.measures.triple import Triple, shared
from medmeld.system.compiled import fast_kernel

_VIF_NOISE, _VIFF_NOISE = 2.0, 0.005 * 255**2  # Each paper's code gives the eye this much noise.
_TINY = 1e-10  # A variance below this counts as none there.


@shared
def _scales(triple: Triple) -> np.ndarray:
    """At each scale, the information that arrives and that was there: VIF's for each source, and then VIFF's."""
    images, totals = triple.images, np.zeros((4, 3, 2))
    for total, size in zip(totals, (17, 9, 5, 3), strict=True):
        window = gaussian(size, size / 5)
        if size < 17:
            images = tuple(local_mean(image, window, 2)[:, ::2].copy() for image in images)
        for a, b in moments_in_strips(images, window):
            total += _information(a, a, _VIF_NOISE), _information(b, b, _VIF_NOISE), _information(a, b, _VIFF_NOISE)
        total[2] += 1e-7 * window_count(images[0], window)
    return totals


@fast_kernel
def _gain(variance: float, fused_variance: float, covariance: float) -> float:
    return max(covariance / (variance + _TINY), 0.0) if min(variance, fused_variance) >= _TINY else 0.0


@fast_kernel
def _information(first: Moments, second: Moments, noise: float) -> tuple[float, float]:
    """The information that arrives and that was there, taken at each pixel from the source of smaller gain."""
    width = first.covariance.shape[1]
    arrived, present = np.ones(width), np.ones(width)
    for i in range(len(first.covariance)):
        for j in range(width):
            fused = max(first.variance_y[i, j], 0.0)
            variance, covariance = first.variance_x[i, j], first.covariance[i, j]
            other_variance, other_covariance = second.variance_x[i, j], second.covariance[i, j]
            gain, other_gain = _gain(variance, fused, covariance), _gain(other_variance, fused, other_covariance)
            if gain >= other_gain:
                gain, variance, covariance = other_gain, other_variance, other_covariance
            variance = variance if variance >= _TINY else 0.0
            arrived[j] *= 1 + gain * gain * variance / (max(fused - gain * covariance, _TINY) + noise)
            present[j] *= 1 + variance / noise
    # One logarithm serves all the rows of a strip: no factor reaches 1e4, so their product cannot overflow.
    return np.log10(arrived).sum(), np.log10(present).sum()


def vif(triple: Triple) -> float:
    arrived, present = _scales(triple)[:, :2].sum(axis=0).T
    return (arrived / present).sum()


def viff(triple: Triple) -> float:
    arrived, present = _scales(triple)[:, 2].T
    return np.average(arrived / present, weights=(1, 0, 0.15, 1))


def qcb(triple: Triple) -> float:
    a, b, f = map(_masked_contrast, triple.images)
    kept = sum(x**2 * np.minimum(x, f) / np.maximum(x, f) for x in (a, b))
    return (kept / (a**2 + b**2)).mean()


def _masked_contrast(image: np.ndarray) -> np.ndarray:
    stretched = np.floor((image - image.min()) / np.ptp(image) * 255 + 0.5)
    rows, columns = image.shape
    frequency = np.hypot(np.fft.fftfreq(rows, 1 / rows)[:, None], np.arange(columns // 2 + 1)) / 15
    sensitivity = np.exp(-((frequency / 15.3870) ** 2)) - 0.7622 * np.exp(-((frequency / 1.3456) ** 2))
    seen = np.pad(np.fft.irfft2(np.fft.rfft2(stretched) * sensitivity, image.shape), 15)
    fine, coarse = (
        local_mean(seen, np.exp(-0.5 * (np.arange(-15, 16) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi)), 1)
        for sigma in (2, 4)
    )
    contrast = np.abs(fine / coarse - 1)
    return contrast * contrast**2 / (contrast**2 + 1e-4)
