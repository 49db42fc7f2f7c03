"""medmeld info"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from medmeld.cli.console import result, result_json, result_table

if TYPE_CHECKING:
    from medmeld.io.scan import FoundScan

FORMAT_VERSION = 1


def info(path: Path, /, *, json: bool = False) -> None:
    """List the scans and regions found at a path, with their size, units and problems.

    Args:
        path: A file, a folder, a zip archive or a DICOMDIR.
        json: Print JSON instead of a table.
    """
    from medmeld.core.errors import MedmeldError
    from medmeld.io.discovery import find_scans
    from medmeld.io.files import UnreadableError
    from medmeld.io.frames import examined
    from medmeld.io.scan import FoundScan, Rank, foremost
    from medmeld.regions.reading import holds_regions

    path = path.expanduser()
    found = find_scans(path)
    first = [scan for scan in foremost(found) if scan.rank != Rank.REGIONS]
    default = first[0] if len(first) == 1 else None
    # Other commands look into a folder's archives only if it holds no scan besides.
    known = {file for scan in found for file in scan.files}
    for archive in sorted(set(path.rglob("*.[zZ][iI][pP]")) - known):
        try:
            found += find_scans(archive)
        except UnreadableError as error:
            found.append(FoundScan(files=(archive,), label=archive.name, rank=Rank.ACCESSORY, problem=error.cause))
    scans = [scan for scan in found if scan.rank != Rank.REGIONS]
    # The scan that fuse would take is read in full, which shows damage that its header does not.
    rows = [_describe(examined(scan) if scan is default else scan, path, scan is default) for scan in scans]
    sets = [_describe_regions(scan, path) for scan in found if holds_regions(scan, is_alone=len(found) == 1)]
    if json:
        result_json({"format_version": FORMAT_VERSION, "scans": rows, "regions": sets})
    else:
        _print_table(rows)
        _print_regions(sets)
    if all(row["problem"] for row in (*rows, *sets)):
        raise MedmeldError(f"No scan in {path} can be read as it is.")


def _describe(scan: "FoundScan", path: Path, is_default: bool) -> dict[str, Any]:
    return {
        "series": scan.label,
        "path": scan.place_in(path),
        "description": scan.description,
        "uid": scan.uid,
        "modality": scan.modality,
        "shape": list(scan.shape),
        "spacing": [round(step, 4) for step in scan.spacing],
        "frames": len(scan.durations),
        "units": scan.units,
        "files": len(scan.files),
        "default": is_default,
        "notes": list(scan.notes),
        "problem": scan.problem or scan.gap_problem or None,
    }


def _describe_regions(scan: "FoundScan", path: Path) -> dict[str, Any]:
    from medmeld.io.files import UnreadableError
    from medmeld.regions.reading import read_regions

    kind = scan.modality if scan.problem else "labels"
    described = {"file": scan.place_in(path), "kind": kind, "description": scan.description}
    try:
        regions = read_regions(scan).without_identifiers()
    except UnreadableError as error:
        return described | {"regions": [], "problem": error.cause}
    listed = [{"name": r.name, "volume_ml": r.shape.volume_ml if r.shape else 0.0, "note": r.note} for r in regions]
    return described | {"regions": listed, "problem": None}


def _print_regions(sets: list[dict[str, Any]]) -> None:
    from medmeld.measuring.wording import significant

    cells = [
        (each["file"], each["kind"], region["name"], significant(region["volume_ml"]), region["note"])
        for each in sets
        for region in each["regions"]
    ]
    if cells:
        result_table(("File", "Kind", "Region", "Volume (ml)", "Note"), cells)
    for each in sets:
        if each["problem"]:
            result(f"Problem with {each['file']}: {each['problem']}")


def _print_table(rows: list[dict[str, Any]]) -> None:
    has_paths = len({row["path"] for row in rows}) > 1 and any(row["path"] != row["series"] for row in rows)
    cells = [
        (
            row["series"] + (" (default)" if row["default"] and len(rows) > 1 else ""),
            row["modality"],
            " x ".join(map(str, row["shape"])) + (f", {row['frames']} frames" if row["frames"] > 1 else ""),
            " x ".join(f"{step:.3g}" for step in row["spacing"]),
            row["units"],
            row["description"],
            *[row["path"]] * has_paths,
        )
        for row in rows
    ]
    if cells:
        result_table(
            ("Series", "Modality", "Size", "Spacing (mm)", "Units", "Description", *["Path"] * has_paths), cells
        )
    for row in rows:
        for note in row["notes"]:
            result(f"Note on {row['series']}: {note}")
        if row["problem"]:
            result(f"Problem with {row['series']}: {row['problem']}")
