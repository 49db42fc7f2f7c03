"""Running an exported network with ONNX Runtime."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from medmeld.core.choices import Device, MethodOptions
from medmeld.core.errors import MedmeldError
from medmeld.fusion.tiles import LARGE_TILES, Tiling, round_up, run_in_tiles

SHIPPED = Path(__file__).resolve().parents[2] / "weights"
# Format 2 changed only the meaning of meld's fifth plane.
FORMAT, _FORMATS = "2", ("1", "2")
# What an export says of itself in its ONNX metadata.
FORMAT_KEY, METHOD_KEY, MULTIPLE_KEY = "medmeld.format", "medmeld.method", "medmeld.multiple"
OPEN_NETWORKS = 8  # All that are shipped stay in memory, and a few of the user's.
_LARGEST_FILE = 2**30  # No recipe comes near this many bytes.
_LARGEST_MULTIPLE = 1024  # This allows for ten halvings.
_REMEDY = "Give the weights.onnx that medmeld train wrote."


@dataclass(frozen=True)
class Network:
    """An open network. Several threads may call it at once.

    Attributes:
        method: The fusion method that it was trained for.
        multiple: Its rows and columns are padded up to a multiple of this.
        format: The version of the format that it was written in.
    """

    path: Path
    method: str
    multiple: int
    format: str
    session: Any

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        """The output for `(slices, channels, rows, columns)` of any size, as float32 on the same grid."""
        core, border = (round_up(size, self.multiple) for size in (LARGE_TILES.core, LARGE_TILES.border))
        tiling = Tiling(self.multiple, core, border)
        return run_in_tiles(self._run, planes, (tiling, tiling))

    def _run(self, planes: np.ndarray) -> np.ndarray:
        try:
            (output,) = self.session.run(None, {"planes": np.ascontiguousarray(planes, np.float32)})
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise MedmeldError(f"The network in {self.path} could not run: {error}") from error
        return output


def open_network(method: str, options: MethodOptions) -> Network:
    """The network for `method`: the user's weights if there are any, or else those shipped under its name."""
    network = read_network(options.weights or SHIPPED / f"{method}.onnx", options.device)
    if network.method != method:
        raise MedmeldError(
            f"{network.path} holds weights for {network.method}, not {method}. Use the method {network.method}."
        )
    return network


def read_network(path: Path, device: Device = "cpu") -> Network:
    """Open an export, whichever method it is for. It stays open until its file changes."""
    try:
        if path.stat().st_size > _LARGEST_FILE or not path.is_file():
            raise MedmeldError(f"{path} is not a weights file of at most 1 GB. {_REMEDY}")
        return _read(path.absolute(), device, version_of(path))
    except OSError as error:
        raise MedmeldError(f"Cannot read {path}: {error.strerror}. {_REMEDY}") from error


def version_of(path: Path) -> tuple[int, ...]:
    """What changes when a file is written or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(maxsize=OPEN_NETWORKS)
def _read(path: Path, device: Device, _version: tuple[int, ...]) -> Network:
    session = open_session(path, device, is_self_contained=True)
    stamps = session.get_modelmeta().custom_metadata_map
    multiple = stamps.get(MULTIPLE_KEY, "")
    if stamps.get(FORMAT_KEY, FORMAT) not in _FORMATS:
        raise MedmeldError(
            f"{path} is in weights format {stamps[FORMAT_KEY]}; this medmeld reads up to {FORMAT}. Upgrade it."
        )
    if not (
        {FORMAT_KEY, METHOD_KEY} <= set(stamps) and multiple.isdecimal() and 0 < int(multiple) <= _LARGEST_MULTIPLE
    ):
        raise MedmeldError(f"{path} is an ONNX file, but not one of medmeld's. Give it as the method, not as weights.")
    return Network(path, stamps[METHOD_KEY], int(multiple), stamps[FORMAT_KEY], session)


def open_session(path: Path, device: Device = "cpu", *, is_self_contained: bool = False) -> Any:
    """An ONNX Runtime session that runs on `device` or not at all."""
    import onnxruntime

    if not path.is_file():
        raise MedmeldError(f"There is no file {path}. Check its name.")
    provider = _cuda_provider() if device == "cuda" else ("CPUExecutionProvider", {})
    options = onnxruntime.SessionOptions()
    # Slices are already shared between the cores.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    if is_self_contained:
        # ONNX lets a model keep its tensors in other files. Naming a file as their folder leaves none to find.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path))
    model = path.read_bytes() if is_self_contained else str(path)
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider], enable_fallback=False)
    except Exception as error:
        if device == "cuda":
            open_session(path, is_self_contained=is_self_contained)  # This raises if the file is to blame.
            raise MedmeldError(f"CUDA could not start: {error} Check the driver, or use --device cpu.") from error
        if is_self_contained:
            raise MedmeldError(f"{path} is not a whole, self-contained ONNX file. {_REMEDY}") from error
        cause = " ".join(str(error).split()).rstrip(".")
        raise MedmeldError(f"Cannot open {path}: {cause}. Export it again, with any .data file beside it.") from error
    if provider[0] not in session.get_providers():
        raise MedmeldError("CUDA could not start. Check the driver and the CUDA libraries, or use --device cpu.")
    return session


def _cuda_provider() -> tuple[str, dict[str, str]]:
    import onnxruntime

    # Finds the CUDA and cuDNN that pip installed, which lie on no search path. It reports by printing.
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise MedmeldError(
            "This ONNX Runtime has no CUDA provider. Use --device cpu, or replace it: "
            'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"'
        )
    # TF32, the default on recent cards, keeps only ten bits, and results would differ from the CPU's.
    return "CUDAExecutionProvider", {"use_tf32": "0"}
