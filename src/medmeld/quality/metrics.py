"""The table of metrics: each one's formula, variant, direction and meaning."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import log

from medmeld.core.errors import MedmeldError
from medmeld.quality.measures import edges, features, perception, pixels, similarity
from medmeld.quality.measures.triple import Triple

MetricChoice = str | Iterable[str] | None


@dataclass(frozen=True)
class Metric:
    """One way to score a fused slice.

    Attributes:
        variant: Which of the definitions in use this is.
        meaning: What it measures, in plain words.
        per_channel: The mean over red, green and blue, so only for a colour source. Others use luma.
        smallest_side: The pixels that a slice needs in each direction.
        weight: How much a slice counts in a volume's mean.
    """

    formula: Callable[[Triple], float]
    title: str
    variant: str
    meaning: str
    higher_is_better: bool = True
    per_channel: bool = False
    smallest_side: int = 2
    weight: Callable[[Triple], float] = lambda triple: 1.0

    @property
    def direction(self) -> str:
        return "higher" if self.higher_is_better else "lower"

    def measure(self, triple: Triple) -> float:
        if self.per_channel:
            return float(sum(map(self.formula, triple.channels)) / 3)
        return float(self.formula(triple))


_DEFAULT = {
    "qabf": Metric(
        edges.qabf, "Qabf", "Xydeas and Petrović's constants", "How much of the sources' edges arrives; at most 0.975"
    ),
    "vif": Metric(
        perception.vif,
        "VIF",
        "pixel domain, sum of both sources",
        "How much of the sources' visible information arrives",
        smallest_side=41,
    ),
    "ssim": Metric(
        similarity.ssim,
        "SSIM",
        "Gaussian window, mean of both sources",
        "Local likeness to the sources; at most 1",
        smallest_side=11,
    ),
    "scd": Metric(
        pixels.scd, "SCD", "sum of both sources", "Whether taking away one source leaves the other; at most 2"
    ),
    "mutual_information": Metric(
        pixels.mutual_information,
        "Mutual information",
        "bits, sum of both sources",
        "How well the result's grey levels predict the sources'",
    ),
    "normalised_mutual_information": Metric(
        pixels.normalised_mutual_information,
        "Normalised MI",
        "Hossny, sum of both sources",
        "Mutual information as a share of the entropies; at most 2",
    ),
    "entropy": Metric(pixels.entropy, "Entropy", "bits", "How evenly the grey levels are used; noise raises it"),
    "standard_deviation": Metric(
        pixels.standard_deviation, "Standard deviation", "divisor MN", "Overall contrast, in grey levels"
    ),
    "spatial_frequency": Metric(
        pixels.spatial_frequency, "Spatial frequency", "divisor MN", "Amount of fine detail; noise raises it"
    ),
    "average_gradient": Metric(
        pixels.average_gradient, "Average gradient", "forward differences", "Sharpness; noise raises it"
    ),
    "correlation": Metric(
        pixels.correlation, "Correlation", "mean of both sources", "Overall likeness to the sources; at most 1"
    ),
    "mean_squared_error": Metric(
        pixels.mean_squared_error,
        "MSE",
        "mean of both sources",
        "Distance from the sources; least for the blend",
        higher_is_better=False,
    ),
    "psnr": Metric(pixels.psnr, "PSNR", "dB, peak 255", "Nearness to the sources; greatest for the blend"),
    "viff": Metric(
        perception.viff, "VIFF", "Han et al. 2013", "Visible information kept, scale by scale", smallest_side=41
    ),
    "nabf": Metric(
        edges.nabf,
        "Nabf",
        "Shreyamsha Kumar's form",
        "Edges that are stronger than in either source",
        higher_is_better=False,
    ),
    "spectral_discrepancy": Metric(
        pixels.spectral_discrepancy,
        "Spectral discrepancy",
        "Kang et al. 2020",
        "How far the colours moved from the functional scan's, in grey levels",
        higher_is_better=False,
        per_channel=True,
    ),
    "bias": Metric(
        pixels.bias,
        "Bias",
        "Ganasala and Kumar 2016",
        "How far the mean colour moved, as a share of itself",
        higher_is_better=False,
        per_channel=True,
        # Otherwise the nearly black slices at the end of a scan would decide the mean.
        weight=lambda triple: triple.b.mean(),
    ),
    "fcc": Metric(
        pixels.fcc,
        "FCC",
        "8-neighbour Laplacian",
        "How closely fine detail follows the anatomy; at most 1",
        per_channel=True,
        smallest_side=4,
    ),
    "qabf_colour": Metric(
        edges.qabf, "Colour Qabf", "mean of R, G and B", "Qabf that also sees edges of hue", per_channel=True
    ),
    "average_gradient_colour": Metric(
        pixels.average_gradient,
        "Colour average gradient",
        "forward differences, mean of R, G and B",
        "Sharpness that also sees edges of hue",
        per_channel=True,
    ),
}
_ON_REQUEST = {
    "ms_ssim": Metric(
        similarity.ms_ssim,
        "MS-SSIM",
        "Wang et al. 2003, mean of both sources",
        "Likeness to the sources over five scales; at most 1",
        smallest_side=176,
    ),
    "mef_ssim": Metric(
        similarity.mef_ssim,
        "MEF-SSIM",
        "Ma et al. 2015",
        "Likeness to an ideal mix of the sources' patches; at most 1",
        smallest_side=41,
    ),
    "piella_q": Metric(
        similarity.piella_q, "Q", "Piella, 8 x 8 window", "Local likeness to the busier source", smallest_side=8
    ),
    "piella_qw": Metric(
        similarity.piella_qw, "Qw", "Piella, 8 x 8 window", "Q, weighted towards busy places", smallest_side=8
    ),
    "piella_qe": Metric(
        similarity.piella_qe, "Qe", "Piella, Prewitt edges", "Qw of the images times Qw of their edges", smallest_side=8
    ),
    "qy": Metric(
        similarity.qy, "Qy", "Yang et al. 2008", "Likeness to both sources, or to one if they differ", smallest_side=7
    ),
    "qcb": Metric(perception.qcb, "Qcb", "Chen and Blum 2009", "How much of the perceived contrast arrives"),
    "fmi": Metric(features.fmi, "FMI", "pixels", "Information shared in 3 x 3 windows", smallest_side=3),
    "fmi_gradient": Metric(features.fmi_gradient, "FMI gradient", "gradient", "FMI of the slopes", smallest_side=3),
    "fmi_dct": Metric(features.fmi_dct, "FMI DCT", "cosine transform", "FMI of the spectra", smallest_side=3),
    "average_gradient_central": Metric(
        pixels.average_gradient_central, "Central average gradient", "central differences", "As CDDFuse reports it"
    ),
    "mutual_information_nats": Metric(
        lambda triple: pixels.mutual_information(triple) * log(2),
        "MI in nats",
        "nats, sum of both sources",
        "As CDDFuse and VIFB report it",
    ),
    "ssim_cddfuse": Metric(
        similarity.ssim_cddfuse,
        "CDDFuse SSIM",
        "7 x 7 window, data range 2, sum of both sources",
        "As CDDFuse reports it",
        smallest_side=7,
    ),
}

METRICS = _DEFAULT | _ON_REQUEST
DEFAULT_METRICS = tuple(_DEFAULT)
QUICK_METRICS = ("qabf", "vif", "ssim", "scd", "mutual_information", "spectral_discrepancy")


def choose_metrics(choice: MetricChoice, default: Iterable[str] = DEFAULT_METRICS) -> list[str]:
    """The keys meant by `"all"`, by names (listed, or joined by commas), or by nothing."""
    text = choice if isinstance(choice, str) else ",".join(choice or ())
    names = text.lower().replace("-", "_").replace(",", " ").split() or list(default)
    if "all" in names:
        return list(METRICS)
    if unknown := [name for name in names if name not in METRICS]:
        raise MedmeldError(f"No metric is called {unknown[0]!r}. Choose all, or from {', '.join(METRICS)}.")
    return list(dict.fromkeys(names))
