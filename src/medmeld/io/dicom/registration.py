"""DICOM's Spatial Registration and Deformable Spatial Registration objects (PS3.3 C.20.2 and C.20.3).

A matrix maps a scan's LPS millimetres to the object's own frame of reference. A deformation maps the other way.
"""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, uid

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS, Geometry, affine_of
from medmeld.core.image import Framed, Image
from medmeld.io import limits
from medmeld.io.dicom.header import Header, read_instance
from medmeld.io.dicom.objects import (
    Title,
    code,
    decimals,
    image_references,
    item,
    list_references,
    new_series,
    new_uid,
    write_object,
)
from medmeld.io.files import quiet
from medmeld.space.itk import FLIP_VECTORS, from_lps_field
from medmeld.space.transforms import IDENTITY, Affine, Transform, as_transform, export_grid, node_positions

_MATRICES, _DEFORMATIONS = "RegistrationSequence", "DeformableRegistrationSequence"
_MATRIX = "FrameOfReferenceTransformationMatrix"
_RIGID_TOLERANCE = 1e-5  # This much scale or shear is 0.005 mm across a body.


class _Entry(NamedTuple):
    """One scan that the object places. `transform` leads from the object's frame of reference to the scan's."""

    frame: str
    instances: set[str]
    transform: Transform


def write_registration(transform: Transform, fixed: Image, moving: Image, path: Path, title: Title) -> None:
    """Write where `moving` lies against `fixed`. The object joins the study and frame of reference of `fixed`."""
    domain = export_grid(transform)
    kind = uid.DeformableSpatialRegistrationStorage if domain else uid.SpatialRegistrationStorage
    with quiet:
        dataset = new_series(kind, "REG", fixed.header, title)
        dataset.ContentDate, dataset.ContentTime = dataset.SeriesDate, dataset.SeriesTime
        dataset.ContentLabel, dataset.ContentCreatorName = "REGISTRATION", ""
        dataset.ContentDescription = title.description
        own, other = dataset.FrameOfReferenceUID, moving.frame_of_reference or new_uid()
        identity = code("125021", "DCM", "Frame of Reference Identity")
        method = code("125024", "DCM", "Image Content-based Alignment")
        if domain:
            items = [
                item(SourceFrameOfReferenceUID=own, RegistrationTypeCodeSequence=[identity]),
                item(SourceFrameOfReferenceUID=other, RegistrationTypeCodeSequence=[method]),
            ]
            _describe_deformation(items[1], transform, domain)
        else:
            items = [_matrix_registration(own, IDENTITY, identity), _matrix_registration(other, transform, method)]
        for each, image in zip(items, (fixed, moving), strict=True):
            if references := image_references(image):
                each.ReferencedImageSequence = references
        setattr(dataset, _DEFORMATIONS if domain else _MATRICES, items)
        list_references(dataset, (fixed, moving))
        write_object(dataset, path)


def _matrix_registration(frame: str, transform: Transform, method: Dataset) -> Dataset:
    matrices = item(
        MatrixSequence=[_matrix_item(transform.inverse().matrix_part)], RegistrationTypeCodeSequence=[method]
    )
    return item(FrameOfReferenceUID=frame, MatrixRegistrationSequence=[matrices])


def _matrix_item(matrix: np.ndarray) -> Dataset:
    is_rigid = np.allclose(matrix[:3, :3].T @ matrix[:3, :3], np.eye(3), atol=_RIGID_TOLERANCE, rtol=0)
    numbers = decimals((LPS_RAS @ matrix @ LPS_RAS).round(12).ravel())
    return item(**{_MATRIX: numbers, f"{_MATRIX}Type": "RIGID" if is_rigid and np.linalg.det(matrix) > 0 else "AFFINE"})


def _describe_deformation(dataset: Dataset, transform: Transform, domain: Geometry) -> None:
    """A field, and then the matrix that holds the large move. DICOM's grids are right-handed."""
    if np.linalg.det(domain.affine) < 0:
        turned = domain.cropped(np.array([0, 0, domain.shape[2] - 1]), domain.shape)
        domain = Geometry(domain.shape, turned.affine * (1, 1, -1, 1))
    nodes, after = node_positions(domain), Affine(transform.matrix_part)
    vectors = (transform.then(after.inverse()).map_points(nodes) - nodes) * FLIP_VECTORS
    grid = Geometry(domain.shape, LPS_RAS @ domain.affine)
    dataset.DeformableRegistrationGridSequence = [
        item(
            ImagePositionPatient=decimals(grid.affine[:3, 3]),
            ImageOrientationPatient=decimals(grid.directions[:, :2].T.ravel()),
            GridDimensions=list(grid.shape),
            GridResolution=grid.spacing.tolist(),
            VectorGridData=vectors.swapaxes(0, 2).astype("<f4").tobytes(),
        )
    ]
    dataset.PostDeformationMatrixRegistrationSequence = [_matrix_item(after.matrix)]


