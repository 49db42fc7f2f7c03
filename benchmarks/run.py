"""Time every feature beside its peer, and print a Markdown table.

Each job runs in a process of its own, so that its peak memory is its own. That peak includes its inputs.
A ratio is the peer's time over ours.
"""

import argparse
import os
import re
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.timing import SIZES, Inputs, clock

AREAS = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef jobs(" in path.read_text())
COLUMNS = ("Job", "Size", "Wall s", "CPU s", "Peak MB", "Peer", "Peer wall s", "Peer CPU s", "Wall ratio", "CPU ratio")
# The jobs that have an aim in the manual, by area, size and a pattern for their names.
TARGETS = (
    ("whole", "body", "medmeld fuse --report"),
    ("classical", "slice", "(meld|nsst-pcnn|nsst-papcnn), .* slices"),
    ("quality", "body", "evaluate$|the report's scores"),
    ("whole", "head", "first run|start-up"),
)


def _jobs(area, inputs):
    return import_module(f"benchmarks.{area}").jobs(inputs)


def _names(area, size, folder):
    return [job.name for job in _jobs(area, Inputs(size, folder))]


def _row(area, size, folder, name):
    job = next(job for job in _jobs(area, Inputs(size, folder)) if job.name == name)
    ours = clock(job.run, job.repeats)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cells = [name, size, f"{ours.wall:.3g}", f"{ours.cpu:.3g}", f"{peak / 1024:.0f}"]
    if job.peer is None:
        return cells + [""] * (len(COLUMNS) - len(cells))
    peer = clock(job.peer, job.repeats)
    figures = peer.wall, peer.cpu, peer.wall / ours.wall, peer.cpu / ours.cpu
    return [*cells, job.peer_name, *(f"{figure:.3g}" for figure in figures)]


def _alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, help=", ".join(AREAS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--only", default="", help="time only the jobs whose names match this pattern")
    parser.add_argument("--targets", action="store_true", help="time only the jobs that have an aim in the manual")
    arguments = parser.parse_args()
    chosen = [(area, size, arguments.only) for size in arguments.sizes for area in arguments.areas]
    _print_row(COLUMNS)
    _print_row(["---"] * len(COLUMNS))
    with tempfile.TemporaryDirectory() as folder:
        # An installation has its bytecode. Without any, imports take several times as long.
        if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
            os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        for area, size, pattern in TARGETS if arguments.targets else chosen:
            for name in _alone(_names, area, size, Path(folder)):
                if re.search(pattern, name):
                    _print_row(_alone(_row, area, size, Path(folder), name))


if __name__ == "__main__":
    main()
