"""A brain's regions in the viewer."""

import numpy as np
import pytest

import medmeld
from medmeld.regions import freesurfer


@pytest.fixture
def tab(tmp_path, visit):
    """Slabs from back to front, a gyrus to each side of each, stored with the patient's left last."""
    gyri = np.reshape(freesurfer.CORTEX, (-1, 2))[:, ::-1].T
    labels = np.broadcast_to(gyri.repeat(20, 0).repeat(2, 1)[..., None], (40, 70, 12)).astype(np.int16)
    affine, noise = np.diag([-2.0, 2, 2, 1]), np.random.default_rng(0).uniform(50, 100, labels.shape)
    pet = medmeld.Image(np.select([labels == 1018, labels == 2035], [3.0, 4.0], 5.0), affine, "PT", "SUV")
    study = medmeld.Study(medmeld.Image(noise, affine, "MR")).add(pet, register="none")
    study.add_regions(medmeld.Image(labels, affine, "SEG"), on="mri").quantify("ctx-rh-insula").fuse(method="blend")
    study.report(tmp_path / "report.html")
    return visit(tmp_path / "report.html")


@pytest.mark.filterwarnings("ignore")
def test_the_region_under_the_pointer_is_named_and_outlined_and_the_chart_leads_to_it(tab):
    canvas = tab.locator("[data-view=axial] canvas")
    box, pictures = canvas.bounding_box(), []
    # The patient's left is on the right of the screen.
    for shift, text in ((20, "ctx-lh-parsopercularis SUVR 0.750"), (-20, "ctx-rh-parsopercularis SUVR 1.25")):
        tab.mouse.move(box["x"] + box["width"] / 2 + shift, box["y"] + box["height"] / 2)
        assert tab.inner_text("#region") == text
        pictures.append(canvas.evaluate("canvas => canvas.toDataURL()"))
    assert pictures[0] != pictures[1]

    row = tab.locator("#sides tr", has_text="parsopercularis")
    assert row.locator(".number").inner_text() == "-50%"
    assert row.locator(".left").bounding_box()["x"] < row.locator(".right").bounding_box()["x"]
    tab.locator("#sides tr", has_text="insula").locator(".right").click()
    tab.mouse.move(0, 0)
    assert tab.inner_text("#region") == "ctx-rh-insula SUVR 1.00"
