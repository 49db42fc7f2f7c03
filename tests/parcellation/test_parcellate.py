import csv
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import medmeld
from medmeld.parcellation import atlas
from medmeld.regions import freesurfer


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def centre(labels, label):
    return labels.geometry.to_world(np.argwhere(labels.data == label).mean(axis=0))


def mean_dice(labels, head):
    scores = []
    for number, name in enumerate(head.structures, 1):
        parts = freesurfer.COMPOSITES.get(name) or freesurfer.both(name)
        scores += [dice(np.isin(labels, parts[side::2]), head.truth == number + 20 * side) for side in (0, 1)]
    return np.mean(scores)


def test_a_real_head_is_labelled_as_another_program_labels_it(head, parcellation):
    labels = parcellation.labels
    assert labels.shares_grid(head.t1) and labels.is_labels
    assert mean_dice(labels.data, head) >= 0.77
    gyri = set(freesurfer.CORTEX) - set(freesurfer.both("corpuscallosum"))
    assert gyri | {freesurfer.PONS, freesurfer.VERMIS} <= set(np.unique(labels.data).tolist())


def test_left_is_left_in_any_order_of_axes_for_a_small_stripped_head_that_lies_askew(head):
    move = np.eye(4)
    move[:3] = np.c_[0.8 * Rotation.from_rotvec([20, -10, 15], degrees=True).as_matrix(), [90, -40, 300]]
    stripped = nibabel.Nifti1Image(head.t1.data * (head.truth > 0), move @ head.t1.affine)
    labels = medmeld.parcellate(stripped.as_reoriented([[2, -1], [0, 1], [1, 1]]))
    assert centre(labels, 53)[0] > centre(labels, 17)[0] + 30
    assert mean_dice(medmeld.resample(labels, stripped).data, head) >= 0.75


def test_names_are_those_of_the_table_that_comes_with_the_atlas():
    with atlas._shipped("atlases/labels_desikan_killiany.csv").open() as file:
        theirs = {int(row["index"]): row["name"].removesuffix("-Proper") for row in csv.DictReader(file)}
    del theirs[0]
    assert theirs.items() <= freesurfer.NAMES.items()


def test_in_standard_space_the_nuclei_lie_where_another_atlas_has_them(head, parcellation, shared):
    standard = parcellation.in_standard_space(medmeld.Image(head.truth, head.t1.affine, "SEG"))
    cerebra = medmeld.load(shared / "data/volumes/cerebra/labels.nii.gz")
    assert standard.shares_grid(parcellation.template)
    for name in ("Putamen", "Thalamus"):
        for side, label in enumerate(freesurfer.both(name)):
            ours = centre(standard, 1 + head.structures.index(name) + 20 * side)
            assert np.linalg.norm(ours - centre(cerebra, label)) < max(head.t1.spacing)


def test_an_own_atlas_without_white_matter_is_redrawn(head, shared):
    folder = shared / "data/volumes/cerebra"
    labels = medmeld.parcellate(head.t1, template=folder / "t1.nii.gz", atlas=folder / "labels.nii.gz")
    assert mean_dice(labels.data, head) >= 0.77
    assert dice(np.isin(labels.data, (2, 41)), head.truth == 13) > 0.75


def test_masks_in_mni_space_are_carried_over(head, parcellation):
    template = parcellation.template
    voxels = np.moveaxis(np.indices(template.shape, np.int16), 0, -1) - template.geometry.to_voxels([-26, 2, 0]).round()
    ball = medmeld.Image(np.uint8(7) * (np.square(voxels).sum(axis=-1) < 4**2), template.affine, "SEG")
    labels = medmeld.parcellate(head.t1, atlas=ball).data
    assert np.unique(labels).tolist() == [0, 7]
    assert np.mean(head.truth[labels == 7] == 1 + head.structures.index("Putamen")) > 0.8
    with pytest.raises(medmeld.MedmeldError, match="outside the template's brain"):
        medmeld.parcellate(head.t1, atlas=replace(ball, affine=ball.affine + 500 * np.eye(4, k=3)))


@pytest.mark.parametrize("scan", ["tumours/STS_003/mri.nii.gz", "volumes/head-ct-mri/t2.nii.gz"])
def test_what_is_no_t1_of_a_brain_is_refused(shared, scan):
    with pytest.raises(medmeld.RegistrationError, match=r"does not fit.*Give a T1"):
        medmeld.parcellate(shared / "data" / scan)


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (np.ones((40, 40, 40)), "where left is"),
        (medmeld.Image(np.ones((40, 40))), "Only a volume"),
        (medmeld.Image(np.ones((40, 40, 40)), np.eye(4), "PET"), "modality is PT"),
        (medmeld.Image(np.zeros((40, 40, 40)), np.eye(4)), "blank"),
    ],
)
def test_other_input_gets_its_cause(scan, cause):
    with pytest.raises(medmeld.MedmeldError, match=cause):
        medmeld.parcellate(scan)


def test_a_missing_extra_is_named(monkeypatch, head):
    monkeypatch.setattr(atlas, "find_spec", lambda name: None)
    with pytest.raises(medmeld.MedmeldError, match=r'pip install "\.\[brain\]"'):
        medmeld.parcellate(head.t1, atlas=medmeld.Image(head.truth, head.t1.affine))
