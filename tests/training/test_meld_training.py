import shutil
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import load_file  # noqa: E402

import medmeld  # noqa: E402
from medmeld.phantom import make_phantom  # noqa: E402
from medmeld.training.export import read_start  # noqa: E402
from medmeld.training.meld import Meld  # noqa: E402
from medmeld.training.meld_losses import (  # noqa: E402
    Weights,
    added_structure,
    edge_score,
    fidelity,
    grain,
    in_plane_steps,
    outline_loss,
)
from medmeld.training.meld_network import MeldNetwork  # noqa: E402
from medmeld.training.train import train  # noqa: E402


@pytest.fixture(scope="module")
def slices():
    head = make_phantom(voxel_mm=2)
    mri, ct = head.mri.data / head.mri.data.max(), (head.ct.data / 400 + 0.4).clip(0, 1)
    return [np.rint(255 * np.moveaxis(scan, 2, 0)[40:60:4, :88, 10:98]).astype(np.uint8) for scan in (mri, ct)]


def batch_of(*pictures):
    return torch.tensor(np.stack(pictures)[None] / 255).float()


@pytest.mark.parametrize("share", [0.5, 1])
def test_the_smooth_scores_follow_the_published_ones(slices, share):
    # The two forms are meant to differ on reversed edges, so this pair has none.
    a = slices[0][2]
    b = np.rint(255 * (a / 255) ** 3).astype(np.uint8)
    fused = np.rint(share * a + (1 - share) * b).astype(np.uint8)
    published = medmeld.evaluate(a, b, fused, metrics=["qabf", "vif"])
    assert edge_score(batch_of(a, b), batch_of(fused)).item() == pytest.approx(published["qabf"], abs=0.1)
    assert fidelity(batch_of(a, b), batch_of(fused)).sum().item() == pytest.approx(published["vif"], abs=0.12)


def test_a_blend_adds_nothing_but_cancels_opposite_contrasts(slices):
    a = slices[0][2].astype(float)
    sources, blend = batch_of(a, 255 - a), batch_of(np.full_like(a, 127.5))
    assert added_structure(sources, blend) == 0 < added_structure(sources, batch_of(2 * a))
    whole, cancelled = (
        outline_loss(in_plane_steps(torch.cat([sources, fused], 1)), Weights()) for fused in (batch_of(a), blend)
    )
    assert whole < 0.02 < 1 < cancelled


def test_noise_is_grain_and_an_edge_is_not():
    edge, noise = 100.0 + 100 * (np.indices((64, 64))[1] > 32), np.random.default_rng(0).normal(0, 10, (64, 64))
    sources = batch_of(edge, edge + noise)
    assert grain(sources, batch_of(edge)) < 0.002
    assert grain(sources, batch_of(edge + noise)).item() == pytest.approx(10 / 255, rel=0.15)


@pytest.fixture(scope="module", autouse=True)
def brief_validation():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("medmeld.training.meld._VALIDATION_BATCHES", 2)
        yield


class Scrambled(Meld):
    """No tensor starts at zero, so an export that lost one could not pass."""

    def __init__(self, setup):
        super().__init__(setup)
        for parameter in self.network.parameters():
            torch.nn.init.normal_(parameter, std=0.1)


TINY = {"method": Scrambled, "steps": 6, "batch": 2, "width": 4}


@pytest.fixture(scope="module")
def pairs(slices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for kind, stack in zip(("mri", "ct"), slices, strict=True):
        medmeld.save(stack.T, folder / "volume" / f"{kind}.nii")
        for number, picture in enumerate(stack):
            medmeld.save(picture, folder / kind / f"case{number}_1.png")
    return folder


@pytest.fixture(scope="module")
def whole(pairs, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("medmeld.training.loop.check_export", lambda *_: None)
        return train(pairs, tmp_path_factory.mktemp("whole"), **TINY)


def tensors_of(run):
    return load_file(run.weights.with_name("checkpoint.safetensors"))


@pytest.mark.usefixtures("without_export")
def test_a_run_stopped_early_resumes_to_the_same_weights_and_fuses(slices, pairs, whole, tmp_path):
    assert train(pairs, tmp_path, minutes=1e-9, **TINY).step == 1
    resumed = train(pairs, tmp_path, resume=True, **TINY)
    assert "across_slices" in whole.history[0]
    torch.testing.assert_close(tensors_of(resumed), tensors_of(whole), atol=0, rtol=0)
    a, b = slices[0][0], slices[1][0]
    assert (medmeld.fuse(a, b, weights=whole.weights) != medmeld.fuse(a, b)).any()


@pytest.mark.usefixtures("without_export")
def test_a_run_that_the_first_release_began_goes_on(tmp_path):
    fixtures = Path(__file__).parents[1] / "fixtures/v1/meld"
    shutil.copy(fixtures / "checkpoint.safetensors", tmp_path)
    trained = train(fixtures / "pairs", tmp_path, resume=True)
    assert (trained.step, trained.steps) == (3, 3)
    assert "cancelled" in trained.history[0]
    assert "outlines" in trained.history[-1]


@pytest.mark.usefixtures("without_export")
def test_a_run_of_format_version_2_fuses_as_it_did_and_goes_on(tmp_path):
    pairs, stored = (Path(__file__).parents[1] / "fixtures" / folder for folder in ("v1/meld/pairs", "v2/meld"))
    mri, ct = (medmeld.load(pairs / kind / "case0_1.png").data for kind in ("mri", "ct"))
    fused = medmeld.fuse(mri, ct, weights=stored / "weights.onnx")
    np.testing.assert_allclose(fused, medmeld.load(stored / "grey.png").data, atol=1)
    shutil.copy(stored / "checkpoint.safetensors", tmp_path)
    assert [row["step"] for row in train(pairs, tmp_path, resume=True).history] == [1, 2, 3]


def test_an_export_keeps_every_tensor_under_its_name(whole):
    stored, trained = read_start(whole.weights, "meld").tensors, tensors_of(whole)
    for name in MeldNetwork(4).state_dict():
        torch.testing.assert_close(stored[name].float(), trained[f"network/{name}"], atol=1e-3, rtol=0)
