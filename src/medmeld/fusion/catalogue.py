"""Finding a method by its name, or by the file that holds it."""

from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from medmeld.core.errors import MedmeldError
from medmeld.fusion.custom.networks import from_onnx
from medmeld.fusion.custom.python import from_callable, import_method
from medmeld.fusion.method import Method
from medmeld.fusion.networks.inference import read_network

DEFAULT_METHOD = "meld"
MethodChoice = str | Path | Method | Callable[..., Any]

# Each lists its METHODS. They are imported in turn, so the default never loads the compiler.
_MODULES = ("networks.meld", "overlay", "classical.methods", "networks.ta_cgan", "networks.siamese")
_PYTORCH_SUFFIXES = (".pt", ".pth", ".pt2", ".ckpt", ".safetensors")


def methods() -> dict[str, Method]:
    """Every built-in method, by name."""
    return {method.name: method for method in _built_in()}


def built_in(name: str) -> Method | None:
    """The built-in method of that name. Use this for a name read from a record, as it never runs a user's code."""
    if not name.replace("-", "").isalnum():
        return None  # It is a path, so there is no need to load them all.
    return next((method for method in _built_in() if method.name == name.lower()), None)


def find_method(choice: MethodChoice | None, weights: Path | None = None) -> Method:
    """The method for a built-in name, a callable, `file.py:name`, `module:name` or an ONNX file.

    With no choice, it is the method that `weights` were trained for, or else the default.
    A Python file is run at each call, so keep the result.
    """
    if choice is None:
        return _named(read_network(weights).method if weights else DEFAULT_METHOD)
    if isinstance(choice, Method):
        return choice
    if callable(choice):
        return from_callable(choice)
    text = str(choice)
    path = Path(text).expanduser()
    if path.suffix.lower() == ".onnx":
        return from_onnx(path, find_method)
    if path.suffix.lower() in (".py", *_PYTORCH_SUFFIXES):
        raise MedmeldError(
            f"{text} alone is not a method. Give file.py:name, for a function or for a PyTorch module that the file "
            "builds and loads, or export the network to ONNX."
        )
    return import_method(text) if ":" in text else _named(text)


def _named(name: str) -> Method:
    if method := built_in(name):
        return method
    raise MedmeldError(
        f"No method is called {name!r}. Choose from {', '.join(methods())}; or give file.py:name or an ONNX file."
    )


def _built_in() -> Iterator[Method]:
    for module in _MODULES:
        yield from import_module(f"medmeld.fusion.{module}").METHODS
