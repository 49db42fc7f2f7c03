"""Flags that several commands share."""

from typing import Annotated

from cyclopts import Parameter

from medmeld.core.dosing import Dosing
from medmeld.study.options import SUV, FusionOptions, InputOptions, RunOptions, VisitOptions

# A CT window starts with a minus sign.
_FLAGS = Parameter(name="*", allow_leading_hyphen=True)
# This marks the class itself, so that its flags are the same inside the options of a run.
Parameter(name="*", group=SUV.group)(Dosing)
DosingFlags = Annotated[Dosing, Parameter(name="*")]
Inputs = Annotated[InputOptions, _FLAGS]
Fusing = Annotated[FusionOptions, _FLAGS]
Options = Annotated[RunOptions, _FLAGS]
Visits = Annotated[VisitOptions, _FLAGS]
WindowText = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
