"""The study: any number of scans of one patient, and all that is done with them."""

import hashlib
import html
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast

import numpy as np

from medmeld.core.body import find_body
from medmeld.core.choices import ComparedPart, Device, MethodOptions, Weighting
from medmeld.core.errors import MedmeldError
from medmeld.core.image import SUVR, Image, digest, require_same_patient
from medmeld.display.pair import Pair, Source, make_pair
from medmeld.display.windows import PRESETS, Window, WindowChoice
from medmeld.io.sources import ImageSource, ScanSource, as_image
from medmeld.layers.layer import AddedScan, Layer, titles_of
from medmeld.layers.loading import Reading, read_scan
from medmeld.measuring.carrying import Overlap, between
from medmeld.measuring.findings import Findings, findings_of, overlaps_of, reference_mean
from medmeld.measuring.measure import Measurements, measure_drawn, measure_grown
from medmeld.measuring.picks import Point
from medmeld.measuring.quantities import Quantities
from medmeld.measuring.statistics import Threshold, may_be_uptake
from medmeld.regions.reading import RegionSource
from medmeld.report.contents import Contents, Fusion
from medmeld.study.record import Record, how_read
from medmeld.study.saving import Outputs, extras_of, write_outputs
from medmeld.study.stack import Exclusion, Stack

if TYPE_CHECKING:
    from medmeld.comparing.comparison import Comparison
    from medmeld.fusion.catalogue import MethodChoice
    from medmeld.quality.auditing.findings import Audit
    from medmeld.quality.metrics import MetricChoice
    from medmeld.quality.scores import Scores
    from medmeld.report.figure.sheet import Sheet

_NOTEBOOK_PIXELS = 760
_BRAIN_SUVR = Window(0, 2.5)  # FDG and amyloid in the cortex stay below this, against any usual reference.


class MethodKeywords(TypedDict, total=False):
    """The keyword arguments of `fuse` that go to a method."""

    weights: str | Path | None
    device: Device
    weighting: Weighting | None
    colour_guard: bool


