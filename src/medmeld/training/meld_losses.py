"""What meld is rewarded for. The scores here are smooth forms of those that `evaluate` and `audit` report."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, where
from torch.nn import functional

from medmeld.training.meld_examples import CELL, Batch
from medmeld.training.meld_network import luma
from medmeld.training.patches import blur


@dataclass(frozen=True)
class Weights:
    """How much each loss counts."""

    picture_scores: float = 1.8
    volume_scores: float = 0.3  # Volumes count for less, as Qabf and VIF both reward noise.
    grey_fidelity: float = 0.25  # This and the next are relative to the edge score.
    colour_fidelity: float = 0.6
    differences: float = 0.7
    picture_dimming: float = 3.6
    volume_dimming: float = 48.0
    faint_lesions: float = 1.0
    lost_lesions: float = 90.0
    cancelled_lesions: float = 8.0
    spread: float = 0.15
    added: float = 20.0
    faint_outlines: float = 1.2
    hidden_outlines: float = 8.0
    picture_outlines: float = 0.06  # This and the next two scale the two above.
    colour_outlines: float = 0.25
    across_slices: float = 0.5
    grain: float = 27.0


GOOD_TRANSFER, LEAST_TRANSFER = 0.5, 0.34
_PROMINENT_ENERGY = 0.15  # Contrast squared times area is this for 5% over 9 pixels across, or 10% over 4.
_GOOD_DIFFERENCES = 1.55  # SCD is at most 2.
_HIDDEN_OUTLINE = 0.38  # This share of the better source's contrast is a little above the audit's third.
_VISIBLE_CONTRAST = 0.08  # This and the next two are shares of the range.
_FLAT_SLOPE = 0.02  # A slope is measured from one pixel to the next.
_UNSEEN_GRAIN = 0.006  # Grain is a root mean square.
_SOFT_TISSUE_LEVEL, _FAINT_COLOUR_LEVEL = 0.45, 0.25  # Up to these, the other source need add no brightness.


def meld_losses(batch: Batch, fused: Tensor, fused_planted: Tensor, weights: Weights) -> dict[str, Tensor]:
    """The weighted terms, from the network's results without and with the lesions."""
    brightness, sources = luma(fused), _brightness_of(batch.clean)
    noiseless = sources - batch.noise
    kept = fidelity(noiseless, brightness)
    score_weight = where(batch.is_from_volume, weights.volume_scores, weights.picture_scores)
    fidelity_weight = score_weight * where(batch.is_grey, weights.grey_fidelity, weights.colour_fidelity)
    differences = (_GOOD_DIFFERENCES - difference_score(sources, brightness)).relu()
    dimming_weight = where(batch.is_from_volume, weights.volume_dimming, weights.picture_dimming)

    # Colour draws its own outlines, so there brightness answers only for the anatomy's.
    is_drawn = torch.stack([torch.ones_like(batch.is_grey), batch.is_grey], 1)[..., None, None]
    drawn, drawn_planted = sources * is_drawn, _brightness_of(batch.planted) * is_drawn
    triples = torch.cat([drawn, brightness], 1), torch.cat([drawn_planted, luma(fused_planted)], 1)
    outlines = outline_loss(in_plane_steps(torch.cat(triples)), weights).unflatten(0, (2, -1))
    outlines = outlines * where(batch.is_grey, 1, weights.colour_outlines)
    is_noisy = batch.is_from_volume | (batch.noise.std((1, 2, 3)) > _UNSEEN_GRAIN)
    return {
        "edges": -(score_weight * edge_score(noiseless, brightness)).mean(),
        "fidelity": -(fidelity_weight * (kept[:, 0] + 0.6 * kept[:, 1])).mean(),
        "differences": weights.differences * (~batch.is_from_volume * differences).mean(),
        "dimming": (dimming_weight * _dimming(sources[:, 1:], brightness, batch.is_grey)).mean(),
        "lesions": _lesion_loss(batch, fused_planted - fused, weights),
        "cancelling": weights.cancelled_lesions * _cancelling(batch, luma(fused_planted) - brightness),
        "added": weights.added * added_structure(sources, brightness),
        "outlines": (where(batch.is_from_volume, 1, weights.picture_outlines) * outlines).mean(),
        "grain": weights.grain * (is_noisy * (grain(drawn, brightness) - _UNSEEN_GRAIN).relu()).mean(),
    }


