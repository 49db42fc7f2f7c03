"""The choices that several stages read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ComparedPart = Literal["auto", "body", "brain"]
Device = Literal["cpu", "cuda"]
RegistrationMode = Literal["auto", "rigid", "affine", "deformable", "none"]
Weighting = Literal["t1", "t2", "flair"]


@dataclass(frozen=True)
class Settings:
    """Choices that some fusion methods read and the others ignore."""

    weights: Path | None = None
    device: Device = "cpu"
    weighting: Weighting | None = None
    colour_guard: bool = True
