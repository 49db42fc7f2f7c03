"""Aligning two scans."""

import math
import warnings
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, get_args

import numpy as np

from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import MedmeldError, RegistrationError
from medmeld.core.image import Image, require_same_grid, require_same_patient
from medmeld.io.sources import ImageSource, as_image
from medmeld.io.transforms import TransformSource, transform_from
from medmeld.io.volumes.template import to_itk_world
from medmeld.registration.alignment import Alignment, AppliedMode, points_through, rounded_up, values_at
from medmeld.registration.resample import in_frame_of, resample
from medmeld.space.itk import Worlds
from medmeld.space.transforms import IDENTITY, Affine, Transform, as_transform, mean_move_mm, node_positions, rigid_part

if TYPE_CHECKING:
    from medmeld.registration.estimate import Estimate
    from medmeld.registration.steering import Part, Start


def register(
    fixed: ImageSource,
    moving: ImageSource,
    *,
    mode: RegistrationMode = "auto",
    via: "ImageSource | None" = None,
    initial: "Start | None" = None,
    within: "Part | None" = None,
    allow_different_patients: bool = False,
) -> Alignment:
    """Find where the anatomy of `fixed` lies in `moving`, and bring `moving` onto the grid of `fixed`.

    The headers need not be near the truth. The same scans always give the same result.

    Args:
        fixed: The scan whose grid is kept, usually the anatomical one.
        moving: The scan to move.
        mode: `"auto"` takes pictures as aligned and checks volumes: it keeps a hybrid scan as it was scanned, keeps
            heads and tracers rigid, and deforms a body that has bent. `"rigid"` shifts and rotates; `"affine"` also
            scales and shears; `"deformable"` also bends a CT or MRI. `"none"` takes the headers as right; with
            `initial`, it keeps that and says how far off it is.
        via: The CT that was taken with a PET or SPECT. It is registered in place of `moving`, which follows it.
        initial: Where to start, from `fixed` to `moving`. It is a transform, as for `resample`; or six numbers, as in
            `Alignment.movement`; or three or more pairs of RAS points `(n, 2, 3)`, each the same spot in `fixed` and
            then in `moving`.
        within: The part of `fixed` to fit, rigidly unless the mode is `"affine"`. It is a mask, regions or their file,
            which get a margin of 15 mm; or a box, as two opposite corners in RAS millimetres. `error_mm` is then the
            mean over that part.
        allow_different_patients: Go on although the patient IDs differ.

    Raises:
        RegistrationError: The scans do not show the same anatomy, or one is the other's mirror image. Left to itself,
            `"auto"` also refuses a pose that may be over 10 mm off, or a deformation over 20.

    Warns:
        UserWarning: The result is `doubtful`.
    """
    if mode not in get_args(RegistrationMode):
        raise MedmeldError(f"No registration mode is called {mode!r}. Use {', '.join(get_args(RegistrationMode))}.")
    fixed, moving = as_image(fixed), as_image(moving)
    via = None if via is None else as_image(via)
    if not allow_different_patients:
        for first, second in combinations(filter(None, (fixed, moving, via)), 2):
            require_same_patient(first, second)
    if via and not (fixed.is_volume and moving.is_volume and via.is_volume and not via.is_functional):
        raise MedmeldError("Only a CT or MRI volume can carry one volume to another. Give one, or leave out --via.")
    if within is not None and mode in ("deformable", "none"):
        raise MedmeldError(
            f"--within fits a rigid or affine pose, so it cannot go with the mode {mode}. Leave one out."
        )
    if via and initial is not None and mode == "none":
        raise MedmeldError("Your own transform places the scan by itself. Leave out --via.")
    is_steered = initial is not None or within is not None
    if fixed.is_volume != moving.is_volume or (mode in ("auto", "none") and not (fixed.is_volume or is_steered)):
        require_same_grid(fixed, moving)
        return Alignment(moving, np.eye(4), math.nan, "none")
    if mode == "none" and initial is None:
        return _placed(fixed, moving, IDENTITY, "none")
    alignment = _registered(fixed, moving, via, mode, initial, within, allow_different_patients)
    if alignment.doubtful:
        warnings.warn(alignment.verdict, stacklevel=2)
    return alignment


