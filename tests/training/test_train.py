import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import medmeld
from medmeld.fusion.networks.inference import read_network
from medmeld.system.progress import listening
from medmeld.training.train import train

torch = pytest.importorskip("torch")

from medmeld.training.ta_cgan import TaCgan  # noqa: E402

GAN = "ta-cgan-tuned"  # Its adversary has next to no say, so its content loss must fall.
TINY = {"steps": 60, "batch": 4, "width": 2}


def textured(random, shape, sigma):
    values = ndimage.gaussian_filter(random.random(shape), (sigma, sigma, 0)[: len(shape)])
    return np.rint(255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three cases, with slices of unequal sizes; the last has its PET at half the resolution."""
    folder, random = tmp_path_factory.mktemp("pairs"), np.random.default_rng(0)
    for case, (size, shrinkage) in enumerate([((64, 64), 1), ((50, 77), 1), ((128, 128), 2)]):
        for kind, shape, sigma in (("mri", size, 1), ("pet", (*np.floor_divide(size, shrinkage), 3), 5)):
            (folder / kind).mkdir(exist_ok=True)
            for number in range(2):
                Image.fromarray(textured(random, shape, sigma)).save(folder / kind / f"case{case}_{number}.png")
    return folder


@pytest.fixture(scope="module")
def undisturbed(folder, tmp_path_factory):
    return train(folder, tmp_path_factory.mktemp("run"), GAN, **TINY)


def test_the_loss_falls_and_the_run_leaves_its_files(undisturbed):
    scores = [row["validation_content"] for row in undisturbed.history]
    assert scores[-1] < 0.95 * scores[0]
    assert undisturbed.export_error < 1
    with undisturbed.weights.with_name("losses.csv").open() as file:
        assert [float(row["validation_content"]) for row in csv.DictReader(file)] == scores
    for name in ("losses.png", "samples.png"):
        assert np.ptp(Image.open(undisturbed.weights.with_name(name))) > 0
    assert b".py" not in undisturbed.weights.read_bytes()


@pytest.mark.parametrize(
    ("held", "shares"),
    [
        ("discriminator", {"spectral": 1, "structural": 1, "adversarial": 0.5}),
        ("generator", {"discriminator": 1}),
    ],
    ids=["generator", "discriminator"],
)
@pytest.mark.usefixtures("without_export")
def test_in_the_papers_recipe_each_networks_loss_falls_while_the_other_is_held(folder, tmp_path, held, shares):
    """When both learn, each raises the other's loss, so neither need fall."""

    class OneSided(TaCgan):
        def __init__(self, setup):
            super().__init__(setup)
            self.parts[f"{held}_adam"].step = lambda: None

    history = train(folder, tmp_path, OneSided, weighting="t1", **TINY).history
    first, last = (sum(share * history[at][name] for name, share in shares.items()) for at in (0, -1))
    assert last < 0.95 * first


@pytest.mark.usefixtures("without_export")
def test_the_papers_content_loss_falls_on_held_out_slices_without_the_adversary(folder, tmp_path):
    class ContentAlone(TaCgan):
        adversarial_weight = 0

    history = train(folder, tmp_path, ContentAlone, weighting="t1", **TINY).history
    assert history[-1]["validation_content"] < 0.95 * history[0]["validation_content"]


@pytest.mark.usefixtures("without_trial_export")
def test_an_interrupted_run_resumes_to_the_same_weights_and_fuses(command, folder, undisturbed, tmp_path):
    def interrupt(label, done, total):
        if label == "Training" and done == 31:
            raise KeyboardInterrupt

    randomness = torch.get_rng_state()
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        train(folder, tmp_path, GAN, **TINY)
    assert torch.equal(torch.get_rng_state(), randomness)
    assert not (tmp_path / "weights.onnx").exists()

    call = ["train", folder, "-o", tmp_path, "--method", GAN, *(f"--{key}={TINY[key]}" for key in TINY)]
    assert "--resume" in command(*call).err
    assert "made with --seed 0" in command(*call, "--resume", "--seed", 1).err
    assert command(*call, "--resume").status == 0
    for name in ("weights.onnx", "losses.csv"):
        assert (tmp_path / name).read_bytes() == undisturbed.weights.with_name(name).read_bytes()

    sources, output = [folder / kind / "case1_0.png" for kind in ("mri", "pet")], tmp_path / "fused.png"
    assert command("fuse", *sources, "-o", output, "--weights", tmp_path / "weights.onnx").status == 0
    mri, pet, fused = (np.asarray(Image.open(path)) for path in (*sources, output))
    assert (fused == medmeld.fuse(mri, pet, GAN, weights=undisturbed.weights)).all()
    assert (fused != medmeld.fuse(mri, pet, GAN)).mean() > 0.5


@pytest.mark.usefixtures("without_trial_export")
def test_a_run_that_is_out_of_time_stops_and_exports(folder, tmp_path):
    trained = train(folder, tmp_path, "siamese-cnn", batch=4, width=2, minutes=1e-9)
    assert trained.step == 1 < trained.steps
    assert trained.export_error < 1


@pytest.mark.parametrize("method", ["meld", "ta-cgan", "siamese-cnn"])
def test_a_run_can_start_from_the_shipped_weights(method):
    from medmeld.training.export import read_start
    from medmeld.training.recipe import Setup
    from medmeld.training.slices import Slice
    from medmeld.training.train import find_recipe

    random, start = np.random.default_rng(0), read_start("shipped", method)
    slices = [Slice(textured(random, (64, 64), 1), textured(random, (64, 64, 3), 5), "pet-mri", "one")]
    recipe = find_recipe(method)(Setup(slices, slices, torch.device("cpu"), 1, 2, start.width))
    start.give_to(recipe)
    module, example, _ = recipe.export()
    expected = read_network(start.path)(example.numpy())
    np.testing.assert_allclose(module.eval()(example).detach(), expected, atol=1e-3)


@pytest.mark.usefixtures("without_export")
def test_fine_tuning_begins_where_the_earlier_run_ended(command, folder, undisturbed, tmp_path):
    call = ["train", folder, "-o", tmp_path, "--method", GAN, "--steps", 1, "--start", undisturbed.weights]
    assert "at width 3" in command(*call, "--width", 3).err
    assert "holds weights for ta-cgan-tuned, not meld" in command(*call[:4], *call[6:]).err
    tuned = train(folder, tmp_path, GAN, steps=1, start=undisturbed.weights)
    first, last = (undisturbed.history[at]["validation_content"] for at in (0, -1))
    assert abs(tuned.history[0]["validation_content"] - last) < (first - last) / 2


@pytest.mark.usefixtures("without_trial_export")
def test_the_first_releases_ta_cgan_fuses_as_it_did_and_goes_on_training(tmp_path):
    fixtures = Path(__file__).parents[1] / "fixtures/v1"
    mri, ct = (medmeld.load(fixtures / f"meld/pairs/{kind}/case0_1.png").data for kind in ("mri", "ct"))
    fused = medmeld.fuse(mri, ct, weights=fixtures / "ta-cgan/weights.onnx", weighting="t1")
    np.testing.assert_allclose(fused, medmeld.load(fixtures / "ta-cgan/fused.png").data, atol=1)
    shutil.copy(fixtures / "ta-cgan/checkpoint.safetensors", tmp_path)
    trained = train(fixtures / "meld/pairs", tmp_path, "ta-cgan", resume=True)
    assert [row["step"] for row in trained.history] == [1, 2, 3]
    assert ["adversarial_share" in row for row in trained.history] == [False, True, True]


def test_an_export_that_will_fail_does_so_before_the_first_step(folder, tmp_path, monkeypatch):
    def broken(*arguments, **options):
        raise AttributeError("no such pass")

    monkeypatch.setattr(torch.onnx, "export", broken)
    with pytest.raises(medmeld.MedmeldError, match=r"onnxscript \d.*no such pass.*pip install"):
        train(folder, tmp_path, GAN, **TINY)
    assert not (tmp_path / "checkpoint.safetensors").exists()


def test_a_damaged_checkpoint_is_refused_and_kept(folder, undisturbed, tmp_path):
    damaged = undisturbed.weights.with_name("checkpoint.safetensors").read_bytes()[:-100]
    (tmp_path / "checkpoint.safetensors").write_bytes(damaged)
    with pytest.raises(medmeld.MedmeldError, match="damaged"):
        train(folder, tmp_path, GAN, resume=True, **TINY)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == damaged


def test_weights_that_are_not_this_runs_are_never_replaced(folder, tmp_path):
    (tmp_path / "weights.onnx").write_text("someone's")
    with pytest.raises(medmeld.MedmeldError, match="already exists"):
        train(folder, tmp_path, GAN, resume=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"steps": 0}, "above 0"), ({"seed": -1}, "0 or more"), ({"method": "blend"}, "Choose from ta-cgan")],
)
def test_bad_options_are_named(folder, tmp_path, options, cause):
    with pytest.raises(medmeld.MedmeldError, match=cause):
        train(folder, tmp_path, **options)


def test_a_missing_extra_gives_the_install_command(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(medmeld.MedmeldError, match=r'needs onnxscript.*pip install "\.\[train\]"'):
        train(folder, tmp_path)


def test_the_entry_point_imports_without_pytorch():
    code = "import sys; sys.modules['torch'] = None; import medmeld.training.train"
    subprocess.run([sys.executable, "-c", code], check=True)
