"""Where cases run: on this machine, or on the workers of a Dask cluster."""

import math
import uuid
import warnings
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

import psutil

from medmeld.cohort.case import BatchError, CaseResult
from medmeld.cohort.pool import WORKER_BYTES, WorkerPool
from medmeld.cohort.task import Task, attempt
from medmeld.system.control_groups import memory_limits
from medmeld.system.threads import thread_count

_CONNECT_SECONDS = 10

# On a Dask worker: the workers of each batch that it is serving.
_workers_by_batch: dict[str, WorkerPool] = {}


def run_here(
    tasks: Sequence[Task], workers: int | None, threads: int | None, memory: int | None, seconds: float
) -> Generator[CaseResult, None, None]:
    """The results, as they come. Unless told otherwise, the workers share out all the cores."""
    memory = memory or _memory_at_hand()
    count = max(1, min(workers or thread_count() // (threads or 1), len(tasks), memory // WORKER_BYTES))
    processes = WorkerPool(threads or (1 if workers else thread_count() // count), memory, seconds)
    pool = ThreadPoolExecutor(count)
    try:
        for future in as_completed([pool.submit(attempt, processes, task) for task in tasks]):
            yield future.result()
    finally:
        processes.close()
        pool.shutdown(cancel_futures=True)


def run_on_cluster(
    tasks: Sequence[Task], address: str, threads: int | None, memory: int | None, seconds: float
) -> Generator[CaseResult, None, None]:
    """The results, as they come. Each thread of a Dask worker takes one case at a time."""
    try:
        import distributed
    except ImportError:
        raise BatchError('--scheduler needs Dask. In the medmeld checkout, run: pip install ".[cluster]"') from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BatchError(f"No Dask scheduler answers at {address}. Give its address as tcp://HOST:PORT.") from error
    batch = uuid.uuid4().hex

    def submit(task: Task) -> Any:
        return client.submit(_attempt_on_worker, batch, task, threads or 1, memory, seconds, pure=False)

    def collect(future: Any) -> CaseResult | None:
        try:
            return future.result()
        except distributed.KilledWorker:
            return None
        except (OSError, distributed.CancelledError) as error:
            raise BatchError(f"The Dask scheduler at {address} was lost. Run the batch again to go on.") from error
        finally:
            future.release()  # Dask would otherwise run it again if its worker were lost.

    with client:
        try:
            if not client.nthreads():
                warnings.warn("The cluster has no workers yet. The batch waits for them.", stacklevel=1)
            futures, suspects = {submit(task): task for task in tasks}, []
            for future in distributed.as_completed(list(futures), loop=client.loop):
                if outcome := collect(future):
                    yield outcome
                else:
                    suspects.append(futures[future])
            # Dask gives up on every task that was on several dying workers, so each gets a last turn alone.
            for task in suspects:
                cause = "Its Dask worker died again and again, also when it ran alone. Give the workers more memory."
                yield collect(submit(task)) or CaseResult(task.case, error=cause)
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.run(_dismiss, batch, on_error="ignore")


def _attempt_on_worker(batch: str, task: Task, threads: int, memory: int | None, seconds: float) -> CaseResult:
    from distributed import get_worker

    # Dask holds only its own process to the limit, and a job's scheduler would kill the whole worker.
    limit = get_worker().memory_manager.memory_limit or math.inf
    memory = int(min(memory or _memory_at_hand(), limit))
    return attempt(_workers_by_batch.setdefault(batch, WorkerPool(threads, memory, seconds, limit)), task)


def _dismiss(batch: str) -> None:
    if processes := _workers_by_batch.pop(batch, None):
        processes.close()


def _memory_at_hand() -> int:
    """Free bytes, or fewer if a container or a cluster job sets a limit."""
    return min([psutil.virtual_memory().available, *memory_limits()])
