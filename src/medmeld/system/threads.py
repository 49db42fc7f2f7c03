"""Sharing work that releases the GIL between the cores."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from medmeld.system.control_groups import core_limits
from medmeld.system.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("limit", default=None)

# glibc returns freed blocks to the kernel, which must zero them again, until it has seen a larger one freed. Freeing
# one just under its limit of 32 MB, which costs nothing untouched, lets the work on each slice reuse the last one's.
bytes(31 * 2**20)


@cache
def _cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min([visible, *core_limits()]))


def thread_count() -> int:
    """How many threads the work at hand may use."""
    return _limit.get() or _cores()


@contextmanager
def thread_limit(count: int) -> Iterator[None]:
    """Use at most `count` threads in this block, as one of several workers should."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@contextmanager
def alongside(work: Callable[[], object]) -> Iterator[None]:
    """Do `work` on half of the threads while the block runs, to fill the cores that it leaves idle."""
    if thread_count() < 2:
        work()
        yield
        return
    with ThreadPoolExecutor(1, initializer=_limit.set, initargs=(thread_count() // 2,)) as pool:
        outcome = pool.submit(work)
        yield
        outcome.result()


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], label: str = "") -> list[Result]:
    """`function` of every item, in order. A `label` reports progress. Nested calls stay on their thread."""
    workers = min(thread_count(), len(items))
    if workers < 2:
        return [function(item) for item in track(items, label, len(items))]
    pool = ThreadPoolExecutor(workers, initializer=_limit.set, initargs=(1,))
    try:
        return list(track(pool.map(function, items), label, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
