"""Bending a template's brain to a head: an affine pose, and then a displacement field."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from medmeld.core.errors import RegistrationError
from medmeld.core.geometry import Geometry, pose_matrix
from medmeld.core.image import LABELS, Image
from medmeld.registration.deformable.elasticity import Moduli
from medmeld.registration.deformable.fit import DeformationModel, fit_deformation
from medmeld.registration.deformable.folding import enclosing_field
from medmeld.registration.deformable.nodes import node_grid
from medmeld.registration.preprocess import Normalised, crop, normalise, scalar_volume, shrink
from medmeld.registration.rigid import starts
from medmeld.registration.rigid.metrics import Evaluate
from medmeld.registration.rigid.optimise import AFFINE, RIGID, Match, match_at, optimise
from medmeld.registration.rigid.pyramid import Level, build_pyramid
from medmeld.space.transforms import Affine, DisplacementField, Transform, node_positions
from medmeld.tissue.brain_mask import brain_mask
from medmeld.tissue.morphology import dilate

_RIM_MM = 3.0  # A rim around the brain is compared too, since fluid and bone make it dark in any head.
_BOX_MARGIN_MM = 6.0
_START_SCALES = (0.55, 0.7, 0.9)  # A template grows to the brain from within; from without it stops at the scalp.
_MOST_ELONGATION = 1.8  # People's brains differ in their proportions by up to a third.
_FINALISTS = 6
_TOLERANCE_CELLS = 0.03
_CELL_MM = 2.0  # A mean of many heads has no finer detail to match.
_MODEL = DeformationModel(
    finest_cell_mm=_CELL_MM, fewest_cells=40, node_cells=(2.0, 2.0, 1.75), equalising=0.25, shear=3.0, correlation=15.0
)
_BULK = 2.0
_BENDING = 0.15
_FLUID_STIFFNESS = 0.1  # Fluid is soft, since ventricles differ far more between people than anything else does.
_FLUID_TO_TISSUE = (0.5, 0.75)  # Fluid gives way to tissue between these shares of the brain's median intensity.


class Template(NamedTuple):
    """An average head.

    Attributes:
        image: As it was given. Its grid is that of standard space.
        brain: The box around its brain, with zeros for all else. Its `coverage` is what a head is compared with.
    """

    image: Image
    brain: Image

    @classmethod
    def of(cls, image: Image) -> "Template":
        scan = scalar_volume(image)
        inside, _ = brain_mask(scan.data.astype(np.float32), scan.spacing)
        if not inside.any():
            raise RegistrationError("The template shows no brain. Give a T1, whole or stripped.")
        (box,), margin = ndimage.find_objects(inside.view(np.uint8)), np.ceil(_BOX_MARGIN_MM / scan.geometry.spacing)
        first = ([side.start for side in box] - margin).clip(0).astype(int)
        stop = np.minimum([side.stop for side in box] + margin, scan.shape).astype(int)
        brain = crop(Image(scan.data * inside, scan.affine, "MR"), first, stop)
        return cls(image, replace(brain, coverage=dilate(brain.data > 0, _RIM_MM, brain.spacing)))

    @property
    def mask(self) -> Image:
        return Image((self.brain.data > 0).view(np.uint8), self.brain.affine, LABELS)

    @property
    def points(self) -> np.ndarray:
        """An even sample of the brain."""
        return self.brain.geometry.to_world(3 * np.argwhere(self.brain.data[::3, ::3, ::3] > 0))


def bend(template: Template, head: Image) -> Transform:
    """From the template's world to the same anatomy in a T1, whether whole or stripped."""
    brain = template.brain
    pose = _pose(brain, head)
    stretches = np.linalg.svd(pose[:3, :3], compute_uv=False)
    if stretches[0] > _MOST_ELONGATION * stretches[-1] or np.linalg.det(pose) < 0:
        raise misfit("no brain of a likely shape was found")
    smooth = normalise(shrink(brain, _CELL_MM), _CELL_MM, equalising=0)
    fluid, tissue = np.multiply(_FLUID_TO_TISSUE, np.median(smooth.at(template.points)))

    def moduli_at(points: np.ndarray, cell_mm: float) -> Moduli:
        intensities = smooth.at(points.reshape(-1, 3)).reshape(points.shape[:-1])
        firmness = np.interp(intensities, (fluid, tissue), (_FLUID_STIFFNESS, 1))
        return Moduli(_MODEL.shear * firmness, _BULK * firmness, np.full_like(firmness, _BENDING), 0 * firmness)

    field = fit_deformation(brain, head, pose, _MODEL, 1.0, moduli_at).transform.steps[0]
    assert isinstance(field, DisplacementField)
    return enclosing_field(field.vectors, field.geometry, template.image.geometry).then(Affine(pose))


