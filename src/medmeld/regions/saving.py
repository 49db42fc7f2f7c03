"""One way out for regions."""

from collections.abc import Callable, Sequence
from pathlib import Path

from medmeld.core.errors import MedmeldError
from medmeld.core.image import LABELS, Image
from medmeld.io.save import check_format, save
from medmeld.io.sources import ScanSource, as_image
from medmeld.io.volumes.nrrd import write_nrrd
from medmeld.io.volumes.template import in_space_of
from medmeld.regions.patch import Patch, label_layers
from medmeld.regions.reading import RegionSource, as_regions
from medmeld.regions.region import Regions, placed_on
from medmeld.space.labels import warn_of_lost
from medmeld.system.outputs import beside, check_output, staged_together
from medmeld.system.spreadsheet import write_csv

_SERIES_NUMBER = 9002  # This is above any that a scanner gives.


def region_files(path: Path) -> list[Path]:
    """What `save_regions` writes for this name."""
    return [path] if not path.suffix or _is_slicer(path) else [path, beside(path, ".tsv")]


def save_regions(regions: RegionSource, path: str | Path, like: ScanSource, *, overwrite: bool = False) -> None:
    """Write regions on the grid of a scan in their world.

    Args:
        regions: What to write: `Regions`, or labels such as `parcellate` gives.
        path: A `.seg.nrrd` for 3D Slicer; a name with no suffix, for a folder with a DICOM SEG and an RTSTRUCT; or
            `.nii.gz`, `.nii`, `.nrrd` or `.mha` for a label volume with a `.tsv` of names, which cannot hold overlap.
        like: The scan. For DICOM, it must have been read from DICOM, one file a slice.
        overwrite: Replace what exists.
    """
    path, like = Path(path).expanduser(), as_image(like)
    for file in region_files(path):
        check_output(file, overwrite=overwrite)
    check_format(path, is_volume=True)
    regions = placed_on(as_regions(regions), like)
    patches = regions.patches(like.geometry)
    if all(patch.is_empty for patch in patches):
        raise MedmeldError(
            f"Cannot write {path}: no region lies within the scan, or holds the centre of any of its voxels. "
            "Check the transform and its direction."
        )
    with staged_together(region_files(path), overwrite=overwrite) as drafts:
        write: Callable[..., None] = (
            _write_dicom if not path.suffix else _write_slicer if _is_slicer(path) else _write_labels
        )
        try:
            write(regions, patches, like, *drafts.values())
        except MedmeldError as error:
            raise MedmeldError(f"Cannot write {path}. {error}") from None
    warn_of_lost(
        [region.name for region, patch in zip(regions, patches, strict=True) if region.shape and patch.is_empty]
    )


def _write_labels(regions: Regions, patches: Sequence[Patch], like: Image, volume: Path, table: Path) -> None:
    layers, _ = label_layers(patches, regions.labels, like.shape)
    if len(layers) > 1:
        raise MedmeldError("The regions overlap. End the name in .seg.nrrd, which can hold that.")
    save(in_space_of(like, Image(layers[0], like.affine, LABELS)), volume)
    write_csv(table, ("index", "name"), zip(regions.labels, regions.names, strict=True), "\t")


def _is_slicer(path: Path) -> bool:
    return path.name.lower().endswith(".seg.nrrd")


def _write_dicom(regions: Regions, patches: Sequence[Patch], like: Image, path: Path) -> None:
    from medmeld.io.dicom.objects import Title
    from medmeld.regions.export import can_hold_regions, write_dicom_regions

    if not can_hold_regions(like):
        raise MedmeldError(
            "DICOM regions refer to a series with one file a slice, and the scan is not one. End the name in .seg.nrrd."
        )
    path.mkdir()
    write_dicom_regions(regions, like, path, Title(_SERIES_NUMBER, "regions"))


def _write_slicer(regions: Regions, patches: Sequence[Patch], like: Image, path: Path) -> None:
    layers, places = label_layers(patches, regions.labels, like.shape)
    fields: dict[str, object] = {}
    described = zip(regions.names, regions.colours, regions.labels, places, strict=True)
    for index, (name, colour, label, place) in enumerate(described):
        segment = {
            "ID": f"Segment_{index + 1}",
            "Name": name,
            "Color": " ".join(f"{part / 255:.4f}" for part in colour),
            "LabelValue": label,
            "Layer": place,
            "Extent": " ".join(f"0 {size - 1}" for size in like.shape),
        }
        fields |= {f"Segment{index}_{key}": value for key, value in segment.items()}
    write_nrrd(Image(layers[0], like.affine, LABELS), path, layers, fields)