def read_registration(path: Path, *scans: Framed) -> Transform:
    """The transform from the first scan to the second, whichever way round the object has them.

    Where neither scan says which it is, the first is taken to be the one that the object is registered to.
    """
    header = read_instance(path, (_MATRICES, _DEFORMATIONS)).header
    own = header.text("FrameOfReferenceUID")
    entries = [_entry(each, _from_matrices(each)) for each in header.items(_MATRICES)]
    entries += [_entry(each, _from_deformation(each)) for each in header.items(_DEFORMATIONS)]
    if not entries:
        raise MedmeldError(
            "It is DICOM, but holds no registration or is cut short. Give a Spatial Registration object."
        )
    # The frame that all is registered to need not be listed, and comes first if it is.
    entries.sort(key=lambda entry: (entry.frame != own, not _is_identity(entry.transform)))
    if entries[0].frame != own or not _is_identity(entries[0].transform):
        entries.insert(0, _Entry(own, set(), IDENTITY))
    first, second = (_candidates(entries, scan) for scan in scans)
    pairs = [(start, end) for start in first for end in second if start is not end]
    if not pairs and first and second:
        pairs = [(first[0], second[0])]
    if len(entries) > 2 and len(pairs) > 1:
        raise MedmeldError("It places more than two scans, and nothing shows which these are. Give the scans as DICOM.")
    if not pairs:
        raise MedmeldError("It does not register the frames of reference of these scans. Give the one that does.")
    start, end = pairs[0]
    return start.transform.inverse().then(end.transform)


def _candidates(entries: list[_Entry], scan: Framed) -> list[_Entry]:
    if not scan.frame_of_reference:
        return entries
    in_frame = [entry for entry in entries if entry.frame in ("", scan.frame_of_reference)]
    instances = {instance for instance, _ in scan.source.images} if isinstance(scan, Image) and scan.source else set()
    return [entry for entry in in_frame if entry.instances & instances] or [entry for entry in in_frame if entry.frame]


def _is_identity(transform: Transform) -> bool:
    return isinstance(transform, Affine) and np.allclose(transform.matrix, np.eye(4))


def _entry(header: Header, transform: Transform) -> _Entry:
    instances = {each.text("ReferencedSOPInstanceUID") for each in header.items("ReferencedImageSequence")}
    return _Entry(header.text("FrameOfReferenceUID") or header.text("SourceFrameOfReferenceUID"), instances, transform)


def _from_matrices(header: Header) -> Transform:
    matrices = header.within(["MatrixRegistrationSequence"]).items("MatrixSequence")
    if not matrices:
        raise EOFError("it has no matrix")
    return _in_turn(matrices).inverse()


def _in_turn(items: Sequence[Header]) -> Transform:
    matrices = [as_transform(LPS_RAS @ np.reshape(each.numbers(_MATRIX), (4, 4)) @ LPS_RAS) for each in items]
    return reduce(Transform.then, [IDENTITY, *matrices])


def _from_deformation(header: Header) -> Transform:
    before, after = (_in_turn(header.items(f"{when}DeformationMatrixRegistrationSequence")) for when in ("Pre", "Post"))
    if not (grids := header.items("DeformableRegistrationGridSequence")):
        return before.then(after)
    grid = grids[0]
    shape = tuple(map(int, grid.numbers("GridDimensions")))
    limits.require_few_voxels(3 * shape[0] * shape[1] * shape[2])
    along_row, down_column = np.reshape(grid.numbers("ImageOrientationPatient"), (2, 3))
    axes = np.column_stack([along_row, down_column, np.cross(along_row, down_column)])
    affine = affine_of(axes * grid.numbers("GridResolution"), grid.numbers("ImagePositionPatient"))
    geometry = Geometry(shape, LPS_RAS @ affine)
    # NaN marks a node without a displacement. Each is found at the point itself, and added after the first matrix.
    vectors = np.nan_to_num(np.frombuffer(grid.raw("VectorGridData"), "<f4").reshape(*shape[::-1], 3).swapaxes(0, 2))
    if before is not IDENTITY:
        nodes = node_positions(geometry)
        vectors += (before.map_points(nodes) - nodes) * FLIP_VECTORS
    return from_lps_field(vectors, geometry).then(after)
