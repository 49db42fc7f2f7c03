"""Measuring, from the two scans, what the verdict weighs."""

import math
from typing import NamedTuple

import numpy as np

from medmeld.core.geometry import Geometry
from medmeld.registration.candidates import Candidate
from medmeld.registration.kernels import gaussian
from medmeld.registration.misfit import slides_mm
from medmeld.registration.pair import ScanPair
from medmeld.registration.rigid.search import FINE
from medmeld.registration.verdict import Clues, Lengths
from medmeld.space.transforms import Affine, Transform, node_positions, rigid_part

_LEAST_QUALITY = 0.1  # It is divided by.
_LEAST_MIRROR_MARGIN = 0.03  # A mirror image that scores this near is a tie.
_FULL_TURN_DEGREES = 45  # Headers that are wrong by this much may be wrong by any angle.
_LARGEST_CELL_MM, _MOST_CELLS = 8.0, 100_000  # These bound the grid of an error map.
_AROUND_MM = 15.0  # A deformation is also unsure this far beside a bend.


class Places(NamedTuple):
    """The cells of a coarse grid over the fixed scan: their centres `(n, 3)`, and which show the body in both scans."""

    grid: Geometry
    points: np.ndarray
    in_body: np.ndarray

    @property
    def body_points(self) -> np.ndarray:
        return self.points[self.in_body]

    def distances_mm(self, first: Transform, second: Transform) -> np.ndarray:
        return np.linalg.norm(first.map_points(self.points) - second.map_points(self.points), axis=1)


def places_of(pair: ScanPair, transform: Transform) -> Places:
    whole = pair.fixed.geometry
    least_mm = (whole.size * whole.voxel_volume / _MOST_CELLS) ** (1 / 3)
    cell_mm = max(min(pair.search.coarse.cell_mm, _LARGEST_CELL_MM), least_mm)
    grid = whole.reduced(np.rint(cell_mm / whole.spacing).clip(1, whole.shape).astype(int))
    points = node_positions(grid).reshape(-1, 3)
    return Places(grid, points, pair.in_shared_body(points, transform))


def clues(pair: ScanPair, candidate: Candidate) -> Clues:
    finding, transform, level = candidate.finding, candidate.transform, pair.search.coarse
    start = np.eye(4) if pair.start is None else pair.start
    turn = np.linalg.solve(start, transform.matrix_part)[:3, :3]
    degrees = math.degrees(math.acos(np.clip((np.trace(turn) / np.cbrt(np.linalg.det(turn)) - 1) / 2, -1, 1)))
    return Clues(
        agreement=finding.agreement,
        detail=pair.quality(transform, FINE) / max(pair.quality(transform), _LEAST_QUALITY),
        symmetry=-math.log(max(1 - finding.mirror_ratio, _LEAST_MIRROR_MARGIN)),
        turn=min(degrees / _FULL_TURN_DEGREES, 1) / finding.peak_ratio,
        distance=min(pair.distance_mm(finding.pose, start) / level.cell_mm, 1),
    )


def lengths(pair: ScanPair, candidate: Candidate, places: Places) -> Lengths:
    """At each of the places."""
    transform, search = candidate.transform, pair.search
    slide = slides_mm(pair.fixed, pair.moving, transform, places.points) if pair.is_structural else 0.0
    if candidate.is_deformed:
        bends = places.distances_mm(transform, Affine(rigid_part(transform, places.body_points)))
        around = gaussian(np.square(bends).reshape(places.grid.shape), _AROUND_MM / places.grid.spacing)
        return Lengths(slide=slide, bend=np.sqrt(np.sqrt(around).reshape(-1) * search.fine.cell_mm))
    return least_lengths(pair)._replace(
        scatter=candidate.finding.consensus.scatter_mm(places.points),
        # No part of a cranium can be out of place by itself. There a block only slides onto the skull's next layer.
        slide=slide * ~pair.in_cranium(places.points, transform),
    )


def least_lengths(pair: ScanPair) -> Lengths:
    """Those that the scans have in any pose."""
    if not pair.is_tracer_in_body:
        return Lengths()
    return Lengths(tracer_cell=pair.search.fine.cell_mm, sag=0.0 if pair.has_ct else pair.search.coarse.cell_mm)


def means(measured: Lengths, chosen: np.ndarray) -> Lengths:
    """Over the chosen places. The bend's root is taken last."""
    values = Lengths(*(np.broadcast_to(each, chosen.shape)[chosen] for each in measured))
    return Lengths(*(float(np.mean(each)) for each in values))._replace(bend=np.sqrt(np.mean(np.square(values.bend))))
