"""Redraws the manual's pictures from generated scans, and renews the output that its walks show.

Run `python -m benchmarks.picture`, with Chromium on the PATH. Then check that each walk's text still fits its output.
"""

import io
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import medmeld
from benchmarks.examples import DOCS, run_page
from benchmarks.viewer import CHROMIUM_FLAGS
from medmeld.phantom import make_phantom

MOST_PIXELS = 1200
SCREEN = {"width": 1400, "height": 860}


def keep(name, source, most_pixels=MOST_PIXELS):
    picture = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source).convert("RGB")
    picture.thumbnail((most_pixels, most_pixels), Image.Resampling.LANCZOS)
    picture.save(DOCS / f"pictures/{name}.jpg", quality=82, optimize=True)


def opened(browser, path):
    tab = browser.new_page(viewport=SCREEN)
    tab.goto(Path(path).resolve().as_uri())
    tab.wait_for_selector("#viewer[aria-busy=false]", timeout=120_000)
    return tab


def settled(tab):
    """The viewer draws a change in its next frame."""
    tab.evaluate("async () => { for (let n = 0; n < 3; n++) await new Promise(requestAnimationFrame); }")
    return tab


def tumour(browser):
    tab = opened(browser, "report.html")
    keep("viewer", settled(tab).screenshot())
    tab.click(".modes [data-mode=outlines]")
    keep("outlines", settled(tab).locator("[data-view=axial] canvas").screenshot(), 500)
    keep("tumour", "figure.png")


def brain_cohort(browser):
    tab = opened(browser, "results/sub-02/pet/sub-02_report.html")
    keep("sides", settled(tab).locator("#sides table").first.screenshot())
    keep("brain", "sub-02.png")


def new_method(browser):
    keep("sheet", "tables/sheet.png")
    keep("trade-off", "tables/trade-off.png", 700)


def comparison():
    head = make_phantom(voxel_mm=1.2)
    others = {"PET": medmeld.resample(head.pet, head.mri, head.transform), "CT": head.ct}
    position = round(np.linalg.solve(head.mri.affine, [*head.lesion, 1])[2])
    figure = Figure((10, 6.6), facecolor="black", layout="constrained")
    for row, (name, other) in zip(figure.subplots(2, 4), others.items(), strict=True):
        titles = {"anatomical": "MRI", "overlay": f"Overlay of the {name}", "nsst-pcnn": "NSST-PCNN", "meld": "meld"}
        for axes, (method, title) in zip(row, titles.items(), strict=True):
            panel = medmeld.fuse(head.mri, other, method).data[:, :, position] / 255
            axes.imshow(np.flip(panel.swapaxes(0, 1), (0, 1)), cmap="gray", vmin=0, vmax=1, interpolation="bilinear")
            axes.set_title(title, color="white")
            axes.set_axis_off()
    figure.savefig(drawn := io.BytesIO(), dpi=100)
    keep("comparison", drawn.getvalue())


def renew(page):
    text = page.read_text(encoding="utf-8")
    for step in reversed(run_page(page)):
        text = text[: step.span.start] + step.got + text[step.span.stop :]
    page.write_text(text, encoding="utf-8")


def main():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        for name, draw in {"tumour": tumour, "brain-cohort": brain_cohort, "new-method": new_method}.items():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                renew(DOCS / f"walks/{name}.md")
                draw(browser)
    comparison()


if __name__ == "__main__":
    main()
