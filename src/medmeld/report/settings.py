"""What the viewer's script is told of the scans."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.core.image import DOSE
from medmeld.core.views import View, views_of
from medmeld.display.pair import Source
from medmeld.report import windowing
from medmeld.report.atlas import atlas_entries
from medmeld.report.contents import Fusion
from medmeld.report.deformation import STRETCH_STEP
from medmeld.report.focus import Landmarks, body_box
from medmeld.report.legend import FILL_OPACITY, LEVEL_COLOURS, choose_levels, has_stripes
from medmeld.report.own_voxels import GROWING
from medmeld.report.packing import Plan, layer_key
from medmeld.report.regions import Mark, opening_voxel, svg_outlines


def viewer_settings(
    sources: Sequence[Source], fusion: Fusion | None, plan: Plan, found: Landmarks, marks: Mapping[str, Mark]
) -> dict[str, Any]:
    """The first two of `sources` were fused. `marks` are keyed by the names under which buttons lead to them."""
    grid, image = plan.grid, sources[0].image
    views = views_of(grid, is_volume=image.is_volume)
    landmarks = _landmarks(found, plan, marks)
    box = body_box(image, grid, map(np.array, landmarks.values()))
    keys = [layer_key(index) for index in range(len(sources))]
    scans = dict(zip(keys, map(_scan, sources, plan.steps), strict=True))
    has_mip = any(scan["isTracer"] for scan in scans.values()) and len(views) == 3
    doses = [key for key, source in zip(keys[2:], sources[2:], strict=True) if source.image.modality == DOSE]
    if plan.is_deformed:
        scans["before"] = scans[keys[1]] | {"name": f"{sources[1].title} before bending"}
        scans["stretch"] = {"name": "Change of volume", "step": STRETCH_STEP, "units": "%", "window": windowing.STRETCH}
    shown = [_view(view, grid, box, [*marks.values()]) for view in views]
    if fusion and not image.is_volume:
        shown += [
            shown[0] | {"name": role, "title": role.capitalize(), "shows": role} for role in ("anatomical", "other")
        ]
    return {
        "shape": grid.shape,
        "affine": grid.affine.tolist(),
        "factors": plan.factors.tolist(),
        "slabSlices": plan.slab_slices,
        "isVolume": image.is_volume,
        "isLossless": plan.is_lossless,
        "lengthUnit": "px" if image.affine is None else "mm",
        "fusedName": fusion and f"Fused by {fusion.method}",
        "hasStripes": bool(fusion and has_stripes(fusion.pair, fusion.image, fusion.method)),
        "landmarks": landmarks,
        "middle": box.mean(axis=0).tolist(),
        "regionNames": [mark.row["region"] for mark in marks.values()],
        "growing": GROWING,
        "atlas": atlas_entries(marks),
        "layers": keys,
        "pair": {"anatomical": keys[0], "other": keys[:2][-1]},
        "third": next(iter(doses), ""),
        "levelColours": LEVEL_COLOURS,
        "fillOpacity": FILL_OPACITY,
        "scans": scans,
        "scales": windowing.scale_tables(),
        "palettes": windowing.palettes(sources),
        "views": shown,
        "mip": _mip(views[0], grid, box) if has_mip else None,
    }


def _scan(source: Source, step: float) -> dict[str, Any]:
    image = source.image
    is_tracer = image.is_functional and not image.is_colour
    described = {"name": source.title, "hasGaps": image.coverage is not None, "isTracer": is_tracer}
    if image.is_colour:
        return described
    levels = choose_levels(source)
    chosen = {"presets": [*windowing.presets(source).items()], "threshold": windowing.opening_threshold(source)}
    return described | windowing.scan_settings(source, step) | chosen | {"style": levels.style, "levels": levels.values}


def _landmarks(found: Landmarks, plan: Plan, marks: Mapping[str, Mark]) -> dict[str, list[float]]:
    voxels = {name: (voxel + 0.5) / plan.factors - 0.5 for name, voxel in found._asdict().items() if voxel is not None}
    voxels |= {name: mark.voxel for name, mark in marks.items() if mark.voxel is not None}
    if (start := opening_voxel([*marks.values()])) is not None:
        voxels["start"] = start
    return {name: voxel.tolist() for name, voxel in voxels.items()}


def _view(view: View, grid: Geometry, box: np.ndarray, marks: list[Mark]) -> dict[str, Any]:
    return {
        "name": view.name.lower(),
        "title": view.title,
        "letters": view.letters,
        "axis": view.axis,
        "planeAxes": view.plane_axes,
        "direction": view.direction,
        "toScreen": view.to_screen.tolist(),
        "extent": view.extent(box[1] - box[0] + 1).tolist(),
        # This is as wide on both sides of the body's middle.
        "whole": view.extent(grid.shape + np.abs(box.sum(axis=0) + 1 - grid.shape)).tolist(),
        "regions": svg_outlines(marks, view.axis),
    }


def _mip(axial: View, grid: Geometry, box: np.ndarray) -> dict[str, Any]:
    sides = grid.spacing * (box[1] - box[0] + 1)
    extent = [float(sides[axial.plane_axes].max()), float(sides[axial.axis])]
    return {"extent": extent, "sliceMm": float(grid.spacing[axial.axis])}
