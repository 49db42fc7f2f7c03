"""A study as it stands at one moment: all that its report shows and its result stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from medmeld.core.image import Image
from medmeld.display.pair import Pair, Source
from medmeld.layers.layer import Layer
from medmeld.measuring.carrying import Overlap
from medmeld.measuring.findings import Brain, DrawnRegions, Findings, overlaps_of
from medmeld.measuring.quantities import Quantities, with_same_keys
from medmeld.measuring.statistics import Row

if TYPE_CHECKING:
    from medmeld.comparing.comparison import Comparison
    from medmeld.quality.auditing.findings import Audit


@dataclass(frozen=True, eq=False)
class Fusion:
    """Two layers as they were shown, and the picture that was made of them, with the run record's `parameters`."""

    below: str
    above: str
    pair: Pair
    image: Image
    method: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Contents:
    """Each mapping has the layers' names as keys, with the reference first.

    Attributes:
        sources: Each layer as it is shown, on the reference's grid.
        fusion: `None` for a study of one scan, and for a comparison whose layers were not also fused.
        findings: One for each set of `regions`.
        left_out: Why each scan that could not be aligned is missing.
        quantities: How the findings were measured, and which layers are shown in SUVR.
    """

    layers: Mapping[str, Layer]
    sources: Mapping[str, Source]
    digests: Mapping[str, str]
    fusion: Fusion | None
    regions: Sequence[DrawnRegions]
    findings: Sequence[Findings]
    audit: "Audit | None"
    left_out: Mapping[str, str]
    quantities: Quantities = Quantities()
    brain: Brain | None = None
    comparison: "Comparison | None" = None

    @property
    def reference(self) -> Layer:
        return next(iter(self.layers.values()))

    @cached_property
    def overlaps(self) -> list[Overlap]:
        return overlaps_of(self.regions, self.layers)

    @property
    def rows(self) -> list[Row]:
        """The numbers of every region, with the same keys in each."""
        return with_same_keys([row for each in self.findings for row in (*each.rows, *each.composites)])
