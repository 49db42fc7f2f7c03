"""NSST-PCNN under each reading of its stimulus scale, on every third pair of the atlas's training split."""

from dataclasses import replace
from itertools import islice

import numpy as np

import medmeld
from benchmarks.timing import SHARED, shared_module
from medmeld.fusion.classical.activity import variation_in_squares
from medmeld.fusion.classical.firing_times import ganasala_kumar_times
from medmeld.fusion.classical.rules import Rule, select

# Each source's gain, from both sources' peaks and the power of the coefficients that the stimulus grows with.
READINGS = {
    "Joint peak": lambda peaks, power: [1 / max(peaks)] * 2,
    "Each source's own peak": lambda peaks, power: [1 / peak for peak in peaks],
    "None, greys from 0 to 1": lambda peaks, power: [1, 1],
    "None, greys from 0 to 255": lambda peaks, power: [255**power] * 2,
}


def earliest(reading, stimulus, power):
    def apply(bands, _):
        stimuli = bands.measure(stimulus)
        gains = reading([max(float(np.abs(values).max()), 1e-5) for values in stimuli], power)
        times_a, times_b = map(ganasala_kumar_times, (bands.a, bands.b), stimuli, gains)
        return select(times_a <= times_b, bands.a, bands.b)

    return Rule(apply)


def main():
    judge = shared_module("judge")
    every_pair = judge.pairs
    judge.pairs = lambda root, task: islice(every_pair(root, task), 0, None, 3)
    judge.scores = lambda mri, other, fused: {}
    train = SHARED / "data/atlas/train"
    metrics = ["mutual_information", "spatial_frequency", "standard_deviation", "qabf"]
    shipped = medmeld.methods()["nsst-pcnn"]
    for name, reading in READINGS.items():
        low, detail = earliest(reading, variation_in_squares, 2), earliest(reading, lambda band: band, 1)
        scheme = replace(shipped.prepare, low_rule=low, detail_rule=detail)
        fuse = judge.medmeld_method(replace(shipped, prepare=scheme))
        scores = [medmeld.evaluate(a, b, fuse(a, b), metrics=metrics) for _, a, b in judge.pairs(train, "ct")]
        lesions = [judge.judge(fuse, train, task) for task in judge.TASKS]
        cells = [f"{np.mean([row[metric] for row in scores]):.3g}" for metric in metrics]
        cells += [f"{row['missed_mri']:.0%}, {row['missed_other']:.0%}" for row in lesions]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
