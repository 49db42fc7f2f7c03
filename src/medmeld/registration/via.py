"""Taking a PET or SPECT to another scan through the CT that was taken with it."""

import math
from itertools import permutations

from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import RegistrationError
from medmeld.core.image import Image, may_share_frame, share_frame
from medmeld.registration import refusals
from medmeld.registration.candidates import deformed
from medmeld.registration.estimate import Estimate, as_asked, estimate
from medmeld.registration.judging import Judged
from medmeld.registration.pair import ScanPair
from medmeld.registration.verdict import CHANCE_AGREEMENT, CLEAR_STANDING, MOST_DEFORMED_ERROR_MM, MOST_MISMATCH
from medmeld.space.transforms import Affine

_OVERLAP_POINTS_PER_AXIS = 8


def from_own_ct(ct: Image, moving: Image) -> Estimate:
    """From a CT to the scan taken with it. Only a clear move changes anything."""
    if not may_share_frame(ct, moving):
        raise refusals.not_own_ct("their frames of reference differ")
    grids = permutations((ct.geometry, moving.geometry))
    if not any(grid.contains(other.lattice(_OVERLAP_POINTS_PER_AXIS)).any() for grid, other in grids):
        raise refusals.not_own_ct("they do not overlap")
    try:
        found = estimate(ScanPair(ct, moving), "auto", is_one_visit=True)
    except RegistrationError:
        raise refusals.not_own_ct("they do not lie in line, and the move between them could not be found") from None
    # Neither a scanner nor the images vouch for it then.
    return found._replace(doubtful=True) if math.isnan(found.error_mm) and not share_frame(ct, moving) else found


def by_way_of_tracer(pair: ScanPair, tracer: Image, ct_to_tracer: Estimate, mode: RegistrationMode) -> Estimate | None:
    """From an MRI to a CT that it shares little with, as with fat saturation. Its lesion shows in the tracer too."""
    if pair.start is not None or pair.affine or not pair.may_be_deformed:
        return None
    with_tracer = ScanPair(pair.fixed, tracer)
    if with_tracer.search.is_blank:
        return None
    finding = with_tracer.find("likely")
    if finding.standing < CLEAR_STANDING:
        return None
    pose = Affine(finding.pose).then(ct_to_tracer.transform.inverse()).matrix_part
    best = Judged(pair, deformed(pair, finding, pose, is_faint=True), MOST_MISMATCH)
    is_fit = pair.quality(best.transform) >= CHANCE_AGREEMENT and best.errors.mean_mm <= MOST_DEFORMED_ERROR_MM
    return as_asked(best, mode) if is_fit else None
