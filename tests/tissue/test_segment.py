import numpy as np
import pytest
from scipy import ndimage

import medmeld
from medmeld.system.threads import thread_limit
from medmeld.tissue import kernels
from medmeld.tissue.hmrf import BETA, TissueModel
from medmeld.tissue.segment import segment, segment_tissues

LEVELS = {"t1": (0, 0.2, 0.5, 0.8), "t2": (0, 1.0, 0.6, 0.4), "flair": (0, 0.15, 0.8, 0.55)}


def radii(shape):
    axes = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    return np.linalg.norm(axes, axis=0), axes[-1]


def rings(shape=(128, 128), weighting="t1", noise=0.06):
    """Three tissues under a bias field, and their true labels."""
    radius, x = radii(shape)
    truth = (radius < 0.9).astype(np.uint8) + (radius < 0.72) + (radius < 0.45)
    values = np.take(LEVELS[weighting], truth) * np.exp(0.3 * x) + np.random.default_rng(0).normal(0, noise, shape)
    return values.astype(np.float32), truth


def head(shape):
    """A brain inside a dark skull and a bright scalp, in noisy air."""
    radius, _ = radii(shape)
    layers = np.digitize(radius, [0.1, 0.5, 0.72, 0.82, 0.92])
    values = np.take([25, 110, 80, 10, 160, 0], layers) + np.random.default_rng(0).normal(0, 3, shape)
    return np.abs(values), np.take([1, 3, 2, 0, 0, 0], layers)


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def test_the_prior_and_the_bias_field_each_help():
    values, truth = rings()
    models = (
        TissueModel(values, truth > 0, (1, 1), (0.15, 0.5, 0.35), beta, correct_bias)
        for beta, correct_bias in ((0, False), (BETA, False), (BETA, True))
    )
    plain, smoothed, whole = ((model.labels((1, 2, 3)) == truth)[truth > 0].mean() for model in models)
    assert plain < smoothed < whole
    assert whole >= 0.99


@pytest.mark.parametrize("weighting", LEVELS)
@pytest.mark.parametrize("shape", [(97, 110), (41, 50, 37)])
def test_labels_mean_the_same_whatever_the_weighting(shape, weighting):
    values, truth = rings(shape, weighting, noise=0.03)
    labels = segment(values, weighting=weighting, mask=truth)
    assert labels.dtype == np.uint8
    assert ((labels == 0) == (truth == 0)).all()
    assert (labels == truth)[truth > 0].mean() > 0.97


def test_probabilities_sum_to_one_and_agree_with_the_labels():
    values, truth = rings((40, 44, 36), "t2")
    image = medmeld.Image(np.asfortranarray(values), np.diag([2.0, 2, 3, 1]), "MR")
    labels, *maps = segment_tissues(image, weighting="t2", mask=truth)
    assert all(found.shares_grid(image) for found in (labels, *maps))
    shares = np.stack([found.data for found in maps])
    np.testing.assert_allclose(shares.sum(0), truth > 0, atol=1e-5)
    assert (shares.argmax(0) + 1 == labels.data)[truth > 0].mean() > 0.999


def test_a_sweep_never_raises_the_energy():
    random = np.random.default_rng(1)
    values = random.random((9, 12, 11), np.float32)
    labels = np.pad(random.integers(0, 4, (7, 10, 9), np.uint8), 1)
    classes = np.array([[0.2, 9, 0.1], [0.5, 14, 0], [0.8, 7, 0.3]], np.float32)
    links = np.array([0.2, 0.5, 0.4], np.float32)

    def energy():
        mean, precision, offset = classes[labels[labels > 0] - 1].T
        total = ((values[labels > 0] - mean) ** 2 * precision + offset).sum()
        for axis, link in enumerate(links):
            next_to = np.roll(labels, 1, axis)
            total += link * ((labels > 0) & (next_to > 0) & (labels != next_to)).sum()
        return total

    energies = [energy()]
    for turn in range(6):
        kernels.sweep(1, 8, values, labels, classes, links, turn % 2)
        energies.append(energy())
    assert energies[1] < energies[0]
    assert (np.diff(energies) <= 1e-3).all()


