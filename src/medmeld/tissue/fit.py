"""From an array of any layout to its tissues: the brain mask, then the model."""

from functools import cached_property

import numpy as np

from medmeld.core.choices import Weighting
from medmeld.core.errors import MedmeldError
from medmeld.tissue.brain_mask import brain_mask
from medmeld.tissue.hmrf import TissueModel
from medmeld.tissue.morphology import sample_of
from medmeld.tissue.weighting import seen_weighting

CSF, GREY_MATTER, WHITE_MATTER = 1, 2, 3
_DARK_TO_BRIGHT = {
    "t1": (CSF, GREY_MATTER, WHITE_MATTER),
    "t2": (WHITE_MATTER, GREY_MATTER, CSF),
    "flair": (CSF, WHITE_MATTER, GREY_MATTER),
}
USUAL_SHARES = {CSF: 0.15, GREY_MATTER: 0.5, WHITE_MATTER: 0.35}  # These are an adult's.
_FEWEST_VOXELS = 100


class Fit:
    """The tissues of a grey image whose background is 0. Without a `weighting`, it is told from the contrast."""

    def __init__(
        self,
        values: np.ndarray,
        spacing: tuple[float, ...],
        weighting: Weighting | None,
        mask: np.ndarray | None = None,
    ) -> None:
        if weighting is not None and str(weighting).lower() not in _DARK_TO_BRIGHT:
            raise MedmeldError(
                f"Cannot label tissues for the weighting {weighting!r}. Use {', '.join(_DARK_TO_BRIGHT)}."
            )
        self._shape = values.shape
        # Taking the axes in their order in memory spares a transposing copy; a lone slice is a picture.
        self._order = np.argsort([-abs(stride) for stride in values.strides], kind="stable")
        kept = sorted(np.argsort(values.shape)[1:]) if values.ndim == 3 and 1 in values.shape else range(values.ndim)
        axes = [axis for axis in self._order if axis in kept]
        shape, steps = [values.shape[axis] for axis in axes], [spacing[axis] for axis in axes]
        values = values.transpose(self._order).reshape(shape)
        brain, void = (
            brain_mask(values, steps) if mask is None else (mask.transpose(self._order).reshape(shape), -np.inf)
        )
        if weighting is None and _has_tissues(values, brain):
            weighting = seen_weighting(values, brain, steps)
        self.weighting = weighting
        self._names = _DARK_TO_BRIGHT[(weighting or "t1").lower()]
        # Where fluid is bright, whatever is dark is bone or a vessel.
        self._brain = brain if self._names[0] == CSF else brain & (values > void)
        self._values, self._steps = values, steps
        self.is_empty = not _has_tissues(values, self._brain)

    @cached_property
    def _model(self) -> TissueModel:
        return TissueModel(self._values, self._brain, self._steps, [USUAL_SHARES[name] for name in self._names])

    def labels(self) -> np.ndarray:
        return np.zeros(self._shape, np.uint8) if self.is_empty else self._restored(self._model.labels(self._names))

    def probabilities(self) -> list[np.ndarray]:
        if self.is_empty:
            return [np.zeros(self._shape, np.float32) for _ in self._names]
        return [self._restored(share) for share in self._model.probabilities(self._names)]

    def _restored(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(np.take(self._shape, self._order)).transpose(np.argsort(self._order))


def _has_tissues(values: np.ndarray, brain: np.ndarray) -> bool:
    sample = sample_of(values[brain])
    return len(sample) >= _FEWEST_VOXELS and len(np.unique(sample)) >= 3
