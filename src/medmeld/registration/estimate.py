"""Choosing among the headers, a pose and a deformation, or refusing them all."""

import math
from typing import NamedTuple

import numpy as np

from medmeld.core.choices import RegistrationMode
from medmeld.core.geometry import apply_matrix
from medmeld.core.image import Image, share_frame
from medmeld.registration import evidence, refusals, verdict
from medmeld.registration.alignment import AppliedMode, values_at, worst_place
from medmeld.registration.candidates import Candidate, candidates, deformed
from medmeld.registration.judging import Errors, Judged
from medmeld.registration.pair import ScanPair, is_tracer
from medmeld.registration.preprocess import cropped_around
from medmeld.registration.rigid.search import Breadth
from medmeld.space.transforms import IDENTITY, Affine, Transform, rigid_part

_MOST_STRETCH = 1.4  # An affine fit that stretches a length further has matched something else.
_LOCAL_FAULT_RATIO = 3  # A place whose error is this many times the mean has a fault of its own.
_CHANCE_SHARE = 0.05  # This share of the places lies beyond its stated error by chance.
_REACH_WITHIN_MM = 40.0  # No part lies further from where the fit of the whole puts it.


class Estimate(NamedTuple):
    """A transform from the fixed scan to the moving one. The fields are those of `Alignment`."""

    transform: Transform
    mode: AppliedMode
    quality: float = math.nan
    doubtful: bool = False
    error_mm: float = math.nan
    errors: Image | None = None


def estimate(pair: ScanPair, mode: RegistrationMode, *, is_one_visit: bool = False) -> Estimate:
    """The best transform that `mode` allows. `is_one_visit` counts as a shared frame of reference does in auto."""
    fixed, moving = pair.fixed, pair.moving
    is_free = mode == "auto" and pair.start is None
    is_vouched = is_free and (is_one_visit or share_frame(fixed, moving))
    # A CT and a tracer that lie in line are a hybrid scanner's, whatever conversion has done to their frames.
    is_hybrid = is_free and is_tracer(fixed) != is_tracer(moving) and (is_vouched or pair.has_ct)
    if mode == "deformable":
        refusals.require_deformable(pair)
    if pair.search.is_blank:
        if is_vouched:
            return Estimate(IDENTITY, "none")
        raise refusals.blank()
    if is_free and not (is_vouched or is_hybrid):
        # A search of a whole body takes seconds, which are spared if no pose could be certain enough.
        least_mm = verdict.MEAN_SHARE * float(verdict.error_mm(evidence.least_lengths(pair)))
        refusals.require_certain(pair, least_mm, is_deformed=False)
    best = best_fit(pair, mode, is_hybrid=is_hybrid)
    if best.is_mirrored:
        raise refusals.mirrored(best.candidate.finding.mirror_normal)
    if not best.is_found:
        return _unconfirmed(best, mode, is_vouched=is_vouched)
    if (is_vouched or is_hybrid) and not best.candidate.is_deformed and best.shows_no_move:
        return _estimate(best, IDENTITY, "none", best.errors_as_scanned)._replace(doubtful=False)
    if is_vouched and max(best.from_headers_mm, verdict.MOST_ERROR_MM) < best.errors.mean_mm:
        # The headers fit poorly, but the images cannot say where else the scan lies.
        return _estimate(best, IDENTITY, "none", best.errors_of(IDENTITY))
    if is_free:
        refusals.require_certain(pair, best.errors.mean_mm, is_deformed=best.candidate.is_deformed)
    return as_asked(best, mode)


def best_fit(pair: ScanPair, mode: RegistrationMode, *, is_hybrid: bool = False) -> Judged:
    """Search no more widely than it takes. A body is deformed in any mode, since that shows a pose's true error."""
    deforms = mode == "deformable" or pair.may_be_deformed
    breadths: list[Breadth] = ["shifted", "likely", "unlikely"] if is_hybrid else ["likely", "unlikely"]
    for breadth, candidate in zip(breadths, candidates(pair, breadths, deforms=deforms), strict=True):
        stretches = np.linalg.svd(candidate.finding.pose[:3, :3], compute_uv=False)
        best = Judged(pair, candidate, 1.0 if max(stretches[0], 1 / stretches[-1]) > _MOST_STRETCH else None)
        # A hybrid scanner's two scans have seldom moved at all.
        is_in_place = breadth == "shifted" and best.is_found and best.shows_no_move
        if is_in_place or (breadth != "shifted" and best.mismatch <= verdict.DOUBTFUL_MISMATCH):
            break
    return best if mode == "deformable" else best.simplified()


def as_asked(best: Judged, mode: RegistrationMode) -> Estimate:
    if best.candidate.is_deformed and mode in ("rigid", "affine"):
        pose = best.rigid_part if mode == "rigid" else Affine(best.candidate.finding.pose)
        return _estimate(best, pose, mode, best.errors_of(pose))
    return _estimate(best, best.transform, _kind(best.pair, best.candidate), best.errors)


