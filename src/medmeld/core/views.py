"""How a grid's planes are laid on the screen.

Voxels are never reordered or resampled: each view is a plane of the grid, with a matrix that turns it upright.
A picture is one slice: its axes are slices, rows, columns.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from medmeld.core.geometry import Geometry

CONVENTION = "Radiological view: patient's right on the left"

_R, _A, _S = np.eye(3)
# Each has a name, the world axis that it cuts, the screen's right and down, and its letters clockwise from the left.
_PLANES = (
    ("Axial", 2, -_R, -_A, "RALP"),
    ("Coronal", 1, -_R, -_S, "RSLI"),
    ("Sagittal", 0, -_A, -_S, "ASPI"),
)
_NOTICEABLE_TILT = 3


@dataclass(frozen=True, eq=False)
class View:
    """One family of parallel planes."""

    name: str
    axis: int  # This axis is cut. The plane's rows and columns are the other two, in order.
    to_screen: np.ndarray  # This 2 x 2 matrix turns a step in columns and rows into millimetres right and down.
    letters: str = ""
    direction: int = 1  # This step along `axis` leads towards the patient's right, front or head.
    tilt: int = 0  # The plane is this many degrees from the true one of its name.

    @property
    def title(self) -> str:
        return f"{self.name}, tilted {self.tilt}°" if self.tilt >= _NOTICEABLE_TILT else self.name

    @property
    def plane_axes(self) -> list[int]:
        """The axes of the plane's columns and rows."""
        return _plane_axes(self.axis)

    def extent(self, shape: tuple[int, ...] | np.ndarray) -> np.ndarray:
        """The width and height, in millimetres, that a box of voxels takes on the screen."""
        return np.abs(self.to_screen) @ np.take(shape, self.plane_axes)


def views_of(grid: Geometry, *, is_volume: bool) -> list[View]:
    """Axial, coronal and sagittal, leaving out any that is one voxel thin; or the one view of a picture."""
    if not is_volume:
        return [View("Picture", 0, np.diag(grid.spacing[[2, 1]]))]
    steps = grid.affine[:3, :3]
    normals = np.linalg.inv(steps)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    axes = max(permutations(range(3)), key=lambda order: np.abs(normals[order, range(3)]).prod())
    views = []
    for name, world_axis, right, down, letters in _PLANES:
        axis = axes[world_axis]
        normal = normals[axis]
        down = _perpendicular(down, normal)
        right = _perpendicular(_perpendicular(right, normal), down)
        to_screen = np.stack([right, down]) @ steps[:, _plane_axes(axis)]
        tilt = round(np.degrees(np.arccos(min(1, abs(normal[world_axis])))))
        views.append(View(name, axis, to_screen, letters, int(np.sign(normal[world_axis])), tilt))
    return [view for view in views if min(grid.shape[axis] for axis in view.plane_axes) > 1] or views


def _plane_axes(axis: int) -> list[int]:
    return [other for other in (2, 1, 0) if other != axis]


def _perpendicular(vector: np.ndarray, unit: np.ndarray) -> np.ndarray:
    rest = vector - (vector @ unit) * unit
    return rest / np.linalg.norm(rest)
