"""Finding how a patient moved between the frames of a dynamic scan."""

from collections.abc import Iterable, Sequence

import numpy as np

from medmeld.core.geometry import apply_matrix
from medmeld.core.image import Image
from medmeld.registration.rigid.search import Search
from medmeld.registration.verdict import MOST_ERROR_MM
from medmeld.system.progress import track

_LEAST_AGREEMENT = 0.3  # The first frames agree less, as they hold little but noise and blood.
_ERROR_PER_SCATTER = 1.8  # A smaller move may be noise.
_LEAST_MOVE_VOXELS = 0.3  # Interpolation would blur more than correcting a smaller move sharpens.


def frame_poses(frames: Iterable[Image], durations: Sequence[float], reference: Image) -> list[np.ndarray | None]:
    """For each frame, the matrix to it from where the patient lay for longest, or `None` if it needs none.

    Only a clear move counts. A frame that is too faint to place is taken to lie as the one before it.
    """
    poses, errors_mm, points = [], [], reference.geometry.corners
    for frame in track(frames, "Correcting motion", len(durations)):
        search, pose, error_mm = Search(reference, frame), None, np.inf
        if not search.is_blank:
            found, agreement = search.run_nearby()
            points = search.middle.body_points
            error_mm = _ERROR_PER_SCATTER * float(found.scatter_mm(points).mean())
            if agreement >= _LEAST_AGREEMENT and error_mm <= MOST_ERROR_MM:
                pose = found.pose
        poses.append(pose)
        errors_mm.append(error_mm)
    placed = [index for index, pose in enumerate(poses) if pose is not None]
    if not placed:
        return [None] * len(poses)
    sources = [max((each for each in placed if each <= index), default=placed[0]) for index in range(len(poses))]
    matrices = np.array([poses[source] for source in sources])
    mapped = np.array([apply_matrix(matrix, points) for matrix in matrices])
    distances = np.array([np.linalg.norm(mapped - each, axis=2).mean(axis=1) for each in mapped])
    usual = int(np.argmin(distances @ durations))
    least_mm = np.maximum(np.take(errors_mm, sources), _LEAST_MOVE_VOXELS * min(reference.spacing))
    back = np.linalg.inv(matrices[usual])
    return [
        matrix @ back if is_moved else None
        for matrix, is_moved in zip(matrices, distances[usual] > least_mm, strict=True)
    ]
