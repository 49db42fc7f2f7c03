"""The classical methods, a row each: colour model, decomposition, low-band rule, detail rule.

A reference that starts with "after" marks a stand-in: the published outline, with formulas and constants that
are assumed here. Its scores are not those of the original.
"""

from medmeld.display.colour_models import INIHS, LINEAR_IHS, LUMA, NIHS
from medmeld.fusion.classical import activity, guided, lsdl, papcnn, pcnn_rules, rules
from medmeld.fusion.classical.pcnn_rules import earliest_firing
from medmeld.fusion.classical.rules import choose_max, weighted_average
from medmeld.fusion.classical.scheme import Scheme, match_histogram, match_range
from medmeld.fusion.method import Method
from medmeld.multiscale.atrous import MAXFLAT, PYR
from medmeld.multiscale.decomposition import Pixels, TwoScale
from medmeld.multiscale.nsct import Nsct
from medmeld.multiscale.nsst import Nsst, Scale, TightNsst
from medmeld.multiscale.pyramid import Haar, LaplacianPyramid

_NSST = Nsst(PYR, (Scale(4, 8), Scale(8, 16), Scale(8, 16)))
_PAPCNN_NSST = TightNsst(MAXFLAT, (Scale(8, 8), Scale(8, 8), Scale(16, 16), Scale(16, 16)))
_RETINA = TwoScale(lambda image: activity.gaussian(image, sigma=2))
_FIELD_OF_MAGNITUDE = choose_max(lambda band: activity.receptive_field(abs(band)))

METHODS = (
    Method(
        "nsst-pcnn",
        "Shearlets; the earliest neuron to fire wins; INIHS colour (M6, m6)",
        Scheme(INIHS, _NSST, earliest_firing(activity.variation_in_squares), earliest_firing(), match_range),
        "Ganasala and Kumar 2016",
    ),
    Method(
        "nsst-rf",
        "Shearlets; non-classical receptive fields (M1)",
        Scheme(NIHS, _NSST, weighted_average(activity.receptive_field), _FIELD_OF_MAGNITUDE, match_range),
        "after Kong and Liu 2013",
    ),
    Method(
        "nsst-icm",
        "Shearlets; intersecting cortical model (M2, m2)",
        Scheme(NIHS, _NSST, pcnn_rules.CORTICAL, matching=match_range),
        "after Kong 2013",
    ),
    Method(
        "nsst-energy",
        "Shearlets; regional energy and contrast (M3, m3)",
        Scheme(NIHS, _NSST, choose_max(activity.local_energy), rules.CONTRAST, match_range),
        "after Kong 2014",
    ),
    Method(
        "nsct-dual-pcnn",
        "Contourlets; dual-channel PCNN (M4, m4)",
        Scheme(NIHS, Nsct(), pcnn_rules.DUAL_CHANNEL, matching=match_range),
        "after Zhang, Lu and Jia 2013",
    ),
    Method(
        "nsst-sf-pcnn",
        "Shearlets; PCNN linked by spatial frequency (M5, m5)",
        Scheme(NIHS, _NSST, pcnn_rules.FREQUENCY_LINKED, matching=match_range),
        "after Kong, Zhang and Lei 2014",
    ),
    Method(
        "nihs",
        "The anatomy replaces the colour scan's intensity (m1)",
        Scheme(NIHS, Pixels(), rules.ANATOMICAL, matching=match_range),
        "as in Ganasala and Kumar 2016",
    ),
    Method(
        "ihs-retina",
        "The anatomy's detail on the other scan's blurred intensity",
        Scheme(NIHS, _RETINA, rules.OTHER, rules.ANATOMICAL, match_histogram),
        "after Daneshvar and Ghassemian 2010",
    ),
    Method(
        "nsst-spcnn",
        "Shearlets; the simplified neuron that fires most wins",
        Scheme(LUMA, _NSST, rules.DEVIATION_AND_ENERGY, pcnn_rules.MOST_FIRINGS),
        "after Ouerghi, Mourali and Zagrouba 2018",
    ),
    Method(
        "lsdl",
        "Low-rank and sparse dictionaries of patches",
        Scheme(LUMA, Pixels(), lsdl.DICTIONARIES),
        "after Li, He, Tao, Tang and Wang 2018",
    ),
    Method(
        "ndm",
        "Contourlets; nonparametric density and variable weights",
        Scheme(LINEAR_IHS, Nsct(), rules.RARITY, rules.VARIABLE_WEIGHTS),
        "after Liu, Song, Sheng et al. 2019",
    ),
    Method(
        "nsst-papcnn",
        "Shearlets; parameter-adaptive PCNN",
        Scheme(LUMA, _PAPCNN_NSST, choose_max(activity.energy_times_structure), papcnn.MOST_FIRINGS),
        "Yin, Liu, Liu and Chen 2019",
    ),
    Method(
        "guided-filter",
        "Base and detail, weighted by guided filtering of saliency",
        Scheme(LUMA, guided.BASE_AND_DETAIL, guided.BASE, guided.DETAIL),
        "Li, Kang and Hu 2013",
    ),
    Method(
        "laplacian-pyramid",
        "The stronger detail at four scales, on the mean",
        Scheme(LUMA, LaplacianPyramid(), rules.MEAN, rules.MAJORITY),
    ),
    Method(
        "dwt",
        "The stronger Haar wavelet detail at four scales, on the mean",
        Scheme(LUMA, Haar(), rules.MEAN, rules.MAJORITY),
    ),
    Method("pca", "A blend weighted by the principal component", Scheme(LUMA, Pixels(), rules.PRINCIPAL_COMPONENT)),
    Method("maximum", "The brighter pixel", Scheme(LUMA, Pixels(), choose_max(activity.magnitude))),
)
