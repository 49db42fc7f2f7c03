import tracemalloc

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from medmeld import Image, MedmeldError, load, load_regions, measure, resample, save, save_regions
from medmeld.regions.region import Region, Regions
from tests.regions.drawing import AFFINE, block, scan, structure_set

LABELS = np.zeros(scan().shape, np.int32)
LABELS[2:9, 2:9, 1:4], LABELS[20:30, 5:9, 3:9] = 17, 600_000_000


def nifti(path, data=LABELS, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(data, affine).to_filename(path)
    return path


@pytest.mark.parametrize(
    "table",
    [
        b"index\tname\tcolor\n0\tbackground\t#000\n17\tHippocampus, left\t#f00\n5\tabsent\t#0f0\n",
        b'\xef\xbb\xbfMy atlas\r\n\r\nName;Index\r\n"Hippocampus, left";17,0\r\n;\r\n',
        "INDEX\tNAME\n17\tHippocampus, left\n".encode("utf-16"),
    ],
)
def test_a_table_beside_the_volume_names_its_labels(tmp_path, table):
    (tmp_path / "a.tsv").write_bytes(table)
    found = load_regions(nifti(tmp_path / "a.nii.gz")).masks(scan())
    assert list(found) == ["Hippocampus, left", "600000000"]
    assert np.array_equal(found["Hippocampus, left"], LABELS == 17) and found["600000000"].sum() == 240


def test_a_table_at_the_root_of_a_dataset_is_inherited(tmp_path):
    path = nifti(tmp_path / "sub-1/anat/sub-1_desc-aseg_dseg.nii.gz")
    (tmp_path / "desc-aseg_dseg.tsv").write_text("index\tname\n17\tright\n")
    (tmp_path / "desc-other_dseg.tsv").write_text("index\tname\n17\twrong\n")
    assert load_regions(path).names[0] == "right"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id\tname\n17\ta", "no column called index"),
        ("index\tname\nx\ta", "line 2"),
        ("index,name\n1,a\n1,b", "second"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, table, cause):
    (tmp_path / "a.tsv").write_text(table)
    with pytest.raises(MedmeldError, match=f"a.tsv.*{cause}"):
        load_regions(nifti(tmp_path / "a.nii"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.random.default_rng(0).integers(0, 900, LABELS.shape, np.int16), "not a label volume"),
        ((LABELS > 0) * np.float32(0.7), "needs a threshold"),
        (np.zeros_like(LABELS), "every voxel is 0"),
    ],
)
def test_what_is_no_label_volume_is_refused(tmp_path, data, cause):
    with pytest.raises(MedmeldError, match=cause):
        load_regions(nifti(tmp_path / "a.nii", data))


def test_a_sheared_grid_does_not_mix_labels(tmp_path):
    sheared = AFFINE + np.eye(4, k=1) * (0, 0, 0.7, 0)
    assert load_regions(nifti(tmp_path / "a.nii", LABELS.clip(0, 99), sheared)).names == ["17", "99"]


@pytest.mark.parametrize("is_old", [False, True])
def test_slicers_layers_may_overlap(tmp_path, is_old):
    layers = np.stack([LABELS == 17, LABELS > 0]).astype(np.uint8)
    header = {"space": "left-posterior-superior", "kinds": ["list", "domain", "domain", "domain"]}
    header |= {"space directions": np.vstack([np.full(3, np.nan), np.diag([1.0, 1, 2])]), "space origin": np.zeros(3)}
    for layer, name in enumerate(("core", "whole")):
        header |= {f"Segment{layer}_Name": name, f"Segment{layer}_Color": "1 0.5 0"}
        header |= {} if is_old else {f"Segment{layer}_Layer": layer, f"Segment{layer}_LabelValue": 1}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), layers, header)
    regions = load_regions(tmp_path / "a.seg.nrrd")
    assert regions.names == ["core", "whole"] and regions.colours[0] == (255, 128, 0)
    assert np.array_equal(list(regions.masks(scan()).values()), layers)


