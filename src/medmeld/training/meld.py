"""How meld is trained."""

from collections.abc import Iterable

import numpy as np
import torch

from medmeld.training.meld_examples import Examples
from medmeld.training.meld_losses import Weights, meld_losses, outline_loss, steps_across_slices
from medmeld.training.meld_network import MULTIPLE, MeldNetwork, with_flag
from medmeld.training.patches import as_tensor
from medmeld.training.recipe import Export, Recipe, Setup
from medmeld.training.slices import Slice

_MUON_RATE = 0.01  # Muon trains the inner convolutions.
_ADAM_RATE = 0.003  # Adam trains the heads and biases.
_WARM_UP = 30  # The rates rise over this many steps.
_CLOSING_PACE = 0.45  # The closing steps are slower, so that what was learnt is kept.
_VALIDATION_BATCHES = 24


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal, so that every direction of a layer learns at one pace (Jordan et al.).

    PyTorch's own takes only matrices, and works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, weight_decay: float = 0.05) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.1)
                direction = _orthogonal(weight.grad.lerp(momentum, 0.9).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.view(weight.shape), alpha=group["lr"])


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Meld(Recipe):
    name = "meld"
    steps = 25_200
    batch = 8
    width = 16
    # The scores are learnt first. The last sixth of the steps then presses harder on what they overlook.
    weights, closing_weights = Weights(), Weights(lost_lesions=250)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.network = MeldNetwork(setup.width).to(setup.device)
        inner = {name: p for name, p in self.network.named_parameters() if p.ndim == 4 and "heads" not in name}
        rest = [p for name, p in self.network.named_parameters() if name not in inner]
        muon, adam = Muon(inner.values(), _MUON_RATE), torch.optim.AdamW(rest, _ADAM_RATE, betas=(0.9, 0.99))
        self.optimisers = muon, adam
        self.parts = {"network": self.network, "muon": muon, "adam": adam}
        self.training = Examples(setup.training, setup.batch, setup.device)
        self.validation = Examples(setup.validation, setup.batch, setup.device)

    def step(self, index: int) -> dict[str, torch.Tensor]:
        opening = 0 if self.setup.is_fine_tuning else self.setup.steps * 5 // 6
        is_closing = index >= opening
        losses = self._losses(self.training, self.closing_weights if is_closing else self.weights)
        self.network.zero_grad()
        losses["total"].backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        pace = (
            _CLOSING_PACE * _pace(index - opening, self.setup.steps - opening) if is_closing else _pace(index, opening)
        )
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = pace * optimiser.defaults["lr"]
            optimiser.step()
        return losses

    def validate(self) -> dict[str, float]:
        rounds = [self._losses(self.validation, self.closing_weights) for _ in range(_VALIDATION_BATCHES)]
        return {name: float(np.mean([losses[name].item() for losses in rounds])) for name in rounds[0]}

    def show(self, held_out: Slice) -> np.ndarray:
        rows, columns = held_out.anatomical.shape
        fused = self.network(self._input(held_out))
        return fused[0, :, :rows, :columns].permute(1, 2, 0).cpu().numpy()

    def export(self) -> Export:
        return Export(self.network, self._input(self.setup.validation[0]), MULTIPLE)

    def _input(self, item: Slice) -> torch.Tensor:
        return with_flag(as_tensor(item.planes, self.setup.device, MULTIPLE), item.other.ndim == 3)

    def _losses(self, examples: Examples, weights: Weights) -> dict[str, torch.Tensor]:
        batch, neighbours = examples.draw(), examples.draw_neighbours()
        planes = [with_flag(part, ~batch.is_grey[:, None, None, None]) for part in (batch.clean, batch.planted)]
        planes += [with_flag(part[:, [0, 1, 1, 1]], False) for part in neighbours]
        fused, fused_planted, *others = self.network(torch.cat(planes)).split([len(part) for part in planes])
        losses = meld_losses(batch, fused, fused_planted, weights)
        if neighbours:
            ends = (torch.cat([part, result[:, :1]], 1) for part, result in zip(neighbours, others, strict=True))
            losses["across_slices"] = weights.across_slices * outline_loss(steps_across_slices(*ends), weights).mean()
        return {"total": torch.stack(list(losses.values())).sum(), **losses}


def _pace(index: int, steps: int) -> float:
    """The share of the full learning rate: a short rise, a plateau, and a straight fall to nothing."""
    return min((index + 1) / _WARM_UP, 1.0, 1.2 * (1 - index / steps))