def _registered(
    fixed: Image,
    moving: Image,
    via: Image | None,
    mode: RegistrationMode,
    initial: "Start | None",
    within: "Part | None",
    allow_different_patients: bool,
) -> Alignment:
    from medmeld.registration import steering
    from medmeld.registration.estimate import check, estimate, estimate_within
    from medmeld.registration.pair import ScanPair
    from medmeld.registration.via import by_way_of_tracer, from_own_ct

    given = None if initial is None else steering.start_from(initial, fixed, moving)
    masks = (
        None if within is None else steering.part_from(within, fixed, allow_different_patients=allow_different_patients)
    )
    step = from_own_ct(via, moving) if via else None
    to_bridge = given.then(step.transform.inverse()) if given and step else given
    start = None if to_bridge is None else rigid_part(to_bridge, points_through(fixed.geometry))
    pair = ScanPair(fixed, via or moving, affine=mode == "affine", start=start)
    try:
        if given and mode == "none":
            return _stating(_placed(fixed, moving, given, "given"), check(pair, given))
        found = estimate_within(pair, *masks) if masks else estimate(pair, mode)
    except RegistrationError:
        if masks or not (step and (other := by_way_of_tracer(pair, moving, step, mode))):
            raise
        found = other
    alignment = _stating(_placed(fixed, pair.moving, found.transform, found.mode), found)
    return follow(fixed, moving, alignment, step) if step else alignment


def follow(fixed: Image, moving: Image, first: Alignment, step: "Alignment | Estimate") -> Alignment:
    """The alignment of `moving`, from that of a third scan with `fixed` and a step from that scan to `moving`.

    A step that was not checked, such as from a CT to the dose that was planned on it, adds no error of its own.
    """
    to_third = as_transform(first.transform)
    is_bent_or_moved = step.mode == "deformable" or (first.mode == "none" and step.mode != "none")
    placed = _placed(
        fixed, moving, to_third.then(as_transform(step.transform)), step.mode if is_bent_or_moved else first.mode
    )
    errors, error_mm = first.errors, first.error_mm
    if errors is not None and step.errors is not None:
        added = values_at(step.errors, to_third.map_points(node_positions(errors.geometry)))
        errors = replace(errors, data=np.hypot(errors.data, added, dtype=np.float32))
        error_mm = math.hypot(error_mm, step.error_mm)
    elif step.doubtful:
        errors, error_mm = None, math.nan
    return replace(
        placed,
        quality=first.quality,
        doubtful=first.doubtful or step.doubtful,
        error_mm=rounded_up(error_mm),
        errors=errors,
        via_transform=first.transform,
        via=first,
    )


def _stating(placed: Alignment, found: "Estimate") -> Alignment:
    error_mm = rounded_up(found.error_mm)
    return replace(placed, quality=found.quality, doubtful=found.doubtful, error_mm=error_mm, errors=found.errors)


def place(fixed: Image, moving: Image, transform: TransformSource) -> Alignment:
    """The alignment that a user's own transform gives, or a stored one. Nothing is checked."""
    return _placed(fixed, moving, transform_from(transform, fixed, moving), "given")


def _placed(fixed: Image, moving: Image, transform: Transform, mode: AppliedMode) -> Alignment:
    image = in_frame_of(fixed, resample(moving, fixed, None if transform is IDENTITY else transform, labels=False))
    if image.coverage is not None and not image.coverage.any():
        raise RegistrationError(
            "With that transform, the two scans do not overlap. It must map points of the anatomical scan to the other."
            if mode == "given"
            else "By their headers, the two scans do not overlap. If they show the same anatomy, "
            'align them with --register auto (in Python, mode="auto").'
        )
    moved_mm = 0.0 if transform is IDENTITY else mean_move_mm(transform, fixed.geometry)
    worlds = Worlds(to_itk_world(fixed.header), to_itk_world(moving.header))
    return Alignment(image, _as_public(transform), math.nan, mode, moved_mm=moved_mm, _itk_worlds=worlds)


def _as_public(transform: Transform) -> np.ndarray | Transform:
    return transform.matrix.copy() if isinstance(transform, Affine) else transform
