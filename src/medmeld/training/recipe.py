"""What the training loop needs to know of a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from medmeld.training.slices import Slice


@dataclass(frozen=True)
class Setup:
    """One run's data and settings, with the recipe's defaults filled in."""

    training: Sequence[Slice]
    validation: Sequence[Slice]
    device: torch.device
    steps: int
    batch: int
    width: int
    is_fine_tuning: bool = False  # The run began from trained weights.


class Export(NamedTuple):
    """A module from `(slices, channels, rows, columns)` to planes on the same grid, with values from 0 to 1."""

    module: torch.nn.Module
    example: torch.Tensor  # The export is checked on this real input.
    multiple: int  # Inference pads rows and columns to a multiple of this.


class Recipe(ABC):
    """How one network is built, trained and judged.

    The loop seeds PyTorch's own generators before every call, from the run's seed and the step. So a recipe
    draws with `torch.rand` and its kin, keeps all that it learns in `parts`, and then resumes exactly.
    """

    name: ClassVar[str]  # The fusion method that runs the export has this name too.
    steps: ClassVar[int]
    batch: ClassVar[int]
    width: ClassVar[int]
    with_labels: ClassVar[bool] = False  # Tissue labels need each slice's weighting.
    parts: dict[str, torch.nn.Module | torch.optim.Optimizer]

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def step(self, index: int) -> dict[str, torch.Tensor]:
        """Learn from one batch, and return its losses as scalars that stay on the device."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Scores on the held-out slices. Modules are in evaluation mode and gradients are off."""

    @abstractmethod
    def show(self, held_out: Slice) -> np.ndarray:
        """What the network makes of one slice, grey or RGB from 0 to 1, in the same mode as `validate`."""

    @abstractmethod
    def export(self) -> Export:
        """The part that fusion needs. The loop copies it to the CPU."""

    def start_from(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """Take on an export's weights. A recipe whose export rearranges them must undo that here."""
        copy_into(self.export().module, tensors)


def copy_into(module: torch.nn.Module, tensors: Mapping[str, torch.Tensor], prefix: str = "") -> None:
    """An export leaves out batch normalisation's count of batches, which nothing reads."""
    own = module.state_dict().items()
    module.load_state_dict({name: tensors[prefix + name] if old.is_floating_point() else old for name, old in own})
