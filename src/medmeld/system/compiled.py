"""How kernels are compiled: cached on disk, and free of the GIL so that threads can share the work."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# These say what the kernels of a folder do, where its name would not tell a user.
_PURPOSES = {"space": "resampling", "quality": "the metrics", "tissue": "segmentation", "multiscale": "fusion"}


def kernel(function: Function) -> Function:
    """Compile with strict floating-point arithmetic."""
    return _compiled(function, fastmath=False)


def fast_kernel(function: Function) -> Function:
    """Compile with arithmetic that may be reordered, which lets sums use vector instructions."""
    return _compiled(function, fastmath=True)


def _compiled(function: Function, *, fastmath: bool) -> Function:
    try:
        return numba.njit(cache=True, fastmath=fastmath, **_OPTIONS)(function)
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        return numba.njit(fastmath=fastmath, **_OPTIONS)(function)


class _Announcer(event.Listener):
    """Explains the wait, once for each purpose. A logged warning reaches standard error from any thread or worker."""

    def __init__(self) -> None:
        self.announced: set[str] = set()

    def on_start(self, compiling: event.Event) -> None:
        dispatcher = compiling.data["dispatcher"]
        package, folder, *_ = f"{dispatcher.py_func.__module__}.".split(".")
        purpose = _PURPOSES.get(folder, folder)
        if package == "medmeld" and purpose not in self.announced:
            self.announced.add(purpose)
            future = "Later runs reuse it" if dispatcher.stats.cache_path else "To keep it, set NUMBA_CACHE_DIR"
            logging.getLogger("medmeld").warning("Compiling the code for %s. %s.", purpose, future)

    def on_end(self, compiling: event.Event) -> None:
        """Numba requires this."""


event.register("numba:compile", _Announcer())
