"""Limited-memory BFGS for a displacement field.

SciPy's takes no preconditioner, without which a force at the skin spreads inwards by only one node a step.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from medmeld.system.compiled import fast_kernel

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_HISTORY = 7  # Each remembered step holds two fields in memory.
_SHORTEST_STEP = 0.01  # A smaller share of the longest step changes nothing visible.
_BACKTRACK = 0.3  # A step that went uphill is cut to this share.


def minimise(
    objective: Objective,
    start: np.ndarray,
    precondition: Callable[[np.ndarray], np.ndarray],
    *,
    longest_step: float,
    evaluations: int,
) -> tuple[np.ndarray, float]:
    """The lowest position found and its value. No entry changes by more than `longest_step` at a time."""
    position, (value, gradient) = start, objective(start)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_HISTORY)
    scale, step = 0.0, None
    for _ in range(evaluations):
        if step is None:
            step = _direction(gradient, history, precondition, scale or 1.0)
            length = float(np.abs(step).max())
            if not length:
                break
            step *= -(longest_step / length if length > longest_step or not scale else 1.0)
        new_value, new_gradient = objective(position + step)
        if not new_value < value:
            step *= _BACKTRACK
            if np.abs(step).max() < _SHORTEST_STEP * longest_step:
                break
            continue
        change = new_gradient - gradient
        if (curvature := _dot(step, change)) > 0:
            history.append((step, change, curvature))
            scale = curvature / _dot(change, precondition(change))
        position, value, gradient, step = position + step, new_value, new_gradient, None
    return position, value


def _direction(
    gradient: np.ndarray,
    history: deque[tuple[np.ndarray, np.ndarray, float]],
    precondition: Callable[[np.ndarray], np.ndarray],
    scale: float,
) -> np.ndarray:
    """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
    direction, weights = gradient.copy(), []
    for step, change, curvature in reversed(history):
        weights.append(_dot(step, direction) / curvature)
        _add_scaled(direction, -weights[-1], change)
    direction = precondition(direction) * np.float32(scale)
    for step, change, curvature in history:
        _add_scaled(direction, weights.pop() - _dot(change, direction) / curvature, step)
    return direction


# Not BLAS, whose threads spin for longer than these take.
@fast_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    first, second, total = first.reshape(-1), second.reshape(-1), 0.0
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@fast_kernel
def _add_scaled(total: np.ndarray, scale: float, values: np.ndarray) -> None:
    total, values = total.reshape(-1), values.reshape(-1)
    for n in range(len(total)):
        total[n] += np.float32(scale) * values[n]
