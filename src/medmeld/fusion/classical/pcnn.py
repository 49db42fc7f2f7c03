"""Pulse-coupled neural networks (PCNNs): one neuron to a coefficient, each linked to its eight neighbours.

With `link` the weighted pulses of its neighbours in the step before, a neuron does:

    activity  <- memory * activity + stimulus * (1 + strength * link)
    pulse     <- activity >= threshold
    threshold <- decay * threshold + jump * pulse

A network is kept flat, with a dead neuron at the end of each row and dead pulses above and below, so that one loop
with no edge cases runs on vector instructions.
"""

from typing import NamedTuple

import numpy as np

from medmeld.system.compiled import fast_kernel

# First firings are followed for this many steps. By then Ganasala and Kumar's threshold is below float32 rounding.
STEP_LIMIT = 60
SILENT = STEP_LIMIT + 1  # A neuron that has not fired has this firing time.
_TILE = 2048  # The state of so many neurons stays in the first-level cache.
_CACHE_LINE_BYTES = 64
_DEAD = -1  # All links together cannot make up for this stimulus.


class Neuron(NamedTuple):
    """The constants of a network, named as in the equations above.

    Attributes:
        side: The weight of each of the four nearest neighbours, in `unit`s. Whole numbers are quicker to add.
        corner: The same for the four diagonal ones.
        is_fed_by_links: Whether the link is also added to the stimulus.
    """

    side: int
    corner: int
    unit: float
    decay: float
    jump: float
    first_threshold: float
    memory: float = 0.0
    is_fed_by_links: bool = False


