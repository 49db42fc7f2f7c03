"""What meld learns from: patches made to look like many kinds of scan, each with and without planted lesions."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, where
from torch.nn import functional

from medmeld.display.colour_maps import colour_table
from medmeld.training.meld_network import luma
from medmeld.training.patches import Patches, blur
from medmeld.training.slices import Slice

SIDE = 96
CELL = 32  # Each cell of a patch holds at most one lesion.
_WIDEST_VIEW = 1.5
_DISGUISED = 0.25  # This share of the patches is made into another kind of scan. The rest change only a little.
_COLOUR_MAPS = ("brain", "trunk", "limb") * 2 + ("inferno", "hot", "turbo", "viridis")


class Batch(NamedTuple):
    """Images are `(patches, channels, SIDE, SIDE)`, and flags have one value for each patch."""

    clean: Tensor  # The anatomy is followed by the other source as RGB.
    planted: Tensor  # These have lesions in one source, or in both.
    lesions: Tensor  # Their shapes run from 0 to 1.
    is_grey: Tensor
    is_from_volume: Tensor
    in_both: Tensor  # Both sources have the lesions, with like or opposite contrast.
    noise: Tensor  # This was added to each source's brightness, and earns nothing.


class Examples:
    """Draws batches from PyTorch's own generator. Half of the slices drawn are grey, if there are both kinds."""

    def __init__(self, slices: Sequence[Slice], count: int, device: torch.device) -> None:
        groups = [(item.other.ndim, item.task, item.is_from_volume) for item in slices]
        sizes = Counter(groups)
        kinds = Counter(dimensions for dimensions, _, _ in sizes)
        weights = [1 / (sizes[group] * kinds[group[0]]) for group in groups]
        self._patches = Patches([_labelled_planes(item) for item in slices], int(SIDE * _WIDEST_VIEW), device, weights)
        self._neighbours = _neighbour_patches(slices, device)
        self._maps = torch.from_numpy(np.stack([colour_table(name) for name in _COLOUR_MAPS])).to(device)
        self._count, self._device = count, device

    def draw(self) -> Batch:
        disguised = self._chance(_DISGUISED)
        patches = self._zoomed(where(disguised, self._log_uniform(0.4, _WIDEST_VIEW), 1.0))
        first, rgb = patches[:, :1], patches[:, 1:4]
        was_grey, is_from_volume = (patches[:, 4:].amax((2, 3), keepdim=True) > 0).split(1, dim=1)
        swapped = disguised & was_grey & self._chance(0.45)
        first, second = where(swapped, luma(rgb), first), where(swapped, first, luma(rgb))
        body = blur(first, 3) > 0.06

        is_mapped = disguised & self._chance(0.6)
        is_grey = ~is_mapped & (was_grey | disguised)
        second = where(disguised & (~was_grey | self._chance(0.3)), self._other_contrast(first), second)
        uptake = self._uptake(where(~was_grey & self._chance(0.5), 1.4 * rgb.mean(1, keepdim=True), second), body)
        first = where(disguised & self._chance(0.25), self._other_contrast(first), first)
        first, second = (self._retone(scan, disguised) for scan in (first, second))
        noise = torch.cat([self._noise(first, body, disguised), self._noise(second, body, disguised) * is_grey], 1)
        first, second = first + noise[:, :1], second + noise[:, 1:]
        maps = torch.randint(len(self._maps), (self._count, 1, 1), device=self._device)

        def as_rgb(change: Tensor | float, given: Tensor) -> Tensor:
            rows = ((uptake + change).clamp(0, 1) * (self._maps.shape[1] - 1)).round().long()
            painted = self._maps[maps, rows[:, 0]].permute(0, 3, 1, 2)
            return where(is_mapped, painted, where(is_grey, second + change, given))

        lesions = self._lesions(is_mapped) * (body | self._chance(0.15))
        in_first, in_both = self._chance(0.3), is_grey & self._chance(0.25)
        changes = [lesions * self._contrast() for _ in range(2)]
        # Contrasts that are opposite and about equal are the likeliest to cancel.
        changes[1] = where(in_both & self._chance(0.7), -changes[0] * self._per_cell(0.6, 1.5), changes[1])
        clean = torch.cat([first, as_rgb(0, rgb)], 1)
        planted = torch.cat([first + changes[0], as_rgb(changes[1], self._recoloured(rgb, lesions))], 1)
        is_planted = in_both | (in_first == (torch.arange(4, device=self._device) == 0)[:, None, None])
        clean, planted = ((255 * x.clamp(0, 1)).round() / 255 for x in (clean, where(is_planted, planted, clean)))
        return Batch(clean, planted, lesions, is_grey.flatten(), is_from_volume.flatten(), in_both.flatten(), noise)

    def draw_neighbours(self) -> tuple[Tensor, ...]:
        """Both grey sources on a few patches, and on the same patches two slices on. Pictures give nothing."""
        return self._neighbours.draw(max(1, self._count // 4)).chunk(2, dim=1) if self._neighbours else ()

    def _zoomed(self, view: Tensor) -> Tensor:
        patches = self._patches.draw(self._count)
        side = patches.shape[-1]
        steps = view * (torch.arange(SIDE, device=self._device) - (SIDE - 1) / 2)
        slack = (side - view * SIDE) / 2
        across, down = (2 * (steps + (slack * self._uniform(-1, 1)).trunc()) / side for _ in range(2))
        grid = torch.stack(torch.broadcast_tensors(across[:, 0], down[:, 0].mT), -1)
        grid = where(self._chance(0.5), grid, grid.flip(-1))
        return functional.grid_sample(patches, grid, padding_mode="border", align_corners=False)

    def _other_contrast(self, scan: Tensor) -> Tensor:
        """The same anatomy with its brightness levels shuffled. Air stays black."""
        knots = torch.arange(1, 5, device=self._device)[:, None, None]
        heights = torch.rand(self._count, 4, 1, 1, device=self._device)
        return (heights * (1 - (4 * scan - knots).abs()).clamp(min=0)).sum(1, keepdim=True)

    def _retone(self, scan: Tensor, strongly: Tensor) -> Tensor:
        """Another gamma, gain, resolution and shading."""
        strength = where(strongly, 1.0, 0.3)
        scan = scan ** (self._log_uniform(0.5, 1.6) ** strength) * self._log_uniform(0.65, 1.6) ** strength
        scan = where(strongly & self._chance(0.3), blur(scan, self._uniform(0.4, 1.6)), scan)
        return (scan * (1 + strongly * 0.08 * self._field(3))).clamp(0, 1)

    def _noise(self, scan: Tensor, body: Tensor, strongly: Tensor) -> Tensor:
        """Fine to blotchy noise, less what the window would clip."""
        noise = blur(torch.randn_like(scan), self._uniform(0.2, 0.9)) * (body | strongly & self._chance(0.5))
        return (scan + noise * where(strongly, 0.15, 0.006) * self._uniform() ** 4).clamp(0, 1) - scan

    def _uptake(self, pattern: Tensor, body: Tensor) -> Tensor:
        """A blurred, noisy PET, from nearly empty to saturated, with hot spots that the anatomy does not show."""
        uptake = pattern * (1 + 0.25 * self._field(4)) * self._log_uniform(0.08, 1.3)
        uptake = uptake + body * (self._field(5) - self._uniform(0.4, 2)).clamp(min=0) * self._uniform(0, 2)
        uptake = uptake * (1 + torch.randn_like(uptake) * self._uniform(0, 0.6))
        return blur(uptake, self._log_uniform(1, 5)).clamp(0, 1)

    def _lesions(self, is_mapped: Tensor) -> Tensor:
        """Round to lobed shapes, 2 to 18 pixels across, with sharp to blurred edges."""
        radius = self._per_cell(math.log(1.1), math.log(9)).exp()
        offsets = torch.arange(SIDE, device=self._device) % CELL - (CELL - 1) / 2
        down, across = (axis - self._per_cell(-1, 1) * (11 - radius) for axis in (offsets[:, None], offsets))
        angle = torch.atan2(down, across)
        lobes = sum(0.7 / n * torch.cos(n * angle + self._per_cell(0, 2 * math.pi)) for n in (2, 3))
        inside = radius * (1 + self._per_cell(0, 1) ** 2 * lobes) - torch.hypot(down, across)
        shapes = (inside / (1 + self._per_cell(0, 1) ** 3 * radius) + 0.5).clamp(0, 1) * (self._per_cell(0, 1) < 0.85)
        blurred = (1.03 * blur(shapes, self._uniform(0.7, 2.5)) - 0.03).clamp(min=0)
        return where(self._chance(0.2) | is_mapped & self._chance(0.4), blurred, shapes)

    def _contrast(self) -> Tensor:
        sign = where(self._per_cell(0, 1) < 0.5, 1.0, -1.0)
        return sign * self._per_cell(math.log(0.045), math.log(0.35)).exp()

    def _recoloured(self, rgb: Tensor, lesions: Tensor) -> Tensor:
        """Lesions on an unknown palette: each takes, or steps towards, the less like it of two pixels' colours."""
        cells = SIDE // CELL
        places = torch.randint(SIDE**2, (self._count, 1, 2 * cells**2), device=self._device).expand(-1, 3, -1)
        choices = rgb.flatten(2).gather(2, places).unflatten(2, (2, cells, cells)).unbind(2)
        own = functional.avg_pool2d(rgb * lesions, CELL) / (functional.avg_pool2d(lesions, CELL) + 1e-6)
        distances = [(colour - own).abs().sum(1, keepdim=True) for colour in choices]
        colour = where(distances[0] > distances[1], choices[0], choices[1])
        taken = functional.interpolate(colour, SIDE) - rgb
        step = functional.interpolate(colour - own, SIDE) * self._per_cell(0.2, 1)
        return rgb + lesions * where(self._chance(0.6), taken, step)

    def _field(self, knots: int) -> Tensor:
        values = torch.randn(self._count, 1, knots, knots, device=self._device)
        return functional.interpolate(values, SIDE, mode="bicubic")

    def _per_cell(self, low: float, high: float) -> Tensor:
        values = torch.rand(self._count, 1, SIDE // CELL, SIDE // CELL, device=self._device)
        return functional.interpolate(low + (high - low) * values, SIDE)

    def _uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(self._count, 1, 1, 1, device=self._device)

    def _log_uniform(self, low: float, high: float) -> Tensor:
        return self._uniform(math.log(low), math.log(high)).exp()

    def _chance(self, probability: float) -> Tensor:
        return self._uniform() < probability


def _neighbour_patches(slices: Sequence[Slice], device: torch.device) -> Patches | None:
    """Patches of both sources on a slice and on the next but one, from the grey volumes if there are any."""
    planes = [
        np.stack([near.anatomical, near.other, far.anatomical, far.other])
        for near, far in zip(slices, slices[2:], strict=False)
        if near.is_from_volume and near.other.ndim == 2 and _origin(near) == _origin(far)
    ]
    return Patches(planes, SIDE, device) if planes else None


def _origin(item: Slice) -> tuple[object, ...]:
    return item.task, item.case, item.other.shape


def _labelled_planes(item: Slice) -> np.ndarray:
    """Two more planes carry into each patch whether its slice is grey, and whether it is a volume's."""
    labels = [np.full_like(item.anatomical, label) for label in (item.other.ndim == 2, item.is_from_volume)]
    return np.concatenate([item.planes, labels])
