import json
import re
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import medmeld
from medmeld import Image, MedmeldError
from medmeld.cohort.preflight import describe_options
from medmeld.study.options import RunOptions

RNG = np.random.default_rng(0)
GREY, SECOND, COLOUR = (RNG.random(shape, np.float32) for shape in ((37, 50), (37, 50), (37, 50, 3)))


def mix(anatomical, other):
    return 0.75 * anatomical + 0.25 * other


def through_ycbcr(anatomical, other):
    """`mix` as the field applies it, with OpenCV's conversions."""
    if other.ndim == 2:
        return mix(anatomical, other)
    planes = cv2.cvtColor(other, cv2.COLOR_RGB2YCrCb)
    planes[..., 0] = mix(anatomical, planes[..., 0])
    return cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB).clip(0, 1)


def assert_mixes(method):
    for other in (SECOND, COLOUR):
        np.testing.assert_allclose(medmeld.fuse(GREY, other, method), through_ycbcr(GREY, other), atol=1e-3)


def test_a_function_of_luminance_is_given_luminance_and_gets_the_colour_back():
    with pytest.warns(UserWarning, match=r"mix is given luminance.*broadcast.*test_custom\.py, line"):
        assert_mixes(mix)


@pytest.mark.filterwarnings("error")
def test_a_function_that_takes_colour_gets_it_and_may_return_luminance():
    assert_mixes(lambda a, b: mix(a, cv2.cvtColor(b, cv2.COLOR_RGB2GRAY) if b.ndim == 3 else b))
    np.testing.assert_array_equal(medmeld.fuse(GREY, COLOUR, lambda a, b: b[..., ::-1]), COLOUR[..., ::-1])
    np.testing.assert_array_equal(medmeld.fuse(GREY, COLOUR, lambda a, b: np.dstack([a] * 3)), np.dstack([GREY] * 3))


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([2, 7, 16, 24, 40, 256, "fixed"]))
def test_any_slice_is_fitted_to_the_size_that_a_function_needs(rows, columns, multiple):
    def choosy(a, b):
        assert a.shape == (128, 128) if multiple == "fixed" else not np.remainder(a.shape, multiple).any()
        return mix(a, b)

    a, b = np.random.default_rng(0).random((2, rows, columns), np.float32)
    np.testing.assert_allclose(medmeld.fuse(a, b, choosy), mix(a, b), atol=1e-6)


def test_tiles_leave_no_seam():
    def blur(a, b):
        return cv2.blur(a, (15, 15), borderType=cv2.BORDER_REFLECT)

    a = RNG.random((300, 520), np.float32)
    np.testing.assert_allclose(medmeld.fuse(a, a, lambda a, b: blur(a, b).reshape(256, 256)), blur(a, a), atol=1e-5)


def test_a_fault_on_one_slice_is_an_error_and_not_another_way_to_run_it():
    def fragile(a, b):
        assert a.any() or a.shape != (5, 6), "empty"
        return a

    data = np.ones((5, 6, 3))
    data[..., 0] = 0
    with pytest.raises(MedmeldError, match="fragile failed: AssertionError: empty"):
        medmeld.fuse(Image(data, np.eye(4)), Image(data, np.eye(4)), fragile)


def test_colour_made_of_two_grey_scans_is_refused_and_not_turned_grey():
    with pytest.raises(MedmeldError, match=re.escape("returned shape (37, 50, 3)")):
        medmeld.fuse(GREY, SECOND, lambda a, b: np.dstack([a, b, a]))


def write_onnx(path, inputs, body="out = Mix(a, b)", kind="float"):
    onnx = pytest.importorskip("onnx")
    body = body.replace("out = Mix(a, b)", "a1 = Mul(a, p) b1 = Mul(b, q) out = Add(a1, b1)")
    constants = f"<{kind}[1] p = {{0.75}}, {kind}[1] q = {{0.25}}>"
    graph = f"net ({inputs}) => ({kind}[?, ?, ?, ?] out) {constants} {{{body}}}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}'), path)
    return path


