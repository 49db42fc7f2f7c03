"""Writing a trained network as ONNX, and starting another run from it. Tensors keep PyTorch's names."""

import copy
import logging
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from medmeld.core.choices import MethodOptions
from medmeld.core.errors import MedmeldError
from medmeld.fusion.networks.inference import FORMAT, FORMAT_KEY, METHOD_KEY, MULTIPLE_KEY, open_network, read_network
from medmeld.system.outputs import staged
from medmeld.training.recipe import Export, Recipe

_EXPORTERS = ("torch", "onnx", "onnxscript", "onnx-ir")
_OPSET = 18
_REARRANGING = ("Concat", "Unsqueeze")
_SMALL_TENSOR = 512  # Halving a tensor of fewer values saves nothing.
_HALF_SUFFIX = ".half"  # This marks a tensor that is stored as float16.


def export_network(export: Export, method: str, path: Path) -> float:
    """Write `path`, and return its largest difference from PyTorch on the example, in grey levels.

    Weights are stored as float16 where that moves the result by under half a level. Arithmetic stays float32.
    """
    module = copy.deepcopy(export.module).cpu().eval()
    example = export.example.cpu().contiguous()
    with torch.no_grad():
        expected = module(example).numpy()
    model = _trace(module, example.shape[1], export.multiple)
    helper.set_model_props(model, {FORMAT_KEY: FORMAT, METHOD_KEY: method, MULTIPLE_KEY: str(export.multiple)})
    with staged(path) as draft:
        for candidate, allowed in ((_halved(model), 0.5), (model, 1.0)):
            draft.write_bytes(candidate.SerializeToString())
            difference = 255 * float(np.abs(read_network(draft)(example.numpy()) - expected).max())
            if difference <= allowed:
                return difference
        raise MedmeldError(f"The export differs from PyTorch by {difference:.1f} grey levels, so it was not kept.")


def check_export(export: Export, method: str) -> None:
    """Fail now, and not after hours of training, if the network cannot be exported."""
    with TemporaryDirectory() as folder:
        export_network(export, method, Path(folder, "weights.onnx"))


def _trace(module: torch.nn.Module, channels: int, multiple: int) -> onnx.ModelProto:
    # The tracer takes an axis of one, or two axes of one length, for a rule.
    side = multiple * max(2, 32 // multiple)
    planes = torch.zeros(2, channels, side, side + multiple)
    free = torch.export.Dim.DYNAMIC
    try:
        with _quiet():
            program = torch.onnx.export(
                module,
                (planes,),
                input_names=["planes"],
                dynamic_shapes=({0: free, 2: free, 3: free},),
                opset_version=_OPSET,
                optimize=False,
                verbose=False,
            )
            assert program is not None
            # A later run starts from the tensors by name, which folding would lose. Inputs are never folded.
            traced = program.model.graph
            traced.inputs.extend(
                tensor
                for name, tensor in traced.initializers.items()
                if name in module.state_dict() and any(node.op_type in _REARRANGING for node in tensor.consumers())
            )
            program.optimize()
    except Exception as error:  # Three packages raise here, with no class in common.
        versions = ", ".join(f"{name} {version(name)}" for name in _EXPORTERS)
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise MedmeldError(
            f"The network cannot be exported to ONNX with {versions}: {cause} "
            'In the medmeld checkout, run: pip install --upgrade ".[train]"'
        ) from error
    model = program.model_proto
    graph = model.graph
    del graph.input[1:]
    # The tracer's notes hold paths on the trainer's machine.
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, which no user can act on. Its result is checked instead."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _halved(model: onnx.ModelProto) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    for tensor in model.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size > _SMALL_TENSOR:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + _HALF_SUFFIX))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    return model


class Start(NamedTuple):
    """An export's tensors, by name."""

    path: Path
    tensors: dict[str, torch.Tensor]

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.path.read_bytes())

    @property
    def width(self) -> int:
        """Channels in the first layer."""
        return next(len(tensor) for name, tensor in self.tensors.items() if name.endswith("weight"))

    def give_to(self, recipe: Recipe) -> None:
        try:
            recipe.start_from(self.tensors)
        except (KeyError, RuntimeError) as error:
            raise MedmeldError(
                f"{self.path} does not hold every layer of {recipe.name} at width {recipe.setup.width}. "
                "Leave out --width, or start from other weights."
            ) from error


def read_start(start: str | Path, method: str) -> Start:
    """`start` is "shipped", or the path of an export for `method`."""
    path = open_network(method, MethodOptions(weights=None if start == "shipped" else Path(start))).path
    stored = onnx.load_model_from_string(path.read_bytes()).graph.initializer
    return Start(
        path, {tensor.name.removesuffix(_HALF_SUFFIX): torch.tensor(numpy_helper.to_array(tensor)) for tensor in stored}
    )
