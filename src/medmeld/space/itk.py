"""ITK's transforms, as 3D Slicer, ANTs and SimpleITK store them: a class, its parameters and its fixed parameters.

They act on LPS+ millimetres, and map the fixed scan to the moving one, as ours do.
"""

import re
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS, Geometry, affine_of, pose_matrix
from medmeld.space.transforms import (
    Transform,
    as_transform,
    export_grid,
    from_displacements,
    node_positions,
)
from medmeld.system.outputs import check_output, staged

TEXT_SIGNATURE = "#Insight Transform File V1.0"
FLIP_VECTORS = LPS_RAS.diagonal()[:3]

_CLASS_NAME = re.compile(r"(\w+?)_(?:double|float)_(\d)_(\d)")
# ITK skips this comment. It lets a transform be read back for any scan in the worlds that it was made in.
_WORLDS_COMMENT = "#medmeld: from each sform to its qform:"
_FIELD, _COMPOSITE = "DisplacementFieldTransform", "CompositeTransform"
_INVERSE_FIELD = f"Inverse{_FIELD}"  # This class is 3D Slicer's own.
_FIELDS = _FIELD, _INVERSE_FIELD, f"GaussianSmoothingOnUpdate{_FIELD}", f"BSplineSmoothingOnUpdate{_FIELD}"


class Entry(NamedTuple):
    """One transform of a file."""

    name: str
    parameters: np.ndarray
    fixed: np.ndarray


class Worlds(NamedTuple):
    """From where medmeld puts the fixed and the moving scan to where ITK does, which differs for some NIfTI files."""

    fixed: np.ndarray = np.eye(4)
    moving: np.ndarray = np.eye(4)

    @classmethod
    def stated_in(cls, text: str) -> "Worlds | None":
        numbers = text.partition(_WORLDS_COMMENT)[2].split()[:32]
        return cls(*np.array(numbers, float).reshape(2, 4, 4)) if numbers else None

    @property
    def comment(self) -> str:
        """Empty if the worlds are the same."""
        return f"{_WORLDS_COMMENT} {_spelled(np.ravel(self))}\n" * bool((np.array(self) != np.eye(4)).any())

    def to_itk(self, transform: Transform) -> Transform:
        before, after = map(as_transform, self)
        return before.inverse().then(transform).then(after) if self.comment else transform

    def from_itk(self, transform: Transform) -> Transform:
        return Worlds(*np.linalg.inv(self)).to_itk(transform)


SAME_WORLDS = Worlds()


