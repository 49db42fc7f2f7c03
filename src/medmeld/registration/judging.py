"""Judging a transform: one that a search found, or any other beside it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from medmeld.core.image import Image
from medmeld.registration import evidence, verdict
from medmeld.registration.candidates import Candidate
from medmeld.registration.pair import ScanPair
from medmeld.registration.rigid.search import FINE
from medmeld.space.transforms import IDENTITY, Affine, Transform, rigid_part

_SCANNERS_ERROR_MM = 2.0  # A hybrid scanner aligns its own scans about this well.
_CREDIBLE_MIRROR_AGREEMENT = 0.4  # Unrelated scans fit better mirrored half of the time, but only loosely.
_MIRROR_LUCK = 0.35  # Anatomy so plain that it has an equal rival may fit this much better mirrored, by chance.
_LEAST_STANDING = 1.6  # A pose that stands out less is one of many.
_BESIDE_CELLS = 0.6  # A chance match seldom falls within this share of the coarsest cell of the headers.
_PRECISE_AGREEMENT = 0.7
_LEAST_GAIN = 1.05  # Between unlike scans, bending to noise raises the agreement of fine edges by less.
_LEAST_BEND_MM = 3.0  # A deformation that moves nothing further is not worth giving up a matrix for.
# Of the agreement of edges in the best pose. Headers that reach the first are overruled by a pose at any distance, and
# those that reach the second only by one that lies beyond its own error.
_POOR_HEADERS_SHARE, _FAIR_HEADERS_SHARE = 0.6, 0.8


class Errors(NamedTuple):
    """What 19 in 20 stay within: at each of some places, and as a mean over the body."""

    places: evidence.Places
    local_mm: np.ndarray
    mean_mm: float

    @property
    def image(self) -> Image:
        grid, in_body = self.places.grid, self.places.in_body
        values = self.local_mm.astype(np.float32).reshape(grid.shape)
        return Image(values, grid.affine, units="mm", coverage=in_body.reshape(grid.shape))


class Judged:
    """A candidate and its verdict. Each part is measured when it is first asked for."""

    def __init__(self, pair: ScanPair, candidate: Candidate, mismatch: float | None = None) -> None:
        self.pair, self.candidate, self.transform = pair, candidate, candidate.transform
        self.mismatch = self._mismatch_chance() if mismatch is None else mismatch

    def _mismatch_chance(self) -> float:
        finding, clues = self.candidate.finding, evidence.clues(self.pair, self.candidate)
        chance = verdict.mismatch_chance(clues)
        if clues.distance <= _BESIDE_CELLS and clues.agreement >= verdict.CHANCE_AGREEMENT and not self.is_mirrored:
            # A plain slab or a test phantom fits in many poses, but the headers bear witness to this one.
            return min(chance, verdict.MOST_MISMATCH)
        return 1.0 if finding.is_outdone_by_mirror or finding.standing < _LEAST_STANDING else chance

    @property
    def is_found(self) -> bool:
        return self.mismatch <= verdict.MOST_MISMATCH

    @property
    def is_mirrored(self) -> bool:
        finding = self.candidate.finding
        is_clear = finding.mirror_ratio > 1 + _MIRROR_LUCK / finding.peak_ratio and finding.is_outdone_by_mirror
        return is_clear and finding.mirror_agreement >= _CREDIBLE_MIRROR_AGREEMENT

    @property
    def is_precise(self) -> bool:
        """Even the finest edges agree, as in two scans of one kind. A place where they do not is then no chance."""
        return self.pair.quality(self.transform, FINE) >= _PRECISE_AGREEMENT

    @cached_property
    def places(self) -> evidence.Places:
        return evidence.places_of(self.pair, self.transform)

    @cached_property
    def errors(self) -> Errors:
        places = self.places
        lengths = evidence.lengths(self.pair, self.candidate, places)
        mean_mm = verdict.MEAN_SHARE * verdict.error_mm(evidence.means(lengths, places.in_body))
        return Errors(places, verdict.error_mm(lengths), float(mean_mm))

    def errors_of(self, other: Transform, most_own_mm: float = math.inf) -> Errors:
        """Those of another transform: its distance from this one, and this one's own error, which is independent."""
        places, local_mm, mean_mm = self.errors
        distances = places.distances_mm(other, self.transform)
        mean_mm = math.hypot(distances[places.in_body].mean(), min(mean_mm, most_own_mm))
        return Errors(places, np.hypot(distances, np.minimum(local_mm, most_own_mm)), mean_mm)

    @property
    def errors_as_scanned(self) -> Errors:
        """Those of headers that a scanner vouches for. A move that hides in them is seldom longer than it seems."""
        return self.errors_of(IDENTITY, _SCANNERS_ERROR_MM)

    @cached_property
    def from_headers_mm(self) -> float:
        return float(self.places.distances_mm(self.transform, IDENTITY)[self.places.in_body].mean())

    @cached_property
    def _headers_credit(self) -> float:
        """0 for poor headers, 1 for fair ones, and 2 if they fit as well as the best pose."""
        share = self.pair.quality(IDENTITY, FINE) / max(self.pair.quality(self.transform, FINE), 1e-6)
        return (min(share, 1) - _POOR_HEADERS_SHARE) / (_FAIR_HEADERS_SHARE - _POOR_HEADERS_SHARE)

    @property
    def headers_fit(self) -> bool:
        return self._headers_credit >= 1

    @property
    def shows_no_move(self) -> bool:
        """The better the headers fit, the further from them a pose must lie to overrule them."""
        return self.from_headers_mm <= max(self._headers_credit * self.errors.mean_mm, _SCANNERS_ERROR_MM)

    @property
    def rigid_part(self) -> Affine:
        return Affine(rigid_part(self.transform, self.places.body_points))

    def simplified(self) -> "Judged":
        """The pose alone, if the deformation that followed it bends next to nothing, or fits no better."""
        if not self.candidate.is_deformed:
            return self
        finding = self.candidate.finding
        pose = Affine(finding.pose)
        is_bent = self.places.distances_mm(self.transform, pose)[self.places.in_body].max() > _LEAST_BEND_MM
        is_better = self.pair.quality(self.transform, FINE) >= _LEAST_GAIN * self.pair.quality(pose, FINE)
        return (
            self
            if is_bent and (is_better or self.is_precise)
            else Judged(self.pair, Candidate(finding, pose), self.mismatch)
        )