@pytest.mark.parametrize(
    ("inputs", "before"),
    [
        ("float[N, 1, H, W] a, float[N, 1, H, W] b", ""),
        ("float[1, 1, 32, 64] a, float[1, 1, 32, 64] b", ""),
        ("float[4, 1, H, 16] a, float[4, 1, H, 16] b", ""),
        ("float[N, H, W, 1] a, float[N, H, W, 1] b", ""),
        ("double[N, 1, H, W] a, double[N, 1, H, W] b", ""),
        ("float[N, 1, H, W] b, float[N, 1, H, W] mri_y", "a = Identity(mri_y)"),
        ("float[N, 2, H, W] x", "a, b = Split<axis = 1, num_outputs = 2>(x)"),
        ("float[N, 64, 64, 2] x", "a, b = Split<axis = 3, num_outputs = 2>(x)"),
        (
            "float[N, 2, H, W] x",
            "y = SpaceToDepth<blocksize = 8>(x) z = DepthToSpace<blocksize = 8>(y) "
            "a, b = Split<axis = 1, num_outputs = 2>(z)",
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_onnx_files_of_every_usual_shape_give_one_result(tmp_path, inputs, before):
    assert_mixes(write_onnx(tmp_path / "net.onnx", inputs, f"{before} out = Mix(a, b)", inputs.partition("[")[0]))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_colour_network_gets_colour_and_a_grey_scan_three_times(tmp_path, channels):
    path = write_onnx(tmp_path / "net.onnx", f"float[N, {channels}, H, W] a, float[N, 3, H, W] b")
    np.testing.assert_allclose(medmeld.fuse(GREY, COLOUR, path), mix(GREY[..., None], COLOUR), atol=1e-6)
    np.testing.assert_allclose(medmeld.fuse(GREY, SECOND, path), mix(GREY, SECOND), atol=1e-6)


def test_trained_weights_as_the_method_are_the_built_in_method_with_them():
    path = Path(__file__).parents[1] / "fixtures/v1/meld/weights.onnx"
    np.testing.assert_array_equal(medmeld.fuse(GREY, COLOUR, path), medmeld.fuse(GREY, COLOUR, weights=path))


def test_pytorch_modules_run_in_evaluation_mode_and_are_left_as_they_were():
    nn = pytest.importorskip("torch").nn

    class Reversed(nn.Module):
        def forward(self, pet, mri):
            return mix(mri, pet), "features"

    stacked = nn.Sequential(nn.PixelUnshuffle(4), nn.PixelShuffle(4), nn.Dropout(), nn.Conv2d(2, 1, 1, bias=False))
    stacked[3].weight.data[0, :, 0, 0] = stacked[3].weight.new_tensor([0.75, 0.25])
    stacked[0].eval()
    assert_mixes(stacked.double())
    assert [part.training for part in stacked.modules()] == [True, False, True, True, True]
    assert_mixes(Reversed())
    with pytest.raises(MedmeldError, match="is a class"):
        medmeld.fuse(GREY, SECOND, Reversed)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that what importing adds to the path is undone
    return tmp_path


def test_each_file_imports_its_own_neighbours(here):
    for name, level in (("first", 0.25), ("second", 0.5)):
        (here / name).mkdir()
        (here / name / "net.py").write_text(f"LEVEL = {level}")
        (here / name / "run.py").write_text("import net\nfuse = lambda a, b: 0 * a + net.LEVEL")
        assert medmeld.fuse(GREY, SECOND, f"{name}/run.py:fuse").max() == level


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("absent.py:fuse", "Cannot import absent.py:fuse: FileNotFoundError"),
        ("script.py:fuse", r"SystemExit: 2 \(.*script.py, line 2\)"),
        ("math:pi", "is a float"),
        ("script.py", "file.py:name"),
        ("model.pth", "PyTorch module"),
        ("absent.onnx", "no file absent.onnx"),
        ("cut.onnx", "Cannot open cut.onnx"),
        ("flat.onnx", "one or two inputs"),
    ],
)
def test_what_is_no_method_is_named(here, method, cause):
    Path("script.py").write_text("import sys\nsys.exit(2)")
    Path("cut.onnx").write_bytes(write_onnx("flat.onnx", "float[N] a, float[N] b").encode())
    with pytest.raises(MedmeldError, match=cause):
        medmeld.fuse(GREY, SECOND, method)


def test_a_batch_names_the_method_without_its_path(here, command):
    Path("private").mkdir()
    code = b"def fuse(a, b):\n    return 0 * b + 0.25\n"
    Path("private/mine.py").write_bytes(code)
    medmeld.save(RNG.random((12, 12, 4)), "mri.nii")
    medmeld.save(RNG.random((8, 12, 4)), "pet.nii")  # covers less, so the report asks how the method shows that
    Path("cases.csv").write_text("id,anatomical,other\nann,mri.nii,pet.nii\n")
    outcome = command("batch", "cases.csv", "-o", "out", "--method", "private/mine.py:fuse", "--register", "none")
    assert outcome.status == 0, outcome.err
    text = Path("out/ann/fused.json").read_text()
    record = json.loads(text)
    assert (record["method"], record["parameters"]["method_sha256"]) == ("mine.py:fuse", sha256(code).hexdigest())
    assert "private" not in text
    assert medmeld.load("out/ann/fused.nii.gz").data[:7].max() == 64


def test_a_batchs_recipe_changes_with_the_methods_file_and_with_what_it_loads(here):
    def recipe_with(share, result):
        Path("share.txt").write_text(share)
        Path("mine.py").write_text(f"import numpy\nshare = numpy.loadtxt('share.txt')\nfuse = lambda a, b: {result}")
        describe_options.cache_clear()  # as each batch starts new workers
        return describe_options(RunOptions(method="mine.py:fuse"))

    first = recipe_with("0.5", "share * a")
    assert recipe_with("0.5", "share * a") == first
    assert recipe_with("0.6", "share * a") != first != recipe_with("0.5", "a * share")
    with pytest.raises(MedmeldError, match="NameError"):
        recipe_with("0.5", "share * c")


def test_a_function_gets_the_anatomy_second_if_only_that_input_is_named_for_it():
    assert medmeld.fuse(GREY, SECOND, lambda spect, mr: mix(mr, spect)) == pytest.approx(mix(GREY, SECOND), abs=0.01)


def test_a_result_from_minus_one_to_one_is_refused_but_not_ringing():
    with pytest.raises(MedmeldError, match="after a tanh"):
        medmeld.fuse(GREY, SECOND, lambda first, second: np.tanh(4 * first - 2))
    assert medmeld.fuse(GREY, SECOND, lambda first, second: 1.2 * first - 0.1).min() == 0
