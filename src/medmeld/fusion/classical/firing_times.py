"""The first firing times of Ganasala and Kumar's network, found without stepping every neuron.

Only first firings matter, and all silent neurons share one threshold. So:

1. A neuron's natural firing time, with no links, follows from its stimulus alone.
2. While the threshold is high, few neurons fire, and only their neighbours can be captured: made to fire early.
3. Once it is below the weakest link, any pulse captures every silent neighbour. Firing then spreads a pixel a step,
   and when it arrives is a chessboard distance transform. It cannot cross the neurons that fired in stage 2, which
   are refractory, so it is stepped until it has passed them.

This leaves out second firings. Where one could have mattered, or where many neurons fire early, as in noise,
the whole network is stepped instead until it has passed them. Arrays here are padded by one pixel.
"""

import cv2
import numpy as np

from medmeld.fusion.classical.activity import NEIGHBOURHOOD, directional_gradients, directional_gradients_at, pad
from medmeld.fusion.classical.pcnn import SILENT, STEP_LIMIT, Neuron, Pcnn
from medmeld.system.compiled import kernel

# Links of 0.1465 and 0.1035, and the other constants, are the paper's.
GANASALA_KUMAR = Neuron(1465, 1035, 1e-4, decay=0.75, jump=20, first_threshold=0.75, is_fed_by_links=True)

_SIDE, _CORNER, _UNIT = GANASALA_KUMAR.side, GANASALA_KUMAR.corner, np.float32(GANASALA_KUMAR.unit)
_JUMP = GANASALA_KUMAR.jump
_SILENT_THRESHOLDS = np.cumprod(np.array([1, *[GANASALA_KUMAR.decay] * STEP_LIMIT], np.float32))
_SPREADING_STEP = int((_SILENT_THRESHOLDS[1:] > _UNIT * _CORNER).sum())  # From here on, any pulse captures.
_CROWDED_SHARE = 0.16  # If more of the neurons fire before that step, stepping them all is quicker.
_STEPS_BETWEEN_CHECKS = 3  # A few steps too many cost less than a check after each.


def ganasala_kumar_times(band: np.ndarray, stimulus: np.ndarray, gain: float) -> np.ndarray:
    """The step at which each neuron first fires.

    Args:
        band: Its directional gradients are the linking strength.
        stimulus: Its magnitude, times `gain`, is the stimulus. It may be the band itself.
        gain: The stimulus's scale.
    """
    padded = pad(band)
    stimuli = (padded if stimulus is band else pad(stimulus)).ravel()
    natural = _natural_times(stimuli, np.float32(gain), padded.shape[1])
    early, step = _early_neurons(natural.ravel()), _SPREADING_STEP
    if early.size < _CROWDED_SHARE * natural.size:
        times = natural.copy()
        network = times.ravel(), stimuli, np.float32(gain), padded.ravel(), padded.shape[1]
        step, is_certain = _pass_refractory(_capture_neighbours(early, *network), *network)
        if is_certain:
            return _spread(times, step)
    return _spread(natural, _step_whole_network(natural[1:-1, 1:-1], np.abs(stimulus) * gain, band, step))


def _step_whole_network(times: np.ndarray, stimulus: np.ndarray, band: np.ndarray, steps: int) -> int:
    """Run for `steps`, and on until no refractory neuron has a silent neighbour. Corrects `times`; returns the step."""
    network = Pcnn(GANASALA_KUMAR, stimulus, directional_gradients(band))
    record = network.new_record(SILENT)
    stepped = network.unflatten(record)
    while network.steps < STEP_LIMIT:
        network.run(min(max(steps, network.steps) + _STEPS_BETWEEN_CHECKS, STEP_LIMIT) - network.steps, times=record)
        if not ((stepped == SILENT) & (cv2.erode(stepped, NEIGHBOURHOOD) < network.steps)).any():
            break
    np.minimum(times, stepped, out=times)
    return network.steps


@kernel
def _natural_times(stimuli: np.ndarray, gain: np.float32, width: int) -> np.ndarray:
    """When each neuron would fire with no links, found by bisecting the steps. The padding never counts as silent."""
    times = np.empty(stimuli.size, np.uint8)
    for i in range(times.size):
        stimulus, threshold, time = abs(stimuli[i]) * gain, np.float32(1), np.float32(1)
        for steps in (32, 16, 8, 4, 2, 1):
            later = threshold * _SILENT_THRESHOLDS[steps]
            threshold = later if stimulus < later else threshold
            time += np.float32(steps if stimulus < later else 0)
        times[i] = np.int32(min(time, np.float32(SILENT)))
    times[:width] = times[-width:] = times[::width] = times[width - 1 :: width] = 0
    return times.reshape(-1, width)


