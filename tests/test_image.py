import inspect
import subprocess
import sys

import numpy as np
import pytest

import medmeld
from medmeld import Image, MedmeldError
from medmeld.core.image import from_array, is_same_patient, require_same_patient


@pytest.mark.parametrize(
    ("shape", "is_volume", "is_colour"),
    [((4, 5), False, False), ((4, 5, 3), False, True), ((4, 5, 6), True, False), ((4, 5, 6, 3), True, True)],
)
def test_an_array_is_told_by_its_shape(shape, is_volume, is_colour):
    image = from_array(np.zeros(shape))
    assert (image.is_volume, image.is_colour) == (is_volume, is_colour)


def test_three_slices_with_an_affine_are_a_grey_volume():
    image = Image(np.zeros((4, 5, 3)), np.diag([1, -2, 3, 1]))
    assert (image.is_volume, image.is_colour, image.spacing) == (True, False, (1, 2, 3))


@pytest.mark.parametrize(
    "data", [np.zeros(5), np.zeros((0, 4)), np.zeros((4, 4, 4, 4)), np.zeros((4, 4), complex), "a", [[1, 2], [3]]]
)
def test_what_is_not_an_image_is_refused(data):
    with pytest.raises(MedmeldError, match="image"):
        from_array(data)


def test_a_flat_affine_is_refused():
    with pytest.raises(MedmeldError, match="invertible"):
        Image(np.zeros((4, 4, 4)), np.diag([1, 1, 0, 1]))


@pytest.mark.parametrize(("typed", "code"), [("pet", "PT"), ("SPECT", "NM"), ("mri", "MR"), ("ct", "CT")])
def test_everyday_modality_names_become_codes(typed, code):
    assert Image(np.zeros((2, 2)), modality=typed).modality == code


def test_a_small_spacing_error_counts_at_the_far_corner():
    data = np.zeros((200, 2, 2))
    assert Image(data, np.eye(4)).shares_grid(Image(data, np.diag([1 + 1e-6, 1, 1, 1])))
    assert not Image(data, np.eye(4)).shares_grid(Image(data, np.diag([1.001, 1, 1, 1])))


def test_only_two_different_ids_are_different_patients():
    def scan(patient):
        return Image(np.zeros((2, 2)), header={"PatientID": patient})

    require_same_patient(scan("ab1 "), scan("AB1"))
    require_same_patient(scan(""), scan("AB1"))
    with pytest.raises(MedmeldError, match="different patient IDs") as refusal:
        medmeld.fuse(scan("AB1"), scan("AB2"))
    assert "AB1" not in str(refusal.value)


@pytest.mark.parametrize("code", ["import medmeld", "from medmeld.cli.app import main; main(['--help'])"])
def test_starting_imports_nothing_heavy(code):
    program = f"{code}\nimport sys; sys.exit(' '.join({{'numpy', 'numba', 'scipy', 'torch'}} & set(sys.modules)) or 0)"
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr


def test_every_public_name_resolves():
    assert all(getattr(medmeld, name) for name in medmeld.__all__)


def test_public_functions_spell_out_their_keywords():
    functions = filter(inspect.isfunction, (getattr(medmeld, name) for name in medmeld.__all__))
    assert not [function for function in functions if inspect.getfullargspec(function).varkw]


@pytest.mark.parametrize(
    ("changes", "is_same"),
    [
        ({"IssuerOfPatientID": "B"}, True),
        ({"PatientSex": "", "PatientBirthDate": "19990101"}, True),
        ({"PatientSex": "F", "PatientBirthDate": "19990101"}, False),
        ({"IssuerOfPatientID": "B", "PatientSex": "F"}, False),
    ],
)
def test_one_id_is_two_people_if_two_other_details_differ(changes, is_same):
    header = {"PatientID": "1234", "IssuerOfPatientID": "A", "PatientSex": "M", "PatientBirthDate": "19500101"}
    assert is_same_patient(header, header | changes) == is_same


@pytest.mark.parametrize("shape", [(3, 64, 64), (2, 64, 64), (4, 64, 48), (64, 64, 2), (64, 64, 4)])
def test_channels_are_not_taken_for_slices(shape):
    with pytest.raises(MedmeldError, match="channels or a thin volume"):
        from_array(np.random.default_rng(0).random(shape))
    assert Image(np.zeros(shape), np.eye(4)).shape == shape


@pytest.mark.parametrize("meaning", [{"modality": "PET"}, {"units": "SUV"}])
def test_three_time_frames_are_not_taken_for_colour(meaning):
    with pytest.raises(MedmeldError, match="If it is time"):
        Image(np.full((5, 5, 5, 3), 4, np.float32), np.eye(4), **meaning)
