"""The choices that several stages read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

ComparedPart = Literal["auto", "body", "brain"]
Device = Literal["cpu", "cuda"]
RegistrationMode = Literal["auto", "rigid", "affine", "deformable", "none"]
Weighting = Literal["t1", "t2", "flair"]


@dataclass(frozen=True)
class MethodOptions:
    """Choices that some fusion methods read and the others ignore."""

    weights: Path | None = None
    device: Device = "cpu"
    weighting: Weighting | None = None
    colour_guard: bool = True

    @classmethod
    def of(cls, weights: str | Path | None = None, **others: Any) -> Self:
        """From the keyword arguments of a public function, in which a path may be text."""
        return cls(Path(weights) if weights else None, **others)
