"""The entry point. Commands are imported only when they run."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter, RepeatArgumentError

from medmeld import __version__
from medmeld.cli.console import message, progress_bars, result_table
from medmeld.core.errors import MedmeldError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # They take about ten megabytes.
_ONE_TRANSFORM = (
    "Give ANTs' 1Warp.nii.gz alone: the 0GenericAffine.mat beside it is applied too. Convert any others to one "
    "field with antsApplyTransforms -o [field.nii.gz,1]."
)
_COMMANDS = {
    "demo": "Run everything on generated scans.",
    "view": "Find a patient's scans, align them, and open them in the browser.",
    "fuse": "Register and fuse two scans.",
    "figure": "Draw two scans and their fusion for a paper.",
    "resample": "Bring a scan or a label map onto another scan's grid.",
    "measure": "Measure a scan's volume and uptake in regions.",
    "compare": "Find what changed between two PETs or SPECTs.",
    "info": "List the scans and regions found at a path.",
    "methods": "List the fusion methods.",
    "evaluate": "Measure a fused image against its sources.",
    "audit": "Plant lesions and see how much of each survives fusion.",
    "parcellate": "Label the regions of a brain in its T1.",
    "segment": "Label CSF, grey matter and white matter in a brain MRI.",
    "train": "Train a network on your own scans.",
    "benchmark": "Compare methods over a folder of pairs.",
    "batch": "Fuse a whole cohort, or compare its visits.",
}

app = App(
    name="medmeld",
    help="Register, fuse, measure and share two medical scans. Research software, not a medical device.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for order, (name, summary) in enumerate(_COMMANDS.items()):
    app.command(f"medmeld.cli.{'app' if name == 'methods' else name}:{name}", name=name, help=summary, sort_key=order)


def methods() -> None:
    """List the fusion methods."""
    from medmeld.fusion import catalogue

    rows = [(method.name, method.summary, method.reference) for method in catalogue.methods().values()]
    result_table(("Method", "What it does", "Source"), rows)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if arguments is None:
        _spare_the_collector()
    # A region's or a series' name may have letters that the terminal lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with progress_bars(), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: message(f"Warning: {text}")
            return app(arguments, print_error=False, exit_on_error=False) or 0
    except CycloptsError as error:
        is_transform = isinstance(error, RepeatArgumentError) and error.token.keyword == "--transform"
        message(f"Error: {error} {_ONE_TRANSFORM if is_transform else 'See medmeld --help.'}")
        return 2
    except MedmeldError as error:
        message(f"Error: {error}")
        return 1
    except MemoryError:
        message("Error: out of memory. Crop the scans, or use a machine with more.")
        return 1
    except KeyboardInterrupt:
        message("Interrupted.")
        return 130


def _spare_the_collector() -> None:
    """Libraries make objects that last. Searching them for cycles, at start and at exit, took 0.4 s of every run."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
