"""Finding the pose of one scan in another: many starts at a coarse level, and the best of them refined."""

import math
from typing import Literal, NamedTuple

import numpy as np

from medmeld.core.image import Image
from medmeld.registration.rigid import starts
from medmeld.registration.rigid.consensus import Consensus, consensus
from medmeld.registration.rigid.metrics import EdgeAgreement, MutualInformation
from medmeld.registration.rigid.optimise import AFFINE, RIGID, RIGID_AND_GIRTH, Match, match_at, optimise
from medmeld.registration.rigid.pyramid import build_pyramid
from medmeld.space.transforms import Affine, rigid_part
from medmeld.system.progress import track

COARSE, MIDDLE, FINE = range(3)
Breadth = Literal["nearby", "shifted", "likely", "unlikely"]  # All but the first name a function of `starts`.

_TOLERANCE_CELLS = {COARSE: 0.05, MIDDLE: 0.02, FINE: 0.005}  # A coarse peak is only a start for the next level.
_FINALISTS = 6  # So many peaks of one round of starts go on to the middle level.
_MOST_RIVALS = 3  # Each costs a deformation.
_RIVAL_SHARE = 0.7  # No deformation makes up for a smaller share of the best peak's score.
_SAME_PEAK_CELLS = 1.5  # The coarsest level cannot tell nearer peaks apart.
_TIE_RATIO = 1.08  # A symmetric object scores about alike in several poses, and then the headers know best.
_STEERED_TIE_RATIO = 1.5  # A user's start knows better still.
_LEAST_SCORE = 1e-6  # Scores are divided by each other.
_FAINT_EDGES = 0.3  # Beside a hot lesion, a tracer's muscle and fat have only this share of the mean gradient.


class Finding(NamedTuple):
    """The best pose, and how it compares with others.

    Attributes:
        agreement: Of the edges, lowered where the scans overlap only in part.
        peak_ratio: Its peak's score over the next one's.
        mirror_ratio: The best mirrored peak's score over this one's.
        mirror_agreement: Of the edges in the best mirrored pose.
        mirror_normal: The direction that the best mirrored pose reverses.
        rivals: The other poses that a deformation might yet prove right.
    """

    consensus: Consensus
    agreement: float
    peak_ratio: float
    mirror_ratio: float
    mirror_agreement: float
    mirror_normal: np.ndarray
    rivals: list[np.ndarray]

    @property
    def pose(self) -> np.ndarray:
        return self.consensus.pose

    @property
    def is_outdone_by_mirror(self) -> bool:
        return self.mirror_ratio > _TIE_RATIO

    @property
    def standing(self) -> float:
        """How far it outdoes both its next rival and its mirror image. Among strangers, that is seldom over 2."""
        return self.peak_ratio / self.mirror_ratio


class _Peak(NamedTuple):
    """A peak of edge agreement, and the peak of mutual information that is reached from it."""

    by_edges: Match
    by_information: Match

    @property
    def score(self) -> float:
        """Each metric has false peaks, but seldom the same ones. Fisher's scale opens the gaps near 1."""
        return max(math.atanh(self.by_edges.score) * self.by_information.score, _LEAST_SCORE)