def edge_score(sources: Tensor, fused: Tensor) -> Tensor:
    """Qabf for each patch. Unlike the published score, it gives nothing for an edge that is reversed."""
    (source_x, source_y), (fused_x, fused_y) = _sobel(255 * sources), _sobel(255 * fused)
    source, result = (source_x**2 + source_y**2 + 0.01).sqrt(), (fused_x**2 + fused_y**2 + 0.01).sqrt()
    strength = torch.minimum(source, result) / torch.maximum(source, result)
    # The second term stands for rounding to 8 bits, which turns weak edges at random.
    across = ((source_x * fused_y - source_y * fused_x) ** 2 + (source / 2) ** 2).sqrt()
    angle = torch.atan2(across, (source_x * fused_x + source_y * fused_y).clamp(min=0) + 1e-3)
    kept = torch.sigmoid(15 * (strength - 0.5)) * torch.sigmoid(22 * (0.2 - angle / (math.pi / 2)))
    return (kept * source).mean((1, 2, 3)) / (source.mean((1, 2, 3)) + 2)


def fidelity(sources: Tensor, fused: Tensor) -> Tensor:
    """VIF for each patch and source. A patch that is nearly blank counts for little."""
    images = 255 * torch.cat([sources, fused], 1) - 100
    kept, total = [], []
    for scale, size in enumerate((17, 9, 5, 3)):
        images = _window_means(images, size, stride=2) if scale else images
        moments = _window_means(torch.cat([images, images**2, images[:, :2] * images[:, 2:]], 1), size)
        means, squares, products = moments.split([3, 3, 2], dim=1)
        source, result = (squares - means**2).clamp(min=0).split(2, dim=1)
        shared = products - means[:, :2] * means[:, 2:]
        gain = (shared / (source + 0.05)).clamp(min=0)
        distortion = (result - gain * shared).clamp(min=0)
        kept.append(torch.log1p(gain.clamp(max=1) ** 2 * source / (distortion + 2)).sum((2, 3)))
        total.append(torch.log1p(source / 2).sum((2, 3)))
    return torch.stack(kept).sum(0) / (torch.stack(total).sum(0) + 1500)


def difference_score(sources: Tensor, fused: Tensor) -> Tensor:
    """SCD for each patch: how well the result less either source follows the other.

    Only part of each mean is taken away, as a whole slice has air around it that a patch lacks.
    """
    rests, wanted = (x - 0.4 * x.mean((2, 3), keepdim=True) for x in (fused - sources, sources.flip(1)))
    spreads = [x.square().mean((2, 3)) + 1e-4 for x in (rests, wanted)]
    return ((rests * wanted).mean((2, 3)) / (spreads[0] * spreads[1]).sqrt()).sum(1)


def added_structure(sources: Tensor, fused: Tensor) -> Tensor:
    """How far steps in brightness go beyond both sources' together, as halos, ringing and sharpening make them."""
    images, excess = torch.cat([sources, fused], 1), []
    for distance in (1, 4, 12):
        for steps in (x[..., distance:] - x[..., :-distance] for x in (images, images.mT)):
            allowed = steps[:, 2].detach().clamp(steps[:, :2].clamp(max=0).sum(1), steps[:, :2].clamp(min=0).sum(1))
            excess.append(functional.smooth_l1_loss(steps[:, 2], allowed, beta=0.02))
    return torch.stack(excess).mean()


def in_plane_steps(images: Tensor) -> Tensor:
    """Differences over 8 pixels in four directions, after a slight blur, as `(patches, channels, steps)`."""
    images = blur(images, 2, stride=2)
    along, down = images[..., 4:] - images[..., :-4], images[..., 4:, :] - images[..., :-4, :]
    falling, rising = images[..., 3:, 3:] - images[..., :-3, :-3], images[..., 3:, :-3] - images[..., :-3, 3:]
    return torch.cat([steps.flatten(2) for steps in (along, down, falling, rising)], 2)


def steps_across_slices(first: Tensor, second: Tensor) -> Tensor:
    """The same from patches to their neighbours in the volume: straight through, and at a slant."""
    first, second = blur(first, 2, stride=2), blur(second, 2, stride=2)
    slanted = second[..., 2:] - first[..., :-2], second[..., :-2, :] - first[..., 2:, :]
    return torch.cat([steps.flatten(2) for steps in (second - first, *slanted)], 2)


def outline_loss(steps: Tensor, weights: Weights) -> Tensor:
    """For each patch, how much of the two sources' visible steps the third channel, their fusion, loses.

    A tumour that is dark in one scan and bright in the other vanishes from their sum, and neither score minds much.
    """
    anatomical, other, result = steps.unbind(1)
    best = torch.maximum(anatomical.abs(), other.abs())
    # A step may follow either source, but may not run against both.
    kept = torch.maximum(result * anatomical.sign(), result * other.sign()) / (best + 1e-3)
    hidden = torch.sigmoid((_HIDDEN_OUTLINE - kept) / 0.06)
    loss = weights.faint_outlines * (1 - kept).relu() + weights.hidden_outlines * hidden
    is_visible = best > _VISIBLE_CONTRAST
    return (loss * is_visible).sum(1) / (is_visible.sum(1) + 200)


