"""What FreeSurfer's label numbers mean, for the Desikan-Killiany atlas (Desikan et al., 2006)."""

from collections.abc import Iterable

LEFT_CORTEX, RIGHT_CORTEX = 1000, 2000  # These are added to the number of a gyrus.
BRAINSTEM, VERMIS, PONS = 16, 172, 174

# The gyri are numbered from 1 in this order. Number 4 is not used, since the corpus callosum has no cortex.
_GYRI = (
    *("bankssts", "caudalanteriorcingulate", "caudalmiddlefrontal", "corpuscallosum", "cuneus", "entorhinal"),
    *("fusiform", "inferiorparietal", "inferiortemporal", "isthmuscingulate", "lateraloccipital"),
    *("lateralorbitofrontal", "lingual", "medialorbitofrontal", "middletemporal", "parahippocampal", "paracentral"),
    *("parsopercularis", "parsorbitalis", "parstriangularis", "pericalcarine", "postcentral", "posteriorcingulate"),
    *("precentral", "precuneus", "rostralanteriorcingulate", "rostralmiddlefrontal", "superiorfrontal"),
    *("superiorparietal", "superiortemporal", "supramarginal", "frontalpole", "temporalpole", "transversetemporal"),
    "insula",
)
_LEFT_AND_RIGHT = {
    "Cerebral-White-Matter": (2, 41),
    "Lateral-Ventricle": (4, 43),
    "Inf-Lat-Vent": (5, 44),
    "Cerebellum-White-Matter": (7, 46),
    "Cerebellum-Cortex": (8, 47),
    "Thalamus": (10, 49),
    "Caudate": (11, 50),
    "Putamen": (12, 51),
    "Pallidum": (13, 52),
    "Hippocampus": (17, 53),
    "Amygdala": (18, 54),
    "Accumbens-area": (26, 58),
    "VentralDC": (28, 60),
    "vessel": (30, 62),
    "choroid-plexus": (31, 63),
}
_UNPAIRED = {
    14: "3rd-Ventricle",
    15: "4th-Ventricle",
    BRAINSTEM: "Brain-Stem",
    24: "CSF",
    72: "5th-Ventricle",
    77: "WM-hypointensities",
    80: "non-WM-hypointensities",
    85: "Optic-Chiasm",
    VERMIS: "Vermis",
    PONS: "Pons",
    251: "CC_Posterior",
    252: "CC_Mid_Posterior",
    253: "CC_Central",
    254: "CC_Mid_Anterior",
    255: "CC_Anterior",
}
_LEAST_GYRI = 20  # No other numbering has so many on each side by chance.

NAMES = {
    **_UNPAIRED,
    **{left: f"Left-{name}" for name, (left, _) in _LEFT_AND_RIGHT.items()},
    **{right: f"Right-{name}" for name, (_, right) in _LEFT_AND_RIGHT.items()},
    **{LEFT_CORTEX + number: f"ctx-lh-{name}" for number, name in enumerate(("unknown", *_GYRI))},
    **{RIGHT_CORTEX + number: f"ctx-rh-{name}" for number, name in enumerate(("unknown", *_GYRI))},
}


def both(*structures: str) -> tuple[int, ...]:
    """The numbers of structures or gyri, on the left and on the right in turn."""
    gyri = {name: (LEFT_CORTEX + number, RIGHT_CORTEX + number) for number, name in enumerate(_GYRI, 1)}
    return tuple(number for name in structures for number in (_LEFT_AND_RIGHT | gyri)[name])


CORTEX = both(*_GYRI)
# CerebrA and Mindboggle number the vermis in three parts.
CEREBELLAR_GREY = (*both("Cerebellum-Cortex"), VERMIS, 630, 631, 632)

_FRONTAL_GYRI = (
    *("caudalmiddlefrontal", "rostralmiddlefrontal", "superiorfrontal", "frontalpole", "lateralorbitofrontal"),
    *("medialorbitofrontal", "parsopercularis", "parsorbitalis", "parstriangularis"),
)
_CINGULATE = both("rostralanteriorcingulate", "caudalanteriorcingulate", "posteriorcingulate", "isthmuscingulate")
_PARIETAL_GYRI = ("inferiorparietal", "superiorparietal", "supramarginal", "precuneus")
_TEMPORAL_GYRI = ("entorhinal", "fusiform", "inferiortemporal", "middletemporal")
# Each of these is also measured on either side.
PAIRED_COMPOSITES = {
    "frontal": both(*_FRONTAL_GYRI, "precentral", "paracentral"),
    "parietal": both(*_PARIETAL_GYRI, "postcentral"),
    "temporal": both(
        *_TEMPORAL_GYRI, "superiortemporal", "bankssts", "transversetemporal", "temporalpole", "parahippocampal"
    ),
    "occipital": both("cuneus", "lateraloccipital", "lingual", "pericalcarine"),
    "cingulate": _CINGULATE,
    "cortex": CORTEX,
    "striatum": both("Caudate", "Putamen", "Accumbens-area"),
}
COMPOSITES = PAIRED_COMPOSITES | {
    "amyloid-composite": both(*_FRONTAL_GYRI, *_PARIETAL_GYRI, "middletemporal", "superiortemporal") + _CINGULATE,
    "temporal-meta": both(*_TEMPORAL_GYRI, "Amygdala", "parahippocampal"),
    "white-matter": both("Cerebral-White-Matter"),
    "cerebellar-cortex": both("Cerebellum-Cortex"),
    "cerebellum": CEREBELLAR_GREY + both("Cerebellum-White-Matter"),
}


def is_freesurfer(labels: Iterable[int | None]) -> bool:
    """Whether these label numbers are FreeSurfer's."""
    present = set(labels)
    return all(len(present.intersection(CORTEX[side::2])) >= _LEAST_GYRI for side in (0, 1))
