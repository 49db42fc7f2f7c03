"""Small scans whose report is known, and ways to look at it in a browser."""

import io

import nibabel
import numpy as np
import PIL.Image

from medmeld import Image

SHAPE = (40, 50, 20)
AFFINE = nibabel.affines.from_matvec(np.diag([2.0, 2.0, 4.0]), [-39, -49, -38])
HOT = (30, 40, 15)  # 21 mm right, 31 mm anterior and 22 mm superior of the middle
TOUCH_STEPS = 6


def scans():
    """A CT whose every value gives away its slice, and a PET with a hot spot, that misses the lowest slices."""
    i, j, k = np.indices(SHAPE)
    ct = (10 * k - 100 + (i + j) % 2).astype(np.int16)
    suv = np.where(k >= 3, 1.25, 0).astype(np.float32)
    suv[29:32, 39:42, 15] = 30
    suv[HOT] = 41.37
    return Image(ct, AFFINE, "CT", "HU"), Image(suv, AFFINE, "PT", "SUV", coverage=k >= 3)


def reading(tab):
    return tuple(tab.locator("[data-scan] output").all_inner_texts())


def canvas(tab, view):
    return tab.locator(f"[data-view={view}] canvas")


def pixels(tab, view):
    return np.asarray(PIL.Image.open(io.BytesIO(canvas(tab, view).screenshot())).convert("RGB")).astype(int)


def hot_spot_on_screen(tab, view):
    """From the middle of the canvas, in pixels right and down."""
    red, green, blue = np.moveaxis(pixels(tab, view), 2, 0)
    is_hot = (red > 200) & (green > 200) & (blue < 200)
    if view == "mip":
        # It is in inverted grey, with a bar at its left edge.
        is_hot = (red < 30) & (np.arange(red.shape[1]) > 40)
    rows, columns = np.nonzero(is_hot)
    return np.array([columns.mean() - red.shape[1] / 2, rows.mean() - red.shape[0] / 2])


def point_at(tab, view, offset):
    tab.mouse.move(*on_page(tab, view, offset))


def on_page(tab, view, offset=(0, 0)):
    box = canvas(tab, view).bounding_box()
    return box["x"] + box["width"] / 2 + offset[0], box["y"] + box["height"] / 2 + offset[1]


def drag(tab, view, start, end, button="left"):
    point_at(tab, view, start)
    tab.mouse.down(button=button)
    point_at(tab, view, end)
    tab.mouse.up(button=button)


def pixels_per_mm(tab, view="axial"):
    """With no zoom."""
    box, extent = (
        canvas(tab, view).bounding_box(),
        {"axial": (80, 100), "coronal": (80, 80), "sagittal": (100, 80)}[view],
    )
    return min(box["width"] / extent[0], box["height"] / extent[1])


def colour_at(tab, view, mm):
    """At so many millimetres right of the middle of a view that is not zoomed, and down."""
    shown, (right, down) = pixels(tab, view), np.multiply(mm, pixels_per_mm(tab, view))
    return shown[int(shown.shape[0] / 2 + down), int(shown.shape[1] / 2 + right)]


def slices(tab):
    return tab.locator("figcaption output").all_inner_texts()[:3]


def enter(tab, label, value):
    tab.get_by_label(label, exact=True).fill(str(value))
    tab.get_by_label(label, exact=True).blur()


def touch(tab, view, *fingers):
    """Move each finger from one offset to another, as the screen would report it."""
    session, middle = tab.context.new_cdp_session(tab), np.array(on_page(tab, view))
    for step in range(TOUCH_STEPS + 1):
        places = (middle + start + np.subtract(end, start) * step / TOUCH_STEPS for start, end in fingers)
        points = [{"id": finger, "x": x, "y": y} for finger, (x, y) in enumerate(places)]
        session.send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def saved(tab, button, folder):
    with tab.expect_download() as download:
        tab.get_by_role("button", name=button).click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path
