"""The fixed and the moving scan of a registration: what they show, and the search between them."""

from functools import cached_property

import numpy as np

from medmeld.core.body import Body, find_body
from medmeld.core.image import Image
from medmeld.registration.rigid.consensus import Consensus
from medmeld.registration.rigid.search import MIDDLE, Breadth, Finding, Search
from medmeld.space.transforms import Transform

FEWEST_SLICES_TO_DEFORM = 4  # A field needs nodes inside the volume along every axis.
_SKULL_BASE_MM = 75  # The base of the skull lies this far below the middle of the brain.
_SMALLER_FIELD_SHARE = 0.99  # Fields of view that are equal but for rounding keep their order.


def is_tracer(scan: Image) -> bool:
    """Whether it is a PET or SPECT, by its modality, its colours or its units."""
    return scan.is_functional or scan.is_colour or scan.units in ("SUV", "SUL")


class ScanPair:
    """The search runs from the smaller field of view to the larger, so it may have the two scans exchanged.

    Every pose and transform here leads from `fixed` to `moving`. `start` is a pose to begin from in place of the
    headers, and `within` a mask of the part of `fixed` to fit.
    """

    def __init__(
        self,
        fixed: Image,
        moving: Image,
        *,
        affine: bool = False,
        start: np.ndarray | None = None,
        within: Image | None = None,
    ) -> None:
        self.fixed, self.moving, self.affine, self.start, self.within = fixed, moving, affine, start, within
        fixed_mm3, moving_mm3 = (scan.geometry.size * scan.geometry.voxel_volume for scan in (fixed, moving))
        self._is_exchanged = within is None and moving_mm3 < _SMALLER_FIELD_SHARE * fixed_mm3

    @cached_property
    def bodies(self) -> tuple[Body, Body]:
        return find_body(self.fixed), find_body(self.moving)

    @property
    def is_soft(self) -> bool:
        """Whether they show a limb or a trunk. What cannot be told may be a head, which is rigid."""
        parts = {body.part for body in self.bodies}
        return "body" in parts and "head" not in parts

    def in_cranium(self, points: np.ndarray, transform: Transform) -> np.ndarray:
        """Which points `(n, 3)` of `fixed` lie above the jaw and the neck, if either scan shows a head."""
        for body, places in zip(self.bodies, (points, transform.map_points(points)), strict=True):
            if body.is_head:
                return places[:, 2] > body.centre[2] - _SKULL_BASE_MM
        return np.zeros(len(points), bool)

    @property
    def has_depth(self) -> bool:
        return all(scan.is_volume and min(scan.shape) >= FEWEST_SLICES_TO_DEFORM for scan in (self.fixed, self.moving))

    @property
    def has_tracer(self) -> bool:
        return is_tracer(self.fixed) or is_tracer(self.moving)

    @property
    def has_ct(self) -> bool:
        return "CT" in (self.fixed.modality, self.moving.modality)

    @property
    def is_structural(self) -> bool:
        """Whether both are volumes of anatomy. A moving scan of unknown kind might be a PET."""
        return self.moving.modality in ("CT", "MR") and not self.has_tracer and self.has_depth

    @property
    def may_be_deformed(self) -> bool:
        return self.is_structural and self.is_soft

    @property
    def is_tracer_in_body(self) -> bool:
        """Whether a PET or SPECT is to be placed on a CT or MRI of a limb or a trunk."""
        return is_tracer(self.fixed) != is_tracer(self.moving) and self.is_soft

    @cached_property
    def search(self) -> Search:
        return Search(
            *((self.moving, self.fixed) if self._is_exchanged else (self.fixed, self.moving)),
            affine=self.affine,
            start=None if self.start is None else self._exchanged(self.start),
            within=self.within,
            is_tracer_in_body=self.is_tracer_in_body,
        )

    def find(self, breadth: Breadth) -> Finding:
        """The best pose after one more round of the search. Nothing is judged here."""
        found = self.search.run(breadth)
        pose, moments = self._exchanged(found.pose), found.consensus.moments
        consensus = Consensus(pose, pose.T @ moments @ pose if self._is_exchanged else moments)
        return found._replace(consensus=consensus, rivals=[self._exchanged(rival) for rival in found.rivals])

    def quality(self, transform: Transform, level: int = MIDDLE) -> float:
        """The agreement of the edges after a transform."""
        return self.search.edges[level].after(transform.inverse() if self._is_exchanged else transform)

    def distance_mm(self, first: np.ndarray, second: np.ndarray) -> float:
        """The mean distance between where two poses take the body."""
        return self.search.middle.distance_mm(self._exchanged(first), self._exchanged(second))

    def in_shared_body(self, points: np.ndarray, transform: Transform) -> np.ndarray:
        """Which points `(n, 3)` of `fixed` lie in the body, where both scans show it."""
        level, landed = self.search.middle, transform.map_points(points)
        is_shared = self.fixed.geometry.contains(points) & self.moving.geometry.contains(landed)
        is_body = is_shared & (level.fixed.at(landed if self._is_exchanged else points) > level.body_threshold)
        return next((each for each in (is_body, is_shared) if each.any()), np.ones(len(points), bool))

    def _exchanged(self, pose: np.ndarray) -> np.ndarray:
        return np.linalg.inv(pose) if self._is_exchanged else pose
