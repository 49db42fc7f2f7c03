"""The verdict: two weighted sums, of whether the right anatomy was found, and if so of how far off it may be.

`python -m benchmarks.registration_verdict` fits the weights, and scores them on patients that it leaves out.
"""

import math
from typing import NamedTuple

import numpy as np

MOST_ERROR_MM = 10.0  # The mode auto refuses a result that may be further off.
DOUBTFUL_ERROR_MM = 5.0  # This is about a PET's resolution.
# A deformation's stated error grows with the bend that it undid, and a bent body is no sign of a fault. So it is
# doubted only where a pose is refused, and refused only where it may have reached other anatomy.
DOUBTFUL_DEFORMED_ERROR_MM, MOST_DEFORMED_ERROR_MM = 10.0, 20.0
CHANCE_AGREEMENT = 0.3  # The edges of unrelated scans agree this well in their best pose.
CLEAR_STANDING = 2.5  # A pose that stands out this far is worth a doubtful result, however loosely it fits.
MOST_MISMATCH = 0.5  # A greater chance is refused.
DOUBTFUL_MISMATCH = 0.2  # A greater chance calls for a wider search, and is doubtful if that leaves it.


class Clues(NamedTuple):
    """What tells a scan's own anatomy from something like it.

    Attributes:
        agreement: Of the edges in the best rigid pose, from 0 to 1.
        detail: The agreement of the finest edges over that of coarser ones. Two people match only in outline.
        symmetry: How nearly a mirror image fits as well, from 0 upwards. It does for a stranger.
        turn: The rotation from the headers as a share of 45 degrees, divided by how far the pose outdoes the next.
        distance: From the headers, as a share of the coarsest cell. A chance match seldom falls right beside them.
    """

    agreement: float
    detail: float
    symmetry: float
    turn: float
    distance: float
    constant: float = 1.0


class Lengths(NamedTuple):
    """What an error grows with, in millimetres: at each of some points, or as means. What does not apply is 0.

    Attributes:
        scatter: Of a pose, how far it moves when it is fitted to half of the scan alone.
        slide: Between structural scans, how far the tissue around would have to slide to match better.
        bend: Of a deformation, the geometric mean of the finest cell and how far it took the tissue around from a rigid
            pose. Between edges, a deformation is a guess.
        tracer_cell: For a tracer in a body, the finest cell. Its blurred outline biases both halves alike.
        sag: For a tracer on an MRI of a body, a fifteenth of its width. Soft tissue lies differently at another visit.
    """

    scatter: np.ndarray | float = 0.0
    slide: np.ndarray | float = 0.0
    bend: np.ndarray | float = 0.0
    tracer_cell: np.ndarray | float = 0.0
    sag: np.ndarray | float = 0.0


LOG_ODDS = Clues(agreement=-11.8, detail=-13.9, symmetry=3.89, turn=8.88, distance=0.472, constant=6.31)
WEIGHTS = Lengths(scatter=1.67, slide=2.29, bend=2.15, tracer_cell=0.752, sag=0.904)
MEAN_SHARE = 0.83  # A mean over the body varies less than the error at one place, so its bound is lower.


def mismatch_chance(clues: Clues) -> float:
    """The chance that the fit joins other anatomy: another person, another part, or another place in it."""
    return (1 + math.tanh(np.dot(LOG_ODDS, clues) / 2)) / 2


def error_mm(lengths: Lengths) -> np.ndarray:
    """The error that 19 places in 20 stay within, given that the anatomy is the right one."""
    return np.asarray(sum(weight * length for weight, length in zip(WEIGHTS, lengths, strict=True)))
