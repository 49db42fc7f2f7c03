"""The report: one page that holds a viewer, the scans and what is known of the run."""

import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from medmeld.core.views import CONVENTION
from medmeld.display.pair import Pair
from medmeld.layers.layer import title_of, titles_of
from medmeld.measuring.measure import hottest_of
from medmeld.report import changes, wording
from medmeld.report.atlas import side_chart, with_atlas
from medmeld.report.contents import Contents
from medmeld.report.deformation import bend_in_words, deformation_layers, error_source
from medmeld.report.focus import find_landmarks
from medmeld.report.legend import fused_source, scan_names, two_tone_bar
from medmeld.report.measures import metric_table, worst_lesions
from medmeld.report.own_voxels import carry
from medmeld.report.packing import layer_key, pack, size_of
from medmeld.report.regions import region_table
from medmeld.report.settings import viewer_settings
from medmeld.report.templating import write_page
from medmeld.system.threads import thread_map

_PAGE_BYTES = 25_000_000  # A mail server takes this much.
_SLAB_BYTES = 23_500_000  # This leaves room for the script, and for the outlines of most plans.


def write_report(path: Path, contents: Contents) -> None:
    """Write a page that works offline, and takes from the scans' headers only their modality and units."""
    fusion, comparison, layers = contents.fusion, contents.comparison, contents.layers
    by_name = changes.visit_sources(contents, comparison) if comparison is not None else contents.sources
    names, titles = (
        list(dict.fromkeys([*((fusion.below, fusion.above) if fusion else ()), *by_name])),
        titles_of(layers),
    )
    sources, above = [by_name[name] for name in names], layers[names[:2][-1]]
    parts: list[Callable[[], Any]] = [
        lambda: fusion and metric_table(fusion),
        lambda: hottest_of(above, contents.reference) if comparison is None else None,
        lambda: carry([layers[name] for name in names], sources, _SLAB_BYTES),
        lambda: find_landmarks(fusion.pair if fusion else Pair(sources[0], sources[0])),
    ]
    metrics, hottest, carried, landmarks = thread_map(operator.call, parts)
    picture, deform = (fused_source(fusion.pair, fusion.image), deformation_layers(above)) if fusion else (None, None)
    shown = [*sources, *filter(None, [error_source(above, sources[0], titles[above.name])])]
    shown += [changes.difference_source(comparison, sources[0])] if comparison is not None else []
    words = _verdicts(contents, names) | {
        "title": wording.title([source.title for source in sources]),
        "tag": wording.tag(contents.digests),
        "carried": carried.data,
        "tones": fusion and two_tone_bar(fusion.pair, fusion.image),
        "parameters": fusion and wording.parameters(fusion),
        "metrics": metrics,
        "audit": contents.audit if fusion else None,
        "worst_lesions": contents.audit and fusion and worst_lesions(contents.audit, scan_names(fusion.pair)),
        "comparison": comparison,
        "convention": CONVENTION,
        "quantities": contents.quantities,
    }
    budget, groups = _SLAB_BYTES - size_of([carried.data]), [contents.findings, [hottest] * bool(hottest)]
    while True:
        plan, slabs = pack(shown, picture, deform, budget, carried.own)
        tables = [
            region_table(each, plan.grid, layers[each[0].layer], titles[each[0].layer]) for each in groups if each
        ]
        tables += [changes.change_table(comparison, plan.grid)] if comparison is not None else []
        marks = {f"{table.kind}-{number}": mark for table in tables for number, mark in enumerate(table.marks)}
        viewer = viewer_settings(shown, fusion, plan, landmarks, marks)
        viewer |= {"tag": words["tag"], "reference": layer_key(names.index(contents.reference.name))}
        for key, more in carried.settings.items():
            viewer["scans"][key] |= more
        if comparison is not None:
            viewer = changes.with_visits(viewer, comparison, names, plan.grid)
        words["scans"] = [
            wording.scan_facts(layers[name].image, contents.digests[name], source, step)
            for name, source, step in zip(names, sources, plan.steps, strict=False)
        ]
        words |= {"reduction": wording.reduction(sources, plan), "sides": side_chart(contents.findings, marks)}
        write_page(path, "report.html", tables=tables, viewer=viewer, slabs=with_atlas(slabs, plan, marks), **words)
        excess = path.stat().st_size - _PAGE_BYTES
        if excess < 0 or plan.grid.size == 1:
            return
        # Many regions' outlines took the room. They too shrink as the grid gets coarser.
        budget = max(size_of(slabs) - excess - 1, size_of(slabs) // 2)


def _verdicts(contents: Contents, names: Sequence[str]) -> dict[str, Any]:
    """How well each layer is aligned. Two pictures that were given as aligned need no verdict."""
    layers, titles, order = contents.layers, titles_of(contents.layers), list(contents.layers).index
    judged = [layers[name] for name in names if layers[name].parent]
    judged = [layer for layer in judged if layer.image.is_volume or layer.alignment.mode != "none"]
    # An overlap goes with whichever of its layers was added later.
    overlaps = {name: [each for each in contents.overlaps if max(each.layers, key=order) == name] for name in names}
    registrations = [wording.registration(titles[each.name], each.alignment, overlaps[each.name]) for each in judged]
    return {
        "registrations": registrations,
        "bends": {titles[layer.name]: bend_in_words(layer, contents.reference) for layer in judged},
        "worst": max(registrations, key=lambda each: each.concern, default=None),
        "left_out": {title_of(name): reason for name, reason in contents.left_out.items()},
    }
