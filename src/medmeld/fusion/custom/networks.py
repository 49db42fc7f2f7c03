"""Other people's networks, as ONNX files or PyTorch modules."""

import hashlib
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from medmeld.core.choices import Device, MethodOptions
from medmeld.core.errors import MedmeldError
from medmeld.display.pair import Pair
from medmeld.fusion.custom.adapter import Adapter, Channels, is_anatomical_second, takes_anatomical_second
from medmeld.fusion.method import Fuser, Method
from medmeld.fusion.networks.inference import METHOD_KEY, OPEN_NETWORKS, open_session, version_of

# Most published networks take luminance, so that is tried first.
_LAYOUTS = [Channels(*channels, is_stacked) for channels in ((1, 1), (1, 3), (3, 3)) for is_stacked in (False, True)]
_ONNX_TYPES = {"tensor(float16)": np.float16, "tensor(double)": np.float64}


def from_onnx(path: Path, find_built_in: Callable[[None, Path], Method]) -> Method:
    """A plain ONNX file as a method. One from `medmeld train` gives the built-in method, with those weights."""
    # PyTorch's exporter puts the tensors in a second file.
    files = filter(Path.is_file, (path, path.with_name(path.name + ".data")))
    return _from_onnx(path, find_built_in, tuple((file.absolute(), version_of(file)) for file in files))


@lru_cache(maxsize=OPEN_NETWORKS)
def _from_onnx(
    path: Path, find_built_in: Callable[[None, Path], Method], files: tuple[tuple[Path, object], ...]
) -> Method:
    session = open_session(path)
    digests = {"weights_sha256": hashlib.sha256(b"".join(file.read_bytes() for file, _ in files)).hexdigest()}
    if METHOD_KEY in session.get_modelmeta().custom_metadata_map:
        built_in = find_built_in(None, path)

        def with_weights(pair: Pair, options: MethodOptions) -> Fuser:
            _refuse_weights(path.name, options)
            return built_in.prepare(pair, replace(options, weights=path))

        return replace(built_in, prepare=with_weights, digests=digests)

    @cache
    def adapter(device: Device) -> Adapter:
        return _onnx_adapter(path.name, session if device == "cpu" else open_session(path, device))

    def prepare(pair: Pair, options: MethodOptions) -> Fuser:
        _refuse_weights(path.name, options)
        return adapter(options.device).prepare(pair)

    return Method(path.name, "A user's own network", prepare, is_network=True, digests=digests)


def _onnx_adapter(name: str, session: Any) -> Adapter:
    inputs = session.get_inputs()
    if not 1 <= len(inputs) <= 2 or any(len(each.shape) not in (0, 4) for each in inputs):
        found = ", ".join(f"{each.name} {each.shape}" for each in inputs)
        raise MedmeldError(f"{name} takes {found}. Export it with one or two inputs of four axes each.")
    if is_anatomical_second([each.name for each in inputs]):
        inputs = inputs[::-1]
    # A free length is a name or None. An unstated shape is empty.
    batch, *lengths = [length if isinstance(length, int) else 0 for length in inputs[0].shape or [None] * 4]
    most_channels = sum(_LAYOUTS[-1][:2])
    is_channels_last = 0 < lengths[2] <= most_channels  # TensorFlow exports them so.
    rows, columns = lengths[:2] if is_channels_last else lengths[1:]
    output = session.get_outputs()[0].name

    def call(*planes: np.ndarray) -> np.ndarray:
        feed = {
            each.name: (np.moveaxis(part, 1, 3) if is_channels_last else part)
            .repeat(batch or 1, axis=0)
            .astype(_ONNX_TYPES.get(each.type, np.float32), copy=False)
            for each, part in zip(inputs, planes, strict=True)
        }
        fused = session.run([output], feed)[0]
        return fused[0] if batch > 1 else fused

    layouts = [layout for layout in _LAYOUTS if layout.is_stacked == (len(inputs) == 1)]
    return Adapter(name, call, lambda is_colour: layouts, (rows, columns))


def is_module(thing: object) -> bool:
    """Whether it is a `torch.nn.Module`. Whoever has one has imported PyTorch already."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.nn.Module)


def from_module(module: Any, name: str) -> Method:
    """A PyTorch module as a method. It runs where it lies, in evaluation mode, and is left as it was."""
    torch, lock = sys.modules["torch"], threading.Lock()
    example = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))
    order = -1 if takes_anatomical_second(module.forward) else 1

    def call(*planes: np.ndarray) -> Any:
        # PyTorch shares one slice between the cores itself.
        with lock, torch.no_grad():
            # Set directly, because an exported program refuses `eval`.
            training = [part for part in module.modules() if getattr(part, "training", False)]
            try:
                for part in training:
                    part.training = False
                fused = module(*(torch.from_numpy(part).to(example) for part in planes[::order]))
            finally:
                for part in training:
                    part.training = True
        return fused[0] if isinstance(fused, tuple | list) else fused

    adapter = Adapter(name, call, lambda is_colour: _LAYOUTS)

    def prepare(pair: Pair, options: MethodOptions) -> Fuser:
        _refuse_weights(name, options)
        if options.device != "cpu":
            raise MedmeldError(f"{name} runs on whichever device holds it. Move it there, and leave out --device.")
        return adapter.prepare(pair)

    return Method(name, "A user's own network", prepare, is_network=True)


def weights_digest(module: Any) -> str:
    digest = hashlib.sha256()
    for tensor in filter(sys.modules["torch"].is_tensor, module.state_dict().values()):
        digest.update(tensor.to_dense().float().cpu().numpy().tobytes())
    return digest.hexdigest()


def _refuse_weights(name: str, options: MethodOptions) -> None:
    if options.weights:
        raise MedmeldError(f"{name} holds its own weights. Leave out --weights.")