def grain(sources: Tensor, fused: Tensor) -> Tensor:
    """For each patch, the fine texture of the result in tissue where neither source has an edge."""
    smooth = blur(sources, 2)
    slope = functional.pad(torch.hypot(*_sobel(smooth)) / 8, (1, 1, 1, 1), value=1)
    near_edge = blur((slope > _FLAT_SLOPE).any(1, keepdim=True).float(), 1.5) > 0.05
    is_flat = ~near_edge & (smooth > 0.1).any(1, keepdim=True)
    energy = ((fused - blur(fused, 1.5)).square() * is_flat).sum((1, 2, 3))
    return (energy / (is_flat.sum((1, 2, 3)) + 200) + 1e-8).sqrt()


def _dimming(other: Tensor, fused: Tensor, is_grey: Tensor) -> Tensor:
    """Bone and hot uptake must look bright, whatever lies under them."""
    start = where(is_grey, _SOFT_TISSUE_LEVEL, _FAINT_COLOUR_LEVEL)[:, None, None, None]
    wanted = torch.minimum(0.8 * other, 2 * (other - start))
    return functional.avg_pool2d(other * (wanted - fused), 4).relu().square().mean((1, 2, 3))


def _brightness_of(planes: Tensor) -> Tensor:
    return torch.cat([planes[:, :1], luma(planes[:, 1:])], 1)


def _lesion_loss(batch: Batch, arrived: Tensor, weights: Weights) -> Tensor:
    def per_cell(images: Tensor) -> Tensor:
        return functional.avg_pool2d(images.mean(1, keepdim=True), CELL)

    difference = batch.planted - batch.clean
    change = difference[:, :1] + difference[:, 1:]
    energy, area = per_cell(change**2), per_cell(batch.lesions)
    transfer = per_cell(change * arrived) / (energy + 1e-8)
    contrast = per_cell(change.abs()) / (area + 1e-6)
    # Faint specks need only survive; asking more of them would pass on all the noise.
    prominence = (contrast**2 * area * CELL**2 / _PROMINENT_ENERGY).clamp(max=1)
    wanted = LEAST_TRANSFER + (GOOD_TRANSFER - LEAST_TRANSFER) * prominence
    spread = (per_cell(arrived**2 * (batch.lesions == 0)) / (energy + 1e-5)).clamp(max=2)
    faint = (0.3 + 0.7 * prominence) * ((wanted - transfer).relu() + (transfer - 1.1).relu())
    lost = (0.2 + 0.8 * prominence) * (LEAST_TRANSFER - transfer).relu()
    loss = weights.faint_lesions * faint + weights.lost_lesions * lost + weights.spread * spread
    is_visible = (contrast > 0.02) & (energy > 1e-6) & ~batch.in_both[:, None, None, None]
    return (loss * is_visible).sum() / (is_visible.sum() + 1)


def _cancelling(batch: Batch, arrived: Tensor) -> Tensor:
    """How far lesions in both sources fall short of a good share of the one that leads: the anatomy's, unless faint."""
    changes = torch.cat([_brightness_of(batch.planted - batch.clean), arrived], 1)
    weighted = functional.avg_pool2d(changes * batch.lesions, CELL)
    anatomical, other, result = (weighted / (functional.avg_pool2d(batch.lesions**2, CELL) + 1e-6)).unbind(1)
    best = torch.maximum(anatomical.abs(), other.abs())
    kept = result * where(2 * anatomical.abs() > other.abs(), anatomical, other).sign() / (best + 1e-3)
    is_visible = (best > 0.02) & batch.in_both[:, None, None]
    return ((GOOD_TRANSFER - kept).relu() * is_visible).sum() / (is_visible.sum() + 4)


def _sobel(images: Tensor) -> tuple[Tensor, Tensor]:
    down = images[..., :-2, :] + 2 * images[..., 1:-1, :] + images[..., 2:, :]
    along = images[..., :-2] + 2 * images[..., 1:-1] + images[..., 2:]
    return down[..., 2:] - down[..., :-2], along[..., 2:, :] - along[..., :-2, :]


def _window_means(images: Tensor, size: int, stride: int = 1) -> Tensor:
    """Gaussian means over square patches. Matrix products are far quicker than one-channel convolutions."""
    places = torch.arange(images.shape[-1], device=images.device)
    offsets = places - places[size // 2 : -(size // 2) : stride, None]
    weights = (-(offsets**2) / (2 * (size / 5) ** 2)).masked_fill(offsets.abs() > size // 2, -math.inf).softmax(1)
    return weights @ images @ weights.T
