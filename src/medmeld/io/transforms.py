"""Reading a transform from a file. As with scans, the content decides the format."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.image import Framed, Image, digest
from medmeld.io import limits
from medmeld.io.discovery import find_scan, kind_of
from medmeld.io.files import open_binary, quiet, reading
from medmeld.io.volumes.template import to_itk_world
from medmeld.space import itk
from medmeld.space.transforms import DisplacementField, Transform, as_transform, field_domain, node_positions
from medmeld.system.outputs import beside

TransformSource = Transform | np.ndarray | str | Path | Sequence[str | Path]

_READABLE = (
    "medmeld reads ITK's .tfm, .txt, .mat and .h5 files, displacement fields of ITK, NiftyReg and SPM, and DICOM's "
    "registration objects. Convert FSL's matrix with c3d_affine_tool -fsl2ras -oitk, and others with lta_convert."
)
_MOST_TEXT_BYTES = 10**9  # A field of 50 million nodes is about this large.
_LEAST_FIELD_COVERAGE = 0.9  # The rest of the reference's box takes the displacement at the field's edge.
_DISPLACEMENT_INTENT, _VECTOR_INTENT = 1006, 1007
_NIFTYREG_POSITIONS, _NIFTYREG_DISPLACEMENTS = 0, 1  # Higher values of intent_p1 are splines and velocities.
_ANTS_WARP = re.compile(r"(.*)1(Inverse)?Warp\.nii(?:\.gz)?")
# ITK skips this comment.
_ENDS_COMMENT = "#medmeld: the scans that it leads from and to:"


class _End(TypedDict):
    """What a run record says of a scan at one end of its transform."""

    shape: list[int]
    spacing: list[float]
    sha256: str


_Ends = Sequence[Sequence[_End]]


class _Stored(NamedTuple):
    """A file's transform, with what the file or its run record states of it.

    Attributes:
        worlds: From medmeld's worlds to the file's. `None` stands for ITK's, whichever those are for the two scans.
    """

    transform: Transform
    worlds: itk.Worlds | None = None
    ends: _Ends = ()


def transform_from(source: TransformSource, fixed: Framed, moving: Framed, *, inverse: bool = False) -> Transform:
    """The transform from the world of `fixed` to that of `moving`. With `inverse`, `source` leads the other way.

    Several files are applied to a point in turn, as antsApplyTransforms lists them. A run's own transform leads the
    way that it was made, whichever way round the scans are named.
    """
    paths = [source] if isinstance(source, str | Path) else source if isinstance(source, list | tuple) else []
    if not (paths and all(isinstance(path, str | Path) for path in paths)):
        transform = as_transform(source)  # type: ignore[arg-type]
        return transform.inverse() if inverse else transform
    start, end = (moving, fixed) if inverse else (fixed, moving)
    first, *others = (Path(path).expanduser() for path in paths)
    stored = _read(first, start, end)
    if not others and stored.ends and _is_named_backwards(stored.ends, start, end):
        start, end, inverse = end, start, not inverse
    warp = None if others else _ANTS_WARP.fullmatch(first.name)
    steps = [stored.transform, *(_read(path, start, end).transform for path in others)]
    if warp and (affine := first.with_name(f"{warp[1]}0GenericAffine.mat")).is_file():
        warnings.warn(
            f"ANTs' {first.name} is only a part of its result, so {affine.name} is applied too.", stacklevel=2
        )
        matrix = _read(affine, start, end).transform
        steps = [matrix.inverse(), *steps] if warp[2] else [*steps, matrix]
    worlds = stored.worlds or itk.Worlds(to_itk_world(start.header), to_itk_world(end.header))
    transform = worlds.from_itk(reduce(Transform.then, steps))
    # ANTs' inverse warp lies on the scan that it leads to.
    if isinstance(start, Image) and not (warp and warp[2]):
        with reading(first):
            _require_coverage(transform, start.geometry)
    return transform.inverse() if inverse else transform


def state_ends(path: Path, record: Mapping[str, Any]) -> None:
    """Add to a run's text transform which scans it leads between, so that it knows its way without the record too."""
    with path.open("a") as file:
        file.write(f"{_ENDS_COMMENT} {json.dumps(_ends_in(record))}\n")


