"""The summary as tables of text, and those as Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from medmeld.quality.benchmark.summary import SIGNIFICANCE, Statistic, TaskSummary
from medmeld.quality.metrics import METRICS


class _Column(NamedTuple):
    """A measure that is not a metric."""

    title: str
    ideal: float = 0  # The value nearest to this is the best.
    is_share: bool = True


_OUTLINES = {
    "outline_hidden": _Column("Hidden"),
    "outline_kept": _Column("Kept", 1, is_share=False),
    "outline_grain": _Column("Grain", is_share=False),
}
_LESIONS = {
    "lost_anatomical": _Column("Lost, anatomical"),
    "lost_other": _Column("Lost, other"),
    "lost_alike": _Column("Lost, alike"),
    "lost_opposite": _Column("Lost, opposite"),
    "transfer_anatomical": _Column("Transfer, anatomical", 1, is_share=False),
    "transfer_other": _Column("Transfer, other", 1, is_share=False),
    "added_structure": _Column("Added structure"),
}
_COLUMNS = _OUTLINES | _LESIONS | {"cpu_seconds": _Column("CPU seconds", is_share=False)}


def _greek_letter(name: str) -> str:
    case = "small" if name.islower() else "capital"
    return unicodedata.lookup(f"greek {case} letter {name.lower().replace('lambda', 'lamda')}")


_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_GREEK += " Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After a line break, these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    **{letter: "\\" + letter for letter in "&%$#_{}"},
    # Ablations are often named for a Greek letter, at which pdfLaTeX would stop.
    **{_greek_letter(name): rf"$\{name}$" for name in _GREEK.split()},
}


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str
    bold: Collection[tuple[int, int]] = ()  # It holds the row and column of each best value.


def summary_tables(tasks: Mapping[str, TaskSummary], labels: Mapping[str, str]) -> Iterator[Table]:
    """For each task, tables of any real outlines, of scores, and of lesions and times, with `labels` as rows."""
    for task, summary in tasks.items():
        keys = list(next(iter(summary["methods"].values())))
        scores, outlines = [key for key in keys if key in METRICS], [key for key in keys if key in _OUTLINES]
        others = [key for key in keys if key not in (*scores, *outlines)]
        size = f"{_count(summary['pairs'], 'pair')} from {_count(summary['cases'], 'case')}"
        statistics = (
            f"Means ± {1 - SIGNIFICANCE:.0%} confidence over cases; * differs from {labels[summary['against']]} "
            f"(paired, Holm's p < {SIGNIFICANCE})."
            if summary["cases"] > 1
            else "Means. One case allows no interval and no test."
        )
        if outlines:
            title = f"Real outlines, {task}: {summary['outlined']} of {size}"
            note = f"{statistics} Bold is best: lowest, or for Kept nearest 1."
            yield _table(title, summary, outlines, labels, note)
        variants = "; ".join(f"{METRICS[key].title}: {METRICS[key].variant}" for key in scores)
        yield _table(f"Scores, {task}: {size}", summary, scores, labels, f"{statistics} Bold is best. {variants}.")
        is_audited = "lost_other" in others
        note = f"{statistics} Bold is best: lowest{', or for Transfer nearest 1' * is_audited}."
        yield _table(f"{'Lesions and time' if is_audited else 'Time'}, {task}: {size}", summary, others, labels, note)


def _table(title: str, summary: TaskSummary, keys: Sequence[str], labels: Mapping[str, str], note: str) -> Table:
    methods = summary["methods"]
    rows = [(labels[name], *(_cell(key, figures[key]) for key in keys)) for name, figures in methods.items()]
    bold = {
        (row, column)
        for column, key in enumerate(keys, 1)
        for row in _best(key, [figures[key]["mean"] for figures in methods.values()])
    }
    return Table(title, ("Method", *map(title_of, keys)), rows, note, bold)


def _best(key: str, means: Sequence[float | None]) -> list[int]:
    """Where the best mean is, and any that prints the same."""

    def cost(mean: float) -> float:
        if key in _COLUMNS:
            return abs(mean - _COLUMNS[key].ideal)
        return -mean if METRICS[key].higher_is_better else mean

    known = {row: mean for row, mean in enumerate(means) if mean is not None}
    printed = {row: format(mean, _style(key, mean)) for row, mean in known.items()}
    return [row for row in known if printed[row] == printed[min(known, key=lambda row: cost(known[row]))]]


def title_of(key: str) -> str:
    if key in _COLUMNS:
        return _COLUMNS[key].title
    return METRICS[key].title + ("" if METRICS[key].higher_is_better else " (lower is better)")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _style(key: str, mean: float) -> str:
    return "z.1%" if key in _COLUMNS and _COLUMNS[key].is_share else "z.3f" if abs(mean) < 10 else "z.1f"


def _cell(key: str, figure: Statistic) -> str:
    mean = figure["mean"]
    if mean is None:
        return "-"
    style = _style(key, mean)
    interval = "" if figure["high"] is None else f" ± {figure['high'] - mean:{style}}"
    return f"{mean:{style}}{interval}{' *' if figure['p'] is not None and figure['p'] < SIGNIFICANCE else ''}"


def _body(table: Table, text: Callable[[str], str], figure: Callable[[str], str], bold: str) -> Iterator[list[str]]:
    """Each row, as a name and then figures. `bold` is a format."""
    for row, (name, *cells) in enumerate(table.rows):
        figures = enumerate(map(figure, cells), 1)
        yield [text(name), *(bold.format(cell) if (row, at) in table.bold else cell for at, cell in figures)]


def markdown(tables: Sequence[Table]) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]|$]", r"\\\g<0>", _one_line(words)).replace("&", "&amp;").replace("<", "&lt;")

    def block(table: Table) -> str:
        rows = (map(text, table.columns), ["---"] * len(table.columns), *_body(table, text, text, "**{}**"))
        body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        return f"### {text(table.title)}\n\n{body}\n{text(table.note)}\n"

    return "\n".join(map(block, tables))


def latex(tables: Sequence[Table]) -> str:
    """Headings take two lines and intervals are set small, so that a table fits a page without much shrinking."""

    def text(words: str) -> str:
        return _one_line(words).translate(str.maketrans(_LATEX))

    def heading(words: str) -> str:
        lines = r"\\".join(map(text, re.split(r" (?=\S+$)" if "(" not in words else r" (?=\()", words)))
        return rf"\shortstack[r]{{\strut {lines}\strut}}"

    def figure(cell: str) -> str:
        mean, _, margin = cell.removesuffix(" *").partition(" ± ")
        return text(mean) + (rf"{{\scriptsize{text('±' + margin)}}}" if margin else "") + r"\rlap{*}" * (" *" in cell)

    def block(table: Table) -> str:
        rows = (map(heading, table.columns), *_body(table, text, figure, r"\textbf{{{}}}"))
        head, *body = (" & ".join(row) + r" \\" for row in rows)
        lines = (
            r"\begin{table*}\centering",
            rf"\caption{{{text(table.title)}. {text(table.note)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(table.columns) - 1)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        )
        return "\n".join(lines) + "\n"

    return "\n".join(("% Needs the packages booktabs and graphicx.", *map(block, tables)))


def _one_line(words: str) -> str:
    return " ".join(words.split())
