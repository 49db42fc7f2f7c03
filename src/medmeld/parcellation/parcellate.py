"""From a T1 to its regions, and to its place in standard space."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import LABELS, Image
from medmeld.io.save import save
from medmeld.io.sources import ScanSource, as_image, is_bare
from medmeld.io.volumes.template import in_space_of, to_itk_world
from medmeld.parcellation.atlas import Atlas, load_atlas
from medmeld.parcellation.bending import bend, inverse_on, likeness, misfit
from medmeld.parcellation.redrawing import redrawn
from medmeld.regions.freesurfer import is_freesurfer
from medmeld.regions.labels import NAMES_KEY
from medmeld.regions.reading import RegionSource
from medmeld.registration.preprocess import above_air, crop, scalar_volume, shrink
from medmeld.space.itk import Worlds, save_transform
from medmeld.space.resampler import resample_onto
from medmeld.space.transforms import IDENTITY, Transform
from medmeld.system.spreadsheet import write_csv

_LEAST_LIKENESS = 0.5  # Whole T1s reach 0.75 or more, and other contrasts and other anatomy 0.3 at most.
_WHOLE_BRAIN = 0.98  # A scan that holds less has lost more than the tip of the brainstem.
_FINEST_VOXEL_MM = 1.0  # Finer scans are labelled in blocks of about this size, which bounds time and memory.
_MARGIN_MM = 8.0  # This takes in what the template's sample and borders miss of a brain.


class Parcellation(NamedTuple):
    """A head's regions, and how they were found.

    Attributes:
        labels: On the T1's grid, with their names.
        template: The average head. Its grid is that of standard space.
        transform: From the template's world to the T1's.
        likeness: The correlation of the two brains' fine detail, once the template is bent.
    """

    labels: Image
    template: Image
    transform: Transform
    likeness: float

    def in_standard_space(self, scan: Image, transform: Transform = IDENTITY) -> Image:
        """A scan on the template's grid, resampled once. `transform` leads from the T1's world to its own."""
        header = {keyword: value for keyword, value in scan.header.items() if keyword != "FrameOfReferenceUID"}
        moved = resample_onto(scan, self.template.geometry, self.transform.then(transform))
        return in_space_of(self.template, replace(moved, header=header, source=None))

    def save_transform(self, path: Path, scan: Image, transform: Transform = IDENTITY) -> None:
        """Write what `in_standard_space` applies, as ITK's displacement field from the template to the scan."""
        worlds = Worlds(to_itk_world(self.template.header), to_itk_world(scan.header))
        save_transform(self.transform.then(transform), path, worlds)

    def save_labels(self, volume: Path, table: Path) -> None:
        """Write the labels, and their names as BIDS lists them."""
        save(self.labels, volume)
        write_csv(table, ("index", "name"), self.labels.header[NAMES_KEY].items(), "\t")


def parcellate(t1: ScanSource, *, template: ScanSource | None = None, atlas: RegionSource | None = None) -> Image:
    """Label the Desikan-Killiany regions, the deep nuclei and the cerebellum of a brain.

    A template is bent to the head, and the head's own tissues then decide where the borders lie. The default template
    and atlas need the `brain` extra. A scan that the template does not fit raises a `RegistrationError`.

    Args:
        t1: A T1-weighted MRI of a head, whole or with the skull stripped.
        template: Another average T1, such as one of children. By default it is ICBM 152 2009c.
        atlas: Other labels, which lie on the template. Those in FreeSurfer's numbers are redrawn to the head's
            tissues, and others are only carried over.

    Returns:
        Labels on the T1's grid, in FreeSurfer's numbers or the atlas's own. They keep their names for `measure`.
    """
    if is_bare(t1):
        raise MedmeldError("A T1 must be a path or an Image, which says where left is: medmeld.Image(data, affine).")
    return fit_atlas(as_image(t1), template, atlas).labels


def fit_atlas(t1: Image, template: ScanSource | None = None, atlas: RegionSource | None = None) -> Parcellation:
    """As `parcellate`, keeping the transform."""
    if not t1.is_volume or t1.is_colour or min(t1.shape) < 2:
        raise MedmeldError("Only a volume of values can be parcellated. Give the T1 itself, with all its slices.")
    if t1.modality == "CT" or t1.is_functional or t1.is_labels:
        raise MedmeldError(f"A brain's regions are found in a T1 MRI, but this scan's modality is {t1.modality}.")
    loaded = load_atlas(template, atlas)
    head = shrink(scalar_volume(t1), _FINEST_VOXEL_MM)
    head = Image(above_air(head.data), head.affine, "MR")
    if not head.data.any():
        raise misfit("it is blank")
    transform = bend(loaded.template, head)
    if not (found := likeness(loaded.template, head, transform)) >= _LEAST_LIKENESS:
        raise misfit(f"their detail correlates by {found:.2f}, where {_LEAST_LIKENESS} is needed")
    if (share := head.geometry.contains(transform.map_points(loaded.template.points)).mean()) < _WHOLE_BRAIN:
        warnings.warn(f"The T1 holds only about {share:.0%} of the brain, so some regions are cut short.", stacklevel=3)
    boxed = _labels(loaded, head, transform)
    names = {label: loaded.names[label] for label in np.unique(boxed.data).tolist() if label}
    labels = Image(_on_grid_of(t1, boxed), t1.affine, LABELS, header={**t1.header, NAMES_KEY: names})
    return Parcellation(labels, loaded.template.image, transform, found)


def _labels(atlas: Atlas, head: Image, transform: Transform) -> Image:
    """In a box of the head's grid around its brain."""
    head = crop(head, *_box_around(transform.map_points(atlas.template.points), head))
    to_template = inverse_on(head.geometry, transform)
    carried = resample_onto(atlas.labels, head.geometry, to_template, order=range(3)).data
    if is_freesurfer(atlas.names):
        brain = resample_onto(atlas.template.mask, head.geometry, to_template, order=range(3)).data > 0
        carried = redrawn(carried, brain, head)
    return Image(carried, head.affine, LABELS)


def _on_grid_of(t1: Image, labels: Image) -> np.ndarray:
    first, stop = _box_around(labels.geometry.corners, t1)
    data = np.zeros(t1.shape, labels.data.dtype, order="F")
    data[*map(slice, first, stop)] = resample_onto(labels, t1.geometry.cropped(first, stop - first)).data
    return data


def _box_around(points: np.ndarray, scan: Image) -> tuple[np.ndarray, np.ndarray]:
    voxels, margin = scan.geometry.to_voxels(points), _MARGIN_MM / scan.geometry.spacing
    first, stop = np.floor(voxels.min(axis=0) - margin), np.ceil(voxels.max(axis=0) + margin) + 1
    return first.clip(0, scan.shape).astype(int), stop.clip(0, scan.shape).astype(int)
