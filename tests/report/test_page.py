"""What the report's file holds."""

import io
from base64 import b64decode
from dataclasses import replace

import numpy as np
import PIL.Image

import medmeld
from medmeld import Image
from medmeld.core.image import LABELS
from medmeld.display.pair import make_pair
from medmeld.phantom import make_phantom
from medmeld.regions.labels import from_labels
from medmeld.report.legend import fused_source
from medmeld.report.packing import pack


def test_a_256_cubed_pair_of_pure_noise_stays_under_25_mb(report):
    random = np.random.default_rng(0)
    mri, pet = (Image(random.random((256,) * 3, np.float32), np.eye(4), modality) for modality in ("MR", "PT"))
    pet.data[::60, 9, 9] = 10  # These spare the search for hot spots the flooding of every voxel.
    assert 8e6 < report(mri, pet).stat().st_size < 25e6


def test_outlines_count_towards_the_size_of_a_page(report, monkeypatch):
    random = np.random.default_rng(0)
    mri, ct = (Image(random.random((20,) * 3, np.float32), np.eye(4), modality) for modality in ("MR", "CT"))
    regions = from_labels(Image(random.integers(0, 4, mri.shape, np.uint8), mri.affine, LABELS), {})
    limit = report(mri, ct).stat().st_size + 10_000
    assert report(mri, ct, regions=regions).stat().st_size > limit
    monkeypatch.setattr("medmeld.report.page._PAGE_BYTES", limit)
    assert limit / 10 < report(mri, ct, regions=regions).stat().st_size < limit


def test_merging_keeps_a_one_voxel_hot_spot_bright_in_the_fused_picture():
    mri = Image(np.random.default_rng(0).uniform(0, 20, (48, 48, 48)), np.eye(4), "MR")
    uptake = np.zeros(mri.shape)
    uptake[20, 30, 10] = 9
    scans, windows = (mri, Image(uptake, mri.affine, "PT")), {"anatomical_window": (0, 100), "other_window": (0, 9)}
    pair, fused = make_pair(*scans, **windows), medmeld.fuse(*scans, "blend", **windows)
    plan, (slab,) = pack([pair.anatomical, pair.other], fused_source(pair, fused), None, budget=30_000)
    picture = np.asarray(PIL.Image.open(io.BytesIO(b64decode(slab["fused"])))).reshape(*plan.grid.shape, 3)
    assert plan.factors.prod() >= 8
    assert (picture[tuple([10, 20, 30] // plan.factors)] == fused.data[20, 30, 10]).all()


def test_nothing_of_the_patient_or_the_files_reaches_the_page(command, tmp_path):
    secrets = {
        "PatientName": "Quillfeather^Zebedee",
        "PatientID": "MRN-7741992",
        "PatientBirthDate": "19570314",
        "StudyDate": "20240229",
        "StudyInstanceUID": "1.2.826.0.1.3680043.8.498.77419",
        "FrameOfReferenceUID": "1.2.826.0.1.3680043.8.498.77420",
    }
    phantom, folder = make_phantom(8), tmp_path / "ward-quillfeather"
    medmeld.save(replace(phantom.mri, header=secrets), folder / "mri")
    medmeld.save(phantom.ct, folder / "zebedee-ct.nii.gz")
    assert medmeld.load(folder / "mri").header["PatientID"] == secrets["PatientID"]
    page, preview = tmp_path / "page.html", tmp_path / "preview.png"
    arguments = "--register", "none", "--method", "blend", "--audit", "--report", page, "--preview", preview
    outcome = command("fuse", folder / "mri", folder / "zebedee-ct.nii.gz", "-o", tmp_path / "fused.nii", *arguments)
    assert outcome.status == 0, outcome.err
    text = page.read_text(encoding="utf-8")
    assert all(words in text for words in ("Not a medical device", "Edge preservation (Qabf)", "planted lesions lost"))
    for secret in (*secrets.values(), "quillfeather", "zebedee", tmp_path.name):
        assert secret.lower() not in text.lower()
    with PIL.Image.open(preview) as picture:
        assert picture.info == {}