def _ends_in(record: Mapping[str, Any]) -> _Ends:
    """The reference; and the fused scan with any that carried it. Records before version 3 have fixed names."""
    inputs, above = record["inputs"], record.get("fused", ["other"])[-1]
    reference, *_ = record.get("layers", ["anatomical"])
    parent = record["layers"][above]["parent"] if "layers" in record else "via"
    ends = [reference], [name for name in (above, parent) if name in inputs and name != reference]
    sides = ([inputs[name] for name in end] for end in ends)
    return [[_End(shape=one["shape"], spacing=one["spacing"], sha256=one["sha256"]) for one in end] for end in sides]


def _is_named_backwards(ends: _Ends, *scans: Framed) -> bool:
    """By the scans' grids, which a mask shares too; and where both ends have one grid, by their voxels."""

    def has_grid(scan: Image, described: _End) -> bool:
        return list(scan.shape) == described["shape"] and np.allclose(scan.spacing, described["spacing"], atol=1e-3)

    votes = set[bool]()
    for place, scan in enumerate(scans):
        if isinstance(scan, Image):
            found = [index for index, end in enumerate(ends) if any(has_grid(scan, each) for each in end)]
            if len(found) > 1:
                own = digest(scan)
                found = [index for index in found if any(own == each["sha256"] for each in ends[index])]
            votes.update(index != place for index in found)
    return votes == {True}


def _require_coverage(transform: Transform, reference: Geometry) -> None:
    # A DICOM registration that was turned about has its field on the other scan.
    is_turned = any(isinstance(step, DisplacementField) and step.is_inverted for step in transform.steps)
    if is_turned or (domain := field_domain(transform)) is None:
        return
    # A coarse field may stop a node short of the scan.
    widened = domain.cropped(np.full(3, -0.5), np.add(domain.shape, 1))
    if (share := widened.contains(reference.lattice(12)).mean()) < _LEAST_FIELD_COVERAGE:
        raise MedmeldError(
            f"Its displacement field covers only {share:.0%} of the scan that it must start from. "
            "Give the field that was made for that scan."
        )


def _read(path: Path, start_scan: Framed, end_scan: Framed) -> _Stored:
    with reading(path), quiet:
        if not path.is_file():
            raise MedmeldError("There is no such file. Check its name.")
        with path.open("rb") as stream:
            start = stream.read(256)
        if itk.TEXT_SIGNATURE.encode() in start:
            return _read_text(path)
        if start.startswith(b"\x89HDF"):
            return _Stored(_read_hdf5(path))
        # This is MATLAB's version 4, whose first variable is named after the class.
        if b"Transform" in start[20:] and start[1:4] == b"\0\0\0":
            return _Stored(_read_matlab(path))
        kind = kind_of(path)
        if kind == "dicom":
            from medmeld.io.dicom.registration import read_registration

            return _Stored(read_registration(path, start_scan, end_scan), itk.SAME_WORLDS)
        if kind not in ("nifti", "nrrd", "metaimage"):
            raise MedmeldError(f"It is not an ITK transform. {_READABLE}")
        return _read_nifti_field(path) if kind == "nifti" else _Stored(itk.from_lps_field(*_vectors_in(path)))


def _read_text(path: Path) -> _Stored:
    limits.require_within(path.stat().st_size, _MOST_TEXT_BYTES, "bytes", "Save the field as NIfTI.")
    text = path.read_text("utf-8-sig")
    ends: _Ends = json.loads(text.partition(_ENDS_COMMENT)[2].partition("\n")[0] or "[]")
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = {} if ends else json.loads(beside(path, ".json").read_bytes())
        ends = _ends_in(record) if "medmeld_version" in record else ends
    # A run's transform is in medmeld's own worlds unless it says otherwise, which release 0.1.0 never did.
    worlds = itk.Worlds.stated_in(text) or (itk.SAME_WORLDS if ends else None)
    return _Stored(itk.from_entries(itk.parse_text(text)), worlds, ends)


