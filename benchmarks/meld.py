"""meld's figures in the manual: `python -m benchmarks.meld [WEIGHTS.onnx]`.

Real tumours, real heads and the atlas's test split are scored by the judges that scored its peers.
"""

import sys

import numpy as np

import medmeld
from benchmarks.timing import SHARED, shared_module


def judge_tumours(**choice):
    judge = shared_module("tumours")
    for task, options in [*((task, {}) for task in judge.TASKS), (("mri", "ct"), {"grey": True})]:
        fuse = judge.medmeld_method(**choice, **options)
        print(task, options, judge.judge(fuse, SHARED / "data/tumours", task), flush=True)


def judge_brains(**choice):
    judge = shared_module("brains")

    def fuse(t1, tracer, name):
        return medmeld.fuse(judge.image(t1, "MR"), judge.image(tracer, judge.TRACERS[name].modality), **choice).data

    print(judge.show(fuse, SHARED / "data/brains"), flush=True)


def judge_atlas(**choice):
    def fuse(mri, other):
        return medmeld.fuse(mri.astype(np.uint8), other.astype(np.uint8), **choice).astype(float)

    judge = shared_module("judge")
    for task in judge.TASKS:
        print(task, judge.judge(fuse, SHARED / "data/atlas/test", task), flush=True)


def audit_heads(**choice):
    for paths in (
        ("brain-pet-mri-simulated/mri", "brain-pet-mri-simulated/pet"),
        ("head-t1-pd/t1.nii.gz", "head-t1-pd/pd.nii.gz"),
    ):
        first, second = (medmeld.load(SHARED / "data/volumes" / path) for path in paths)
        print(paths, medmeld.audit(first, medmeld.register(first, second).image, **choice), sep="\n", flush=True)


if __name__ == "__main__":
    for measure in (judge_tumours, judge_brains, judge_atlas, audit_heads):
        measure(weights=sys.argv[1] if sys.argv[1:] else None)
