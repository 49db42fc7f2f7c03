"""Poses to start optimising from when the headers are no guide: sets of orientations, each at its best translation."""

import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.registration.rigid.pyramid import Level
from medmeld.registration.rigid.translations import best_translations

_WIDER_SEARCH = "Searching more widely"
_TILT_DEGREES = 20  # The optimiser turns a scan about this far by itself.
_IN_PLANE_STEP_DEGREES = 10  # A slice has less to go by, and needs finer steps.
_ASKEW_DEVIATION_DEGREES = 15  # A whole body lies about this far askew on a couch, about each axis.
_LIMB_DEVIATION_DEGREES = 25  # A raised knee or arm turns further.


def shifted(level: Level) -> list[np.ndarray]:
    """Anywhere, but not rotated."""
    return best_translations(level, np.eye(3)[None], each=3)


def likely(level: Level) -> list[np.ndarray]:
    """Anywhere, but rotated only a little or by right angles. Flips are tried so that they can be outdone."""
    from scipy.spatial.transform import Rotation

    tilts = rotations(_TILT_DEGREES * np.vstack([np.eye(3), -np.eye(3)]))
    right_angles = Rotation.create_group("O").as_matrix()
    return [*shifted(level), *best_translations(level, tilts), *best_translations(level, right_angles, keep=8)]


def unlikely(level: Level) -> list[np.ndarray]:
    """Seeded random orientations: of a body that lies askew, of a bent limb, and of any kind."""
    from scipy.spatial.transform import Rotation

    random = np.random.default_rng(0)
    askew = _askew(random)
    uniform = Rotation.from_quat(random.normal(size=(400, 4))).as_matrix()
    far = best_translations(level, uniform, keep=30, label=_WIDER_SEARCH)
    bent = rotations(random.normal(0, _LIMB_DEVIATION_DEGREES, (120, 3)))
    return [*best_translations(level, askew, keep=15), *best_translations(level, bent, keep=15), *far]


def likely_in_plane(level: Level) -> list[np.ndarray]:
    """For two pictures."""
    return best_translations(level, _in_plane(level), each=2, keep=24)


def for_slice(level: Level, *, is_in_plane: bool) -> list[np.ndarray]:
    """For one slice in a picture or in a volume."""
    orientations = _in_plane(level) if is_in_plane else _askew(np.random.default_rng(0))
    return best_translations(level, orientations, each=3, keep=30, label=_WIDER_SEARCH)


def mirrored(level: Level, pose: np.ndarray) -> np.ndarray:
    """The best start once either scan, lying as in `pose` or as its header says, is reversed along one of its axes."""
    rotation, reflections = pose[:3, :3], _reflections(level.moving.geometry)
    orientations = [rotation @ _reflections(level.fixed.geometry), reflections @ rotation, reflections]
    return best_translations(level, np.concatenate(orientations))[0]


def rotations(vectors_degrees: np.ndarray) -> np.ndarray:
    """The 3 x 3 matrix of each rotation vector."""
    from scipy.spatial.transform import Rotation  # Checking a hybrid scan is spared this slow import.

    return Rotation.from_rotvec(vectors_degrees, degrees=True).as_matrix()


def _askew(random: np.random.Generator) -> np.ndarray:
    return rotations(random.normal(0, _ASKEW_DEVIATION_DEGREES, (60, 3)))


def _in_plane(level: Level) -> np.ndarray:
    return rotations(np.outer(range(0, 360, _IN_PLANE_STEP_DEGREES), level.fixed.geometry.directions[:, 0]))


def _reflections(geometry: Geometry) -> np.ndarray:
    """The 3 x 3 reflection along each axis that has more than one voxel."""
    axes = geometry.directions.T[np.array(geometry.shape) > 1]
    return np.eye(3) - 2 * axes[:, :, None] * axes[:, None, :]
