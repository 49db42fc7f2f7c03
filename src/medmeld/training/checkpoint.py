"""A run's whole state in one safetensors file, which holds numbers and text but no code."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from medmeld.core.choices import Weighting
from medmeld.core.errors import MedmeldError
from medmeld.system.outputs import staged

FORMAT, _FORMATS = "2", ("1", "2")
# Format 1 still had meld's head for the base band. These are its tensors, and their places in the optimiser.
_DROPPED_FROM_MELD = ("network/heads.3.", "adam/21/", "adam/22/")
Parts = Mapping[str, torch.nn.Module | torch.optim.Optimizer]


class RunSettings(TypedDict):
    """What a run must keep if it is to be resumed."""

    method: str
    steps: int
    batch: int
    width: int
    seed: int
    weighting: Weighting | None
    start: int  # This is the checksum of the weights that it began from, or 0.
    data: NotRequired[str]  # This is the digest of its slices.


@dataclass
class State:
    """How far a run has come. `history` has a row of mean losses and validation scores for each report."""

    settings: RunSettings
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(path: Path, parts: Parts, state: State) -> None:
    tensors = {
        f"{name}/{key}": value.detach().cpu().contiguous()
        for name, part in parts.items()
        for key, value in _tensors_of(part).items()
    }
    with staged(path) as draft:
        draft.write_bytes(save(tensors, {"format": FORMAT, "state": json.dumps(asdict(state))}))


def read_state(path: Path, *, has_volumes: bool = False) -> State:
    try:
        with safe_open(path, "pt") as file:
            stamps = file.metadata() or {}
        if stamps["format"] not in _FORMATS:
            raise MedmeldError(f"{path} is in checkpoint format {stamps['format']}; this medmeld reads up to {FORMAT}.")
        state = State(**json.loads(stamps["state"]))
        if stamps["format"] == "1" and has_volumes:
            # Volumes were then windowed and coloured otherwise, so their digest cannot be checked.
            del state.settings["data"]
        return state
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise _unusable(path) from error


def restore(path: Path, parts: Parts) -> None:
    """Load a checkpoint's tensors into the parts that they came from."""
    with safe_open(path, "pt") as file:
        names = file.keys()
        if "network/mapped_cue" in names:
            names = [name for name in names if not name.startswith(_DROPPED_FROM_MELD)]
        tensors = {name: file.get_tensor(name).clone() for name in names}
    try:
        for name, part in parts.items():
            own = {key.removeprefix(f"{name}/"): value for key, value in tensors.items() if key.startswith(f"{name}/")}
            if isinstance(part, torch.nn.Module):
                part.load_state_dict(own)
                continue
            moments: dict[int, dict[str, torch.Tensor]] = {}
            for key, value in own.items():
                index, moment = key.split("/")
                moments.setdefault(int(index), {})[moment] = value
            part.load_state_dict({**part.state_dict(), "state": moments})
    except (RuntimeError, KeyError, ValueError) as error:
        raise _unusable(path) from error


def _tensors_of(part: torch.nn.Module | torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    if isinstance(part, torch.nn.Module):
        return part.state_dict()
    states = part.state_dict()["state"]
    return {f"{index}/{moment}": value for index, state in states.items() for moment, value in state.items()}


def _unusable(path: Path) -> MedmeldError:
    return MedmeldError(f"{path} is damaged, or is not a checkpoint of this network. Start again with --overwrite.")
