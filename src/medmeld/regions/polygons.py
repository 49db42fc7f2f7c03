"""The inner loops of contours. An edge holds its lower end and not its upper one.

An edge is x and y of its lower end and of its upper end, its outline's number, and that outline's weight. A point is
inside if the weights of the outlines around it add up to more than 0.
"""

import numpy as np

from medmeld.system.compiled import kernel

_ROWS_FOR_AREA = 1024  # So many rows across a region give its area to about a thousandth.
_TOUCHING_MM = 0.1  # A hole may reach this far out of its outline, by rounding or smoothing.
_CHECKED_EVERY_MM = 0.5  # A hole's edges may leave the outline between their ends.


@kernel
def surrounded(
    edges: np.ndarray, starts: np.ndarray, low: float, band: float, x: np.ndarray, y: np.ndarray, planes: np.ndarray
) -> np.ndarray:
    """Which points lie inside their plane's outlines. A plane of -1 has none."""
    inside = np.zeros(x.shape, np.bool_)
    for a in range(x.shape[0]):
        for b in range(x.shape[1]):
            for c in range(x.shape[2]):
                plane, height = planes[a, b, c], y[a, b, c]
                at = (height - low) / band
                if plane >= 0 and 0 <= at < starts.shape[1] - 1:
                    first, end = starts[plane, int(at)], starts[plane, int(at) + 1]
                    inside[a, b, c] = _is_inside(edges, first, end, x[a, b, c], height)
    return inside


@kernel
def areas(edges: np.ndarray, starts: np.ndarray, low: float, band: float) -> np.ndarray:
    """The area inside each plane's outlines."""
    step = band * (starts.shape[1] - 1) / _ROWS_FOR_AREA
    found, crossings = np.zeros(len(starts)), np.empty(len(edges))
    for plane in range(len(starts)):
        for row in range(_ROWS_FOR_AREA):
            height, count = low + (row + 0.5) * step, 0
            at = int((height - low) / band)
            first, end = starts[plane, at], starts[plane, at + 1]
            for n in range(first, end):
                if edges[n, 1] <= height < edges[n, 3]:
                    # They are so few that each is simply moved down to its place in the order.
                    crossing, place = _crossing(edges, n, height), count
                    while place and crossings[place - 1] > crossing:
                        crossings[place] = crossings[place - 1]
                        place -= 1
                    crossings[place] = crossing
                    count += 1
            for n in range(1, count):
                if _is_inside(edges, first, end, (crossings[n - 1] + crossings[n]) / 2, height):
                    found[plane] += step * (crossings[n] - crossings[n - 1])
    return found


@kernel
def lies_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether all the edges of one outline run inside another, or along it."""
    for n in range(len(inner)):
        across, up = inner[n, 2] - inner[n, 0], inner[n, 3] - inner[n, 1]
        count = int(np.hypot(across, up) / _CHECKED_EVERY_MM) + 1
        for step in range(count + 1):
            x, y = inner[n, 0] + across * step / count, inner[n, 1] + up * step / count
            if not (_is_inside(outer, 0, len(outer), x, y) or _touches(outer, x, y)):
                return False
    return True


@kernel
def _is_inside(edges: np.ndarray, first: int, end: int, x: float, y: float) -> bool:
    """An outline surrounds a point that has an odd number of its edges to the left. Its edges stand together."""
    total, outline, sign = 0.0, -1.0, 1.0
    for n in range(first, end):
        if edges[n, 1] <= y < edges[n, 3] and _crossing(edges, n, y) <= x:
            sign = -sign if edges[n, 4] == outline else 1.0
            outline = edges[n, 4]
            total += sign * edges[n, 5]
    return total > 0


@kernel
def _touches(edges: np.ndarray, x: float, y: float) -> bool:
    for n in range(len(edges)):
        across, up, dx, dy = edges[n, 2] - edges[n, 0], edges[n, 3] - edges[n, 1], x - edges[n, 0], y - edges[n, 1]
        share = min(max((dx * across + dy * up) / (across**2 + up**2 + 1e-20), 0.0), 1.0)
        if (dx - share * across) ** 2 + (dy - share * up) ** 2 < _TOUCHING_MM**2:
            return True
    return False


@kernel
def _crossing(edges: np.ndarray, n: int, height: float) -> float:
    return edges[n, 0] + (height - edges[n, 1]) * (edges[n, 2] - edges[n, 0]) / (edges[n, 3] - edges[n, 1])
