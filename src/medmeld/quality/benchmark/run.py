"""The benchmark from start to end: choose, run in parallel, summarise, write."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from joblib import Parallel, delayed

from medmeld import __version__
from medmeld.core.choices import MethodOptions, RegistrationMode
from medmeld.core.errors import MedmeldError
from medmeld.display.pair import DisplayOptions
from medmeld.fusion.catalogue import DEFAULT_METHOD
from medmeld.quality.benchmark import tables
from medmeld.quality.benchmark.contenders import BASELINES, choose_contenders
from medmeld.quality.benchmark.files import TRADE_OFF, file_names, write_files
from medmeld.quality.benchmark.papers import PAPERS, Comparison, comparison_table
from medmeld.quality.benchmark.summary import summarise
from medmeld.quality.benchmark.trial import PairResult, Procedure, Trial, export_pair, run_pair
from medmeld.quality.elsewhere import new_folder
from medmeld.quality.metrics import METRICS, QUICK_METRICS, MetricChoice, choose_metrics
from medmeld.quality.pairs import PICTURE_SUFFIXES, PairPaths, find_pairs, spread
from medmeld.system.outputs import check_output, staged_together
from medmeld.system.progress import listening, track
from medmeld.system.threads import thread_count, thread_limit

FORMAT_VERSION = 1
DEFAULT_METHODS = (DEFAULT_METHOD, "nsst-pcnn", "nsst-papcnn", "laplacian-pyramid")
_SHOWN_PER_TASK = 2
# A worker takes seconds to start, which a few pairs do not repay.
_PAIRS_PER_WORKER = 8

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to compare. `medmeld benchmark` explains the fields."""

    methods: Sequence[str] = ()
    metrics: MetricChoice = None
    paper: str | None = None
    tasks: Sequence[str] = ()
    regions: str | None = None
    against: str | None = None
    limit: int | None = None
    jobs: int | None = None
    audit: bool = True
    seed: int = 0
    register: RegistrationMode = "auto"
    options: MethodOptions = field(default_factory=MethodOptions)
    display: DisplayOptions = field(default_factory=DisplayOptions)

    def __post_init__(self) -> None:
        if min(self.limit or 0, self.jobs or 0, self.seed) < 0 or 0 in (self.limit, self.jobs):
            raise MedmeldError("--limit and --jobs must be at least 1, and --seed at least 0.")

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """The paper's tables, by task."""
        return {found.task: found for found in PAPERS[self.paper]} if self.paper else {}


def run_benchmark(folder: Path, output: Path, request: Request, *, overwrite: bool = False) -> list[tables.Table]:
    """Compare methods on the pairs in `folder`, write the files into `output`, and return the tables."""
    tasks = _choose_pairs(folder, request)
    pairs = [pair for group in tasks.values() for pair in group]
    procedures = _procedures_of(request, pairs)
    contenders = {contender.name: contender for procedure in procedures.values() for contender in procedure.contenders}
    labels = {name: contender.shown for name, contender in contenders.items()}
    against = _choose_against(request.against, labels, pairs)
    paths = [output / name for name in file_names(with_audit=request.audit)]
    for path in paths:
        check_output(path, overwrite=overwrite)

    shown = {pair for group in tasks.values() for pair in spread(group, _SHOWN_PER_TASK)}
    trials = {
        pair: trial if pair in shown else trial._replace(pictures={})
        for pair, trial in zip(pairs, _map_pairs(run_pair, pairs, procedures, request.jobs, "Comparing"), strict=True)
    }
    rows = _comparable_rows(trials)
    summary = summarise(rows, against)
    found = [comparison_table(comparison, rows) for task, comparison in request.comparisons.items() if task in tasks]
    found += tables.summary_tables(summary, labels)
    references = {name: contender.reference for name, contender in contenders.items()}
    about = _describe(request, procedures) | {"references": references, "labels": labels}
    pictures = {f"{pair.task} {pair.name}": trial.pictures for pair, trial in trials.items() if trial.pictures}
    # An earlier run's plot must not pass for this one's.
    with staged_together(paths, overwrite=overwrite, obsolete={output / TRADE_OFF} - set(paths)) as drafts:
        write_files({path.name: draft for path, draft in drafts.items()}, about, summary, rows, found, pictures)
    return found


def export_benchmark(folder: Path, output: Path, request: Request) -> None:
    """Write, for a method that runs elsewhere, every pair of slices that `run_benchmark` would give it."""
    pairs = [pair for group in _choose_pairs(folder, request).values() for pair in group]
    procedures = _procedures_of(replace(request, methods=BASELINES), pairs)
    with new_folder(output) as draft:
        list(_map_pairs(partial(export_pair, folder=draft), pairs, procedures, request.jobs, "Exporting"))


