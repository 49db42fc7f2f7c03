import gc
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from medmeld.cli.app import main

# Each worker has a core to itself, and BLAS's idle threads would spin on the others.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# PyTorch and Numba make millions of lasting objects, which the collector would otherwise search again and again.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout, which cannot be distributed with it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        (pytest.fail if os.environ.get("MEDMELD_REQUIRE_SHARED") else pytest.skip)(
            "needs the reference data in ../shared"
        )
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Run `medmeld` in this process: `command("info", path).out`."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