def _euler(parameters: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    x, y, z = parameters[:3]
    is_zyx = fixed[3:].any()
    return (Rotation.from_euler("ZYX", [z, y, x]) if is_zyx else Rotation.from_euler("ZXY", [z, x, y])).as_matrix()


def _versor(parameters: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    axis = parameters[:3]
    return Rotation.from_quat([*axis, np.sqrt(max(0, 1 - axis @ axis))]).as_matrix()


def _quaternion(parameters: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    # ITK does not normalise it, so its length scales.
    return Rotation.from_quat(parameters[:4]).as_matrix() * (parameters[:4] @ parameters[:4])


def _added_scale_and_skew(parameters: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """These two classes add their scale and skew to the turn's matrix, and do not multiply by them."""
    matrix = _versor(parameters, fixed) + np.diag(parameters[6:9] - 1)
    matrix[~np.eye(3, dtype=bool)] += parameters[9:] if len(parameters) > 9 else 0
    return matrix


def _composed_scale_and_skew(parameters: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    skew = np.eye(3)
    skew[np.triu_indices(3, 1)] = parameters[9:]
    return _versor(parameters, fixed) * parameters[6:9] @ skew


def _matrix(parameters: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    return parameters[:9].reshape(3, 3)


# Each class has a number of parameters, a place where its translation starts, and a 3 x 3 matrix.
_LINEAR: dict[str, tuple[int, int, Callable[[np.ndarray, np.ndarray], np.ndarray]]] = {
    "AffineTransform": (12, 9, _matrix),
    "MatrixOffsetTransformBase": (12, 9, _matrix),
    "Rigid3DTransform": (12, 9, _matrix),
    "ScalableAffineTransform": (12, 9, _matrix),
    "FixedCenterOfRotationAffineTransform": (12, 9, _matrix),
    "CenteredAffineTransform": (15, 12, _matrix),
    "Euler3DTransform": (6, 3, _euler),
    "CenteredEuler3DTransform": (9, 6, _euler),
    "VersorRigid3DTransform": (6, 3, _versor),
    "VersorTransform": (3, 3, _versor),
    "Similarity3DTransform": (7, 3, lambda parameters, fixed: _versor(parameters, fixed) * parameters[6]),
    "ScaleVersor3DTransform": (9, 3, _added_scale_and_skew),
    "ScaleSkewVersor3DTransform": (15, 3, _added_scale_and_skew),
    "ComposeScaleSkewVersor3DTransform": (12, 3, _composed_scale_and_skew),
    "QuaternionRigidTransform": (7, 4, _quaternion),
    "ScaleTransform": (3, 3, lambda parameters, fixed: np.diag(parameters)),
    "ScaleLogarithmicTransform": (3, 3, lambda parameters, fixed: np.diag(np.exp(parameters))),
    "TranslationTransform": (3, 0, lambda parameters, fixed: np.eye(3)),
    "IdentityTransform": (0, 0, lambda parameters, fixed: np.eye(3)),
}


def from_entries(entries: list[Entry]) -> Transform:
    """The transform of a file's entries. A composite applies its last part first."""
    if entries and entries[0].name.startswith(_COMPOSITE):
        entries = entries[1:]
    elif len(entries) > 1:
        raise MedmeldError(f"It lists {len(entries)} transforms but no order. Save them as one composite transform.")
    if not entries:
        raise MedmeldError("It holds no transform. Save it again.")
    return reduce(Transform.then, map(_from_entry, reversed(entries)))


def _from_entry(entry: Entry) -> Transform:
    named = _CLASS_NAME.fullmatch(entry.name)
    if named and named.group(2, 3) != ("3", "3"):
        raise MedmeldError(f"It is a transform in {named[2]} dimensions. Give one in 3.")
    if not named or named[1] not in (*_LINEAR, *_FIELDS):
        raise MedmeldError(
            f"It holds a {entry.name[:60]}, and medmeld reads rigid and affine transforms and displacement fields. "
            "Convert it to a displacement field: in 3D Slicer's Transforms module, or by antsApplyTransforms."
        )
    if not (np.isfinite(entry.parameters).all() and np.isfinite(entry.fixed).all()):
        raise MedmeldError("Some of its numbers are not finite. Save it again.")
    if named[1] in _FIELDS:
        return _field(entry).inverse() if named[1] == _INVERSE_FIELD else _field(entry)
    count, shift_at, linear = _LINEAR[named[1]]
    _require_count(entry.parameters, count)
    # A centred class has its centre before its translation. One without either has zeros there.
    stated = entry.parameters[shift_at - 3 :] if named[1].startswith("Centered") else entry.fixed
    centre, shift = (np.append(numbers, np.zeros(3))[:3] for numbers in (stated, entry.parameters[shift_at:]))
    if count > 3:
        _require_count(stated[:3], 3)
    matrix = LPS_RAS @ pose_matrix(linear(entry.parameters, entry.fixed), centre, centre + shift) @ LPS_RAS
    try:
        return as_transform(matrix)
    except MedmeldError:
        raise MedmeldError("Its matrix flattens the scan. Save it again.") from None


def _field(entry: Entry) -> Transform:
    _require_count(entry.fixed, 18)
    shape, origin, spacing = entry.fixed[:9].reshape(3, 3)
    _require_count(entry.parameters, 3 * shape.prod())
    affine = affine_of(entry.fixed[9:].reshape(3, 3) * spacing, origin)
    vectors = entry.parameters.reshape(*shape[::-1].astype(int), 3).swapaxes(0, 2)
    return from_lps_field(vectors, Geometry(tuple(shape), LPS_RAS @ affine))


def from_lps_field(vectors: np.ndarray, geometry: Geometry) -> Transform:
    """The transform of ITK's displacements `(i, j, k, 3)`."""
    if not np.isfinite(vectors).all():
        raise MedmeldError("Some of its displacements are not finite. Save it again.")
    try:
        as_transform(geometry.affine)
        return from_displacements(vectors * FLIP_VECTORS.astype(vectors.dtype), geometry)
    except MedmeldError:
        raise MedmeldError("Its displacements or its grid flatten the scan. Save it again.") from None


def _require_count(numbers: np.ndarray, count: float) -> None:
    if len(numbers) != count:
        raise MedmeldError(f"It has {len(numbers):,} numbers where {count:,.0f} belong. Save it again.")


def parse_text(text: str) -> list[Entry]:
    """The entries of a .tfm or .txt file."""
    found: list[dict[str, str]] = []
    for line in text.splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "Transform":
            found.append({})
        if found:
            found[-1][key.strip()] = value.strip()
    return [
        Entry(
            each["Transform"],
            *(np.array(each.get(key, "").split(), float) for key in ("Parameters", "FixedParameters")),
        )
        for each in found
    ]


def save_transform(transform: Transform, path: Path, worlds: Worlds = SAME_WORLDS, *, overwrite: bool = False) -> None:
    """Write ITK's text format, or for a name in .nii or .nii.gz a displacement field as an image.

    A chain becomes one field.
    """
    check_output(path, overwrite=overwrite)
    transform = worlds.to_itk(transform)
    domain, is_image = export_grid(transform), path.name.lower().endswith((".nii", ".nii.gz"))
    if not is_image and path.suffix.lower() not in (".tfm", ".txt"):
        raise MedmeldError(f"Cannot write {path}: the name of a transform must end in .tfm, .txt, .nii or .nii.gz.")
    with staged(path) as draft:
        if domain:
            nodes = node_positions(domain)
            write = _write_field_image if is_image else _write_field_text
            write(draft, (transform.map_points(nodes) - nodes) * FLIP_VECTORS, domain, worlds.comment)
        elif is_image:
            raise MedmeldError(f"Cannot write {path}: the transform is a matrix, not a field. End its name in .tfm.")
        else:
            matrix = LPS_RAS @ transform.matrix_part @ LPS_RAS
            _write_text(draft, "AffineTransform", np.append(matrix[:3, :3], matrix[:3, 3]), np.zeros(3), worlds.comment)


def _write_field_text(path: Path, vectors: np.ndarray, domain: Geometry, comment: str) -> None:
    grid = Geometry(domain.shape, LPS_RAS @ domain.affine)
    fixed = np.concatenate([grid.shape, grid.affine[:3, 3], grid.spacing, grid.directions.ravel()])
    _write_text(path, _FIELD, vectors.swapaxes(0, 2).round(3).ravel(), fixed, comment)


def _write_field_image(path: Path, vectors: np.ndarray, domain: Geometry, comment: str) -> None:
    from nibabel.nifti1 import Nifti1Extension, Nifti1Image

    image = Nifti1Image(vectors[:, :, :, None], domain.affine)
    image.header.set_intent("vector")
    image.header.set_xyzt_units("mm")
    image.set_sform(domain.affine, "scanner")
    image.set_qform(domain.affine, "scanner")
    if comment:
        image.header.extensions.append(Nifti1Extension("comment", comment.encode()))
    image.to_filename(path)


def _write_text(path: Path, name: str, parameters: np.ndarray, fixed: np.ndarray, comment: str) -> None:
    path.write_text(
        f"{TEXT_SIGNATURE}\n#Transform 0\nTransform: {name}_double_3_3\n"
        f"Parameters: {_spelled(parameters)}\nFixedParameters: {_spelled(fixed)}\n{comment}"
    )


def _spelled(numbers: np.ndarray) -> str:
    return " ".join(map(repr, (numbers + 0.0).tolist()))
