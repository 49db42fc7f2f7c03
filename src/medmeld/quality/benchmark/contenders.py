"""What is compared: methods, and folders of results that were made elsewhere."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from medmeld.core.errors import MedmeldError
from medmeld.fusion.catalogue import built_in, find_method, methods
from medmeld.fusion.method import Method
from medmeld.quality.elsewhere import EXPORTED_NAME, Results, is_results_folder
from medmeld.quality.pairs import PairPaths, scans_by_name

BASELINES = ("overlay", "blend", "anatomical")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(\[]*[)\]])")


@dataclass(frozen=True)
class Contender:
    """One row of the tables.

    Attributes:
        name: The method as `find_method` takes it, or a folder of results with a slash at the end.
        label: The name to show, if the user gave one.
        results: By task and pair, those that were made from the scans themselves, and so cannot be audited.
    """

    name: str
    label: str = ""
    reference: str = ""
    results: dict[tuple[str, str], Path] = field(default_factory=dict)

    @property
    def ran_elsewhere(self) -> bool:
        return self.name.endswith("/")

    @property
    def shown(self) -> str:
        """The name in tables and pictures. A stand-in for a published method says whose it is."""
        remark = "control" if self.name == "anatomical" else self.reference * self.reference.startswith("after ")
        return self.label or (f"{self.name} ({remark})" if remark else self.name)

    def method(self, task: str) -> Method:
        return _load(self.name, task * self.ran_elsewhere)


@cache
def _load(name: str, task: str) -> Method:
    """Each process loads a user's network once."""
    return Results(Path(name)).method(task) if name.endswith("/") else find_method(name)


def choose_contenders(choices: Sequence[str], pairs: Sequence[PairPaths]) -> list[Contender]:
    """Those named, each perhaps as `LABEL=METHOD`, in order; and then the overlay, the blend and the control."""
    _load.cache_clear()
    texts = [
        text.strip()
        for choice in choices
        for text in ([choice] if _exists(choice) else _COMMA_OUTSIDE_BRACKETS.split(choice))
    ]
    texts = [name for text in texts if text for name in (methods() if text == "all" else [text])]
    contenders: dict[str, Contender] = {}
    for text in (*texts, *BASELINES):
        contender = _contender(*_split_label(text), pairs)
        if contender.label or contender.name not in contenders:
            contenders[contender.name] = contender
    shown = [contender.shown for contender in contenders.values()]
    if twice := next((name for name in shown if shown.count(name) > 1), None):
        raise MedmeldError(f"Two methods are both to be shown as {twice}. Give each a name of its own.")
    return list(contenders.values())


def _exists(text: str) -> bool:
    return os.access(text, os.F_OK)  # Path.exists raises on a name that is too long.


def _split_label(text: str) -> tuple[str, str]:
    """Both may hold an equals sign, as in `k=3=epoch=9.onnx`. The method is the longest ending that names a file."""
    parts = text.split("=")
    splits = [("=".join(parts[:at]).strip(), "=".join(parts[at:]).strip()) for at in range(len(parts))]
    return next((each for each in splits if _exists(each[1]) or _exists(each[1].rpartition(":")[0])), splits[-1])


def _contender(label: str, text: str, pairs: Sequence[PairPaths]) -> Contender:
    if is_results_folder(text):
        contender = Contender(f"{Path(text)}/", label, results=_find_results(Path(text), pairs))
    elif method := built_in(text):
        contender = Contender(method.name, label, method.reference)
    elif "/" in text and ":" not in text and not Path(text).suffix:
        raise MedmeldError(f"{text} is not a folder of results. Check the spelling.")
    else:
        contender = Contender(text, label)
    if not contender.results:
        contender.method(pairs[0].task)  # A wrong method fails now, and not after an hour.
    return contender


def _find_results(folder: Path, pairs: Sequence[PairPaths]) -> dict[tuple[str, str], Path]:
    """A result for each pair of every task that has any: `folder/task/name.png`, or `folder/name.png`.

    There are none if the folder answers an export.
    """
    scans = {
        (parent.relative_to(folder) / name).as_posix().lower(): path
        for parent in (folder, *(path for path in folder.rglob("*") if path.is_dir()))
        for name, path in scans_by_name(parent).items()
    }
    results = {}
    for pair in pairs:
        if path := scans.get(f"{pair.task}/{pair.name}".lower()) or scans.get(pair.name.lower()):
            results[pair.task, pair.name] = path
    if not results and any(map(EXPORTED_NAME.search, scans)):
        return {}
    tasks = {task for task, _ in results}
    missing = [pair for pair in pairs if (pair.task in tasks or not tasks) and (pair.task, pair.name) not in results]
    if missing or len(set(results.values())) < len(results):
        cause = f"lacks {len(missing)} of the results" if missing else "has results whose names fit several tasks"
        example = (missing or pairs)[0]
        raise MedmeldError(
            f"{folder} {cause}. Name each as its pair, such as {folder / example.task / example.name}.png, "
            "or choose a --task."
        )
    return results