class Pcnn:
    """Neurons that can be run some steps at a time. `strength`, the linking strength, is a map or one number."""

    def __init__(self, neuron: Neuron, stimulus: np.ndarray, strength: np.ndarray | float) -> None:
        self.neuron = neuron
        self.steps = 0
        self._width = stimulus.shape[1] + 1
        self._reach = _whole_lines(self._width + 1)  # No neighbour is further off than this.
        self._stimuli = _flatten(stimulus)
        self._strengths = _flatten(strength) if isinstance(strength, np.ndarray) else None
        self._strength = 0.0 if isinstance(strength, np.ndarray) else strength
        self._activities = self.new_record(0, np.float32) if neuron.memory else None
        self._thresholds = self.new_record(neuron.first_threshold, np.float32)
        # Those of even steps, then those of odd ones, each between its dead margins.
        self._pulses = _aligned(2 * (_whole_lines(self._stimuli.size) + 2 * self._reach), np.uint8)
        self._pulses.fill(0)

    def new_record(self, start: float, dtype: type = np.uint8) -> np.ndarray:
        """A flat array with a value for each neuron."""
        record = _aligned(self._stimuli.size, dtype)
        record.fill(start)
        return record

    def unflatten(self, record: np.ndarray) -> np.ndarray:
        """A view of a record in the shape of the band."""
        return record.reshape(-1, self._width)[:, :-1]

    def run(
        self,
        steps: int,
        *,
        counts: np.ndarray | None = None,
        times: np.ndarray | None = None,
        first_links: np.ndarray | None = None,
        second_channel: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """Go on for `steps`, keeping the records given.

        Args:
            steps: How many.
            counts: Records how often each neuron fires.
            times: Records when each first fires, and starts at `SILENT`.
            first_links: Records, with `times`, the link at that step, in units.
            second_channel: Another stimulus and map of strengths. The more active channel drives the neuron.
        """
        neuron = self.neuron
        # Weights of two and one add up within a byte, with no multiplying.
        weights = None if (neuron.side, neuron.corner) == (2, 1) else np.array([neuron.side, neuron.corner], np.uint16)
        tile = _TILE // 2 if second_channel else _TILE  # Two channels take more of the cache.
        _run(
            (self.steps + 1, steps, self._width, self._reach),
            np.array([neuron.unit, neuron.decay, neuron.jump, neuron.memory, self._strength * neuron.unit], np.float32),
            weights,
            neuron.is_fed_by_links or None,
            self._stimuli,
            self._strengths,
            second_channel and (_flatten(second_channel[0]), _flatten(second_channel[1])),
            self._activities,
            self._thresholds,
            self._pulses,
            _aligned(tile, np.uint8 if weights is None else np.uint16),
            counts,
            times,
            first_links,
        )
        self.steps += steps


def firing_times(neuron: Neuron, stimulus: np.ndarray, strength: np.ndarray | float) -> np.ndarray:
    """The step at which each neuron first fires, counted from 1."""
    network = Pcnn(neuron, stimulus, strength)
    times = network.new_record(SILENT)
    network.run(STEP_LIMIT, times=times)
    return network.unflatten(times)


def firing_counts(neuron: Neuron, stimulus: np.ndarray, strength: np.ndarray | float, steps: int) -> np.ndarray:
    """How often each neuron fires in `steps`, of which there may be up to 255."""
    network = Pcnn(neuron, stimulus, strength)
    counts = network.new_record(0)
    network.run(steps, counts=counts)
    return network.unflatten(counts)


def first_channel_leads(
    neuron: Neuron, stimuli: tuple[np.ndarray, np.ndarray], strengths: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Where the first channel of a dual-channel network causes the first firing.

    Where the neuron never fires, the larger stimulus leads.
    """
    network = Pcnn(neuron, stimuli[0], strengths[0])
    times, first_links = network.new_record(SILENT), network.new_record(0, np.uint16)
    network.run(STEP_LIMIT, times=times, first_links=first_links, second_channel=(stimuli[1], strengths[1]))
    link = network.unflatten(first_links) * np.float32(neuron.unit)
    return stimuli[0] * (1 + strengths[0] * link) >= stimuli[1] * (1 + strengths[1] * link)


def _flatten(band: np.ndarray) -> np.ndarray:
    flat = _aligned(band.size + len(band), np.float32)
    rows = flat.reshape(len(band), -1)
    rows[:, :-1], rows[:, -1] = band, _DEAD
    return flat


def _whole_lines(size: int) -> int:
    return size + -size % _CACHE_LINE_BYTES


def _aligned(size: int, dtype: type) -> np.ndarray:
    """An empty array in which no vector straddles two cache lines, which is slow."""
    spare: np.ndarray = np.empty(size + _CACHE_LINE_BYTES, dtype)
    return spare[-spare.ctypes.data % _CACHE_LINE_BYTES // spare.itemsize :][:size]


@fast_kernel
def _run(
    extent: tuple[int, int, int, int],
    constants: np.ndarray,
    weights: np.ndarray | None,
    is_fed_by_links: bool | None,
    stimuli: np.ndarray,
    strengths: np.ndarray | None,
    second_channel: tuple[np.ndarray, np.ndarray] | None,
    activities: np.ndarray | None,
    thresholds: np.ndarray,
    pulses: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray | None,
    times: np.ndarray | None,
    first_links: np.ndarray | None,
) -> None:
    """Each model is compiled apart, without the branches on what it passes as None.

    `links` has room for one tile. Indices are unsigned, or the check for negative ones would prevent vectorising.
    """
    first_step, steps, width, reach = extent
    unit, decay, jump, memory, unit_strength = constants
    one, zero = np.float32(1), np.float32(0)
    if weights is not None:
        side, corner = weights[0], weights[1]
    # A tile takes all its steps while it is in the cache, drawing back at each to where its neighbours are known.
    for front in range(0, stimuli.size + steps * reach, links.size):
        for done in range(steps):
            start, stop = max(front - done * reach, 0), min(front - done * reach + links.size, stimuli.size)
            if start >= stop:
                continue
            step, size = first_step + done, np.uintp(stop - start)
            new = np.uintp(step % 2 * (pulses.size // 2) + reach + start)
            old = (1 - step % 2) * (pulses.size // 2) + reach + start
            above, level, below = np.uintp(old - width - 1), np.uintp(old - 1), np.uintp(old + width - 1)
            for left in range(size):
                middle, right = left + np.uintp(1), left + np.uintp(2)
                sides = pulses[above + middle] + pulses[below + middle] + pulses[level + left] + pulses[level + right]
                corners = pulses[above + left] + pulses[above + right] + pulses[below + left] + pulses[below + right]
                if weights is None:
                    links[left] = 2 * sides + corners
                else:
                    links[left] = np.uint16(side * np.uint8(sides)) + np.uint16(corner * np.uint8(corners))
            for j in range(size):
                i = np.uintp(start) + j
                link = unit * np.float32(links[j])
                activity = stimuli[i] if is_fed_by_links is None else stimuli[i] + link
                activity *= one + (unit_strength * np.float32(links[j]) if strengths is None else strengths[i] * link)
                if second_channel is not None:
                    activity = max(activity, second_channel[0][i] * (one + second_channel[1][i] * link))
                if activities is not None:
                    activity += memory * activities[i]
                    activities[i] = activity
                threshold = thresholds[i]
                pulse = activity >= threshold
                thresholds[i] = decay * threshold + (jump if pulse else zero)
                pulses[new + j] = pulse
            # Records are kept in a loop of their own, which takes up to four times as many neurons at once.
            for j in range(size):
                i = np.uintp(start) + j
                if counts is not None:
                    counts[i] += pulses[new + j]
                if times is not None:
                    time = times[i]
                    is_first = (pulses[new + j] != 0) & (time == SILENT)
                    times[i] = np.uint8(step) if is_first else time
                    if first_links is not None:
                        link_units, recorded = links[j], first_links[i]
                        first_links[i] = link_units if is_first else recorded