def test_saved_regions_keep_their_names_their_labels_and_their_overlap(tmp_path):
    drawn = load_regions(structure_set(tmp_path / "rs", {"Läsion": block(2, 9, (2, 4, 6)), "a:=b": block(5, 20, (4,))}))
    save_regions(drawn, tmp_path / "a.seg.nrrd", scan())
    np.testing.assert_equal(load_regions(tmp_path / "a.seg.nrrd").masks(scan()), drawn.masks(scan()))
    theirs = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.seg.nrrd"))
    assert np.array_equal(theirs[..., 1].T == 2, drawn.masks(scan())["a:=b"])
    with pytest.raises(MedmeldError, match="overlap"):
        save_regions(drawn, tmp_path / "a.nii", scan())

    save(Image(LABELS, AFFINE), tmp_path / "b.nii")
    save_regions(load_regions(tmp_path / "b.nii"), tmp_path / "c.nii", scan())
    assert np.array_equal(load(tmp_path / "c.nii").data, LABELS)
    assert (tmp_path / "c.tsv").read_text().splitlines()[:2] == ["index\tname", "17\t17"]


def test_a_name_is_found_however_its_accents_and_spaces_are_stored():
    regions = Regions((Region("Pre\u0301cuneus\u00a0left", None), Region("other", None)))
    assert regions.index("pr\u00e9cuneus left") == 0


