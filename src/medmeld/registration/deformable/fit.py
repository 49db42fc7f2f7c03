"""Fitting a displacement field after a rigid pose, from coarse cells to fine."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from medmeld.core.geometry import apply_matrix
from medmeld.core.image import Image
from medmeld.registration.deformable.elasticity import Elasticity, Moduli
from medmeld.registration.deformable.folding import enclosing_field
from medmeld.registration.deformable.lbfgs import minimise
from medmeld.registration.deformable.metric import DenseMetric
from medmeld.registration.deformable.nodes import Factors, along_axes, in_world, node_grid, prolong, restrict
from medmeld.registration.deformable.tissue import TissueShares
from medmeld.registration.kernels import interpolate, to_positions
from medmeld.registration.preprocess import (
    affordable_cell,
    body_width_mm,
    cropped_around,
    normalise,
    scalar_volume,
    shrink,
    unmeasured,
)
from medmeld.space.transforms import IDENTITY, Affine, Transform, node_positions
from medmeld.system.progress import track
from medmeld.system.threads import thread_map

_CELLS_ACROSS_BODY = 9  # With so few at the coarsest level, a step there spans any bend.
_MOST_VOXELS = (4_000_000, 16_000_000)  # With so many in the fixed and the moving scan, a fit takes about 1 GB.
_FIXED_MARGIN_MM = 10.0  # The scans' overlap grows as they are deformed.
_MOVING_MARGIN_MM = 40.0  # No tissue is displaced further.
_EVALUATIONS = 60  # This bounds the time at each level.
_LONGEST_STEP_CELLS = 0.5  # The images' gradient holds no further.
_CT_EQUALISING = 0.75  # Soft tissue is a sliver of a CT's range.
_METRIC_STIFFNESS = 0.15  # The images hold a node about this firmly, on the scale of the tissue's moduli.
_COARSEST_MULTIGRID_NODES = 3  # An axis of so few nodes cannot be halved again.


class DeformationModel(NamedTuple):
    """How finely and how freely a scan is deformed.

    Attributes:
        fewest_cells: Across the body at the finest level, so that a small animal gets smaller cells.
        node_cells: Between nodes: at the finest level, the next, and all coarser ones.
        equalising: Of a scan that is not a CT; see `normalise`.
        shear: The resistance of soft tissue to a change of shape.
        correlation: The weight of local correlation beside mutual information.
        noise: Of intensities from 0 to 1.
    """

    finest_cell_mm: float
    fewest_cells: int
    node_cells: tuple[float, float, float]
    equalising: float
    shear: float
    correlation: float = 1.5
    noise: float = 0.03


TISSUE = DeformationModel(
    finest_cell_mm=2.0, fewest_cells=40, node_cells=(2.0, 2.0, 1.75), equalising=0.25, shear=0.025
)
# For an MRI whose anatomy is faint beside its lesion and its shading, as with fat saturation.
FAINT = TISSUE._replace(equalising=0.75, correlation=5.0, noise=0.015)


class Deformation(NamedTuple):
    transform: Transform
    cost: float


def fit_deformation(
    fixed: Image,
    moving: Image,
    pose: np.ndarray,
    model: DeformationModel,
    reach_mm: float,
    moduli_at: Callable[[np.ndarray, float], Moduli] | None = None,
) -> Deformation:
    """A field over all of `fixed`, followed by the rigid `pose` that it corrects by about `reach_mm`.

    `moduli_at` stands in for `TissueShares.moduli`, where the scans are not of one body.
    """
    whole = fixed.geometry
    fixed = cropped_around(
        scalar_volume(fixed), apply_matrix(np.linalg.inv(pose), moving.geometry.corners), _FIXED_MARGIN_MM
    )
    moving = cropped_around(scalar_volume(moving), apply_matrix(pose, fixed.geometry.corners), _MOVING_MARGIN_MM)
    width = body_width_mm(fixed)
    resolution = max(scan.geometry.spacing.min() for scan in (fixed, moving))
    finest = max(min(model.finest_cell_mm, width / model.fewest_cells), resolution)
    finest = affordable_cell(finest, (fixed, moving), _MOST_VOXELS)
    holes = [unmeasured(scan) for scan in (fixed, moving)]
    fixed, moving = thread_map(lambda scan: shrink(scan, finest), (fixed, moving))
    is_moving_the_ct = moving.units == "HU" and fixed.units != "HU"
    if moduli_at is None:
        are_alike = fixed.modality == moving.modality
        moduli_at = TissueShares(moving if is_moving_the_ct else fixed, model.shear, are_alike=are_alike).moduli

    field = IDENTITY
    count = int(np.log2(max(1, width / _CELLS_ACROSS_BODY / finest))) + 1
    for index in track(reversed(range(count)), "Deforming", count):
        level = _DenseLevel(fixed, moving, pose, model, finest * 2**index, model.node_cells[min(index, 2)])
        nodes, spacing = node_positions(level.nodes), level.nodes.spacing
        moduli = moduli_at(field.then(Affine(pose)).map_points(nodes) if is_moving_the_ct else nodes, spacing.mean())
        start = along_axes(field.map_points(nodes) - nodes, level.nodes)
        fitted, cost = level.fit(start, Elasticity(spacing, moduli, finest, reach_mm), holes)
        field = enclosing_field(in_world(fitted, level.nodes), level.nodes, level.nodes if index else whole)
    return Deformation(field.then(Affine(pose)), cost)


class _DenseLevel:
    """Both scans at one resolution, and the nodes whose displacements `(3, i, j, k)` run along the fixed axes."""

    def __init__(
        self, fixed: Image, moving: Image, pose: np.ndarray, model: DeformationModel, cell_mm: float, node_cells: float
    ) -> None:
        self.fixed, self.moving = thread_map(
            lambda scan: normalise(
                shrink(scan, cell_mm), cell_mm, equalising=_CT_EQUALISING if scan.units == "HU" else model.equalising
            ),
            (fixed, moving),
        )
        self.model, self.cell_mm, self.pose, grid = model, cell_mm, pose, self.fixed.geometry
        i, j, k = np.maximum(1, np.rint(node_cells * cell_mm / grid.spacing)).astype(int).tolist()
        self.factors: Factors = i, j, k
        self.nodes = node_grid(grid, self.factors)
        self._rest = np.moveaxis(node_positions(self.nodes), -1, 0).reshape(3, -1).copy()

    def positions(self, field: np.ndarray, to_voxels: np.ndarray) -> np.ndarray:
        """`(3, n)`: where the fixed voxels land, in the voxels that a matrix leads to from the fixed world."""
        points = self._rest + np.einsum("ij,jn->in", self.nodes.directions, field.reshape(3, -1))
        at_nodes = to_positions(to_voxels, points).reshape(field.shape)
        return prolong(at_nodes, self.fixed.geometry.shape, self.factors).reshape(3, -1)

    def overlap(self, field: np.ndarray, holes: list[Image | None]) -> np.ndarray:
        """Where both scans were measured. It is kept through a fit, so that nothing is gained by changing it."""
        positions = self.positions(field, self.moving.to_voxels @ self.pose)
        inside = ((positions >= 0) & (positions <= np.array(self.moving.geometry.shape)[:, None] - 1)).all(axis=0)
        for hole, displacements, pose in zip(holes, (0 * field, field), (np.eye(4), self.pose), strict=True):
            if hole is not None:
                blurred = shrink(hole, self.cell_mm)
                to_voxels = np.linalg.solve(blurred.voxel_to_world, pose)
                inside &= interpolate(blurred.data, self.positions(displacements, to_voxels))[0] == 0
        return inside.reshape(self.fixed.geometry.shape)

    def fit(self, start: np.ndarray, elasticity: Elasticity, holes: list[Image | None]) -> tuple[np.ndarray, float]:
        mask = self.overlap(start, holes)
        if not mask.any():
            return start, 0.0
        metric = DenseMetric(self.fixed.intensities, mask, self.factors, self.model.correlation, self.model.noise)
        to_voxels = self.moving.to_voxels @ self.pose
        chain_rule = (to_voxels[:3, :3] @ self.nodes.directions).astype(np.float32)
        node_share = float(np.prod(self.factors) / mask.sum())

        def cost(field: np.ndarray) -> tuple[float, np.ndarray]:
            samples = interpolate(self.moving.intensities, self.positions(field, to_voxels)).reshape(4, *mask.shape)
            similarity, value_gradient = metric(samples[0])
            samples[1:] *= value_gradient
            energy, gradient = elasticity(field)
            gradient *= node_share
            gradient -= np.einsum("ij,i...->j...", chain_rule, restrict(samples[1:], self.factors))
            return node_share * energy - similarity, gradient

        precondition, longest = _multigrid(elasticity.stiffness + _METRIC_STIFFNESS), _LONGEST_STEP_CELLS * self.cell_mm
        return minimise(cost, start, precondition, longest_step=longest, evaluations=_EVALUATIONS)


def _multigrid(stiffness: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """About the inverse of a solid's Hessian: a sum over ever coarser grids (Bramble, Pasciak and Xu, 1990)."""
    diagonals, halving = [stiffness[None].astype(np.float32)], (2, 2, 2)
    while max(diagonals[-1].shape[1:]) > _COARSEST_MULTIGRID_NODES:
        diagonals.append(restrict(diagonals[-1], halving) / 4)

    def solve(forces: np.ndarray, depth: int = 0) -> np.ndarray:
        displacements = forces / diagonals[depth]
        if depth + 1 < len(diagonals):
            displacements += prolong(solve(restrict(forces, halving), depth + 1), forces.shape[1:], halving)
        return displacements

    return solve
