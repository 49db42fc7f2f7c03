"""The Siamese CNN of Liu, Chen, Cheng and Peng 2017, which learns to tell the sharper of two patches."""

from collections.abc import Mapping

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from medmeld.display.colour_maps import luma
from medmeld.quality.pairs import spread
from medmeld.training.patches import Patches, as_tensor
from medmeld.training.recipe import Export, Recipe, Setup, copy_into
from medmeld.training.slices import Slice

_PATCH = 16
_WINDOW = _PATCH // 2  # Pooling halves a patch.
_BLURS = 5
_LEAST_VARIANCE = 25 / 255**2
_CANDIDATES = 4  # So many patches are drawn for each one used, since flat ones teach nothing.
_MOST_PICTURES = 2000


class Siamese(nn.Module):
    """With a width of 64 it has the paper's 435,202 parameters."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(1, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(2 * width, 4 * width, 3, padding=1),
            nn.ReLU(),
        )
        self.judge = nn.Conv2d(8 * width, 2, _WINDOW)
        for name, parameter in self.named_parameters():
            (nn.init.xavier_uniform_ if name.endswith("weight") else nn.init.zeros_)(parameter)

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        """For each window, the logits that the second and that the first channel is the sharper."""
        return self.judge(torch.cat([self.branch(pairs[:, :1]), self.branch(pairs[:, 1:])], 1))


class WeightMap(nn.Module):
    """The first channel's weight at each pixel: the mean score of the windows that cover it.

    A convolution down to one channel runs slowly, so the last layer is rearranged: each of a window's
    rows gets a channel of its own, and those are then shifted into line and added.
    """

    def __init__(self, network: Siamese) -> None:
        super().__init__()
        self.branch = network.branch
        weight, bias = network.judge.weight.detach(), network.judge.bias
        assert bias is not None
        first, second = (weight[1] - weight[0]).permute(1, 0, 2)[:, :, None].chunk(2, dim=1)
        self.first, self.second = nn.Parameter(first.contiguous()), nn.Parameter(second.contiguous())
        self.bias = nn.Parameter((bias[1:] - bias[:1]).detach())
        self.align = nn.Parameter(torch.eye(_WINDOW)[None, :, :, None].to(weight))
        self.cover = nn.Parameter(torch.ones(1, 1, _WINDOW, _WINDOW).to(weight))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        rows = functional.conv2d(self.branch(pairs[:, :1]), self.first)
        rows = rows + functional.conv2d(self.branch(pairs[:, 1:]), self.second)
        scores = functional.conv2d(rows, self.align, self.bias).sigmoid()
        total, count = (functional.conv2d(x, self.cover, padding=_WINDOW - 1) for x in (scores, 0 * scores + 1))
        return functional.interpolate(total / count, scale_factor=2)


class SiameseCnn(Recipe):
    name = "siamese-cnn"
    steps = 8000
    batch = 128
    width = 64

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.network = Siamese(setup.width).to(setup.device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), 1e-4, fused=True)
        self.parts = {"network": self.network, "optimiser": self.optimiser}
        self.training, self.validation = (
            Patches(
                [_blurs(picture) for item in spread(items, _MOST_PICTURES) for picture in _greys(item)],
                _PATCH,
                setup.device,
            )
            for items in (setup.training, setup.validation)
        )

    def step(self, index: int) -> dict[str, torch.Tensor]:
        pairs, labels = _sharp_and_blurred(self.training, self.setup.batch)
        loss = functional.cross_entropy(self.network(pairs).flatten(1), labels)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return {"cross_entropy": loss}

    def validate(self) -> dict[str, float]:
        pairs, labels = _sharp_and_blurred(self.validation, 8 * self.setup.batch)
        logits = self.network(pairs).flatten(1)
        return {
            "cross_entropy": functional.cross_entropy(logits, labels).item(),
            "accuracy": (logits.argmax(1) == labels).float().mean().item(),
        }

    def show(self, held_out: Slice) -> np.ndarray:
        rows, columns = held_out.anatomical.shape
        return WeightMap(self.network)(self._input(held_out))[0, 0, :rows, :columns].cpu().numpy()

    def export(self) -> Export:
        return Export(WeightMap(self.network), self._input(self.setup.validation[0]), 2)

    def start_from(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """The export keeps only the difference between the two logits, so the first is set to 0."""
        copy_into(self.network.branch, tensors, "branch.")
        weight = torch.cat([tensors["first"], tensors["second"]], 1)[:, :, 0].permute(1, 0, 2)[None]
        difference = {"weight": weight, "bias": tensors["bias"]}
        self.network.judge.load_state_dict({name: torch.cat([0 * part, part]) for name, part in difference.items()})

    def _input(self, item: Slice) -> torch.Tensor:
        return as_tensor(np.stack(_greys(item)), self.setup.device, _PATCH)


def _greys(item: Slice) -> tuple[np.ndarray, np.ndarray]:
    return item.anatomical, item.other if item.other.ndim == 2 else np.rint(luma(item.other)).astype(np.uint8)


def _blurs(picture: np.ndarray) -> np.ndarray:
    levels = [picture]
    for _ in range(_BLURS):
        levels.append(cv2.GaussianBlur(levels[-1], (7, 7), 2))
    return np.stack(levels)


def _sharp_and_blurred(source: Patches, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Pairs of a textured patch and a blurred copy in either order, labelled 1 where the sharp one is first."""
    patches = source.draw(_CANDIDATES * count)
    is_flat = patches[:, 0].var((1, 2)) <= _LEAST_VARIANCE
    patches = patches[is_flat.int().argsort(stable=True)[:count]]
    places = torch.arange(count, device=patches.device)
    labels = torch.randint(2, (count,), device=patches.device)
    blurs = torch.randint(1, _BLURS + 1, (count,), device=patches.device)
    return torch.stack([patches[places, blurs * (1 - labels)], patches[places, blurs * labels]], 1), labels