@kernel
def _early_neurons(times: np.ndarray) -> np.ndarray:
    """Those that fire before the spreading step. They are few, so eight at a time are ruled out first."""
    is_early = np.zeros((times.size + 7) // 8 * 8, np.uint8)
    for i in range(times.size):
        is_early[i] = np.uint8(times[i] - 1) < _SPREADING_STEP - 1
    groups, early = is_early.view(np.uint64), np.empty(is_early.size + 1, np.uint32)
    count = np.uintp(0)
    for group in range(groups.size):
        if groups[group]:
            for offset in range(8):
                early[count] = 8 * group + offset
                count += np.uintp(is_early[8 * group + offset])
    return early[:count]


@kernel
def _capture_neighbours(
    early: np.ndarray, times: np.ndarray, stimuli: np.ndarray, gain: np.float32, band: np.ndarray, width: int
) -> np.ndarray:
    """Make `times` final up to the spreading step. Returns the neurons that are refractory by then."""
    fired, linked = np.empty(times.size, np.uint32), np.empty(times.size, np.uint32)
    links = np.zeros(times.size, np.uint16)
    begin = end = np.uintp(0)
    for step in range(1, _SPREADING_STEP + 1):
        # Lists grow by writing first and counting after, as a branch here would be mispredicted half the time.
        count = np.uintp(0)
        for pulse in fired[begin:end]:
            for dy in (-1, 0, 1):
                for dx in (-1, 0, 1):
                    if dy or dx:
                        i = np.uintp(pulse + dy * width + dx)
                        linked[count] = i
                        count += np.uintp((links[i] == 0) & (times[i] > step))
                        links[i] += _CORNER if dy and dx else _SIDE
        begin = end
        for i in early:
            fired[end] = i
            end += np.uintp(times[i] == step)
        for i in linked[:count]:
            activity = _internal_activity(abs(stimuli[i]) * gain, links[i], directional_gradients_at(band, i, width))
            links[i] = 0
            fires = np.uintp(activity >= _SILENT_THRESHOLDS[step])
            times[i] -= fires * np.uintp(times[i] - step)
            fired[end] = i
            end += fires
    return fired[:begin]


@kernel
def _internal_activity(stimulus: np.float32, link_units: np.uint16, strength: np.float32) -> np.float32:
    link = _UNIT * np.float32(link_units)
    return (stimulus + link) * (np.float32(1) + strength * link)


@kernel
def _pass_refractory(
    refractory: np.ndarray, times: np.ndarray, stimuli: np.ndarray, gain: np.float32, band: np.ndarray, width: int
) -> tuple[int, bool]:
    """Spread the firing a step at a time, until no refractory neuron has a silent neighbour.

    Returns the last step taken, and whether it is certain that none of them fired again in time to matter.
    """
    captured = np.empty(times.size - 2 * width - 2, np.uint8)
    above, level, below, inner = times, times[width:], times[2 * width :], times[width + 1 :]
    for step in range(_SPREADING_STEP, STEP_LIMIT):
        waiting = 0
        for i in refractory:
            last = 0
            for dy in (-1, 0, 1):
                for dx in (-1, 0, 1):
                    last = max(last, times[np.uintp(i + dy * width + dx)])
            refractory[waiting] = i
            waiting += last > step
            in_time = min(last, step + 1) - 2
            if in_time > times[i] and _might_fire_again(i, in_time, times, abs(stimuli[i]) * gain, band, width):
                return step, False
        if not waiting:
            return step, True
        refractory = refractory[:waiting]
        now = np.uint8(step)
        for i in range(captured.size):
            is_linked = (level[i] == now) | (level[i + 2] == now)
            for dx in (0, 1, 2):
                is_linked |= (above[i + dx] == now) | (below[i + dx] == now)
            captured[i] = np.uint8(step + 1) if is_linked else np.uint8(SILENT)
        for i in range(captured.size):
            inner[i] = min(inner[i], captured[i])
    return STEP_LIMIT, True


@kernel
def _might_fire_again(
    i: np.uint32, step: int, times: np.ndarray, stimulus: np.float32, band: np.ndarray, width: int
) -> bool:
    """Whether a refractory neuron would fire by `step` if all its neighbours that have ever fired did so together."""
    links = 0
    for dy in (-1, 0, 1):
        for dx in (-1, 0, 1):
            if dy or dx:
                links += (times[np.uintp(i + dy * width + dx)] < step) * (_CORNER if dy and dx else _SIDE)
    activity = _internal_activity(stimulus, np.uint16(links), directional_gradients_at(band, i, width))
    return activity >= _JUMP * _SILENT_THRESHOLDS[step - times[i] - 1]


@kernel
def _spread(times: np.ndarray, step: int) -> np.ndarray:
    """The unpadded times, once firing has spread freely from `step` to the end.

    Every shortest path can be walked as moves down, then moves up, straight or diagonal, and at most one move
    sideways. Spare rows below give room for the turn.
    """
    rows, columns = times.shape[0] - 2, times.shape[1] - 2
    arrival = np.full((rows + STEP_LIMIT // 2, columns + 2), SILENT, np.uint8)
    for y in range(rows):
        for x in range(columns):
            arrival[y, x + 1] = max(times[y + 1, x + 1], np.uint8(step))
    last = len(arrival) - 1
    for move in range(2 * last):
        source, target = np.uintp(last - abs(last - move)), np.uintp(last - abs(last - move - 1))
        for x in range(columns):
            nearest = min(arrival[source, x], arrival[source, x + 1], arrival[source, x + 2])
            arrival[target, x + 1] = min(arrival[target, x + 1], np.uint8(nearest + 1))
    spread = np.empty((rows, columns), np.uint8)
    for y in range(rows):
        for x in range(columns):
            sideways = np.uint8(min(arrival[y, x], arrival[y, x + 2]) + 1)
            spread[y, x] = min(times[y + 1, x + 1], arrival[y, x + 1], sideways)
    return spread
