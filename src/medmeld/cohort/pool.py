"""Worker processes that each do one thing at a time, so that a death is known to belong to that one thing.

The workers of pebble and loky outlive a parent that is killed, and cannot start inside Dask's daemonic workers.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psutil

from medmeld.core.errors import MedmeldError

Result = TypeVar("Result")

WORKER_BYTES = 400_000_000  # An interpreter with every library loaded takes this much.
_IDLE_SECONDS = 10  # After this, a worker's memory is worth more than the second that a new one takes to start.
_WATCH_SECONDS = 0.05  # In this time a worker can gain about 0.1 GB.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


class PoolClosed(Exception):
    """The pool was closed before the call was answered."""


class _WorkerDied(Exception):
    """A worker ended, or ran out of memory, in the middle of a call."""


class MemoryBudget:
    """Bytes that threads take in turn. Whoever needs more than there is gets all of it."""

    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._first_in_line = threading.Lock()  # Small needs must not overtake a large one for ever.
        self._returned = threading.Condition()

    @contextmanager
    def reserve(self, need: int) -> Iterator[None]:
        need = min(need, self.total)
        with self._first_in_line, self._returned:
            self._returned.wait_for(lambda: self._free >= need)
            self._free -= need
        try:
            yield
        finally:
            with self._returned:
                self._free += need
                self._returned.notify()


class WorkerPool:
    """Workers that start when needed, share a memory budget, and end when idle. Any thread may call."""

    def __init__(self, threads: int, memory: int, seconds: float = math.inf, most_bytes: float = math.inf) -> None:
        """`memory` is shared out by estimates. A call is ended after `seconds`, or when all hold over `most_bytes`."""
        self._threads, self._budget = threads, MemoryBudget(memory)
        self._seconds, self._most_bytes = seconds, most_bytes
        self._lock = threading.Lock()
        self._workers: set[subprocess.Popen[bytes]] = set()
        self._idle: dict[subprocess.Popen[bytes], threading.Timer] = {}
        self._is_closed = False

    def call(self, function: Callable[[], Result], memory: int = 0) -> Result:
        """`function()` in a worker, once `memory` bytes are free.

        A death may be a neighbour's doing, so the call is then made again with nothing beside it.
        """
        with suppress(_WorkerDied), self._budget.reserve(WORKER_BYTES + memory):
            return self._ask(function)
        with self._budget.reserve(self._budget.total):
            for worker in list(self._idle):
                self._stop_worker(worker)
            try:
                return self._ask(function)
            except _WorkerDied as death:
                raise MedmeldError(
                    f"Its worker {death}, also when it ran alone. Check the scans with medmeld info, "
                    "or give it more memory."
                ) from None

    def close(self) -> None:
        """End every worker now."""
        with self._lock:
            self._is_closed = True
            workers = list(self._workers)
        for worker in workers:
            worker.kill()
            worker.wait()
            self._stop_worker(worker)

    def _ask(self, function: Callable[[], Any]) -> Any:
        worker = self._start_worker()
        assert worker.stdin and worker.stdout
        try:
            with self._watching(worker) as breaches:
                worker.stdin.write(pickle.dumps(function))
                worker.stdin.flush()
                result, error = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._end(worker)
            if self._is_closed:
                raise PoolClosed from None
            if breaches:
                raise breaches[0] from None
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise _WorkerDied(f"died ({cause})") from None
        if isinstance(error, MemoryError):
            self._end(worker)
            raise _WorkerDied("ran out of memory")
        with self._lock:
            timer = self._idle[worker] = threading.Timer(_IDLE_SECONDS, self._stop_worker, [worker])
            timer.daemon = True
            timer.start()
        if error:
            raise error
        return result

    @contextmanager
    def _watching(self, worker: "subprocess.Popen[bytes]") -> Iterator[list[Exception]]:
        """Kill the worker if it breaks a limit during the block, and give the reason."""
        breaches: list[Exception] = []
        is_over, deadline = threading.Event(), time.monotonic() + self._seconds

        def watch() -> None:
            while not (breaches or is_over.wait(_WATCH_SECONDS)):
                if time.monotonic() > deadline:
                    minutes = self._seconds / 60
                    breaches.append(MedmeldError(f"It took over {minutes:g} minutes. Check it, or raise --timeout."))
                elif self._most_bytes < math.inf and self._bytes_held() > self._most_bytes:
                    breaches.append(_WorkerDied(f"went over its memory limit of {self._most_bytes / 1e9:.2g} GB"))
            if breaches:
                worker.kill()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield breaches
        finally:
            is_over.set()
            watcher.join()

    def _bytes_held(self) -> int:
        total = 0
        for worker in list(self._workers):
            with suppress(psutil.Error):  # It has just ended.
                total += psutil.Process(worker.pid).memory_info().rss
        return total

    def _start_worker(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._is_closed:
                raise PoolClosed
            if self._idle:
                worker, timer = self._idle.popitem()
                timer.cancel()
                return worker
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "medmeld.cohort.worker", str(self._threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(self._threads)),
                start_new_session=True,  # Ctrl-C is for the parent, which then ends its workers.
            )
            self._workers.add(worker)
            return worker

    def _stop_worker(self, worker: "subprocess.Popen[bytes]") -> None:
        """End a worker unless it has been given work in the meantime."""
        with self._lock:
            timer = self._idle.pop(worker, None)
        if timer:
            timer.cancel()
            self._end(worker)

    def _end(self, worker: "subprocess.Popen[bytes]") -> int:
        with suppress(BrokenPipeError), worker:
            worker.kill()
        with self._lock:
            self._workers.discard(worker)
        return worker.wait()
