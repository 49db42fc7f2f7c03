"""Methods written in Python, given as objects or named as `file.py:name`."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.fusion.custom.adapter import Adapter, Channels, describe, takes_anatomical_second
from medmeld.fusion.custom.networks import from_module, is_module, weights_digest
from medmeld.fusion.method import Method

_LUMINANCE, _COLOUR = Channels(1, 1), Channels(1, 3)


def from_callable(function: Callable[..., Any], name: str = "") -> Method:
    """A PyTorch module, or any function `(anatomical, other) -> fused` of arrays."""
    name = name or getattr(function, "__name__", None) or type(function).__name__
    if isinstance(function, type):
        raise MedmeldError(f"{name} is a class, which holds no trained weights. Make an instance, and give that.")
    if is_module(function):
        return from_module(function, name)
    order = -1 if takes_anatomical_second(function) else 1

    def call(anatomical: np.ndarray, other: np.ndarray) -> Any:
        slices = anatomical[0, 0], other[0, 0] if other.shape[1] == 1 else np.stack(list(other[0]), axis=2)
        return function(*slices[::order])

    adapter = Adapter(name, call, lambda is_colour: [_COLOUR, _LUMINANCE] if is_colour else [_LUMINANCE])
    return Method(name, "A user's own function", lambda pair, options: adapter.prepare(pair))


def import_method(text: str) -> Method:
    """The method at `module:name` or `path/to/file.py:name`. This runs the user's code, afresh if it is a file."""
    where, _, name = text.rpartition(":")
    file = _file_of(where)
    try:
        # Whatever the code prints must not be taken for a command's result.
        with _importing_from(file.parent if file else Path()), redirect_stdout(sys.stderr):
            module = _run_file(file) if file else importlib.import_module(where)
        function = attrgetter(name)(module)
    except (Exception, SystemExit) as error:  # The user's code can raise anything, and a script may exit.
        raise MedmeldError(f"Cannot import {text}: {describe(error)}. Give file.py:name or module:name.") from error
    if not callable(function):
        raise MedmeldError(f"{text} is a {type(function).__name__}. Name a function or a PyTorch module.")
    source = Path(getattr(module, "__file__", None) or "")
    digests = {"method_sha256": hashlib.sha256(source.read_bytes()).hexdigest()} if source.is_file() else {}
    if is_module(function):
        digests["weights_sha256"] = weights_digest(function)
    return replace(from_callable(function, f"{Path(where).name}:{name}"), digests=digests)


def absolute(text: str) -> str:
    """A choice of method in words that mean the same in any working directory."""
    where, _, name = text.rpartition(":")
    if text.lower().endswith(".onnx"):
        return str(Path(text).expanduser().absolute())
    return f"{file.absolute()}:{name}" if (file := _file_of(where)) else text


def _file_of(where: str) -> Path | None:
    file = Path(where.removesuffix(".py") + ".py").expanduser()
    return file if where.endswith(".py") or ("." not in where and file.is_file()) else None


def _run_file(file: Path) -> ModuleType:
    module = ModuleType(f"medmeld_user_{file.stem}")
    module.__file__, sys.modules[module.__name__] = str(file.absolute()), module
    # Python's cache of compiled files would miss an edit made within the same second.
    exec(compile(file.read_bytes(), module.__file__, "exec"), vars(module))
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let code import its neighbours, as a script can. They are then forgotten, as the next may have a `net.py` too."""
    folder, known = folder.resolve(), set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Its functions may import later.
        added = set(sys.modules) - known
        neighbours = {name for name in added if "." not in name and _lies_in(sys.modules[name], folder)}
        for name in added:
            if name.partition(".")[0] in neighbours:
                del sys.modules[name]


def _lies_in(module: ModuleType, folder: Path) -> bool:
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
    return any(Path(place).parent == folder for place in places)