def misfit(cause: str) -> RegistrationError:
    return RegistrationError(
        f"The template does not fit this scan: {cause}. Give a T1 of the whole brain, with its true voxel sizes. "
        "An infant or an animal needs a --template and an --atlas of its own kind."
    )


def likeness(template: Template, head: Image, transform: Transform) -> float:
    """The correlation of their fine detail over the brain, after `transform`. What the head's scan misses is flat."""
    points = template.points
    landed = transform.map_points(points)

    def detail(scan: Image, places: np.ndarray) -> np.ndarray:
        scan = shrink(scalar_volume(scan), _CELL_MM)
        return normalise(scan, _CELL_MM).at(places) - normalise(scan, 4 * _CELL_MM).at(places)

    return _correlation(detail(template.brain, points), detail(head, landed) * head.geometry.contains(landed))[0]


def inverse_on(grid: Geometry, transform: Transform) -> Transform:
    """The inverse of a bend, solved once for the nodes of a grid and not again for each of its voxels."""
    i, j, k = np.maximum(1, np.rint(_CELL_MM / grid.spacing)).astype(int).tolist()
    nodes, pose = node_grid(grid, (i, j, k)), Affine(transform.matrix_part)
    points = node_positions(nodes)
    return DisplacementField(transform.inverse().then(pose).map_points(points) - points, nodes).then(pose.inverse())


def _pose(brain: Image, head: Image) -> np.ndarray:
    levels = build_pyramid(brain, head)
    coarse, middle, fine = (_BrainCorrelation(level, brain) for level in levels)
    centre = levels[0].centre
    poses = [
        optimise(coarse, start @ pose_matrix(scale * np.eye(3), centre, centre), RIGID, _TOLERANCE_CELLS)
        for start in starts.likely(levels[0])
        for scale in _START_SCALES
    ]
    for metric, kept in ((coarse, _FINALISTS), (middle, 1), (fine, 1)):
        matches: list[Match] = [match_at(metric, optimise(metric, pose, AFFINE, _TOLERANCE_CELLS)) for pose in poses]
        poses = [match.pose for match in sorted(matches, key=lambda match: -match.score)[:kept]]
    return poses[0]


class _BrainCorrelation:
    """Pearson's correlation over the template's brain alone.

    Mutual information and edges, which suit two contrasts, are as content with the cortex laid on the scalp.
    """

    def __init__(self, level: Level, brain: Image) -> None:
        assert brain.coverage is not None
        is_compared = Normalised(brain.coverage.astype(np.float32), brain.geometry).at(level.points) > 0.5
        self.level, self.points = level, level.points[is_compared]
        self._intensities = level.fixed.at(self.points)

    def restricted_to(self, chosen: np.ndarray) -> tuple[np.ndarray, Evaluate]:
        intensities = self._intensities[chosen]
        return self.points[chosen].T.copy(), lambda samples: _correlation(intensities, samples)


def _correlation(fixed: np.ndarray, moving: np.ndarray) -> tuple[float, np.ndarray]:
    """With its gradient by each value of `moving`."""
    fixed, moving = fixed - fixed.mean(), moving - moving.mean()
    fixed_size, moving_size = (np.sqrt(np.square(each).sum()) + np.float32(1e-6) for each in (fixed, moving))
    value = (fixed * moving).sum() / (fixed_size * moving_size)
    return float(value), (fixed / fixed_size - value * moving / moving_size) / moving_size
