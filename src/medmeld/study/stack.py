"""What a study holds: its scans as named layers, and the regions drawn on them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeAlias, Unpack

import numpy as np

from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import MedmeldError, RegistrationError
from medmeld.core.image import Image, require_same_patient
from medmeld.display.windows import WindowChoice
from medmeld.io.frames import Frames
from medmeld.io.sources import ScanSource
from medmeld.io.transforms import TransformSource
from medmeld.layers.aligning import align
from medmeld.layers.layer import OTHER, VIA, AddedScan, Layer, kind_of
from medmeld.layers.loading import Reading, find_via, is_own_ct, read_scan
from medmeld.measuring.carrying import between
from medmeld.measuring.findings import Brain, DrawnRegions, drawn
from medmeld.measuring.picks import Picks, Point, parse_point
from medmeld.regions.placement import drawn_on
from medmeld.regions.reading import RegionSource, as_regions, files_of, find_regions, read_regions
from medmeld.regions.region import Regions, require_patient
from medmeld.registration.steering import Part, Start, is_numbers, names_file
from medmeld.space.transforms import mean_move_mm
from medmeld.study.options import excluded_file

Exclusion: TypeAlias = "Point | RegionSource"


class Stack:
    """The half of `Study` that adds and aligns."""

    def __init__(
        self,
        reference: "ScanSource | Frames",
        *,
        name: str | None = None,
        window: WindowChoice = None,
        allow_different_patients: bool = False,
        **reading: Unpack[Reading],
    ) -> None:
        self.allow_different_patients = allow_different_patients
        self.left_out: dict[str, str] = {}
        self._scans: dict[str, AddedScan] = {}
        self._regions: list[DrawnRegions] = []
        self._brain: Brain | None = None
        self._given: dict[int, tuple[RegionSource, DrawnRegions]] = {}
        self._files: list[Path] = []
        scan = self._admit(read_scan(reference, is_anatomy=True, **reading)[0], name)
        self._scans[scan.name] = replace(scan, window=window).as_reference()

    def add(
        self,
        scan: "ScanSource | Frames | AddedScan",
        *,
        name: str | None = None,
        via: "ScanSource | None" = None,
        register: RegistrationMode = "auto",
        transform: TransformSource | None = None,
        initial: "Start | None" = None,
        within: "Part | None" = None,
        window: WindowChoice = None,
        colour_map: str | None = None,
        grey: bool = False,
        **reading: Unpack[Reading],
    ) -> Self:
        """Add a scan as a layer, and return the study.

        Args:
            scan: A path, an `Image`, or a nibabel or SimpleITK image.
            name: The default is its kind, such as `"pet"` or `"t2"`, and then `"pet-2"`.
            via: The layer to align it with, by name; or a scan to add for that. By default a PET or SPECT follows its
                own CT, if the study or its folder has one, and any other scan is aligned with the reference.
            register: How to align it, as `mode` in `register`.
            transform: Your own transform from the reference to this scan, in place of registration. It is checked.
            initial: Where registration starts, as for `register`.
            within: The part of the reference to fit, as for `register`; or the name of one of the study's regions.
            window: The values to show: `(low, high)`, or a preset's name.
            colour_map: As for `fuse`.
            grey: As for `fuse`.
            reading: The keyword arguments of `load`, such as `series`, `frame` and `modality`.
        """
        if transform is not None and any(each is not None for each in (via, initial, within)):
            raise MedmeldError(
                "--transform places the scan by itself. Leave out --via, --start and --within; or refine it by giving "
                "it as --start."
            )
        added, own_ct = read_scan(scan, **reading)
        parent, bridge = via if isinstance(via, str) and via in self._scans else None, None
        if via is not None and not parent:
            source = (
                via if isinstance(via, Image) else find_via(via, added.image, fill_gaps=reading.get("fill_gaps", False))
            )
            bridge = read_scan(source)[0]
        elif own_ct and via is None and transform is None and register in ("auto", "deformable"):
            is_held = any(is_own_ct(each.image, added.image) for each in self._scans.values())
            bridge = None if is_held else replace(read_scan(own_ct)[0], is_found=True)
        added = self._admit(added, name)
        if bridge:
            if not self.allow_different_patients:
                require_same_patient(bridge.image, added.image)
            bridge = self._admit(replace(bridge, mode=register), VIA if name == OTHER else None, taken=added.name)
            parent = None if bridge.is_found else bridge.name
        look: dict[str, Any] = {"window": window, "colour_map": colour_map, "grey": grey}
        added = replace(added, initial=initial, within=within)
        self._scans[added.name] = replace(added, parent=parent, mode=register, given=transform, **look)
        self._scans |= {bridge.name: bridge} if bridge else {}
        return self

    def add_regions(self, regions: RegionSource, *, on: str | None = None, replace_all: bool = False) -> Self:
        """Add regions to measure and to outline, and return the study.

        Args:
            regions: An RTSTRUCT, a SEG or a label volume: a path, `Regions`, or an image of labels.
            on: The layer that they were drawn on, where neither their header nor their grid shows it.
            replace_all: Drop the regions that the study had.
        """
        kept = self._keep(regions, on)
        if replace_all:
            self._regions, self._brain = [kept], None
        return self

    def parcellate(
        self, on: str | None = None, *, template: "ScanSource | None" = None, atlas: "RegionSource | None" = None
    ) -> Self:
        """Add the regions that `medmeld.parcellate` finds, in place of any that it found before, and return the study.

        Args:
            on: The T1's layer. The default is the one called `t1`, or else the first MRI, or else the reference.
            template: As for `medmeld.parcellate`.
            atlas: As for `medmeld.parcellate`.
        """
        from medmeld.parcellation.parcellate import fit_atlas

        on = on or min(self._scans, key=lambda name: (name != "t1", self._scans[name].image.modality != "MR"))
        scan = self._scans[self._known(on)]
        try:
            found = fit_atlas(scan.image, template, atlas)
        except MedmeldError as error:
            raise type(error)(f"Cannot parcellate {scan.origin}. {error}") from error
        self._regions = [each for each in self._regions if not (self._brain and each is self._brain.regions)]
        self._brain = Brain(found, self._keep(found.labels, on))
        self._files += [Path(each) for each in (template, atlas) if isinstance(each, str | Path)]
        return self

    def align(self, *, leave_out: bool = False, trust_grids: bool = False) -> Self:
        """Align every layer that is not aligned yet, and return the study.

        Args:
            leave_out: Go on without a scan that cannot be aligned, and keep the reason in `left_out`.
            trust_grids: Take a scan that lies on the reference's own grid as aligned, unless it was told otherwise.
        """
        # A tracer goes first, since its CT is registered together with it.
        for name in sorted(self._scans, key=lambda name: not self._scans[name].image.is_functional):
            scan = self._scans.get(name)
            if scan is None or isinstance(scan, Layer):
                continue
            if scan.is_found and not any(each.layer == name for each in self._regions):
                del self._scans[name]  # Its tracer was aligned without it.
                continue
            is_unasked = scan.mode == "auto" and scan.given is None and not scan.parent
            is_unasked &= scan.initial is None and scan.within is None
            if isinstance(scan.within, str) and not (is_numbers(scan.within) or names_file(scan.within)):
                scan = replace(scan, within=self._on_reference(scan.within))
            if trust_grids and is_unasked and scan.image.shares_grid(self.reference.image):
                scan = replace(scan, mode="none")
            try:
                self._scans |= {layer.name: layer for layer in align(scan, self._scans)}
            except RegistrationError as error:
                if not leave_out:
                    raise
                self._leave_out(name, str(error.__cause__ or error))
        return self

    @property
    def scans(self) -> dict[str, Image]:
        """Each layer's scan on its own grid, by name. This aligns nothing."""
        return {name: scan.image for name, scan in self._scans.items()}

    @property
    def layers(self) -> dict[str, Layer]:
        """The aligned layers by name, the reference first. `study["pet"]` gives one."""
        return {name: scan for name, scan in self.align()._scans.items() if isinstance(scan, Layer)}

    @property
    def reference(self) -> Layer:
        return next(scan for scan in self._scans.values() if isinstance(scan, Layer))

    @property
    def regions(self) -> list[DrawnRegions]:
        """Each set of regions, with the name of the layer that it was drawn on."""
        return list(self._regions)

    @property
    def files(self) -> list[Path]:
        """All that the study was read from, which no output may replace."""
        return [*self._files, *(file for scan in self._scans.values() for file in scan.files)]

    def __getitem__(self, layer: str) -> Layer:
        return self.layers[self.align()._known(layer)]

    def _admit(self, scan: AddedScan, name: str | None, *, taken: str = "") -> AddedScan:
        """`scan` under a name of its own, once it is known to be this patient's."""
        for held in list(self._scans.values()):
            if not self.allow_different_patients:
                try:
                    require_same_patient(held.image, scan.image)
                except MedmeldError as error:
                    raise MedmeldError(f"Cannot align {held.origin} with {scan.origin}. {error}") from None
            if held.is_found and not isinstance(held, Layer) and _is_same_series(held.image, scan.image):
                del self._scans[held.name]
        if name is None:
            return replace(scan, name=self._usual_name(scan, taken))
        if name in self._scans and self._scans[name].is_found and not isinstance(self._scans[name], Layer):
            self._rename(name, self._usual_name(self._scans[name], taken))
        if not (isinstance(name, str) and name.strip()) or name in self._scans:
            raise MedmeldError(f"A layer needs a name of its own, but got {name!r} beside {', '.join(self._scans)}.")
        self.left_out.pop(name, None)
        return replace(scan, name=name)

    def _usual_name(self, scan: AddedScan, taken: str) -> str:
        words = f"{scan.frames.scan.description} {scan.frames.path.name}" if scan.frames else ""
        kind = kind_of(scan.image.modality, words)
        names = (f"{kind}-{number}" if number > 1 else kind for number in count(1))
        return next(each for each in names if each not in (*self._scans, *self.left_out, taken))

    def _rename(self, old: str, new: str) -> None:
        self._scans[new] = replace(self._scans.pop(old), name=new)
        self._regions = [replace(each, layer=new) if each.layer == old else each for each in self._regions]

    def _keep(self, source: RegionSource, layer: str | None) -> DrawnRegions:
        """Regions from the same files, or the same object, take the place of those held."""
        kept = self._read(source, layer)
        _, earlier = self._given.get(id(source), (None, None))
        others = [
            each for each in self._regions if not (each is earlier or (kept.sha256 and each.sha256 == kept.sha256))
        ]
        # Holding on to the source keeps its id from being used again.
        self._regions, self._given[id(source)] = [*others, kept], (source, kept)
        return kept

    def _read(self, source: RegionSource, layer: str | None) -> DrawnRegions:
        """Regions from the same files as some that are held lie by default on their layer."""
        sha256 = None
        if isinstance(source, str | Path):
            found = find_regions(source)
            regions, files = read_regions(found), files_of(found)
            sha256 = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
            self._files += files
        else:
            regions = as_regions(source)
        for scan in () if self.allow_different_patients else self.scans.values():
            require_patient(regions, scan)
        same = [each for each in self._regions if sha256 and each.sha256 == sha256]
        layer = layer or next((each.layer for each in same), None)
        layer = layer or drawn_on(regions, self.scans, self._apart_mm)
        return drawn(regions, layer, self.scans, sha256)

    def _picks(
        self, on: str | None, at: Sequence[Point], sphere: Point | None, sphere_mm: float, exclude: Sequence[Exclusion]
    ) -> Picks:
        points, centre = [*map(parse_point, at)], None if sphere is None else parse_point(sphere)
        excluded = [self._excluded(each, on) for each in (exclude if isinstance(exclude, list | tuple) else [exclude])]
        return Picks(self[on] if on else self.reference, self.layers, points, centre, sphere_mm, excluded)

    def _excluded(self, given: Any, on: str | None) -> str | np.ndarray | DrawnRegions:
        if isinstance(given, list | tuple | np.ndarray):
            return parse_point([*given])
        if not isinstance(given, str):
            return self._read(given, on)
        if re.fullmatch(r"(?i)(spot|point) \d+", given):
            return given
        if not (file := excluded_file(given)):
            if given.count(",") + given.count(";") + given.count("\N{MIDDLE DOT}") >= 2:
                return parse_point(given)
            raise MedmeldError(
                f"Cannot exclude {given!r}, which is no file. Give a spot's name, a point such as 12,-3,40, "
                "a file of regions, or one of its regions as organs.dcm:bladder."
            )
        found, name = self._read(file[0], on), file[1]
        chosen = (found.regions.regions[found.regions.index(name)],) if name else found.regions.regions
        return replace(found, regions=replace(found.regions, regions=chosen))

    def _on_reference(self, name: str) -> Regions:
        """The region of this name, among those that were drawn on the reference."""
        for each in self._regions:
            if each.layer == self.reference.name and name.strip().casefold() in map(str.casefold, each.regions.names):
                return replace(each.regions, regions=(each.regions.regions[each.regions.index(name)],))
        raise MedmeldError(
            f"Cannot register within {name!r}, which is no file, no box, and no region that was drawn on "
            f"{self.reference.origin}. Check the name, and --regions-on."
        )

    def _apart_mm(self, first: str, second: str) -> float:
        return mean_move_mm(between(self[first], self[second]), self[first].image.geometry)

    def _leave_out(self, name: str, reason: str) -> None:
        del self._scans[name]
        self.left_out[name] = reason
        self._regions = [each for each in self._regions if each.layer != name]
        for child in [each for each in self._scans.values() if each.parent == name]:
            self._leave_out(child.name, f"It follows {name}, which is left out.")

    def _known(self, layer: str) -> str:
        if layer not in self._scans:
            cause = self.left_out.get(layer) or f"Choose from {', '.join(self._scans)}."
            raise MedmeldError(f"The study has no layer called {layer!r}. {cause}")
        return layer


def _is_same_series(first: Image, second: Image) -> bool:
    return bool(first.source and second.source and first.source.images == second.source.images)