class Study(Stack):
    """Scans of one patient as named layers. The first is the reference, whose grid every picture has.

    Scans are read as they are added, and aligned when they are first needed. In Jupyter, a study shows as the viewer.

    Args:
        reference: The anatomical scan: a path, an `Image`, or a nibabel or SimpleITK image.
        name: As for `add`.
        window: As for `add`.
        allow_different_patients: Go on although the patient IDs differ.
        reading: The keyword arguments of `load`, such as `series`.

    Attributes:
        left_out: By name, why each scan that `align` left out could not be aligned.

    Examples:
        >>> from medmeld.phantom import make_phantom
        >>> head = make_phantom(voxel_mm=4)
        >>> study = Study(head.mri).add(head.pet, via=head.pet_ct)
        >>> [(layer.name, layer.parent) for layer in study.layers.values()]
        [('mri', None), ('pet', 'ct'), ('ct', 'mri')]
    """

    is_reopened = False
    _fused_names: tuple[str, str] | None = None
    _fusion: Fusion | None = None
    _audit: "Audit | None" = None
    _comparison: "Comparison | None" = None
    _quantities = Quantities()

    @classmethod
    def open(cls, result: str | Path, *scans: ScanSource) -> "Study":
        """Reopen a result of `save` or of `medmeld fuse`, with its own alignments, windows, regions and fusion.

        Args:
            result: The fused volume.
            scans: The two scans that were fused. Only a result with no `.study` file beside it needs them.
        """
        from medmeld.study.reopening import record_of

        result = Path(result).expanduser()
        record = record_of(result)
        chosen = record["parameters"]
        readings: list[Reading] = [
            {"frame": chosen["anatomical_frame"], "fill_gaps": chosen["fill_gaps"]},
            {"frame": chosen["frame"], "fill_gaps": chosen["fill_gaps"], "lean_mass": chosen.get("lean_mass", False)},
        ]
        given = [
            read_scan(scan, is_anatomy=reading is readings[0], **{} if isinstance(scan, Image) else reading)[0]
            for scan, reading in zip(scans, readings, strict=False)
        ]
        return cls.from_record(result, record, given)

    @classmethod
    def from_record(
        cls, result: Path, record: Record, given: Sequence[AddedScan], *, is_registered: bool = False
    ) -> "Study":
        """`open`, for scans that are already read. The second `is_registered` if it is the result's own copy."""
        from medmeld.study.reopening import reopen

        layers, regions = reopen(result, record, dict(zip(record["fused"], given, strict=False)), is_registered)
        (below, above), chosen = record["fused"], record["parameters"]
        study = cls(next(iter(layers.values())).image, allow_different_patients=chosen["allow_different_patients"])
        study._scans, study._regions, study._fused_names = dict(layers), regions, (below, above)
        study.is_reopened, study._quantities = True, Quantities(**record.get("quantities", {}))
        fused = replace(as_image(result), header=study.reference.image.header)
        study._fusion = Fusion(below, above, study.pair(above, below), fused, record["method"], chosen)
        return study

    def show(
        self, layer: str, *, window: WindowChoice = None, colour_map: str | None = None, grey: bool = False
    ) -> Self:
        """Change how a layer is shown, as `add` describes, and return the study. What is not given stays."""
        old = self._scans[self._known(layer)]
        self._scans[layer] = replace(
            old, window=window or old.window, colour_map=colour_map or old.colour_map, grey=grey or old.grey
        )
        if self._fusion and _look(self._fusion.pair) != _look(self.pair()):
            self._fusion = self._audit = None
        return self

    @property
    def fusion(self) -> Fusion | None:
        return self._fusion

    def measure(
        self,
        layer: str | None = None,
        regions: "RegionSource | None" = None,
        *,
        on: str | None = None,
        threshold: float | str | None = None,
        reference: str | None = None,
        fwhm_mm: float | None = None,
        at: Sequence[Point] = (),
        sphere: Point | None = None,
        sphere_mm: float = 30,
        total: bool = False,
        exclude: Sequence[Exclusion] = (),
        curves: bool = False,
    ) -> Measurements:
        """The rows that `medmeld.measure` gives, from a layer's own voxels.

        Args:
            layer: The default is the one that `fuse` puts above.
            regions: These stay with the study, as by `add_regions`. The default is all that it has; if it has none,
                regions are grown as by `medmeld.measure`.
            on: The layer that the regions were drawn on, or the points picked on. For points, the default is the
                reference.
            threshold: As for `medmeld.measure`.
            reference: As for `medmeld.measure`. The default is that of `quantify`.
            fwhm_mm: Likewise.
            at: As for `medmeld.measure`.
            sphere: Likewise.
            sphere_mm: Likewise.
            total: Likewise.
            exclude: Likewise.
            curves: Give a row for each time point of a layer that was added with `frame="mean"`.
        """
        level, total = Threshold.parse(threshold), total or bool(exclude)
        asked = self._quantities if reference is None else Quantities(reference, self._quantities.fwhm_mm)
        asked = asked if fwhm_mm is None else replace(asked, fwhm_mm=fwhm_mm)
        if regions is not None and len(at):
            raise MedmeldError("Give either regions or points to grow them from, not both.")
        if regions is not None and total:
            raise MedmeldError("--total and --exclude are for spots that are grown. Leave out the regions.")
        sets = self._regions if regions is None else [self._keep(regions, on)]
        target = self[layer or self.names()[1]]
        if not target.image.is_volume or target.image.is_colour:
            raise MedmeldError(
                "Only a volume of values can be measured, not a picture or colours. Give the scan itself."
            )
        picks = self._picks(on, at, sphere, sphere_mm, exclude)
        if sets and not (picks.points or total):
            return measure_drawn(target, sets, picks, level, asked, curves)
        return measure_grown(target, picks, level, asked, curves, total=total)

    def compare(
        self,
        before: str | None = None,
        after: str | None = None,
        regions: "RegionSource | Mapping[str, RegionSource] | None" = None,
        *,
        on: str | None = None,
        part: ComparedPart = "auto",
        threshold: float | str | None = None,
        sphere: Point | None = None,
        sphere_mm: float = 30,
        exclude: Sequence[Exclusion] = (),
    ) -> "Comparison":
        """The rows that `medmeld.compare` gives, with the study's regions. The report then shows the comparison.

        Args:
            before: The default is the first PET or SPECT.
            after: The default is the last. To align it best, add it with `via=` the earlier one.
            regions: One set, or a set for each layer by name. They stay with the study, as by `add_regions`.
            on: The layer that one set, and any regions to exclude, were drawn on. Points are in the reference's world.
            part: As for `medmeld.compare`.
            threshold: Likewise.
            sphere: Likewise.
            sphere_mm: Likewise.
            exclude: Likewise.
        """
        from medmeld.comparing.comparison import compare_layers
        from medmeld.comparing.likeness import part_compared

        tracers = [name for name, scan in self.scans.items() if may_be_uptake(scan) and name not in (before, after)]
        before, after = before or next(iter(tracers), None), after or next(reversed(tracers), None)
        if not (before and after) or before == after:
            raise MedmeldError("A comparison needs two PETs or SPECTs. Add the second visit, or name another layer.")
        level = Threshold.parse(threshold)
        part = part_compared(self._scans[self._known(before)], self._scans[self._known(after)], self.reference, part)
        if part == "brain" and (threshold is not None or sphere is not None or exclude):
            raise MedmeldError(
                "A head is compared by subtraction, which takes no --threshold, --sphere or --exclude. "
                "Leave them out, or follow its lesions with --part body."
            )
        for layer, source in regions.items() if isinstance(regions, Mapping) else [(on, regions)]:
            if source is not None:
                self._keep(source, layer)
        picks = replace(self._picks(on, (), sphere, sphere_mm, exclude), picked_on=self.reference)
        self._comparison = compare_layers((self[before], self[after]), part, self._regions, picks, level)
        return self._comparison

    def overlaps(self) -> list[Overlap]:
        """Dice and the surface distances of each region that was drawn under one name on two layers."""
        return overlaps_of(self._regions, self.layers)

    def quantify(self, reference: str | None = None, *, fwhm_mm: float | None = None) -> Self:
        """Say how the study's regions are measured, also in its report and result, once all are added. Returns it.

        Args:
            reference: As for `medmeld.measure`. Every PET and SPECT is then shown in SUVR, as is a window of one.
            fwhm_mm: As for `medmeld.measure`.
        """
        asked = Quantities(reference, fwhm_mm)
        if not self._regions and asked != Quantities():
            raise MedmeldError("--reference and --fwhm need regions. Give --parcellate or --regions.")
        if reference is not None:
            layers = self.layers
            tracers = [each for each in layers.values() if each.image.is_functional and not each.image.is_colour]
            means = {each.name: reference_mean(reference, self._regions, each, layers) for each in tracers}
            asked = replace(asked, reference_means=means)
        if asked.reference_means != self._quantities.reference_means:
            self._fusion = self._audit = None
        self._quantities = asked
        return self

    def in_standard_space(self, layer: str | None = None) -> Image:
        """A layer on the grid of the template that `parcellate` fitted, resampled once from its own voxels."""
        if not self._brain:
            raise MedmeldError("Standard space is found with a brain's regions. Call parcellate first.")
        target = self[layer or self.names()[1]]
        return self._brain.parcellation.in_standard_space(
            target.image, between(self[self._brain.regions.layer], target)
        )

    def pair(self, above: str | None = None, below: str | None = None) -> Pair:
        """Two layers on the reference's grid, with their windows and colours."""
        first, second = (self[name] for name in self.names(above, below))
        pair = make_pair(
            self._as_shown(first),
            self._as_shown(second),
            anatomical_window=first.window,
            other_window=second.window or self._usual_window(second),
            colour_map=second.colour_map,
            grey=second.grey,
        )
        titles = titles_of(self._scans)
        return replace(
            pair,
            anatomical=replace(pair.anatomical, title=titles[first.name]),
            other=replace(pair.other, title=titles[second.name]),
        )

    def fuse(
        self,
        above: str | None = None,
        method: "MethodChoice | None" = None,
        *,
        below: str | None = None,
        **options: Unpack[MethodKeywords],
    ) -> Image:
        """Fuse two layers on the reference's grid. The report, the figure and `save` then show this fusion.

        Args:
            above: The default is the first PET or SPECT, or else the second layer.
            method: As for `medmeld.fuse`.
            below: The default is the reference.
            options: `weights`, `device`, `weighting` and `colour_guard`, as for `medmeld.fuse`.
        """
        from medmeld.fusion.catalogue import find_method
        from medmeld.fusion.fuse import fuse_pair

        chosen = MethodOptions.of(**options)
        found, (below, above) = find_method(method, chosen.weights), self.names(above, below)
        if below == above:
            raise MedmeldError("Fusion needs two layers. Add a second scan, or name another.")
        pair = self.pair(above, below)
        parameters = {
            "weights_sha256": hashlib.sha256(chosen.weights.read_bytes()).hexdigest() if chosen.weights else None,
            "device": chosen.device,
            "weighting": chosen.weighting,
            "colour_guard": chosen.colour_guard,
            "grey": self[above].grey,
            **how_read(self[below], self[above]),
            "allow_different_patients": self.allow_different_patients,
            "slice_axis": pair.anatomical.axis,
        }
        image = fuse_pair(pair, found, chosen)
        self._fusion, self._audit = Fusion(below, above, pair, image, found.name, parameters | found.digests), None
        self._fused_names = below, above
        self._files += filter(None, [chosen.weights])
        return image

    def evaluate(
        self, fused: "ImageSource | None" = None, *, metrics: "MetricChoice" = None, exact: bool = False
    ) -> "Scores":
        """The scores that `medmeld.evaluate` gives the study's fusion, or another `fused` image of its layers."""
        from medmeld.quality.evaluate import evaluate_pair

        image = self._fused().image if fused is None else self._own(fused)
        return evaluate_pair(
            self.pair(), image, metrics=metrics, exact=exact, is_map_named=bool(self[self.names()[1]].colour_map)
        )

    def audit(
        self,
        method: "MethodChoice | None" = None,
        *,
        plan: Mapping[str, Any] | None = None,
        **options: Unpack[MethodKeywords],
    ) -> "Audit":
        """What `medmeld.audit` finds, with the first regions. An audit of the study's fusion joins its report.

        Args:
            method: As for `medmeld.audit`.
            plan: Any of its `sizes`, `contrasts`, `rounds` and `seed`.
            options: As for `fuse`.
        """
        from medmeld.quality.auditing.audit import LesionPlan, audit_pair, find_audited

        chosen, lesions = MethodOptions.of(**options), LesionPlan(**plan or {})
        found = find_audited(method, chosen.weights)
        regions = self._regions[0].on(self.reference, self.layers) if self._regions else None
        audit = audit_pair(self.pair(), found, chosen, regions=regions, plan=lesions)
        if self._fusion and self._fusion.method == found.name:
            self._audit = audit
        return audit

    def figure(
        self,
        above: str | None = None,
        method: "MethodChoice | None" = None,
        *,
        below: str | None = None,
        fused: "ImageSource | None" = None,
        isolines: str | None = None,
        thresholded: str | None = None,
        levels: Sequence[float] = (),
        **options: Any,
    ) -> "Sheet":
        """The Matplotlib figure that `medmeld.figure` draws, with the study's regions.

        Args:
            above: As for `fuse`.
            method: By default the study's fusion is shown, or else `meld` fuses the slices that are drawn.
            below: As for `fuse`.
            fused: Another method's result, to show as it is.
            isolines: A third layer to draw as lines, such as a dose.
            thresholded: A third layer to fill where it reaches a level, such as a CT of electrodes.
            levels: That layer's levels, in its own units. The default is round values; in a CT, metal or else bone.
            options: Those of `fuse`; and `columns`, `titles`, `planes`, `at`, `field`, `outlines` and `width`, as for
                `medmeld.figure`.
        """
        from medmeld.fusion.catalogue import find_method
        from medmeld.report.figure.figure import design_of, figure_of_pair, shown_result
        from medmeld.report.legend import choose_levels

        chosen = MethodOptions.of(**{key: options.pop(key) for key in MethodKeywords.__optional_keys__ & set(options)})
        names, pair, fusion = self.names(above, below), self.pair(above, below), self._fusion
        if fused is None and fusion and (fusion.below, fusion.above) == names and not (method or chosen.weights):
            fused = fusion.image
        shown = find_method(method, chosen.weights) if fused is None else shown_result(pair, self._own(fused))
        if (isolines and thresholded) or (len(levels) and not (isolines or thresholded)):
            raise MedmeldError("Name one third layer, as isolines or as thresholded, to draw at the levels.")
        if third := isolines or thresholded:
            source = self.pair(third, self.reference.name).other
            options["third"] = source, choose_levels(source, "isolines" if isolines else "thresholded", levels)
        return figure_of_pair(pair, shown, chosen, self._findings(names[1]), design_of(pair, **options))

    def report(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the viewer, with every layer and the regions' numbers, as one HTML file that works offline."""
        self.write(Outputs(report=Path(path).expanduser(), overwrite=overwrite))

    def save(self, path: str | Path, *, overwrite: bool = False) -> list[Path]:
        """Write the result as `medmeld fuse -o` does, and return its files. `open` reads it again."""
        return self.write(Outputs(Path(path).expanduser(), overwrite=overwrite))

    def check(self, outputs: Outputs) -> None:
        """Refuse, before any work is done, outputs that may not be written."""
        outputs.check(
            self.files,
            is_volume=self.reference.image.is_volume,
            extras=extras_of(self._regions, self._brain, self._quantities),
        )

    def write(self, outputs: Outputs) -> list[Path]:
        self.check(outputs)
        if outputs.fused or outputs.preview:
            self._fused()
        return write_outputs(self.contents(), outputs, self.files)

    def contents(self) -> Contents:
        layers = self.layers
        fusion = self._fused() if len(layers) > 1 and self._comparison is None else self._fusion
        fused: dict[str, Source] = (
            {fusion.below: fusion.pair.anatomical, fusion.above: fusion.pair.other} if fusion else {}
        )
        sources = {name: fused.get(name) or self.pair(name, self.reference.name).other for name in layers}
        digests = {name: digest(layer.image) for name, layer in layers.items()}
        findings = self._findings(self.names()[1])
        return Contents(
            layers,
            sources,
            digests,
            fusion,
            self.regions,
            findings,
            self._audit,
            dict(self.left_out),
            self._quantities,
            self._brain,
            self._comparison,
        )

    def __repr__(self) -> str:
        return f"<Study of {', '.join(self._scans)}>"

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.report(path := Path(folder) / "report.html")
            page = html.escape(path.read_text(encoding="utf-8"))
        style = f"width: 100%; height: {_NOTEBOOK_PIXELS}px; border: 0"
        return (
            f'<iframe title="medmeld" sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{page}"></iframe>'
        )

    def names(self, above: str | None = None, below: str | None = None) -> tuple[str, str]:
        """Which layer is below and which above: as named, or else as last fused, or else by their kinds."""
        layers = self.layers
        if self._fused_names and above in (None, self._fused_names[1]) and below in (None, self._fused_names[0]):
            return self._fused_names
        parents = {layer.parent for layer in layers.values()}
        below = below or min(layers, key=lambda name: (name == above, layers[name].image.is_functional))
        above = above or min(
            layers, key=lambda name: (name == below, not layers[name].image.is_functional, name in parents)
        )
        return self._known(below), self._known(above)

    def _as_shown(self, layer: Layer) -> Image:
        image, mean = layer.alignment.image, self._quantities.reference_means.get(layer.name)
        return replace(image, data=image.data / np.float32(mean), units=SUVR) if mean else image

    def _usual_window(self, layer: Layer) -> Window | None:
        """A ratio has the same scale for every patient."""
        if layer.name not in self._quantities.reference_means:
            return None
        return _BRAIN_SUVR if self._brain or find_body(self.reference.image).is_head else PRESETS["suv"]

    def _fused(self) -> Fusion:
        if self._fusion is None:
            self.fuse()
        return cast(Fusion, self._fusion)

    def _findings(self, above: str) -> list[Findings]:
        """Regions are measured on the layer above, unless that is in colour."""
        target = self.reference if self[above].image.is_colour else self[above]
        return findings_of(self._regions, target, self.layers, self._quantities) if self._regions else []

    def _own(self, fused: ImageSource) -> Image:
        image = as_image(fused)
        if not self.allow_different_patients:
            require_same_patient(self.reference.image, image)
        return image


def _look(pair: Pair) -> list[object]:
    windows = [(source.window, source.window.scale) for source in (pair.anatomical, pair.other)]
    return [*windows, pair.other.colour_map, pair.wants_two_tones]
