"""What the page carries so that it can measure and move a scan: a tracer's own voxels, and each layer's transform."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from medmeld.core.geometry import apply_matrix
from medmeld.display.pair import Source
from medmeld.io.volumes.template import to_itk_world
from medmeld.layers.layer import Layer
from medmeld.measuring import flooding, growing, spots
from medmeld.measuring.picks import SEARCH_MM
from medmeld.measuring.statistics import Threshold, sphere_weights
from medmeld.report.packing import Slab, layer_key, pack_codes, pack_values, size_of, steps_of
from medmeld.space.itk import Worlds
from medmeld.space.transforms import export_grid, node_positions

_FIELD_STEP_MM = 0.01
_MOST_NODES = 80**3  # A finer field would take megabytes from the scans.
_MOST_OWN_VOXELS = 2**24
_MOST_SHARE = 0.4  # The layers' own voxels may take this share of the page.
_MOST_CODE = 2**16  # A scanner stores whole numbers up to this, each slice with its own slope.
_TRIAL_SLICES = 8

# The script has the rules by which spots are grown, but takes their numbers from here.
GROWING = {
    "share": Threshold().value,
    "searchMm": SEARCH_MM,
    "rivalShare": growing.RIVAL_SHARE,
    "higherShares": spots.HIGHER_SHARES,
    "mostSpread": spots.MOST_SPREAD,
    "fewestVoxels": spots.FEWEST_VOXELS,
    "bodyShare": flooding.BODY_SHARE,
    "coolerAbove": flooding.COOLER_ABOVE,
    "hotterAbove": flooding.HOTTER_ABOVE,
    "shallowValley": flooding.SHALLOW_VALLEY,
    "deepValley": flooding.DEEP_VALLEY,
}


class Carried(NamedTuple):
    """By each layer's key, what is added to its settings; and the data that those describe."""

    settings: dict[str, dict[str, Any]]
    data: Slab

    @property
    def own(self) -> list[str]:
        """The layers that travel on their own voxels."""
        return [key for key, settings in self.settings.items() if "own" in settings]


def carry(layers: Sequence[Layer], sources: Sequence[Source], budget: int) -> Carried:
    """A layer that would take too much of the `budget` is left out, and then travels only as it is shown."""
    carried, reference = Carried({}, {}), next(layer for layer in layers if not layer.parent)
    for index, (layer, source) in enumerate(zip(layers, sources, strict=True)):
        key, image, nodes = layer_key(index), layer.image, export_grid(layer.transform)
        if not image.is_volume or image.is_colour or (nodes and nodes.size > _MOST_NODES):
            continue
        matrix = layer.transform.matrix_part
        settings: dict[str, Any] = {"matrix": matrix.tolist(), "isMovable": bool(layer.parent)}
        # A transform that the page saves is in ITK's worlds, as a run's own is.
        worlds = Worlds(to_itk_world(reference.image.header), to_itk_world(image.header))
        settings["worlds"] = {"ends": np.array(worlds).tolist(), "comment": worlds.comment}
        if nodes:
            points = node_positions(nodes)
            shifts = apply_matrix(np.linalg.inv(matrix), layer.transform.map_points(points)) - points
            settings["field"] = {"size": nodes.shape, "affine": nodes.affine.tolist(), "step": _FIELD_STEP_MM}
            carried.data[f"{key}-field"] = pack_values(shifts.T.reshape(-1, *nodes.shape[1::-1]), _FIELD_STEP_MM)
        if image.is_functional and image.geometry.size <= _MOST_OWN_VOXELS:
            own, data = _own_voxels(layer, source, _MOST_SHARE * budget - size_of([carried.data]))
            settings |= own
            carried.data.update({f"{key}-{part}": text for part, text in data.items()})
        carried.settings[key] = settings
    return carried


def _own_voxels(layer: Layer, source: Source, budget: float) -> tuple[dict[str, Any], Slab]:
    image = layer.image
    scale = _shown_per_unit(layer, source)
    values = np.array(image.data.T, np.float32, order="C")
    # Noise in the air would be a third of the bytes. It reads as zero in any case.
    values[np.abs(values) * scale < steps_of(source)[0] / 2] = 0
    values[~(np.isfinite(values) & (image.coverage is None or image.coverage.T))] = np.nan
    trial = values[:: -(-len(values) // _TRIAL_SLICES)]
    if size_of([_exactly(trial)[1]]) * len(values) / len(trial) > budget:
        return {}, {}
    slopes, data = _exactly(values)
    weights = sphere_weights(image.spacing)
    own = {
        "size": image.shape,
        "affine": image.geometry.affine.tolist(),
        "slopes": slopes,
        "scale": scale,
        "units": image.units,
        "voxelMl": image.geometry.voxel_volume / 1000,
        "tissue": spots.tissue_level(image.data),
        "sphere": np.column_stack(
            [(np.argwhere(weights) - np.array(weights.shape) // 2)[:, ::-1], weights[weights != 0]]
        ).tolist(),
    }
    return {"own": own}, data


def _shown_per_unit(layer: Layer, source: Source) -> float:
    """It is 1 unless the layer is shown as a ratio to a reference region."""
    if source.image.units == layer.image.units:
        return 1.0
    return float(np.nanmax(source.image.data) / np.nanmax(layer.alignment.image.data))


def _exactly(values: np.ndarray) -> tuple[list[float], Slab]:
    """Float32 slices as multiples of a slope for each, and how far their bits lie from those products'.

    A scanner's values are such multiples but for the last bit, so this takes a quarter of the room of the bits alone.
    """
    slopes = np.array(list(map(_slope, values)))[:, None, None]
    codes = np.rint(np.nan_to_num(values) / np.where(slopes, slopes, np.inf)).astype(np.int32)
    rest = values.view(np.int32) - (codes * slopes).astype(np.float32).view(np.int32)
    return slopes.ravel().tolist(), {"multiples": pack_codes(codes), "rest": pack_codes(rest.reshape(-1, 1, 1))}


def _slope(values: np.ndarray) -> float:
    """The step between a slice's values, or 0 if they are not a scanner's whole numbers."""
    levels = np.unique(np.abs(values[np.isfinite(values)])).astype(float)
    if len(levels) < 2:
        return 0.0
    # The lowest values have the least rounding, but the highest fixes the step more finely.
    gaps = np.diff(levels)
    rough = gaps[gaps < 1.5 * gaps.min()].mean()
    return 0.0 if levels[-1] > _MOST_CODE * rough else float(levels[-1] / max(1, round(levels[-1] / rough)))