class Search:
    """Gathers peaks, from the one nearest `start` or the headers onwards, and compares them at the middle level.

    `fixed` should be the scan with the smaller field of view. `within` is a mask of the part of it to fit.
    """

    def __init__(
        self,
        fixed: Image,
        moving: Image,
        *,
        affine: bool = False,
        start: np.ndarray | None = None,
        within: Image | None = None,
        is_tracer_in_body: bool = False,
    ) -> None:
        levels = build_pyramid(fixed, moving, within)
        self.coarse, self.middle, self.fine = levels
        self.edges = [EdgeAgreement(level) for level in levels]
        self.is_blank = not (self.coarse.fixed.intensities.any() and self.coarse.moving.intensities.any())
        self._information = [MutualInformation(level) for level in levels]
        self._affine, self._is_tracer_in_body = affine, is_tracer_in_body
        self._is_one_tracer = fixed.is_functional and moving.is_functional
        self._is_slice = self.fine.fixed.geometry.shape[0] == 1
        self._is_in_plane = self._is_slice and self.fine.moving.geometry.shape[0] == 1
        self._start = np.eye(4) if start is None else start
        self._tie_ratio = _TIE_RATIO if start is None else _STEERED_TIE_RATIO
        self._near_start = self._peak_from(self._start, MIDDLE)
        self._peaks = [self._near_start]

    def run(self, breadth: Breadth) -> Finding:
        """Add the peaks of one more round of starts to those of earlier ones, and refine the best."""
        if breadth == "unlikely":
            self._explore([] if self._is_slice else starts.unlikely(self.coarse), COARSE)
        elif breadth == "likely":
            likely = starts.likely_in_plane if self._is_in_plane else starts.likely
            self._explore([self._start, *likely(self.coarse)], COARSE)
            if self._is_slice:
                # A thin slice looks unlike the thick ones of the coarsest level, so its true peak may not show there.
                self._explore(starts.for_slice(self.middle, is_in_plane=self._is_in_plane), MIDDLE)
        else:
            self._explore([self._start, *(starts.shifted(self.coarse) if breadth == "shifted" else [])], COARSE)
        best, rivals = self._best, [peak for peak in self._peaks if not self._coincide(peak, self._best)]
        middle, fine = self._refined(best)
        mirrored_middle, mirrored = self._mirrored(best.by_edges.pose)
        reflection = mirrored.by_edges.pose[:3, :3]
        return Finding(
            self._consensus(middle, fine),
            agreement=middle.by_edges.score,
            peak_ratio=best.score / max((peak.score for peak in rivals), default=_LEAST_SCORE),
            mirror_ratio=mirrored.score / fine.score,
            mirror_agreement=mirrored_middle.by_edges.score,
            mirror_normal=np.linalg.eigh(reflection + reflection.T)[1][:, 0],
            rivals=[peak.by_edges.pose for peak in rivals[:_MOST_RIVALS] if peak.score >= _RIVAL_SHARE * best.score],
        )

    def run_nearby(self) -> tuple[Consensus, float]:
        """For scans that start within a few centimetres: the pose alone, and the agreement of the edges."""
        self._explore([self._start], COARSE)
        return self._consensus(*self._refined(self._best)), self._best.by_edges.score

    @property
    def _best(self) -> _Peak:
        is_tied = self._near_start.score * self._tie_ratio > self._peaks[0].score
        return self._near_start if is_tied else self._peaks[0]

    def _consensus(self, middle: _Peak, fine: _Peak) -> Consensus:
        information = self._information
        by_information = [
            (information[MIDDLE], middle.by_information.pose),
            (information[FINE], fine.by_information.pose),
        ]
        if self._affine:
            return consensus([by_information], is_rigid=False)
        if self._is_tracer_in_body:
            return self._tracer_in_body(middle, fine)
        by_edges = [(self.edges[MIDDLE], middle.by_edges.pose), (self.edges[FINE], fine.by_edges.pose)]
        agreed = consensus([by_information, by_edges], is_rigid=True)
        # One tracer twice suits mutual information exactly, and a thin slice suits only the finest level.
        return agreed._replace(pose=fine.by_information.pose) if self._is_one_tracer or self._is_slice else agreed

    def _tracer_in_body(self, middle: _Peak, fine: _Peak) -> Consensus:
        """A tracer's outline is wider than the skin, so a rigid fit slides along a limb to where their girths match.

        So the girth is left free while fitting. Mutual information then finds the place along the body, and the
        edges, faint ones included, undo its bias across it.
        """
        faint, pose = EdgeAgreement(self.fine, _FAINT_EDGES), fine.by_edges.pose
        for metric in (faint, self._information[FINE], faint):
            pose = optimise(metric, pose, RIGID_AND_GIRTH, _TOLERANCE_CELLS[MIDDLE])
        pose = rigid_part(Affine(pose), self.fine.body_points)
        halves = consensus([[(self.edges[MIDDLE], middle.by_edges.pose), (faint, pose)]], is_rigid=True)
        return halves._replace(pose=pose)

    def _explore(self, poses: list[np.ndarray], level: int) -> None:
        """Add the peaks that are reached from these poses, and from where mutual information takes each."""
        peaks = [
            self._peak_from(pose, level)
            for start in track(poses, "Registering" if poses[1:] else "", len(poses))
            for pose in (start, optimise(self._information[level], start, RIGID, _TOLERANCE_CELLS[level]))
        ]
        finalists = [self._peak_from(peak.by_edges.pose, MIDDLE) for peak in self._distinct(peaks)[:_FINALISTS]]
        self._peaks = self._distinct([*self._peaks, *finalists])

    def _peak_from(self, start: np.ndarray, level: int, generators: np.ndarray = RIGID) -> _Peak:
        """Only mutual information gets `generators`: edges would stretch a PET's cortex out to the scalp."""
        edges, information = self.edges[level], self._information[level]
        by_edges = optimise(edges, start, RIGID, _TOLERANCE_CELLS[level])
        by_information = optimise(information, by_edges, generators, _TOLERANCE_CELLS[level])
        return _Peak(match_at(edges, by_edges), match_at(information, by_information))

    def _refined(self, peak: _Peak) -> tuple[_Peak, _Peak]:
        """A rigid peak at the middle and the finest level, with all the degrees of freedom that were asked for."""
        if not self._affine:
            return peak, self._peak_from(peak.by_edges.pose, FINE)
        start = optimise(self._information[MIDDLE], peak.by_information.pose, AFFINE, _TOLERANCE_CELLS[FINE])
        peak = self._peak_from(start, MIDDLE, AFFINE)
        return peak, self._peak_from(peak.by_information.pose, FINE, AFFINE)

    def _mirrored(self, pose: np.ndarray) -> tuple[_Peak, _Peak]:
        """The best peak once either scan is reversed along an axis, at the middle and the finest level."""
        coarse = self._peak_from(starts.mirrored(self.coarse, pose), COARSE)
        return self._refined(self._peak_from(coarse.by_edges.pose, MIDDLE))

    def _distinct(self, peaks: list[_Peak]) -> list[_Peak]:
        """The best of each group of peaks that coincide, best first."""
        kept: list[_Peak] = []
        for peak in sorted(peaks, key=lambda peak: -peak.score):
            if not any(self._coincide(peak, other) for other in kept):
                kept.append(peak)
        return kept

    def _coincide(self, first: _Peak, second: _Peak) -> bool:
        reach_mm, matches = _SAME_PEAK_CELLS * self.coarse.cell_mm, zip(first, second, strict=True)
        return any(self.coarse.distance_mm(one.pose, other.pose) < reach_mm for one, other in matches)
