"""The report: one page that holds a viewer, the scans and what is known of the run."""

from pathlib import Path
from typing import Any

from medmeld.core.views import CONVENTION
from medmeld.layers.layer import titles_of
from medmeld.measuring.findings import hottest_of
from medmeld.quality.evaluate import quick_scores
from medmeld.quality.scores import score_method
from medmeld.report import wording
from medmeld.report.contents import Contents
from medmeld.report.deformation import deformation_layers
from medmeld.report.legend import fused_source, scan_names, two_tone_bar
from medmeld.report.measures import audit_panel, metric_table
from medmeld.report.packing import ROLES, Plan, Slab, pack, size_of
from medmeld.report.regions import region_table
from medmeld.report.settings import viewer_settings
from medmeld.report.templating import write_page
from medmeld.report.windowing import presets

_PAGE_BYTES = 25_000_000  # what a mail server takes
_SLAB_BYTES = 23_500_000  # leaves room for the script, and for the outlines of most plans


def write_report(path: Path, contents: Contents, *, index: str = "") -> None:
    """Write a page that works offline, and takes from the scans' headers only their modality and units.

    In a cohort, `index` is the relative address of the page that lists the cases.
    """
    fusion, audit = contents.fusion, contents.audit
    assert fusion
    pair, fused, above = fusion.pair, fusion.image, contents.layers[fusion.above]
    names, picture, deform = scan_names(pair), fused_source(pair, fused), deformation_layers(above)
    own = quick_scores(pair, fused)
    scores = {fusion.method: own, "blend": own if fusion.method == "blend" else score_method(pair, "blend", own)}
    groups = [contents.findings, [*filter(None, [hottest_of(above, contents.reference)])]]
    layers = contents.layers[fusion.below], above

    def write(plan: Plan, slabs: list[Slab]) -> None:
        tables = [region_table(each, plan.grid, titles_of(contents.layers)) for each in groups if each]
        marks = {row["landmark"]: row["mark"] for table in tables for row in table["rows"]}
        scans: list[dict[str, Any]] = [
            {
                "role": role,
                "name": name,
                "presets": presets(getattr(pair, role)),
                "facts": wording.scan_facts(layer.image, contents.digests[layer.name], getattr(pair, role), step),
                "notes": layer.image.notes,
            }
            for role, layer, name, step in zip(ROLES, layers, names, plan.steps, strict=True)
        ]
        write_page(
            path,
            "report.html",
            title=wording.title(pair),
            tag=wording.tag(contents.digests),
            index=index,
            scans=scans,
            tones=two_tone_bar(pair, fused),
            registration=wording.registration(above.alignment),
            parameters=wording.parameters(fusion),
            tables=tables,
            metrics=metric_table(scores) if scores else None,
            audit=audit_panel(audit, names) if audit else None,
            reduction=wording.reduction(pair, plan),
            convention=CONVENTION,
            has_gaps=pair.other.image.coverage is not None,
            viewer=viewer_settings(pair, fused, fusion.method, plan, marks, is_deformed="before" in slabs[0]),
            slabs=slabs,
        )

    budget = _SLAB_BYTES
    while True:
        plan, slabs = pack(pair, picture, deform, budget)
        write(plan, slabs)
        excess = path.stat().st_size - _PAGE_BYTES
        if excess < 0 or plan.grid.size == 1:
            return
        # Many regions' outlines took the room. They too shrink as the grid gets coarser.
        budget = max(size_of(slabs) - excess - 1, size_of(slabs) // 2)
