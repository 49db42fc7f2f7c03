"""A worker process: it answers pickled calls on its standard input, and ends the moment that its parent does."""

import os
import pickle
import queue
import sys
import threading
from typing import Any, BinaryIO

from medmeld.cohort.case import BatchError
from medmeld.core.errors import MedmeldError
from medmeld.system.threads import thread_limit


def serve(threads: int) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not be taken for a reply.
    # On Windows, loading NumPy waits for any read of the standard input to end, so the calls come by another handle.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls), daemon=True).start()
    with thread_limit(threads):
        while True:
            replies.write(pickle.dumps(_answer(calls.get())))
            replies.flush()


def _listen(requests: BinaryIO, calls: "queue.SimpleQueue[Any]") -> None:
    try:
        while True:
            calls.put(pickle.load(requests))
    finally:
        os._exit(1)


def _answer(call: Any) -> tuple[Any, Exception | None]:
    try:
        return call(), None
    except BatchError as error:
        return None, error
    except MedmeldError as error:
        return None, MedmeldError(str(error))  # Not every subclass survives pickling.
    except MemoryError:
        return None, MemoryError()
    except Exception as error:
        return None, MedmeldError(f"Unexpected {type(error).__name__}: {error}. Try medmeld fuse on this case alone.")


if __name__ == "__main__":
    serve(int(sys.argv[1]))
