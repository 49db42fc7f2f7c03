"""Moving a scan by hand in the page, and giving the result to the command."""

import shlex

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import medmeld
from medmeld import Image
from medmeld.core.geometry import pose_matrix
from medmeld.io.transforms import transform_from
from medmeld.space.transforms import Affine, DisplacementField, node_positions
from tests.report.scenes import (
    colour_at,
    drag,
    enter,
    hot_spot_on_screen,
    pixels,
    pixels_per_mm,
    reading,
    saved,
    scans,
    touch,
)

pytestmark = pytest.mark.filterwarnings("ignore:The slices have too few", "ignore:Doubtful")


def numbers(tab):
    return [float(box.input_value()) for box in tab.locator("#nudge input").all()]


def test_drags_and_keys_move_the_scan_as_far_as_the_numbers_say_and_it_can_be_put_back(tab):
    tab.keyboard.press("u")
    assert tab.inner_text("#showing").startswith("Overlay")
    tab.keyboard.press("3")
    scale, spot, before = pixels_per_mm(tab), hot_spot_on_screen(tab, "axial"), pixels(tab, "axial")
    drag(tab, "axial", (0, 0), (8 * scale, 4 * scale))
    for key in ("ArrowRight", "ArrowRight", "Shift+ArrowUp"):
        tab.keyboard.press(key)
    assert numbers(tab) == pytest.approx([-10, -3.9, 0, 0, 0, 0], abs=0.02)
    assert (hot_spot_on_screen(tab, "axial") - spot) / scale == pytest.approx((10, 3.9), abs=0.5)
    assert (tab.inner_text("#showing"), tab.is_disabled("[data-mode=fused]")) == ("nudged PET", True)

    # The spot is brought under the crosshair, and stays there as the scan turns clockwise about it.
    tab.keyboard.press("n")
    tab.keyboard.down("Shift")
    centre = hot_spot_on_screen(tab, "axial")
    drag(tab, "axial", centre + np.array([80, 0]), centre + np.array([80, 80]))
    tab.keyboard.up("Shift")
    tab.keyboard.press("]")
    tab.mouse.move(0, 0)
    assert (numbers(tab)[5], reading(tab)[1]) == (pytest.approx(46, abs=1), "41.37 SUV")
    tab.get_by_role("button", name="Put back").click()
    assert numbers(tab) == [0] * 6 and (pixels(tab, "axial") == before).all()


def test_a_finger_shifts_and_turns(visit, usual_report):
    phone = visit(usual_report, 390, 760, is_phone=True)
    phone.get_by_role("button", name="Nudge", exact=True).tap()
    touch(phone, "axial", ((0, 0), (0, -20 * pixels_per_mm(phone))))
    assert numbers(phone) == pytest.approx([0, 20, 0, 0, 0, 0], abs=0.5)
    phone.get_by_role("button", name="Turn", exact=True).tap()
    touch(phone, "axial", ((30, 0), (30, 40)))
    assert numbers(phone)[5] > 5


def bent(ct):
    return DisplacementField(3 * np.sin(node_positions(ct.geometry)[..., ::-1] / 25), ct.geometry)


@pytest.mark.parametrize(("modality", "is_bent"), [("PT", False), ("PT", True), ("MR", True)])
def test_the_saved_transform_gives_what_the_page_showed(
    report, visit, command, tmp_path, monkeypatch, modality, is_bent
):
    """The scan's values rise by 1 for each tenth of a millimetre along each axis, so by 1.7 along their slant."""
    monkeypatch.chdir(tmp_path)
    ct, _ = scans()
    pose = pose_matrix(Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix(), np.zeros(3), np.array([300, -20, 50]))
    grid = Image(np.zeros((50, 50, 50)), pose @ pose_matrix(np.eye(3) * 4, np.full(3, 24.5), np.zeros(3))).geometry
    ramp = 2000 + (node_positions(grid) - grid.centre) @ [10, 10, 10]
    other = Image(ramp.astype(np.float32), grid.affine, modality, "SUV" * (modality == "PT"))
    start = bent(ct).then(pose) if is_bent else Affine(pose)
    tab = visit(report(ct, other, transform=start, other_window=(0, 4000)))
    tab.keyboard.press("u")
    for view in ("axial", "coronal", "sagittal"):
        drag(tab, view, (0, 0), (9, -5))
        tab.keyboard.press("[")
    enter(tab, "Turn about the front", 4)
    file = saved(tab, "Save transform", tmp_path)

    # The page's numbers: a turn about the middle of the body, about each axis in turn, and then a shift.
    tab.get_by_role("button", name="Centre").click()
    middle = np.array(tab.inner_text("#position").removesuffix(" mm").split(", "), float)
    turn = Rotation.from_euler("xyz", numbers(tab)[3:], degrees=True).as_matrix()
    moved = Affine(pose_matrix(turn, middle, middle + numbers(tab)[:3])).inverse().then(start)
    points = ct.geometry.lattice(5)
    assert np.abs(transform_from(file, ct, other).map_points(points) - moved.map_points(points)).max() < 0.02
    in_itk = sitk.ReadTransform(file).TransformPoint(middle * [-1, -1, 1])
    assert in_itk == pytest.approx(moved.map_points(middle) * [-1, -1, 1], abs=0.02)

    words = shlex.split(tab.text_content("#nudge .command"))[1:]
    medmeld.save(ct, f"{words[1]}.nii")
    medmeld.save(other, f"{words[2]}.nii")
    done = command("fuse", f"{words[1]}.nii", f"{words[2]}.nii", *words[3:], "--method", "blend")
    assert done.status == 0, done.err
    # The registered scan's own file is rounded by more than a tenth of a millimetre of this slope.
    registered = medmeld.resample(other, ct, "aligned.tfm").data
    # A threshold in the overlay shows where the drawn values pass it, which the readout of a tracer would not.
    tab.keyboard.press("c")
    tab.get_by_label("Opacity").fill("1")
    for voxel in np.random.default_rng(0).integers([12, 12, 6], [28, 38, 14], (3, 3)):
        for view, index in zip(("Sagittal", "Coronal", "Axial"), voxel, strict=True):
            tab.get_by_label(f"{view} slice").fill(str(index + 1))
        if modality == "MR":
            assert float(reading(tab)[1]) == pytest.approx(registered[*voxel], abs=1.7)
            continue
        covered = []
        for change in (-1.7, 1.7):
            enter(tab, "Threshold", round(float(registered[*voxel]) + change, 2))
            covered.append(np.ptp(colour_at(tab, "axial", -ct.geometry.to_world(voxel)[:2])))
        assert covered[0] - covered[1] > 60