def _read_hdf5(path: Path) -> Transform:
    import h5py

    def entry(group: Any) -> itk.Entry:
        # Earlier releases of ITK misspelled the two names.
        arrays = {name.replace("Tranform", "Transform"): values for name, values in group.items()}
        limits.require_few_voxels(max(values.size for values in arrays.values()))
        numbers = (np.array(arrays.get(f"Transform{kind}Parameters", ()), float) for kind in ("", "Fixed"))
        return itk.Entry(arrays["TransformType"].asstr()[0], *numbers)

    with h5py.File(path, "r", locking=False) as file:
        if "TransformGroup" not in file:
            raise MedmeldError(f"It is HDF5, but holds no transform as ITK writes one. {_READABLE}")
        groups = file["TransformGroup"]
        return itk.from_entries([entry(groups[number]) for number in sorted(groups, key=int)])


def _read_matlab(path: Path) -> Transform:
    from scipy.io.matlab import loadmat

    with open_binary(path) as stream:
        variables = loadmat(stream)
    fixed = variables.pop("fixed").ravel()
    return itk.from_entries(
        [itk.Entry(name, numbers.ravel().astype(float), fixed) for name, numbers in variables.items()]
    )


def _vectors_in(path: Path) -> tuple[np.ndarray, Geometry]:
    scan = find_scan(path)
    if len(scan.durations) != 3:
        raise MedmeldError(f"It has {len(scan.durations)} value(s) a voxel, and a displacement has 3. {_READABLE}")
    components = list(scan.read(range(3)))
    return np.stack([component.data for component in components], axis=-1, dtype=np.float32), components[0].geometry


def _read_nifti_field(path: Path) -> _Stored:
    """Every program's field has one shape, so only what its header calls it tells what its vectors are."""
    from medmeld.io.volumes.nifti import read_extensions, read_header

    header = read_header(path)
    intent, name = int(header["intent_code"]), header["intent_name"].item().partition(b"\0")[0]
    extensions, is_field = read_extensions(path, header), header.get_data_shape()[3:] == (1, 3)
    if is_field and name in (b"NREG_TRANS", b"Mapping"):
        # SPM's mappings are positions. Both programs count in RAS, and place a scan by its sform as medmeld does.
        kind = float(header["intent_p1"]) if name == b"NREG_TRANS" else _NIFTYREG_POSITIONS
        if kind not in (_NIFTYREG_POSITIONS, _NIFTYREG_DISPLACEMENTS):
            raise MedmeldError("It holds NiftyReg's control points or velocities. Convert it with reg_transform -def.")
        vectors, grid = _vectors_in(path)
        vectors = _without_gaps(vectors - node_positions(grid) if kind == _NIFTYREG_POSITIONS else vectors)
        return _Stored(itk.from_lps_field(vectors * itk.FLIP_VECTORS, grid), itk.SAME_WORLDS)
    # AFNI's fields are ITK's but for the intent, which they lack.
    is_itk = intent == _DISPLACEMENT_INTENT or (intent == _VECTOR_INTENT and not name) or "AFNI_attr" in extensions
    if not (is_field and is_itk):
        raise MedmeldError(f"It is not a displacement field as ITK writes one. {_READABLE}")
    vectors, grid = _vectors_in(path)
    in_lps = vectors * itk.FLIP_VECTORS if intent == _DISPLACEMENT_INTENT else vectors
    return _Stored(itk.from_lps_field(in_lps, grid), itk.Worlds.stated_in(extensions))


def _without_gaps(vectors: np.ndarray) -> np.ndarray:
    """SPM leaves NaN outside the head. Those nodes move as the nearest one does."""
    from scipy import ndimage

    is_gap = np.isnan(vectors).any(axis=-1)
    if is_gap.all() or not is_gap.any():
        return vectors
    return vectors[*ndimage.distance_transform_edt(is_gap, return_distances=False, return_indices=True)]
