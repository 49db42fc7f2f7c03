"""Bringing a file's scan or regions onto another scan's grid."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, require_same_patient
from medmeld.io.discovery import find_scans
from medmeld.io.files import reading
from medmeld.io.frames import choose_frames
from medmeld.io.save import check_format, save
from medmeld.io.scan import FoundScan, choose_scan
from medmeld.layers.loading import load, one_image
from medmeld.regions.reading import files_of, is_named, read_regions, without_twins
from medmeld.regions.region import require_patient
from medmeld.regions.saving import region_files, save_regions
from medmeld.registration.resample import resample
from medmeld.space.labels import is_label_map
from medmeld.system.outputs import check_output


@dataclass(frozen=True)
class Regridding:
    """The arguments of `medmeld resample`."""

    scan: Path
    like: Path
    output: Path
    transform: Path | None
    inverse: bool
    interpolation: Literal["auto", "linear", "nearest"]
    series: str | None
    like_series: str | None
    frame: str | None
    allow_different_patients: bool
    overwrite: bool

    def run(self) -> tuple[list[Path], bool]:
        """The files written, and whether a volume was taken for a label map."""
        check_output(self.output, overwrite=self.overwrite, inputs=filter(None, (self.scan, self.like, self.transform)))
        scans, reference = find_scans(self.scan), load(self.like, series=self.like_series, frame=0)
        with reading(self.scan):
            found = choose_scan(without_twins(scans), self.series)
        if is_named(found):
            return self._write_regions(found, reference), False
        moving = one_image(choose_frames(found, self.scan, self.frame))
        is_labels = is_label_map(moving) if self.interpolation == "auto" else self.interpolation == "nearest"
        self._write_image(moving, reference, None if self.interpolation == "auto" else is_labels)
        return [self.output], is_labels

    def _write_regions(self, found: FoundScan, reference: Image) -> list[Path]:
        regions, paths = read_regions(found), list(region_files(self.output))
        if not self.allow_different_patients:
            require_patient(regions, reference)
        regions = replace(regions.without_identifiers(), header={"FrameOfReferenceUID": regions.frame_of_reference})
        for path in paths:
            check_output(path, overwrite=self.overwrite, inputs=files_of(found))
        moved = regions.moved(self.transform, reference, inverse=self.inverse) if self.transform else regions
        save_regions(moved, self.output, reference, overwrite=self.overwrite)
        return paths

    def _write_image(self, moving: Image, reference: Image, is_labels: bool | None) -> None:
        check_format(self.output, is_volume=reference.is_volume)
        if not self.allow_different_patients:
            require_same_patient(moving, reference)
        image = resample(moving, reference, self.transform, inverse=self.inverse, labels=is_labels)
        if image.coverage is not None and not image.coverage.any():
            remedy = "Check its direction, which --inverse reverses." if self.transform else "Give a --transform."
            raise MedmeldError(f"No part of {self.scan} lands on {self.like}. {remedy}")
        save(image, self.output, overwrite=self.overwrite)
