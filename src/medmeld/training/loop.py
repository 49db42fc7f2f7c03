"""The one training loop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from medmeld.core.errors import MedmeldError
from medmeld.quality.pairs import spread
from medmeld.system.progress import track
from medmeld.training.checkpoint import State, restore, save_checkpoint
from medmeld.training.export import Start, check_export, export_network
from medmeld.training.recipe import Recipe, Setup
from medmeld.training.run_folder import RunFolder, write_curves, write_samples, write_table

_REPORTS = 20
_SECONDS_BETWEEN_CHECKPOINTS = 120
_SECONDS_BETWEEN_PICTURES = 60
_SAMPLES = 4


def run_loop(
    kind: type[Recipe], setup: Setup, state: State, folder: RunFolder, deadline: float, start: Start | None = None
) -> float:
    """Train from `state.step` until the last step or the deadline, and export. Returns the export's error."""
    seed = state.settings["seed"]
    with (
        torch.random.fork_rng([torch.cuda.current_device()] if setup.device.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        _seed(setup.device, seed, 0)
        recipe = kind(setup)
        if state.step:
            restore(folder.checkpoint, recipe.parts)
        else:
            if start:
                start.give_to(recipe)
            with _evaluating(recipe):
                check_export(recipe.export(), kind.name)
        between_reports = max(1, setup.steps // _REPORTS)
        losses: list[torch.Tensor] = []
        last_report = last_drawn = time.monotonic()
        for index in track(range(state.step, setup.steps), "Training", setup.steps - state.step):
            # The offset keeps a run from repeating the batches that its starting weights learnt from.
            _seed(setup.device, seed, state.settings["start"] + index + 1)
            named = recipe.step(index)
            losses.append(torch.stack([loss.detach().float() for loss in named.values()]))
            now, done = time.monotonic(), index + 1
            is_last = done == setup.steps or now > deadline
            if is_last or done % between_reports == 0 or now > last_report + _SECONDS_BETWEEN_CHECKPOINTS:
                means = dict(zip(named, torch.stack(losses).mean(0).tolist(), strict=True))
                _report(recipe, state, done, means, folder)
                losses, last_report = [], time.monotonic()
                if not is_last and now > last_drawn + _SECONDS_BETWEEN_PICTURES:
                    _draw(recipe, state, folder)
                    last_drawn = now
            if is_last:
                break
        _draw(recipe, state, folder)
        with _evaluating(recipe):
            _seed(setup.device, seed, 0)
            return export_network(recipe.export(), kind.name, folder.weights)


def _report(recipe: Recipe, state: State, step: int, losses: dict[str, float], folder: RunFolder) -> None:
    if not all(map(math.isfinite, losses.values())):
        raise MedmeldError(f"Training diverged before step {step}. Try another --seed or a larger --batch.")
    with _evaluating(recipe):
        _seed(recipe.setup.device, state.settings["seed"], 0)
        scores = {f"validation_{name}": float(score) for name, score in recipe.validate().items()}
    state.step = step
    state.history.append({"step": step, **losses, **scores})
    save_checkpoint(folder.checkpoint, recipe.parts, state)
    write_table(folder.table, state.history)


def _draw(recipe: Recipe, state: State, folder: RunFolder) -> None:
    write_curves(folder.curves, state.history)
    chosen = spread(recipe.setup.validation, _SAMPLES)
    with _evaluating(recipe):
        write_samples(folder.samples, [(item.anatomical / 255, item.other / 255, recipe.show(item)) for item in chosen])


def _seed(device: torch.device, seed: int, step: int) -> None:
    """Each step's draws follow from its number, so no generator's state needs saving."""
    value = int(np.random.SeedSequence([seed, step]).generate_state(1)[0])
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.manual_seed(value)


@contextmanager
def _evaluating(recipe: Recipe) -> Iterator[None]:
    modes = {part: part.training for part in recipe.parts.values() if isinstance(part, torch.nn.Module)}
    for module in modes:
        module.eval()
    with torch.no_grad():
        yield
    for module, mode in modes.items():
        module.train(mode)