def _choose_pairs(folder: Path, request: Request) -> dict[str, list[PairPaths]]:
    pairs = find_pairs(folder, request.regions)
    present = list(dict.fromkeys(pair.task for pair in pairs))
    chosen = {}
    for task in dict.fromkeys(task.lower() for task in request.tasks or request.comparisons or present):
        if task not in present:
            raise MedmeldError(f"{folder} has no {task} pairs. Choose a --task from {', '.join(present)}.")
        group = [pair for pair in pairs if pair.task == task]
        chosen[task] = spread(group, request.limit or len(group))
    return chosen


def _choose_against(choice: str | None, labels: dict[str, str], pairs: Sequence[PairPaths]) -> str:
    """The name of the method that is meant, by what it is shown as or as it was given."""
    if not choice:
        return ""
    named = [name for name, label in labels.items() if choice in (label, name)]
    against = named[0] if named else choose_contenders([choice], pairs)[0].name
    if against not in labels:
        raise MedmeldError(f"Cannot compare against {choice}: the methods are {', '.join(labels)}.")
    return against


def _procedures_of(request: Request, pairs: Sequence[PairPaths]) -> dict[str, Procedure]:
    options = replace(request.options, colour_guard=False) if request.paper else request.options
    procedures = {}
    for task in dict.fromkeys(pair.task for pair in pairs):
        methods, metrics = request.methods or DEFAULT_METHODS, choose_metrics(request.metrics, QUICK_METRICS)
        if paper := request.comparisons.get(task):
            # The paper's own method comes first, so that the others are tested against it.
            methods = [paper.names[len(paper.methods) - 1], *paper.names, *request.methods]
            metrics = [*paper.printed, *choose_metrics(request.metrics, ())]
        metrics = list(dict.fromkeys([*metrics, "qabf"]))
        contenders = choose_contenders(methods, pairs)
        procedures[task] = Procedure(
            contenders, metrics, options, request.display, request.audit, request.seed, request.register
        )
    return procedures


def _map_pairs(
    work: Callable[[PairPaths, Procedure], Result],
    pairs: Sequence[PairPaths],
    procedures: dict[str, Procedure],
    jobs: int | None,
    label: str,
) -> Iterator[Result]:
    """Pictures are shared between processes. Volumes go one at a time, to bound memory, and share their slices."""
    jobs = jobs or thread_count()
    are_pictures = all(pair.anatomical.suffix.lower() in PICTURE_SUFFIXES for pair in pairs)
    workers = max(1, min(jobs, len(pairs) // _PAIRS_PER_WORKER)) if are_pictures else 1
    calls = (delayed(_quietly)(work, pair, procedures[pair.task], 1 if are_pictures else jobs) for pair in pairs)
    results = track(Parallel(workers, return_as="generator")(calls), label, len(pairs))
    for pair, (result, cautions) in zip(pairs, results, strict=True):
        for caution in cautions:
            warnings.warn(f"On the {pair}: {caution}", stacklevel=2)
        yield result


def _quietly(
    work: Callable[[PairPaths, Procedure], Result], pair: PairPaths, procedure: Procedure, threads: int
) -> tuple[Result, list[str]]:
    """The result and its warnings, which a worker could not show as the command does."""
    with thread_limit(threads), listening(None), warnings.catch_warnings(record=True) as raised:
        return work(pair, procedure), [str(caution.message) for caution in raised]


def _comparable_rows(trials: dict[PairPaths, Trial]) -> list[PairResult]:
    """Means must be over the same pairs. So one that a method lacks is left out for all, unless it lacks the task."""
    scored = {(row.task, row.method) for trial in trials.values() for row in trial.rows}
    rows, left_out = [], defaultdict(list)
    for pair, trial in trials.items():
        for method, cause in trial.missing.items():
            if not any(name == method for _, name in scored):
                raise MedmeldError(cause)
            what = "for every method" if (pair.task, method) in scored else f"for {method}"
            left_out[f"{pair.task} pairs {what}"].append(cause)
        if not any((pair.task, method) in scored for method in trial.missing):
            rows += trial.rows
    for what, causes in left_out.items():
        warnings.warn(f"Left out {len(causes)} of the {what}. {causes[0]}", stacklevel=3)
    if not rows:
        raise MedmeldError("No pair has the results of every method. Fuse the pairs that the warnings name.")
    return rows


def _describe(request: Request, procedures: dict[str, Procedure]) -> dict[str, Any]:
    options = next(iter(procedures.values())).options
    return {
        "format_version": FORMAT_VERSION,
        "medmeld_version": __version__,
        "parameters": {
            "seed": request.seed,
            "register": request.register,
            "colour_guard": options.colour_guard,
            "weighting": options.weighting,
        }
        | dict(request.display),
        "metrics": {
            key: {"variant": METRICS[key].variant, "better": METRICS[key].direction}
            for procedure in procedures.values()
            for key in procedure.metrics
        },
    }
