"""Pictures of what the audit and the benchmark found."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from medmeld.quality.auditing.findings import Audit

# Names come from users, and a dollar sign in one must not start a formula.
_PLAIN: dict[str, Any] = {"parse_math": False, "fontsize": 9}
_STAGES = ("Scan", "Scan with lesion", "Fused", "Fused with lesion")


def draw_worst_cases(audit: Audit, path: Path) -> None:
    """A column for each of the lesions of which least arrived."""
    figure = Figure((1.9 * len(audit.worst) + 0.3, 8.4), layout="constrained")
    figure.suptitle(f"The lesions of which least arrived with {audit.method}", parse_math=False)
    for column, example in zip(figure.subplots(4, len(audit.worst), squeeze=False).T, audit.worst, strict=True):
        lesion = example.lesion
        for axes, patch, stage in zip(column, example.patches, _STAGES, strict=True):
            _show(axes, patch)
            axes.add_patch(Circle(example.centre[::-1], example.width / 2 + 4, fill=False, color="cyan", lw=0.5))
            if example is audit.worst[0]:
                axes.set_ylabel(stage, **_PLAIN)
        where = f", slice {lesion.place[0]}" if audit.size_unit == "mm" else ""
        title = f"{lesion.size:g} {audit.size_unit}, {lesion.contrast:+.0%}\n{lesion.source} scan{where}"
        column[0].set_title(
            f"{title}\ntransfer {lesion.transfer:.2f}{', clipped' * lesion.is_lost_to_window}", **_PLAIN
        )
    figure.savefig(path, dpi=110)


def draw_sheet(rows: Mapping[str, Mapping[str, np.ndarray]], path: Path) -> None:
    """Titled pictures side by side, a row for each pair. Long rows wrap."""
    width = min(7, max(map(len, rows.values())))
    lines = [
        (name, list(pictures.items())[start : start + width])
        for name, pictures in rows.items()
        for start in range(0, len(pictures), width)
    ]
    figure = Figure((2.2 * width + 0.3, 2.4 * len(lines)))
    grid = figure.add_gridspec(len(lines), width, left=0.03, right=0.995, wspace=0.02, hspace=0.12)
    grid.update(bottom=0.02 / len(lines), top=1 - 0.1 / len(lines))
    for row, (name, pictures) in enumerate(lines):
        for column, (title, picture) in enumerate(pictures):
            axes = figure.add_subplot(grid[row, column])
            _show(axes, picture)
            axes.set_title(title, pad=3, **_PLAIN)
            if column == 0:
                axes.set_ylabel(name, **_PLAIN)
    figure.savefig(path, dpi=120)


def draw_trade_off(tasks: Mapping[str, Mapping[str, Sequence[float]]], path: Path) -> None:
    """For each task, every method's (share of lesions lost, Qabf)."""
    figure = Figure((5 * len(tasks) + 2, 4.6), layout="constrained")
    methods = list(dict.fromkeys(method for points in tasks.values() for method in points))
    markers = {}
    for axes, (task, points) in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks.items(), strict=True):
        for method, (lost, score) in points.items():
            shape, colour = divmod(methods.index(method), 10)
            markers[method] = axes.scatter(lost, score, 55, f"C{colour}", marker="os^D"[shape % 4], zorder=2)
        axes.set(xlabel="Lesions lost, in the source that loses more", ylabel="Qabf", xlim=(-0.04, 1.04))
        axes.set_title(f"{task}: top left is best", parse_math=False)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
    for label in figure.legend(markers.values(), markers, loc="outside right upper", fontsize=8).get_texts():
        label.set_parse_math(False)
    figure.savefig(path, dpi=120)


def _show(axes: Any, picture: np.ndarray) -> None:
    axes.imshow(picture, cmap="gray", vmin=0, vmax=255 if picture.dtype == np.uint8 else 1)
    axes.set(xticks=[], yticks=[])
