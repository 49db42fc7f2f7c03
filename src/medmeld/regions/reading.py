"""One way in for regions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from medmeld.core.errors import MedmeldError
from medmeld.core.image import LABELS
from medmeld.io.discovery import find_scans
from medmeld.io.files import on_disk, quiet, reading
from medmeld.io.scan import FoundScan, Rank
from medmeld.io.sources import ScanSource, as_image, is_bare
from medmeld.regions.labels import from_labels, has_names, name_tables, read_labels
from medmeld.regions.region import Regions
from medmeld.space.labels import looks_like_labels

RegionSource: TypeAlias = "Regions | ScanSource"


def load_regions(path: str | Path) -> Regions:
    """Read named regions.

    Args:
        path: An RTSTRUCT, a DICOM SEG or a label volume in any format; or a folder or zip that holds one.
            Labels take their names from a Slicer `.seg.nrrd`, or from a BIDS table (`index` and `name`) of the
            volume's own name.
    """
    return read_regions(find_regions(path))


def as_regions(source: RegionSource) -> Regions:
    if isinstance(source, Regions):
        return source
    if is_bare(source):
        raise MedmeldError("Regions must be a path, or an Image of labels: medmeld.Image(mask, scan.affine).")
    return load_regions(source) if isinstance(source, str | Path) else from_labels(as_image(source))


def find_regions(path: str | Path) -> FoundScan:
    """The one set of regions at a path, from headers alone."""
    scans = find_scans(path)
    with reading(Path(path)):
        return _only(
            without_twins([scan for scan in scans if scan.rank == Rank.REGIONS]) or scans, Path(path).expanduser()
        )


def is_named(scan: FoundScan) -> bool:
    """Whether it holds regions with names, which would be lost if it were read as a scan."""
    if scan.rank != Rank.VOLUME_FILE or scan.problem or not scan.file:
        return scan.rank == Rank.REGIONS
    with reading(scan.file), quiet:
        return has_names(scan.file)


def holds_regions(scan: FoundScan, *, is_alone: bool) -> bool:
    """Whether `info` lists regions for it. Only a file that is given by itself is read to see if it is a mask."""
    try:
        if is_named(scan) or scan.modality == LABELS:
            return True
        if not is_alone or scan.rank != Rank.VOLUME_FILE or scan.problem or scan.units or len(scan.durations) > 1:
            return False
        with reading(scan.files[0]), quiet:
            data = next(scan.read([0])).data
    except MedmeldError:
        return False
    return bool(data.any() and not data.all()) and looks_like_labels(data)


def files_of(scan: FoundScan) -> tuple[Path, ...]:
    """Every file on disk that decides what `read_regions` gives."""
    return (*scan.files, *on_disk(name_tables(scan.file) if scan.file and scan.rank != Rank.REGIONS else []))


def read_regions(scan: FoundScan) -> Regions:
    with reading(scan.file or scan.files[0]), quiet:
        if scan.file and scan.modality == "RTSTRUCT":
            from medmeld.regions.rtstruct import read_rtstruct

            return read_rtstruct(scan.file)
        if scan.file and scan.rank == Rank.REGIONS:
            from medmeld.regions.seg import read_seg

            return read_seg(scan.file)
        if problem := scan.problem or scan.gap_problem:
            raise MedmeldError(problem)
        regions = read_labels(scan)
        if not len(regions):
            raise MedmeldError("It holds no region: every voxel is 0. Check that it is the right file.")
        return regions


def without_twins(scans: list[FoundScan]) -> list[FoundScan]:
    """medmeld writes the same regions as a SEG and as an RTSTRUCT."""
    is_own = all(scan.description.startswith("medmeld ") for scan in scans)
    is_pair = sorted(scan.modality for scan in scans) == ["RTSTRUCT", "SEG"]
    return [scan for scan in scans if scan.modality == "SEG"] if is_own and is_pair else scans


def _only(scans: Sequence[FoundScan], path: Path) -> FoundScan:
    if len(scans) > 1:
        names = ", ".join(scan.place_in(path) if scan.file else f"series {scan.label}" for scan in scans[:10])
        raise MedmeldError(f"It holds {len(scans)} things that may be the regions ({names}). Give the one file.")
    return scans[0]
