"""Flags that several commands share."""

from typing import Annotated

from cyclopts import Parameter

from medmeld.core.dosing import Dosing
from medmeld.study.options import SUV, FusionOptions, InputOptions, RunOptions, VisitOptions

# A CT window starts with a minus sign.
FLAGS = Parameter(name="*", allow_leading_hyphen=True)
# This marks the class itself, so that its flags are the same inside the options of a run.
Parameter(name="*", group=SUV.group)(Dosing)
Inputs = Annotated[InputOptions, FLAGS]
Fusing = Annotated[FusionOptions, FLAGS]
Options = Annotated[RunOptions, FLAGS]
Visits = Annotated[VisitOptions, FLAGS]
WindowText = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
