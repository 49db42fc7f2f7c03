"""Checking the options once, apart from any case.

A mistyped option would otherwise fail every case, and so withdraw every earlier result.
"""

import hashlib
import warnings
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from medmeld import __version__
from medmeld.cohort.folder import file_digest
from medmeld.core.errors import MedmeldError
from medmeld.core.image import digest
from medmeld.display.pair import make_pair
from medmeld.fusion.catalogue import find_method
from medmeld.fusion.fuse import fuse_pair, prepare
from medmeld.fusion.method import Method
from medmeld.fusion.networks.inference import SHIPPED, open_network, read_network
from medmeld.io.meaning import modality_code
from medmeld.measuring.quantities import Quantities, find_reference
from medmeld.regions.labels import from_labels
from medmeld.study.options import RunOptions, VisitOptions

_PROBE_PIXELS = 64  # So small a side is quick for any method, which is given padding if it needs more.


@cache
def describe_options(options: RunOptions) -> dict[str, Any]:
    """All that decides a result apart from the scans. Raises MedmeldError if no scans could be fused with it."""
    for modality in filter(None, (options.modality, options.anatomical_modality)):
        modality_code(modality)
    options.dosing.check()
    blank = np.zeros((_PROBE_PIXELS, _PROBE_PIXELS), np.uint8)
    pair = make_pair(blank, blank, **options.display)
    pair.other[0]  # This looks up the colour map.
    method = find_method(options.method, options.weights)
    weights = []
    if method.digests:
        weights = _behaviour(method, options)
    elif method.is_network:
        files = [options.weights] if options.weights else sorted(SHIPPED.glob("*.onnx"))
        if options.weights:
            open_network(method.name, options.for_method)
        elif options.device != "cpu":
            read_network(files[0], options.device)
        weights = [*map(file_digest, files)]
    elif options.weights or options.device != "cpu":
        prepare(pair, method, options.for_method)  # This refuses both.
    return choices_of(options) | _brain_files(options) | {"method": method.name, "weights": weights} | method.digests


def choices_of(options: RunOptions | VisitOptions) -> dict[str, Any]:
    """Paths are left out, because files count by their content."""
    return {"version": __version__} | {name: isinstance(each, Path) or each for name, each in asdict(options).items()}


def _brain_files(options: RunOptions) -> dict[str, list[str]]:
    """The digests of a template and an atlas, once they and the names that they must hold are known to be good."""
    Quantities(fwhm_mm=options.fwhm)
    if not options.is_parcellated:
        return {}
    from medmeld.parcellation.atlas import load_atlas

    atlas = load_atlas(options.template, options.atlas)
    if options.reference is not None and not options.regions:
        find_reference([from_labels(atlas.labels, atlas.names)], options.reference)
    return {"atlas": [digest(atlas.template.image), digest(atlas.labels), *atlas.names.values()]}


def _behaviour(method: Method, options: RunOptions) -> list[str]:
    """Digests of what a user's method makes of noise, which change with any weights or code that its file loads."""
    noise = np.random.default_rng(0).integers(0, 256, (_PROBE_PIXELS, _PROBE_PIXELS, 4), np.uint8)
    digests, errors = [], []
    # A function may be written for only one of grey and colour.
    for other in (noise[..., 1], noise[..., 1:]):
        try:
            with warnings.catch_warnings(action="ignore"):
                fused = fuse_pair(make_pair(noise[..., 0], other), method, options.for_method)
            digests.append(hashlib.sha256(fused.data.tobytes()).hexdigest())
        except MedmeldError as error:
            errors.append(error)
    if not digests:
        raise errors[0]
    return digests
