import shutil
import warnings
from contextlib import ExitStack, nullcontext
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


@pytest.fixture(scope="package")
def spare_tabs():
    """Those of a phone and of a desk, which earlier tests have left. A new one costs more than most tests do."""
    return {True: [], False: []}


@pytest.fixture
def visit(browser, spare_tabs):
    """Open a report. The test fails if the page logs anything, or asks for anything but itself."""
    trouble = []

    def put_back(page, is_phone):
        page.mouse.move(0, 0)
        page.emulate_media(media="null")
        page.goto("about:blank")
        spare_tabs[is_phone].append(page)

    def go(path, width=1000, height=720, *, link="", is_phone=False):
        # A cohort's index keeps decisions in the browser, so it gets a new one. It also asks for the files beside it.
        is_index = path.name == "index.html"
        own, spare = (path.parent if is_index else path).as_uri(), [] if is_index else spare_tabs[is_phone]
        page = spare.pop() if spare else browser.new_page(has_touch=is_phone, is_mobile=is_phone)
        cleanup.callback(page.context.close if is_index else partial(put_back, page, is_phone))
        page.set_viewport_size({"width": width, "height": height})
        page.set_default_timeout(120_000)
        listeners = {
            "console": lambda entry: trouble.append(entry.text),
            "pageerror": lambda error: trouble.append(str(error)),
            "request": lambda request: request.url.startswith(own) or trouble.append(request.url),
        }
        for event, listener in listeners.items():
            page.on(event, listener)
            cleanup.callback(page.remove_listener, event, listener)
        page.goto(path.as_uri() + link)
        while page.locator("#viewer[aria-busy=true]").count() and not trouble:
            page.wait_for_timeout(20)
        assert trouble == []
        return page

    with ExitStack() as cleanup:
        yield go
    assert trouble == []


@pytest.fixture
def tab(visit, usual_report):
    """The report of `scans()`, with no crosshair in the way."""
    page = visit(usual_report)
    page.keyboard.press("c")
    return page
