from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from medmeld import Image, MedmeldError, load_regions, save
from medmeld.core.geometry import Geometry, pose_matrix
from medmeld.regions.placement import drawn_on
from medmeld.regions.reading import as_regions
from medmeld.space.itk import save_transform
from medmeld.space.transforms import Affine, DisplacementField, node_positions
from tests.regions.drawing import AFFINE, block, dice, scan, structure_set

OTHER = Image(np.ones((50, 44, 30)), np.array([[1.1, 0, 0, 60], [0, 0.9, 0, -41.2], [0, 0, 1.3, -9], [0, 0, 0, 1]]))
TURN = Affine(pose_matrix(Rotation.from_rotvec([0.1, 0.2, 0.5]).as_matrix(), OTHER.geometry.centre, (-20, -20, 11)))
NODES = Geometry((16, 16, 16), OTHER.geometry.reduced(np.full(3, 4)).cropped(np.full(3, -1), (1, 1, 1)).affine)
BEND = DisplacementField(2.5 * np.sin(node_positions(NODES)[..., ::-1] / 9), NODES).then(TURN)


@pytest.fixture
def drawn(tmp_path):
    return load_regions(
        structure_set(tmp_path / "rs", {"a": [*block(8, 30, range(4, 20, 2)), *block(15, 22, (8, 10))]})
    )


@pytest.mark.parametrize("transform", [TURN, BEND], ids=["rigid", "deformable"])
def test_regions_travel_as_simpleitk_moves_their_mask_and_come_back(tmp_path, drawn, transform):
    mask = drawn.masks(scan())["a"]
    save(Image(mask, AFFINE), tmp_path / "mask.nii")
    save(OTHER, tmp_path / "other.nii")
    save_transform(transform, tmp_path / "t.tfm")
    images = [sitk.ReadImage(tmp_path / name) for name in ("mask.nii", "other.nii")]
    theirs = sitk.Resample(*images, sitk.ReadTransform(tmp_path / "t.tfm"), sitk.sitkNearestNeighbor)
    for regions in (drawn, load_regions(tmp_path / "mask.nii")):
        there = regions.moved(tmp_path / "t.tfm", OTHER)
        assert dice(*there.masks(OTHER).values(), sitk.GetArrayFromImage(theirs).T > 0) > 0.999
        assert np.array_equal(*there.moved(transform, scan(), inverse=True).masks(scan()).values(), mask)


def apart(first, second):
    return 9.0


def test_the_scan_that_regions_were_drawn_on_is_told_by_frame_or_grid_or_asked_for(drawn):
    elsewhere = replace(scan(), header={"FrameOfReferenceUID": "9.9"})
    shifted = Image(scan().data, AFFINE + np.eye(4, k=3) * 0.3 + np.eye(4, k=1) * (0, 0, 0, 0.7))
    labels = as_regions(Image(drawn.masks(scan())["a"], AFFINE))
    assert drawn_on(drawn, {"anatomical": elsewhere, "other": scan()}, apart) == "other"
    assert drawn_on(labels, {"anatomical": shifted, "other": scan()}, apart) == "other"
    assert drawn_on(labels, {"anatomical": OTHER, "other": shifted}, apart) == "other"
    assert drawn_on(labels, {"anatomical": shifted, "other": shifted}, lambda *_: 0.1) == "anatomical"
    for both in (shifted, scan()):
        with pytest.raises(MedmeldError, match="--regions-on anatomical or other"):
            drawn_on(labels, {"anatomical": both, "other": both}, apart)
    with pytest.raises(MedmeldError, match="none of the scans"):
        drawn_on(drawn, {"anatomical": elsewhere, "other": elsewhere}, apart)
