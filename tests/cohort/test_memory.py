import threading
from concurrent.futures import ThreadPoolExecutor

from medmeld.cohort.pool import MemoryBudget


def test_what_fits_runs_together_and_the_rest_waits():
    budget, together, entered = MemoryBudget(10), threading.Barrier(2, timeout=60), threading.Event()

    def take(need, then):
        with budget.reserve(need):
            then()

    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(take, 5, together.wait) for _ in range(2)]:
            future.result()
        with budget.reserve(1):
            pool.submit(take, 99, entered.set)
            assert not entered.wait(0.2)
        assert entered.wait(60)