@pytest.mark.parametrize("shape", [(140, 120), (64, 70, 60), (140, 120, 1)])
def test_the_skull_is_stripped(shape):
    values, truth = (array.reshape(shape) for array in head([length for length in shape if length > 1]))
    labels = segment(values)
    assert dice(labels > 0, truth > 0) > 0.96
    assert dice(labels == 3, truth == 3) > 0.95


def test_a_stripped_brain_keeps_its_outline():
    values, truth = head((140, 120))
    assert ((segment(values * (truth > 0)) > 0) == (truth > 0)).all()


def test_scale_sign_layout_and_threads_change_nothing():
    values, _ = head((110, 100, 104))
    before = values.copy()
    labels = segment(values)
    assert (values == before).all()
    with thread_limit(1):
        assert (segment(values) == labels).all()
    for variant in (values * 1e-4, np.asfortranarray(values), (values - values.mean()) / values.std()):
        assert (segment(variant) == labels).mean() > 0.995


@pytest.mark.parametrize("values", [np.zeros((40, 40)), np.ones((9, 9, 9)), np.full((30, 30), np.nan), np.eye(2)])
def test_no_brain_gives_background_and_a_warning(values):
    with pytest.warns(UserWarning, match="no brain"):
        assert not segment(values).any()


def test_wrong_requests_are_refused():
    values, truth = rings()
    with pytest.raises(medmeld.MedmeldError, match="Use t1, t2, flair"):
        segment(values, weighting="dwi")
    with pytest.raises(medmeld.MedmeldError, match="not on the grid"):
        segment(values, mask=truth[1:])
    with pytest.raises(medmeld.MedmeldError, match="need an MRI"):
        segment(medmeld.Image(values, modality="CT"))


@pytest.mark.parametrize(("shape", "suffix", "beside"), [((48, 50, 44), "nii.gz", "nii.gz"), ((90, 80), "png", "tif")])
def test_the_command_writes_labels_and_probabilities(command, tmp_path, shape, suffix, beside):
    source, output = tmp_path / f"t1.{suffix}", tmp_path / f"labels.{suffix}"
    medmeld.save(head(shape)[0].astype(np.uint8), source)
    assert command("segment", source, "-o", output).status == 0
    mri, labels = medmeld.load(source), medmeld.load(output)
    assert labels.shares_grid(mri)
    assert (labels.data == segment(mri).data).all()
    white = medmeld.load(tmp_path / f"labels.white-matter.{beside}").data
    assert white.max() <= 1
    assert dice(white > 0.5, labels.data == 3) > 0.99
    if labels.is_volume:
        assert medmeld.load_regions(output).names == ["CSF", "grey matter", "white matter"]
    assert "already exists" in command("segment", source, "-o", output).err
    assert "replace the input" in command("segment", source, "-o", source, "--overwrite").err


def test_dice_on_the_template(shared):
    mri, truth = (medmeld.load(shared / f"data/volumes/tissue-mni152/{name}.nii.gz") for name in ("t1", "labels"))
    labels = segment(mri).data
    assert ((labels > 0) == (truth.data > 0)).all()
    assert dice(labels == 2, truth.data == 2) > 0.9
    assert dice(labels == 3, truth.data == 3) > 0.9


def test_a_real_head_gives_one_brain_of_a_human_size(shared):
    mri = medmeld.load(shared / "data/volumes/head-t1-pd/t1.nii.gz")
    labels = segment(mri).data
    _, _, grey, white = np.bincount(labels.ravel()) * np.prod(mri.spacing) / 1000
    assert 1100 < grey + white < 1500
    assert 1.1 < grey / white < 1.8
    assert np.bincount(ndimage.label(labels > 0)[0].ravel())[1:].max() > 0.999 * (labels > 0).sum()
