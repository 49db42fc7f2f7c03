"""The comparisons of the two papers, with the figures that they print."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from medmeld.quality.benchmark.contenders import BASELINES
from medmeld.quality.benchmark.summary import estimate
from medmeld.quality.benchmark.tables import Table, title_of
from medmeld.quality.benchmark.trial import PairResult
from medmeld.quality.metrics import METRICS


@dataclass(frozen=True)
class Comparison:
    """One table of a paper.

    Attributes:
        methods: The paper's label and our name for each; the paper's own method is last.
        printed: For each metric, rows of the paper's figures in that order.
        extras: Methods of ours to show beside them.
    """

    title: str
    task: str
    methods: dict[str, str]
    printed: dict[str, dict[str, Sequence[float]]]
    extras: tuple[str, ...] = ()
    by_case: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.methods.values(), *self.extras]


def _by_case(*rows: Sequence[float]) -> dict[str, Sequence[float]]:
    return {f"Printed, case {number}": row for number, row in enumerate(rows, 1)}


_PCNN_FAMILY = ("nsst-icm", "nsst-energy", "nsct-dual-pcnn", "nsst-sf-pcnn", "nsst-pcnn")
PAPERS = {
    "ganasala": (
        Comparison(
            "Ganasala and Kumar 2016, Table 1",
            "ct-mri",
            {f"M{number}": name for number, name in enumerate(("nsst-rf", *_PCNN_FAMILY), 1)},
            {
                # M2's figure is not legible in the copy that these were read from.
                "mutual_information": {"Printed": (2.605, np.nan, 2.804, 2.743, 2.861, 2.955)},
                "spatial_frequency": {"Printed": (28.862, 19.052, 29.469, 29.480, 23.156, 33.091)},
                "standard_deviation": {"Printed": (68.000, 76.402, 84.335, 74.037, 83.680, 85.907)},
                "qabf": {"Printed": (0.500, 0.417, 0.483, 0.540, 0.443, 0.542)},
                "piella_q": {"Printed": (0.488, 0.727, 0.808, 0.813, 0.774, 0.816)},
                "piella_qw": {"Printed": (0.672, 0.468, 0.737, 0.734, 0.706, 0.793)},
                "piella_qe": {"Printed": (0.490, 0.124, 0.554, 0.598, 0.477, 0.692)},
            },
        ),
        Comparison(
            "Ganasala and Kumar 2016, Table 2",
            "spect-mri",
            {f"m{number}": name for number, name in enumerate(("nihs", *_PCNN_FAMILY), 1)},
            {
                "bias": _by_case(
                    (0.907, 0.906, 0.771, 0.859, 0.782, 0.742),
                    (1.167, 1.167, 0.944, 0.848, 1.068, 0.880),
                    (2.540, 2.540, 1.514, 1.943, 2.026, 1.380),
                    (2.786, 2.786, 2.070, 2.100, 2.373, 1.749),
                    (29.867, 29.866, 17.468, 20.370, 29.627, 19.781),
                ),
                "fcc": _by_case(
                    (0.695, 0.696, 0.671, 0.699, 0.513, 0.782),
                    (0.734, 0.734, 0.663, 0.727, 0.571, 0.763),
                    (0.330, 0.330, 0.290, 0.320, 0.213, 0.405),
                    (0.339, 0.339, 0.303, 0.410, 0.210, 0.499),
                    (0.488, 0.488, 0.428, 0.563, 0.370, 0.744),
                ),
                "qabf_colour": _by_case(
                    (0.508, 0.514, 0.486, 0.482, 0.413, 0.539),
                    (0.446, 0.474, 0.431, 0.462, 0.402, 0.585),
                    (0.221, 0.263, 0.304, 0.369, 0.355, 0.453),
                    (0.233, 0.256, 0.287, 0.346, 0.355, 0.464),
                    (0.316, 0.392, 0.319, 0.430, 0.404, 0.724),
                ),
            },
            by_case=True,
        ),
    ),
    "kang": (
        Comparison(
            "Kang, Lu and Zhang 2020, Tables 1 to 4 (averages)",
            "pet-mri",
            {
                "IHS-Retina": "ihs-retina",
                "NSST": "nsst-spcnn",
                "LSDL": "lsdl",
                "NDM": "ndm",
                "CNNs": "siamese-cnn",
                "TA-cGAN": "ta-cgan",
            },
            {
                "entropy": {"Printed": (4.2791, 5.2010, 5.0164, 4.7793, 5.3669, 5.4900)},
                "average_gradient_colour": {"Printed": (10.2318, 11.6015, 11.4741, 11.1695, 12.1622, 12.5117)},
                "spectral_discrepancy": {"Printed": (7.3371, 5.8917, 7.1052, 7.3931, 5.4734, 5.3057)},
                "qabf_colour": {"Printed": (0.4545, 0.6091, 0.5180, 0.5068, 0.6257, 0.6437)},
            },
            extras=("ta-cgan-no-labels", "ta-cgan-tuned"),
        ),
    ),
}


def comparison_table(comparison: Comparison, rows: Sequence[PairResult]) -> Table:
    """Our means beside the printed figures, with the place that the paper's own method takes in each."""
    rows = [row for row in rows if row.task == comparison.task]
    others = [*comparison.extras, *BASELINES]
    *baselines, proposed = comparison.methods
    note = "; ".join(f"{label} is {name}" for label, name in comparison.methods.items())
    return Table(
        comparison.title,
        ("Metric", "Figures", *baselines, proposed, f"Rank of {proposed}", *others),
        list(_lines(comparison, rows, others)),
        f"{note}. The slices are not the paper's. Methods marked 'after' in the tables below are stand-ins.",
    )


def _lines(comparison: Comparison, rows: Sequence[PairResult], others: Sequence[str]) -> Iterator[list[str]]:
    count, names = len(comparison.methods), [*comparison.methods.values(), *others]
    groups = {"Ours": rows}
    if comparison.by_case:
        cases = dict.fromkeys(row.case for row in rows)
        groups = {f"Ours, {case}": [row for row in rows if row.case == case] for case in cases}
    for key, printed in comparison.printed.items():
        ours = {label: [_mean(group, name, key) for name in names] for label, group in groups.items()}
        for label, figures in (printed | ours).items():
            signed = np.array(figures[:count]) * (1 if METRICS[key].higher_is_better else -1)
            cells = ["-" if np.isnan(figure) else f"{figure:.3f}" for figure in figures]
            cells += [""] * (len(names) - len(cells))
            rank = str(1 + (signed > signed[-1]).sum()) if np.isfinite(signed[-1]) else "-"
            yield [title_of(key), label, *cells[:count], rank, *cells[count:]]


def _mean(rows: Sequence[PairResult], method: str, key: str) -> float:
    chosen = [row for row in rows if row.method == method]
    mean = estimate([row.values.get(key, np.nan) for row in chosen], [row.case for row in chosen]).mean
    return np.nan if mean is None else mean
