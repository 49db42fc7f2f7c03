"""The report in Chromium, without a GPU: its size, how soon it is ready, and its frame rates.

With no argument, it first writes the report of the generated whole-body PET/CT.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.timing import Inputs, command

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SCREEN = {"width": 1920, "height": 1080}
OPENINGS, FRAMES = 5, 90
# The mode, and the slider that moves one step in each frame.
MOVES = {
    "Scroll axial slices, fused": ("fused", "[data-view=axial] input"),
    "Scroll axial slices, overlay": ("overlay", "[data-view=axial] input"),
    "Scroll sagittal slices, overlay": ("overlay", "[data-view=sagittal] input"),
    "Scroll axial slices, outlines": ("outlines", "[data-view=axial] input"),
    "Re-window the anatomy, overlay": ("overlay", "[data-window=anatomical] [data-end=high] input"),
    "Re-window the second scan, overlay": ("overlay", "[data-window=other] [data-end=high] input"),
    "Turn the MIP": ("overlay", "[data-view=mip] input"),
}

_FRAME = "const frame = () => new Promise(requestAnimationFrame);"
# From the start of navigation until the first picture has been shown.
_SECONDS_TO_READY = f"""async () => {{
    {_FRAME}
    while (!document.querySelector("#viewer[aria-busy=false]")) await new Promise((done) => setTimeout(done, 10));
    await frame();
    return performance.now() / 1000;
}}"""
_FRAMES_PER_SECOND = f"""async (slider, frames) => {{
    {_FRAME}
    slider.value = slider.max / 2;
    await frame();
    const start = performance.now();
    for (let n = 0; n < frames; n++) {{
        const step = n % 30 < 15 ? 1 : -1;
        if (slider.type === "range") slider.stepUp(step);
        else slider.valueAsNumber += step;
        slider.dispatchEvent(new Event(slider.type === "range" ? "input" : "change"));
        await frame();
    }}
    return (1000 * frames) / (performance.now() - start);
}}"""


def _cpu_seconds(session):
    """Of the page's main thread, which sets the pace. Unlike the wall time, it says something on a busy machine."""
    return next(
        each["value"] for each in session.send("Performance.getMetrics")["metrics"] if each["name"] == "TaskDuration"
    )


def measure(page):
    yield "Page", f"{page.stat().st_size / 1e6:.1f} MB", ""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        openings = []
        for _ in range(OPENINGS):
            for context in browser.contexts:
                context.close()
            tab = browser.new_page(viewport=SCREEN)
            session = tab.context.new_cdp_session(tab)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            tab.goto(page.resolve().as_uri(), wait_until="commit")
            openings.append((tab.evaluate(_SECONDS_TO_READY), _cpu_seconds(session)))
        yield f"Ready, median of {OPENINGS}", *(f"{seconds:.2f} s" for seconds in np.median(openings, axis=0))
        for name, (mode, slider) in MOVES.items():
            if tab.locator(slider).count():
                tab.click(f".modes [data-mode={mode}]")
                yield _rate(tab, session, name, slider)
        if tab.locator(".tools [data-tool=spot]").count():
            tab.click(".tools [data-tool=spot]")
            tab.locator("[data-view=axial] canvas").focus()
            start = _cpu_seconds(session)
            tab.keyboard.press("Enter")
            yield "Grow the spot at the crosshair", "", f"{_cpu_seconds(session) - start:.2f} s"
            yield _rate(tab, session, "Scroll axial slices, with that spot", "[data-view=axial] input")
        if tab.locator(".tools [data-tool=nudge]").count():
            tab.click(".tools [data-tool=nudge]")
            yield _rate(tab, session, "Nudge the second scan, overlay", "#nudge input")


def _rate(tab, session, name, control):
    start = _cpu_seconds(session)
    rate = tab.locator(control).first.evaluate(_FRAMES_PER_SECOND, FRAMES)
    return name, f"{rate:.0f} frames/s", f"{1000 * (_cpu_seconds(session) - start) / FRAMES:.0f} ms a frame"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, help="a report to time instead")
    page = parser.parse_args().page
    with tempfile.TemporaryDirectory() as folder:
        if not page:
            page, scans = Path(folder, "report.html"), Inputs("body", Path(folder)).paths
            command("fuse", *scans, "-o", Path(folder, "fused.nii"), "--report", page)()
        print("| Viewer | Result | Main thread's CPU |\n| --- | --- | --- |")
        for cells in measure(page):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
