"""TA-cGAN without its labels, and without each of its losses, over three seeds. Prints a Markdown table.

Each is trained on the atlas's train split and scored on every third PET slice of its test split.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

import medmeld
from benchmarks.timing import SHARED
from medmeld.quality.benchmark.papers import PAPERS
from medmeld.quality.benchmark.summary import estimate
from medmeld.training.patches import as_tensor
from medmeld.training.recipe import Setup
from medmeld.training.slices import read_slices
from medmeld.training.ta_cgan import TaCgan

ABLATIONS = {
    "Whole": {},
    "No labels": {"with_labels": False},
    "No adversarial loss": {"adversarial_weight": 0.0},
    "No structural loss": {"structural_weight": 0.0},
    "No spectral loss": {"spectral_weight": 0.0},
}
SEEDS = (0, 1, 2)
METRICS = list(PAPERS["kang"][0].printed)


def scores_of(recipe, tests):
    """The means over `tests`, which are slices with their planes. The blank's pattern is removed, as in fusion."""
    generator, rows = recipe.generator.eval(), []
    for item, planes in tests:
        with torch.no_grad():
            fused = (generator(planes) - generator(0 * planes))[0].clamp(0, 1).permute(1, 2, 0).numpy()
        scores = medmeld.evaluate(item.anatomical, item.other, np.rint(255 * fused).astype(np.uint8), metrics=METRICS)
        rows.append([scores[name] for name in METRICS])
    return np.mean(rows, axis=0)


def runs_of(changes, setup, tests):
    kind = type("Ablation", (TaCgan,), changes)
    # Labelling takes longer than a short run, so the seeds share it.
    labelled = kind(setup)
    tests = [(item, as_tensor(labelled._planes(item), setup.device)) for item in tests]
    for seed in SEEDS:
        torch.manual_seed(seed)
        recipe = kind(replace(setup, training=setup.training[:1]))
        recipe.patches = labelled.patches
        for index in range(setup.steps):
            recipe.step(index)
        yield scores_of(recipe, tests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--steps", type=int, default=2000)
    size = parser.parse_args()
    training = read_slices(SHARED / "data/atlas/train", with_labels=True)
    tests = read_slices(SHARED / "data/atlas/test/pet-mri", with_labels=True)[::3]
    setup = Setup(training, [], torch.device("cpu"), size.steps, TaCgan.batch, size.width)
    print("| | " + " | ".join(METRICS) + " |\n" + "|---" * (1 + len(METRICS)) + "|")
    for name, changes in ABLATIONS.items():
        means = [estimate(values, SEEDS) for values in np.transpose(list(runs_of(changes, setup, tests)))]
        print(f"| {name} | " + " | ".join(f"{m.mean:.3f} ± {m.high - m.mean:.3f}" for m in means) + " |", flush=True)


if __name__ == "__main__":
    main()