def check(pair: ScanPair, transform: Transform) -> Estimate:
    """A user's own transform, against the best that is found from it. It is never refused."""
    if pair.search.is_blank:
        return Estimate(transform, "given")
    best = best_fit(pair, "auto")
    if not best.is_found:
        return Estimate(transform, "given", pair.quality(transform), doubtful=best.is_mirrored)
    found = _estimate(best, transform, "given", best.errors_of(transform))
    # A transform that lies within the fit's own error may well be the better of the two.
    places, own_mm, _ = best.errors
    is_apart = np.mean((places.distances_mm(transform, best.transform) > own_mm)[places.in_body]) > _CHANCE_SHARE
    return found._replace(doubtful=found.doubtful and bool(is_apart))


def estimate_within(pair: ScanPair, part: Image, fitted: Image) -> Estimate:
    """The pose that suits the mask `fitted`, with its mean error over the mask `part`.

    A small part matches in many places, so the fit of the whole says where to start, and how far off the rest is.
    """
    if pair.search.is_blank:
        raise refusals.blank()
    whole = best_fit(pair, "auto")
    if whole.is_mirrored:
        raise refusals.mirrored(whole.candidate.finding.mirror_normal)
    if not whole.is_found and pair.start is None and not share_frame(pair.fixed, pair.moving):
        raise refusals.not_found()
    inner, outer = (mask.geometry.to_world(np.argwhere(mask.data)) for mask in (part, fitted))
    start = rigid_part(whole.transform, outer) if whole.is_found else np.eye(4) if pair.start is None else pair.start
    if not pair.moving.geometry.contains(apply_matrix(start, inner)).any():
        raise refusals.outside()
    moving = cropped_around(pair.moving, apply_matrix(start, outer), _REACH_WITHIN_MM)
    near = ScanPair(cropped_around(pair.fixed, outer, 0), moving, affine=pair.affine, start=start, within=fitted)
    near.bodies = pair.bodies  # A crop no longer shows what it is a part of.
    if near.search.is_blank:
        raise refusals.outside()
    finding = near.find("nearby")
    pose, places = Affine(finding.pose), whole.places
    local_mm = verdict.error_mm(evidence.lengths(near, Candidate(finding, pose), places))
    if whole.is_found:
        local_mm = np.where(values_at(fitted, places.points) > 0, local_mm, whole.errors_of(pose).local_mm)
    errors = Errors(places, local_mm, math.nan).image
    error_mm = float(values_at(errors, inner).mean())
    doubtful = error_mm > verdict.DOUBTFUL_ERROR_MM or whole.mismatch > verdict.DOUBTFUL_MISMATCH
    return Estimate(pose, "affine" if pair.affine else "rigid", near.quality(pose), doubtful, error_mm, errors)


def _unconfirmed(best: Judged, mode: RegistrationMode, *, is_vouched: bool) -> Estimate:
    """Where the images single out no pose, only the scanner or the user can. A bent body may still stand out."""
    pair, finding = best.pair, best.candidate.finding
    shows_no_anatomy = finding.agreement < verdict.CHANCE_AGREEMENT and finding.standing < verdict.CLEAR_STANDING
    if is_vouched and (best.headers_fit or shows_no_anatomy):
        return Estimate(IDENTITY, "none", pair.quality(IDENTITY))
    if pair.start is None and mode == "auto":
        raise refusals.not_found()
    afresh = ScanPair(pair.fixed, pair.moving, affine=pair.affine, start=pair.start)
    finding = afresh.find("likely" if pair.start is None else "nearby")
    if pair.start is None and not (pair.is_soft and finding.standing >= verdict.CLEAR_STANDING):
        raise refusals.not_found()
    near = deformed(pair, finding, finding.pose) if mode == "deformable" else Candidate(finding, Affine(finding.pose))
    return Estimate(near.transform, _kind(pair, near), pair.quality(near.transform), doubtful=True)


def _kind(pair: ScanPair, candidate: Candidate) -> AppliedMode:
    return "deformable" if candidate.is_deformed else "affine" if pair.affine else "rigid"


def _estimate(best: Judged, transform: Transform, mode: AppliedMode, errors: Errors) -> Estimate:
    image = errors.image
    most_local_mm = max(verdict.MOST_ERROR_MM, _LOCAL_FAULT_RATIO * errors.mean_mm)
    has_local_fault = best.is_precise and worst_place(image)[0] > most_local_mm
    is_loose = best.mismatch > verdict.DOUBTFUL_MISMATCH
    most_mm = verdict.DOUBTFUL_DEFORMED_ERROR_MM if mode == "deformable" else verdict.DOUBTFUL_ERROR_MM
    doubtful = errors.mean_mm > most_mm or has_local_fault or is_loose
    return Estimate(transform, mode, best.pair.quality(transform), bool(doubtful), errors.mean_mm, image)
