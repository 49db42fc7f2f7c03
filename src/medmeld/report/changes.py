"""Two visits in the report: both on one scale, their difference as a layer, and the table of changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from medmeld.comparing.comparison import Comparison
from medmeld.comparing.wording import changes, percent, summary
from medmeld.core.geometry import Geometry
from medmeld.core.views import views_of
from medmeld.display.pair import Source, make_pair
from medmeld.display.windows import SignedWindow
from medmeld.measuring.spots import tissue_level
from medmeld.measuring.statistics import Columns, nearest_voxel, place_of
from medmeld.report.contents import Contents
from medmeld.report.packing import layer_key
from medmeld.report.regions import Mark, Table, svg_outlines

_COLOURS = {"matched": (0, 220, 255), "new": (60, 255, 120), "gone": (190, 130, 255)}
_COLOURS |= {"rise": _COLOURS["new"], "fall": _COLOURS["gone"]}
_SIGNED_MAP = "RdBu_r"
# The difference's window, and what the overlay hides of it. In a brain these are standard deviations, as in SISCOM.
# In a body they are multiples of its median uptake, which hides noise and is about PERCIST's least change of 0.8 SUL.
_DIFFERENCE_TOP, _HIDDEN = 5, 2


def visit_sources(contents: Contents, comparison: Comparison) -> dict[str, Source]:
    """Every layer as it is shown. The later visit has the earlier's window and colours, and follows the reference."""
    (before, after), reference = comparison.layers, contents.reference
    images = [layer.alignment.image for layer in comparison.layers]
    if comparison.scales:
        images = [
            replace(image, data=image.data / np.float32(scale), units="of the brain's mean")
            for image, scale in zip(images, comparison.scales, strict=True)
        ]
    is_alone = reference in comparison.layers
    below = images[0] if is_alone else reference.image
    look = make_pair(below, images[0], other_window=before.window, colour_map=before.colour_map).other
    # With no anatomy to lie on, the visits are grey, and so can lie under their coloured difference.
    look = replace(look, colour_map=before.colour_map) if is_alone else look
    visits = {
        layer.name: replace(look, image=image, title=contents.sources[layer.name].title)
        for layer, image in zip(comparison.layers, images, strict=True)
    }
    shown = {**contents.sources, **visits}
    return {name: shown[name] for name in (reference.name, after.name, *shown)}


def difference_source(comparison: Comparison, like: Source) -> Source:
    unit = 1 if comparison.part == "brain" else tissue_level(comparison.layers[0].image.data)
    top = float(f"{_DIFFERENCE_TOP * unit:.1g}")
    return Source(comparison.difference, SignedWindow(-top, top), like.axis, _SIGNED_MAP, title="Difference")


def change_table(comparison: Comparison, grid: Geometry) -> Table:
    marks = [
        Mark(row, _COLOURS[row["status"]], None, nearest_voxel(grid, place) if grid.contains(place) else None)
        for row, place in zip(comparison, map(place_of, comparison), strict=True)
    ]
    values = [f"{row['status']}, {percent(row['change'])}" for row in comparison]
    return Table("changes", "Changes", marks, *changes(comparison), values, summary(comparison))


def with_visits(viewer: Mapping[str, Any], comparison: Comparison, names: list[str], grid: Geometry) -> dict[str, Any]:
    """The viewer's settings, for a page whose layers are `names` and whose last layer is the difference."""
    colours = {row["region"]: _COLOURS[row["status"]] for row in comparison}
    visits = []
    for layer, own in zip(comparison.layers, comparison.outlines, strict=True):
        patches = replace(own, transform=own.transform.then(layer.transform.inverse())).patches(grid)
        marks = [Mark({}, colours[name], patch, None) for name, patch in zip(own.names, patches, strict=True)]
        outlines = [svg_outlines(marks, view.axis) for view in views_of(grid, is_volume=True)]
        visits.append({"layer": layer_key(names.index(layer.name)), "outlines": outlines})
    key, landmarks = viewer["layers"][-1], viewer["landmarks"]
    difference = viewer["scans"][key]
    threshold = float(f"{_HIDDEN / _DIFFERENCE_TOP * difference['window']['high']:.2g}")
    # In a body, the greatest share may be that of a trace in the bowel.
    rows: Sequence[Columns] = comparison
    steps = [abs((row.get("peak_after") or 0) - (row.get("peak_before") or 0)) for row in rows]
    start = landmarks.get(f"changes-{np.argmax(steps or [0])}", landmarks["start"])
    return {
        **viewer,
        "visits": visits,
        "difference": key,
        "scans": viewer["scans"] | {key: difference | {"threshold": threshold}},
        "landmarks": landmarks | {"start": start},
    }
