"""Bringing one scan onto another's grid."""

from dataclasses import replace

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import LABELS, Image
from medmeld.io.meaning import as_modality
from medmeld.io.sources import ImageSource, as_image
from medmeld.io.transforms import TransformSource, transform_from
from medmeld.io.volumes.template import in_space_of
from medmeld.space.labels import is_label_map, looks_like_labels, warn_of_lost
from medmeld.space.layout import as_volume, memory_order
from medmeld.space.transforms import IDENTITY


def resample(
    moving: ImageSource,
    onto: ImageSource,
    transform: TransformSource | None = None,
    *,
    inverse: bool = False,
    labels: bool | None = None,
) -> Image:
    """Bring a scan or a label map onto another scan's grid, in one step whatever the transform.

    Intensities are interpolated linearly. Along an axis where the new voxels are at least 1.5 times as long as the
    old, each holds the mean over its length, so fine detail does not alias. Labels take the nearest voxel's.

    Args:
        moving: The scan to resample. Its NaN voxels count as not measured.
        onto: The scan whose grid is wanted.
        transform: From the RAS+ millimetres of `onto` to those of `moving`: `Alignment.transform`, a 4 x 4 matrix,
            or an ITK transform's file. Without one, the headers are taken as right.
        inverse: The transform leads from `moving` to `onto` instead.
        labels: Whether `moving` is a label map. By default it is if its modality is `"SEG"`, or if nothing states one
            and it holds whole numbers that are few or lie in patches. A warning names any label that is lost.

    Returns:
        `moving` in its own units on the new grid, and with a transform in the frame of reference of `onto`. Voxels
        outside it hold its background and are false in `coverage`. Values are float32, but labels, CT, RGB and
        pictures keep an integer type.
    """
    moving, onto = as_image(moving), as_image(onto)
    if moving.is_volume != onto.is_volume:
        raise MedmeldError("A picture and a volume have no space in common. Give two of one kind.")
    if transform is None and moving.shares_grid(onto):
        return in_space_of(onto, replace(moving, affine=onto.affine))
    mapping = IDENTITY
    if transform is not None:
        mapping = transform_from(transform, onto, moving, inverse=inverse)
        moving = in_frame_of(onto, moving)
    if labels is None:
        labels = is_label_map(moving)
        # A modality that was guessed from the name of a label map is that of the scan it was drawn on.
        if labels and moving.inference.basis:
            moving = as_modality(moving, LABELS)

    from medmeld.space.resampler import resample_onto

    source = moving if labels == moving.is_labels else replace(moving, modality=LABELS if labels else "")
    result = resample_onto(source, onto.geometry, mapping, order=memory_order(as_volume(onto, onto.data)))
    if labels and looks_like_labels(moving.data):
        warn_of_lost(np.setdiff1d(_labels_in(moving), _labels_in(result)).tolist())
    return in_space_of(onto, replace(result, modality=moving.modality, affine=onto.affine))


def _labels_in(image: Image) -> np.ndarray:
    """A label is also where its run of voxels starts, and the starts are far fewer."""
    values = image.data.ravel(order="K")
    found = np.unique(np.append(values[0], values[1:][values[1:] != values[:-1]]))
    return np.rint(found[np.isfinite(found) & (found != 0)]).astype(np.int64)


def in_frame_of(reference: Image, image: Image) -> Image:
    """`image`, stating the DICOM frame of reference of `reference` in place of its own."""
    header = {key: value for key, value in image.header.items() if key != "FrameOfReferenceUID"}
    if reference.frame_of_reference:
        header["FrameOfReferenceUID"] = reference.frame_of_reference
    return replace(image, header=header)
