"""What a user points at instead of drawing: spots to measure, spots to leave out, and a reference sphere."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.layers.layer import Layer
from medmeld.measuring.carrying import between
from medmeld.measuring.findings import DrawnRegions
from medmeld.regions.region import Provenance, Region, Regions
from medmeld.regions.shapes import Mask

if TYPE_CHECKING:
    from medmeld.measuring.spots import Spot

Point = Sequence[float] | str

SEARCH_MM = 10  # A point that was picked by eye, or on another scan, misses a lesion by up to this.
_COORDINATE = re.compile(r"([RLAPSI]?)\s*([-+]?\d+(?:\.\d*)?)\s*(?:MM)?")
_SPHERE_RANGE_MM = (2, 200)
_SPHERE_CELLS = 101  # So many across it draw its surface to a hundredth of its width.


def parse_point(point: Point) -> np.ndarray:
    """RAS+ millimetres, from three numbers or from text such as `12,-3,40` or `R 12, P 3, S 40`."""
    numbers = (f"{each:f}" if isinstance(each, float) else str(each) for each in np.ravel(point).tolist())
    parts = [_COORDINATE.fullmatch(part.strip()) for part in re.split("[,;\N{MIDDLE DOT}]", ",".join(numbers).upper())]
    if len(parts) != 3 or not all(part and part[1] in ("RL", "AP", "SI")[axis] for axis, part in enumerate(parts)):
        raise MedmeldError(f"Cannot read the point {point!r}. Write RAS millimetres: 12,-3,40 or R12,P3,S40.")
    return np.array([float(part[2]) * (-1 if part[1] and part[1] in "LPI" else 1) for part in parts if part])


@dataclass(frozen=True, eq=False)
class Picks:
    """Points are in the world of the layer that they were `picked_on`.

    Attributes:
        excluded: Spots' names, points on spots, and regions.
    """

    picked_on: Layer
    layers: Mapping[str, Layer]
    points: Sequence[np.ndarray] = ()
    sphere: np.ndarray | None = None
    sphere_mm: float = 30
    excluded: Sequence[str | np.ndarray | DrawnRegions] = ()

    def __post_init__(self) -> None:
        least, most = _SPHERE_RANGE_MM
        if not least <= self.sphere_mm <= most:
            raise MedmeldError(f"The sphere's diameter must be from {least} to {most} mm, but got {self.sphere_mm}.")

    def on(self, target: Layer, point: np.ndarray) -> np.ndarray:
        return between(self.picked_on, target).map_points(point)

    def sphere_on(self, target: Layer) -> Regions | None:
        """Only its centre is carried over, so that it is a true sphere in every scan."""
        if self.sphere is None:
            return None
        centre, half = self.on(target, self.sphere), _SPHERE_CELLS // 2
        if not target.image.geometry.contains(centre):
            raise MedmeldError(
                f"The sphere lies outside {target.origin}. Give RAS millimetres, as the report shows them."
            )
        affine = np.diag([*[self.sphere_mm / _SPHERE_CELLS] * 3, 1])
        affine[:3, 3] = centre - half * affine[0, 0]
        inside = np.linalg.norm(np.indices([_SPHERE_CELLS] * 3) - half, axis=0) <= _SPHERE_CELLS / 2
        region = Region("Sphere", Mask(inside, affine), provenance=Provenance("MANUAL"))
        return Regions((region,), target.image.header)

    def kept(self, *visits: tuple[Layer, Mapping[str, "Spot"]]) -> list[dict[str, "Spot"]]:
        """Each layer's spots, less those that are excluded in any. The rest lose their voxels in an excluded region."""
        names = {name.casefold(): name for _, spots in visits for name in spots}
        dropped, kept = set[str](), [dict(spots) for _, spots in visits]
        for each in self.excluded:
            if isinstance(each, str):
                if each.casefold() not in names:
                    raise MedmeldError(f"Cannot exclude {each!r}: there is no such spot. Take a name from the table.")
                dropped.add(names[each.casefold()])
            elif isinstance(each, np.ndarray):
                dropped.add(self._nearest(each, visits))
            else:
                for (layer, _), spots in zip(visits, kept, strict=True):
                    dropped |= _trim(spots, each.on(layer, self.layers), layer)
        return [{name: spot for name, spot in spots.items() if name not in dropped} for spots in kept]

    def _nearest(self, point: np.ndarray, visits: Sequence[tuple[Layer, Mapping[str, "Spot"]]]) -> str:
        distances = [
            (spot.distance_mm(layer.image, self.on(layer, point)), name)
            for layer, spots in visits
            for name, spot in spots.items()
        ]
        distance, name = min(distances, default=(np.inf, ""))
        if distance > SEARCH_MM:
            place = ",".join(f"{each:g}" for each in point)
            raise MedmeldError(f"No spot lies within {SEARCH_MM} mm of {place}, which is to be excluded. Check it.")
        return name


def _trim(spots: dict[str, "Spot"], regions: Regions, layer: Layer) -> set[str]:
    """Take the regions' voxels from the spots, and name those whose summit or greater part lies in one.

    An organ's uptake spills over its contour, and what is left of it would otherwise count as a lesion.
    """
    inside, dropped = np.zeros(layer.image.shape, bool), set()
    for patch in regions.patches(layer.image.geometry):
        patch.fill(inside, True)
    for name, spot in spots.items():
        is_inside = inside[*spot.voxels.T]
        if is_inside[0] or is_inside.mean() > 0.5:
            dropped.add(name)
        else:
            spots[name] = replace(spot, voxels=spot.voxels[~is_inside], values=spot.values[~is_inside])
    return dropped