def thin_lesions():
    """Sixty, each a line of voxels in one slice."""
    labels = np.zeros(LABELS.shape, np.int16)
    for label in range(60):
        labels[3 + 9 * (label % 4) :, 3 + 2 * (label // 4), 2 + label % 8][:5] = label + 1
    return labels


def parcels():
    return np.random.default_rng(0).permutation(300).reshape(10, 10, 3).repeat(4, 0).repeat(4, 1).repeat(4, 2)


@pytest.mark.parametrize(
    ("labels", "stored_as"),
    [
        (thin_lesions(), "i2"),
        (thin_lesions().astype(np.float32), "f4"),
        (parcels().astype(np.int16) - 150, "i2"),
        (parcels() * 40.0, "i2"),
        (np.float64(LABELS.clip(0, 23)), "u1"),
    ],
    ids=["thin", "float", "negative", "slope", "coarse slope"],
)
def test_labels_stay_labels_in_python_and_in_the_command(command, tmp_path, labels, stored_as):
    nibabel.Nifti1Image(labels, AFFINE, dtype=stored_as).to_filename(path := tmp_path / "t1_parts.nii")
    like = nifti(tmp_path / "like.nii", affine=AFFINE + np.eye(4, k=3) * 0.3)
    assert command("resample", path, "--like", like, "-o", tmp_path / "out.nii").status == 0
    for result in (load(tmp_path / "out.nii"), resample(path, like), resample(Image(labels, AFFINE), like)):
        assert np.array_equal(result.data, labels)
    rows = measure(scan(), path)
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    assert [(row["region"], round(row["volume_ml"] * 500)) for row in rows] == [
        (str(int(value)), count) for value, count in zip(values, counts, strict=True)
    ]


def test_what_may_be_labels_or_a_scan_is_asked_about_unless_its_file_says(tmp_path):
    doubled = np.random.default_rng(0).integers(1, 900, (20, 20, 6), np.int16).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    like = scan(affine=AFFINE + np.eye(4, k=3) * 0.3)
    with pytest.raises(MedmeldError, match="--labels or --no-labels"):
        resample(nifti(tmp_path / "a.nii", doubled), like)
    stated = nibabel.Nifti1Image(doubled, AFFINE)
    stated.header.set_intent("label")
    for labels in (stated, nifti(tmp_path / "sub-1_dseg.nii", doubled)):
        assert np.array_equal(resample(labels, like).data, doubled)


@pytest.mark.parametrize("table", ["", "index\tname\n1\tliver\n2\tnode\n"])
def test_a_region_that_a_coarse_grid_loses_is_named(command, tmp_path, table):
    labels = (LABELS == 17).astype(np.uint8)
    labels[21, 21, 5] = 2
    if table:
        (tmp_path / "a.tsv").write_text(table)
    like = nifti(tmp_path / "pet.nii", np.ones((9, 9, 6), np.float32), AFFINE * (5, 5, 2, 1))
    outcome = command("resample", nifti(tmp_path / "a.nii", labels), "--like", like, "-o", tmp_path / "out.nii")
    assert outcome.status == 0 and f"lost on it: {'node' if table else 2}." in outcome.err


def test_an_atlas_shares_one_table_between_its_resolutions(tmp_path):
    path = nifti(tmp_path / "tpl-X/anat/tpl-X_atlas-Y_res-01_dseg.nii")
    (tmp_path / "tpl-X/anat/tpl-X_atlas-Y_dseg.tsv").write_text("color\tindex\tname\n#ff0000\t17\tright\n")
    (tmp_path / "tpl-X/anat/tpl-X_atlas-Z_dseg.tsv").write_text("index\tname\n17\twrong\n")
    assert load_regions(path).names[0] == "right"


def test_scattered_labels_give_the_same_numbers_in_memory_that_follows_the_voxels(tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(1, 401, (16, 16, 8), np.int16).repeat(4, 0).repeat(4, 1).repeat(4, 2)
    pet = scan(random.random((50, 70, 40), np.float32), affine=AFFINE + np.eye(4, k=3) * 0.3)
    measure(pet, Image(labels == 1, AFFINE))
    tracemalloc.start()
    rows = measure(pet, Image(labels, AFFINE))
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # A mask for each would take 400 bytes a voxel.
    assert most < 100 * labels.size
    for row in rows[::80]:
        (alone,) = measure(pet, Image(labels == int(row["region"]), AFFINE))
        for key in ("volume_ml", "mean", "max", "peak", "max_r_mm", "max_a_mm", "max_s_mm"):
            assert row[key] == pytest.approx(alone[key], rel=1e-5)
        assert row["coverage"] == pytest.approx(np.mean(np.nonzero(labels == int(row["region"]))[0] < 50))
    save_regions(rows.regions, tmp_path / "a.nii", scan(labels))
    assert np.array_equal(load(tmp_path / "a.nii").data, labels)


def test_a_mask_with_its_scans_header_is_still_a_mask(tmp_path):
    save(scan(), tmp_path / "pet.nii")
    header = nibabel.load(tmp_path / "pet.nii").header
    nibabel.Nifti1Image(np.float32(LABELS == 17), AFFINE, header).to_filename(tmp_path / "pet_mask.nii")
    moved = resample(tmp_path / "pet_mask.nii", scan(affine=AFFINE + np.eye(4, k=3) * 0.3))
    assert np.array_equal(moved.data, LABELS == 17)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("dtype", "start", "step"), [("f4", 0, 1), ("i2", -8, 2), ("f8", 100, -3)])
def test_a_map_of_coordinates_is_interpolated(axis, dtype, start, step):
    ramp, affine = (start + step * np.indices(LABELS.shape)[axis]).astype(dtype), AFFINE.copy()
    affine[:3, 3] = AFFINE[:3, :3] @ np.full(3, 0.3)
    moved = resample(Image(ramp, AFFINE), scan(affine=affine))
    assert moved.data[:-1, :-1, :-1] == pytest.approx(ramp[:-1, :-1, :-1] + 0.3 * step, abs=1e-3)


def test_a_name_that_is_guarded_against_spreadsheets_comes_back_as_it_was(tmp_path):
    labels = Image(np.where(LABELS == 17, -3, 0).astype(np.int16), AFFINE, "SEG")
    save_regions(labels, tmp_path / "a.nii", labels)
    assert "'-3" in (tmp_path / "a.tsv").read_text()
    assert load_regions(tmp_path / "a.nii").names == ["-3"]
