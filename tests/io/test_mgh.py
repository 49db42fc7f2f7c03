import gzip

import nibabel as nib
import numpy as np
import pytest

import medmeld
from medmeld.phantom import make_phantom

AFFINE = np.array([[-1.5, 0, 0, 10], [0, 0, 3, -20], [0, -2, 0, 30], [0, 0, 0, 1]])
VALUES = np.random.default_rng(0).integers(1, 100, (6, 5, 4, 2))


def mgh(path, data=VALUES[..., 0], dtype=np.int16, affine=AFFINE):
    nib.save(nib.MGHImage(data.astype(dtype), affine), path)
    return path


def patched(path, offset, replacement):
    content = path.read_bytes()
    path.write_bytes(content[:offset] + replacement + content[offset + len(replacement) :])
    return path


@pytest.mark.parametrize("suffix", [".mgz", ".mgh"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.float32])
def test_values_and_positions_are_those_that_nibabel_wrote(tmp_path, suffix, dtype):
    path = mgh(tmp_path / f"orig{suffix}", VALUES, dtype)
    scan = medmeld.load(path, frame=1)
    assert (scan.modality, scan.data.dtype) == ("MR", dtype)
    np.testing.assert_array_equal(scan.data, VALUES[..., 1])
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-5)


def test_labels_with_an_intent_in_their_version_are_read_also_from_their_folder(tmp_path):
    labels = np.zeros((8, 8, 8))
    labels[:4], labels[6:] = 1008, 17
    path = patched(mgh(tmp_path / "aseg.mgh", labels, np.float32), 0, (257).to_bytes(4))
    for source in (path, tmp_path):
        assert medmeld.load_regions(source).labels == [17, 1008]


def test_freesurfers_own_labels_and_nibabels_image_of_them(shared):
    path = shared / "data/brains/ecog/aparc.DKTatlas+aseg.mgz"
    theirs = nib.load(path)
    values = np.asarray(theirs.dataobj)
    for ours in (medmeld.load(path), medmeld.load(theirs)):
        assert np.array_equal(ours.data, values)
        np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-4)
    assert medmeld.load_regions(path).labels == np.unique(values.T)[1:].tolist()


def test_the_command_fuses_and_measures_on_freesurfers_files(tmp_path, command):
    head = make_phantom(3.0)
    t1 = mgh(tmp_path / "orig.mgz", head.mri.data, affine=head.mri.affine)
    labels = mgh(tmp_path / "aseg.mgz", head.labels, np.int32, head.mri.affine)
    medmeld.save(head.pet, tmp_path / "pet.nii")
    assert command("fuse", t1, tmp_path / "pet.nii", "--regions", labels, "-o", tmp_path / "fused.nii").status == 0
    assert len((tmp_path / "fused.measurements.csv").read_text().splitlines()) == len(np.unique(head.labels))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: patched(mgh(path), 28, b"\0\0"), "no orientation"),
        (lambda path: mgh(path, np.ones((50, 1, 1))), "on a surface"),
        (lambda path: patched(mgh(path), 20, (99).to_bytes(4)), "damaged"),
        (lambda path: patched(mgh(path), 4, (2**30).to_bytes(4)), "voxels"),
        (lambda path: path.write_bytes(mgh(path).read_bytes()[:300]), "cut short"),
        (lambda path: path.write_bytes(gzip.compress(b"no image")), "no MGH header"),
    ],
)
def test_a_file_that_is_no_sound_volume_is_refused_by_name(tmp_path, make, words):
    make(tmp_path / "a.mgh")
    with pytest.raises(medmeld.MedmeldError, match=rf"a\.mgh.*{words}"):
        medmeld.load(tmp_path / "a.mgh")
