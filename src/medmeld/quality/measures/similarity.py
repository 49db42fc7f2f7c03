"""The SSIM family."""

from collections.abc import Sequence

import numpy as np

from medmeld.quality.measures.local import (
    Moments,
    gaussian,
    local_mean,
    moments,
    moments_in_strips,
    uniform,
    window_count,
)
from medmeld.quality.measures.triple import Triple, shared
from medmeld.system.compiled import kernel

# The window and the stabilising constants of Wang et al. 2004, and the weights of scales of Wang et al. 2003.
_WINDOW = gaussian(11, 1.5)
_C1, _C2 = 2.55**2, 7.65**2
_SCALE_EXPONENTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])


@kernel
def _similarity(local: Moments, c1: float, c2: float) -> np.ndarray:
    mean_x, mean_y, variance_x, variance_y, covariance = local
    similarity = np.empty_like(mean_x)
    for i in range(len(similarity)):
        for j in range(similarity.shape[1]):
            x, y = mean_x[i, j], mean_y[i, j]
            spread = variance_x[i, j] + variance_y[i, j]
            similarity[i, j] = (2 * x * y + c1) * (2 * covariance[i, j] + c2) / ((x * x + y * y + c1) * (spread + c2))
    return similarity


def _structure(variance_x: np.ndarray, variance_y: np.ndarray, covariance: np.ndarray) -> float:
    """The mean of SSIM's second factor, which ignores brightness."""
    return ((2 * covariance + _C2) / (variance_x + variance_y + _C2)).mean()


@shared
def _pyramid(triple: Triple, scale: int) -> Sequence[np.ndarray]:
    if scale == 0:
        return triple.images
    finer = (np.pad(x, [(0, side % 2) for side in x.shape], "edge") for x in _pyramid(triple, scale - 1))
    return [(x[::2, ::2] + x[1::2, ::2] + x[::2, 1::2] + x[1::2, 1::2]) / 4 for x in finer]


@shared
def _moments(triple: Triple, scale: int) -> list[Moments]:
    return moments(_pyramid(triple, scale), _WINDOW)


def ssim(triple: Triple) -> float:
    strips = moments_in_strips(triple.images, _WINDOW)
    shortfall = sum((1 - _similarity(local, _C1, _C2)).sum() for strip in strips for local in strip)
    return 1 - shortfall / (2 * window_count(triple.f, _WINDOW))


def ssim_cddfuse(triple: Triple) -> float:
    # Dividing the constant by 49/48 is the same as multiplying the variances by it.
    return sum(_similarity(local, 0.02**2, 0.06**2 * 48 / 49).mean() for local in moments(triple.images, uniform(7)))


def ms_ssim(triple: Triple) -> float:
    means = [[_structure(*local[2:]) for local in _moments(triple, scale)] for scale in range(4)]
    means.append([_similarity(local, _C1, _C2).mean() for local in _moments(triple, 4)])
    return (np.maximum(means, 0).T ** _SCALE_EXPONENTS).prod(axis=1).mean()


def mef_ssim(triple: Triple) -> float:
    scores = [max(_mef_structure(triple, scale), 0) for scale in range(3)]
    return (scores ** (_SCALE_EXPONENTS[:3] / _SCALE_EXPONENTS[:3].sum())).prod()


def _mef_structure(triple: Triple, scale: int) -> float:
    """The ideal patch is a weighted sum of the sources' patches, so its statistics follow from theirs."""
    a, b, _ = _pyramid(triple, scale)
    tiny = np.finfo(float).eps

    def centred_product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        products, sum_x, sum_y = (local_mean(image, np.ones(11), 1) for image in (x * y, x, y))
        return (121 * products - sum_x * sum_y) / 121

    aa, bb, ab = centred_product(a, a), centred_product(b, b), centred_product(a, b)
    norm_a, norm_b, norm_sum = (np.sqrt(square.clip(0)) for square in (aa, bb, aa + bb + 2 * ab))
    consistency = np.minimum((norm_sum + tiny) / (norm_a + norm_b + tiny), 1 - tiny)
    power = np.minimum(np.tan(np.pi / 2 * consistency), 10)
    energy_a, energy_b = norm_a + 0.001, norm_b + 0.001
    gain_a, gain_b = (((energy / 11) ** power + tiny) / energy for energy in (energy_a, energy_b))
    norm = np.sqrt((gain_a**2 * aa + gain_b**2 * bb + 2 * gain_a * gain_b * ab).clip(0))
    stretch = np.divide(np.maximum(energy_a, energy_b), norm, out=np.zeros_like(norm), where=norm > 0)
    # A flat patch adds nothing, whatever round-off is left in its variance.
    gain_a, gain_b = gain_a * stretch * (aa > 0), gain_b * stretch * (bb > 0)
    af, bf = _moments(triple, scale)
    between = moments((a, b), _WINDOW)[0].covariance
    variance = gain_a**2 * af.variance_x + gain_b**2 * bf.variance_x + 2 * gain_a * gain_b * between
    return _structure(variance, af.variance_y, gain_a * af.covariance + gain_b * bf.covariance)


def _by_saliency(af: Moments, bf: Moments, score_a: np.ndarray, score_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two scores mixed by the sources' variances, and the larger variance."""
    is_flat = af.variance_x + bf.variance_x == 0
    saliency_a, saliency_b = (np.where(is_flat, 0.5, local.variance_x) for local in (af, bf))
    mixed = (saliency_a * score_a + saliency_b * score_b) / (saliency_a + saliency_b)
    return mixed, np.maximum(saliency_a, saliency_b)


@shared
def _piella(triple: Triple, of_edges: bool) -> tuple[float, float]:
    af, bf = moments([*map(_prewitt, triple.images)] if of_edges else triple.images, uniform(8))
    quality, weights = _by_saliency(af, bf, *(_similarity(local, 255e-6**2, 255e-6**2) for local in (af, bf)))
    return quality.mean(), (weights * quality).sum() / weights.sum()


def _prewitt(image: np.ndarray) -> np.ndarray:
    padded = np.pad(image, 1)
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    across, down = across[:-2] + across[1:-1] + across[2:], down[:, :-2] + down[:, 1:-1] + down[:, 2:]
    return np.sqrt(across**2 + down**2)


def piella_q(triple: Triple) -> float:
    return _piella(triple, False)[0]


def piella_qw(triple: Triple) -> float:
    return _piella(triple, False)[1]


def piella_qe(triple: Triple) -> float:
    return piella_qw(triple) * _piella(triple, True)[1]


def qy(triple: Triple) -> float:
    window = gaussian(7, 1.5)
    af, bf, ab = map(_without_round_off, (*moments(triple.images, window), *moments(triple.images[:2], window)))
    score_a, score_b, agreement = (_similarity(local, 2e-16, 2e-16) for local in (af, bf, ab))
    return np.where(agreement >= 0.75, _by_saliency(af, bf, score_a, score_b)[0], np.maximum(score_a, score_b)).mean()


def _without_round_off(local: Moments) -> Moments:
    x, y = local.variance_x >= 1e-8, local.variance_y >= 1e-8
    return Moments(local.mean_x, local.mean_y, local.variance_x * x, local.variance_y * y, local.covariance * (x & y))
