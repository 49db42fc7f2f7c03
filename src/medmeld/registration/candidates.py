"""Finding: the best transform of ever wider searches. Whether to believe one is for the verdict."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from medmeld.registration.pair import ScanPair
from medmeld.registration.rigid.search import FINE, Breadth, Finding
from medmeld.space.transforms import Affine, Transform

_REACH_PER_SCATTER = 1.8  # The less sure a pose is, the further its deformation may go.
_LEAST_REACH_MM = 1.0


class Candidate(NamedTuple):
    """A pose of the search's, and the best transform that it led to: itself, or a deformation."""

    finding: Finding
    transform: Transform

    @property
    def is_deformed(self) -> bool:
        return not isinstance(self.transform, Affine)


def candidates(pair: ScanPair, breadths: Sequence[Breadth], *, deforms: bool) -> Iterator[Candidate]:
    """One for each breadth. A body that has bent may fit best in a pose that is rigidly only the second best."""
    deformations: dict[bytes, Candidate] = {}
    for breadth in breadths:
        finding = pair.find(breadth)
        if not deforms or finding.is_outdone_by_mirror:
            yield Candidate(finding, Affine(finding.pose))
            continue
        for pose in (finding.pose, *finding.rivals):
            if pose.tobytes() not in deformations:
                deformations[pose.tobytes()] = deformed(pair, finding, pose)
        best = max(deformations.values(), key=lambda each: pair.quality(each.transform, FINE))
        yield Candidate(finding, best.transform)


def deformed(pair: ScanPair, finding: Finding, pose: np.ndarray, *, is_faint: bool = False) -> Candidate:
    """The deformation that follows a pose."""
    from medmeld.registration.deformable.deform import deform
    from medmeld.registration.deformable.fit import FAINT, TISSUE

    points = pair.fixed.geometry.lattice(12)
    scatter_mm = finding.consensus.scatter_mm(points[pair.in_shared_body(points, Affine(finding.pose))]).mean()
    reach_mm = max(_REACH_PER_SCATTER * scatter_mm, _LEAST_REACH_MM)
    return Candidate(finding, deform(pair.fixed, pair.moving, pose, FAINT if is_faint else TISSUE, reach_mm))
