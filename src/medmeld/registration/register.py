"""Aligning two scans."""

import math
import warnings
from dataclasses import replace
from itertools import combinations
from typing import get_args

import numpy as np

from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import MedmeldError, RegistrationError
from medmeld.core.image import Image, require_same_grid, require_same_patient
from medmeld.io.sources import ImageSource, as_image
from medmeld.io.transforms import TransformSource, transform_from
from medmeld.io.volumes.template import to_itk_world
from medmeld.registration.alignment import Alignment, AppliedMode
from medmeld.registration.resample import in_frame_of, resample
from medmeld.space.itk import Worlds
from medmeld.space.transforms import IDENTITY, Affine, Transform, mean_move_mm


def register(
    fixed: ImageSource,
    moving: ImageSource,
    *,
    mode: RegistrationMode = "auto",
    via: "ImageSource | None" = None,
    allow_different_patients: bool = False,
) -> Alignment:
    """Find where the anatomy of `fixed` lies in `moving`, and bring `moving` onto the grid of `fixed`.

    The headers need not be near the truth. The same scans always give the same result.

    Args:
        fixed: The scan whose grid is kept, usually the anatomical one.
        moving: The scan to move.
        mode: `"rigid"` shifts and rotates; `"affine"` also scales and shears; `"deformable"` also bends a CT or MRI;
            `"none"` takes the headers as right. `"auto"` takes pictures as aligned and checks volumes: it keeps good
            headers, keeps heads rigid, and deforms a body where that plainly fits better.
        via: The CT that was taken with a PET or SPECT. It is registered in place of `moving`, which follows it.
        allow_different_patients: Go on although the patient IDs differ.

    Raises:
        RegistrationError: The scans do not show the same anatomy, one is the other's mirror image, or the result
            may be more than 10 mm off.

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
    if fixed.is_volume != moving.is_volume or (mode in ("auto", "none") and not fixed.is_volume):
        require_same_grid(fixed, moving)
        return Alignment(moving, np.eye(4), math.nan, "none")
    if mode == "none":
        return _placed(fixed, moving, IDENTITY, "none")

    from medmeld.registration.estimate import estimate
    from medmeld.registration.rigid.pair import ScanPair
    from medmeld.registration.verdict import DOUBTFUL_ERROR_MM
    from medmeld.registration.via import estimate_via

    if via:
        found, via_transform = estimate_via(fixed, via, moving, mode)
    else:
        found, via_transform = estimate(ScanPair(fixed, moving, affine=mode == "affine"), mode), None
    error_mm = _rounded_up(found.error_mm)
    alignment = replace(
        _placed(fixed, moving, found.transform, found.mode),
        quality=found.quality,
        error_mm=error_mm,
        doubtful=not error_mm <= DOUBTFUL_ERROR_MM,
        via_transform=None if via_transform is None else _as_public(via_transform),
    )
    if alignment.doubtful:
        warnings.warn(alignment.verdict, stacklevel=2)
    return alignment


def _rounded_up(error_mm: float) -> float:
    """To a whole millimetre, or to a tenth of one below that."""
    return float(np.ceil(error_mm) if error_mm > 1 else np.ceil(10 * error_mm) / 10)


def place(fixed: Image, moving: Image, transform: TransformSource) -> Alignment:
    """The alignment that a user's own transform gives. It is taken as right."""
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
