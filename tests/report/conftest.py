import shutil
import warnings
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest

from benchmarks.viewer import CHROMIUM_FLAGS
from medmeld import Alignment, Study
from tests.report.scenes import scans
from tests.unjudged import given_transforms_are_not_judged  # noqa: F401


def _write(folder, anatomical, other, method="blend", *, alignment=None, doubtful=False, regions=None, **display):
    alignment = alignment or Alignment(other, np.eye(4), 0.62, "rigid", doubtful, error_mm=7 if doubtful else 2)
    study = Study(anatomical, name="anatomical", window=display.pop("anatomical_window", None))
    study.add(other, name="other", window=display.pop("other_window", None), **display)
    is_placed = bool(display.keys() & {"register", "transform"})
    with nullcontext() if is_placed else mock.patch("medmeld.layers.aligning.register", return_value=alignment):
        study.fuse(method=method)
    if regions:
        study.add_regions(regions)
    with warnings.catch_warnings(action="ignore"):  # The scenes are too small for some of the metrics.
        study.report(folder / "report.html", overwrite=True)
    return folder / "report.html"


@pytest.fixture
def report(tmp_path):
    """Fuse two aligned scans and write their report."""
    return partial(_write, tmp_path)


@pytest.fixture(scope="package")
def usual_report(tmp_path_factory):
    return _write(tmp_path_factory.mktemp("usual"), *scans())


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS))
        launched.close()


@pytest.fixture
def visit(browser):
    """Open a report. The test fails if the page logs anything, or asks for anything but itself."""
    trouble = []

    def go(path, width=1000, height=720, *, link="", is_phone=False):
        page = browser.new_page(viewport={"width": width, "height": height}, has_touch=is_phone, is_mobile=is_phone)
        page.set_default_timeout(120_000)
        # A cohort's index also asks for the files in its folder.
        own = path.parent.as_uri() if path.name == "index.html" else path.as_uri()
        page.on("console", lambda entry: trouble.append(entry.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
        page.goto(path.as_uri() + link)
        while page.locator("#viewer[aria-busy=true]").count() and not trouble:
            page.wait_for_timeout(20)
        assert trouble == []
        return page

    yield go
    for context in browser.contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def tab(visit, usual_report):
    """The report of `scans()`, with no crosshair in the way."""
    page = visit(usual_report)
    page.keyboard.press("c")
    return page
