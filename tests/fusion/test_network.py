import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from medmeld import MedmeldError, fuse
from medmeld.core.choices import MethodOptions
from medmeld.fusion.catalogue import find_method
from medmeld.fusion.networks.inference import (
    FORMAT,
    FORMAT_KEY,
    METHOD_KEY,
    MULTIPLE_KEY,
    SHIPPED,
    Network,
    open_network,
    read_network,
)
from medmeld.fusion.tiles import Tiling, run_in_tiles

onnx = pytest.importorskip("onnx")
STAMPS = {FORMAT_KEY: FORMAT, METHOD_KEY: "ta-cgan", MULTIPLE_KEY: "8"}


def write_scaler(path, factor=2.0, stamps=STAMPS, **options):
    helper = onnx.helper
    ends = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in ("planes", "out"))
    weights = [onnx.numpy_helper.from_array(np.float32([factor]), "factor")]
    graph = helper.make_graph([helper.make_node("Mul", ["planes", "factor"], ["out"])], "scaler", *ends, weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, stamps)
    onnx.save(model, path, **options)
    return path


def test_any_size_comes_back_on_its_own_grid(tmp_path):
    planes = np.random.default_rng(0).random((2, 3, 1, 13), np.float32)
    assert (read_network(write_scaler(tmp_path / "a.onnx"))(planes) == 2 * planes).all()


@pytest.mark.parametrize("name", ["meld", "ta-cgan-no-labels"])
def test_a_large_picture_is_run_in_tiles_that_leave_no_seam(name, monkeypatch):
    network = read_network(SHIPPED / f"{name}.onnx")
    planes = np.random.default_rng(0).random((1, 4 + (name == "meld"), 40, 1700), np.float32)
    planes[:, 4:] = 1
    whole = run_in_tiles(network._run, planes, [Tiling(network.multiple)] * 2)
    widths = []
    run = Network._run
    monkeypatch.setattr(Network, "_run", lambda self, tile: widths.append(tile.shape[3]) or run(self, tile))
    np.testing.assert_allclose(network(planes), whole, atol=1 / 255)
    assert len(widths) == 2
    assert max(widths) < 1700


def test_a_tall_picture_is_fused_in_strips_that_leave_no_seam():
    anatomy, colours = (np.random.default_rng(0).random((1700, 40, *rgb), np.float32) for rgb in ((), (3,)))
    whole = replace(find_method("meld"), is_local=False)
    np.testing.assert_allclose(fuse(anatomy, colours), fuse(anatomy, colours, whole), atol=1 / 255)


def test_a_file_stays_open_until_it_changes(tmp_path):
    path = write_scaler(tmp_path / "a.onnx")
    assert read_network(path) is read_network(path)
    write_scaler(tmp_path / "b.onnx", 3).replace(path)
    assert read_network(path)(np.ones((1, 1, 8, 8))).max() == 3


def test_weights_for_another_method_name_it(tmp_path):
    with pytest.raises(MedmeldError, match="for ta-cgan, not siamese-cnn"):
        open_network("siamese-cnn", MethodOptions(write_scaler(tmp_path / "a.onnx")))


@pytest.mark.parametrize(("stamps", "cause"), [({}, "not one of medmeld's"), (STAMPS | {FORMAT_KEY: "3"}, "format 3")])
def test_foreign_and_future_files_are_refused(tmp_path, stamps, cause):
    with pytest.raises(MedmeldError, match=cause):
        read_network(write_scaler(tmp_path / "a.onnx", stamps=stamps))


def test_files_that_are_not_whole_models_are_refused(tmp_path):
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "cut.onnx").write_bytes(write_scaler(tmp_path / "a.onnx").read_bytes()[:40])
    for name in ("empty.onnx", "cut.onnx", "missing.onnx", "."):
        with pytest.raises(MedmeldError, match="medmeld train"):
            read_network(tmp_path / name)


def test_weights_never_read_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_scaler(tmp_path / "a.onnx", save_as_external_data=True, location="other.bin", size_threshold=0)
    assert (tmp_path / "other.bin").exists()
    with pytest.raises(MedmeldError, match="self-contained"):
        read_network(path)


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA is here")
def test_cuda_never_falls_back_to_the_cpu(tmp_path):
    with pytest.raises(MedmeldError, match="onnxruntime-gpu"):
        read_network(write_scaler(tmp_path / "a.onnx"), "cuda")


def test_cuda_loads_its_libraries_first_and_a_failed_start_is_an_error(tmp_path, monkeypatch, capsys):
    """ONNX Runtime's own Python layer runs, over a provider that fails as it does with no driver."""
    steps, create = [], onnxruntime.InferenceSession._create_inference_session

    def start(session, providers, *rest):
        steps.append("cuda" if "CUDA" in str(providers) else "cpu")
        session._fallback_providers = ["CPUExecutionProvider"]
        if steps[-1] == "cuda":
            raise RuntimeError("No driver.")
        create(session, providers, *rest)

    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: steps.append("preload") or sys.stdout.write("loading"))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", start)
    with pytest.raises(MedmeldError, match="CUDA could not start: No driver"):
        read_network(write_scaler(tmp_path / "a.onnx"), "cuda")
    assert steps[:2] == ["preload", "cuda"]
    assert not capsys.readouterr().out


def test_inference_needs_no_compiler_and_no_training_library():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['numba', 'torch', 'onnx'])); import medmeld, numpy;"
        "from medmeld.fusion.networks.inference import SHIPPED, read_network;"
        "read_network(SHIPPED / 'ta-cgan.onnx')(numpy.zeros((1, 7, 9, 9)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_shipped_weights_are_small_and_named_for_their_methods():
    paths = list(SHIPPED.glob("*.onnx"))
    assert sum(path.stat().st_size for path in paths) < 25e6
    assert {path.stem for path in paths} == {read_network(path).method for path in paths} != set()
