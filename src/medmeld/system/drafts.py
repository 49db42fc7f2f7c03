"""Hidden folders for outputs that are being written. They hold patients' scans, so none may outlive its run."""

import errno
import os
import secrets
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX, _LOCK, _HELD = ".medmeld-", "lock", "held"
_NAME_BYTES = 6
# Where files cannot be locked, only its age shows that a folder was abandoned.
_ABANDONED_SECONDS = 24 * 3600
# Looking through a large folder before each of many small outputs would take longer than writing them.
_SWEEP_SECONDS = 1.0
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# On NFS a process is granted a lock that it already holds, so it must know its own folders.
_own: set[Path] = set()
_swept: dict[Path, float] = {}


class _Ended(BaseException):
    """A signal asked the process to end."""


def new_folder(parent: Path, prefix: str = "") -> Path:
    """Not `mkdtemp`: on Windows, what is moved out of its folders stays closed to other users."""
    folder = parent / (prefix + secrets.token_hex(_NAME_BYTES))
    folder.mkdir()
    return folder


def try_lock(path: Path) -> "BaseFileLock | None":
    """A lock that ends with the process; `None` if the file system has no locks.

    Raises:
        TimeoutError: If another holds it.
    """
    from filelock import FileLock

    lock = FileLock(path, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except NotImplementedError:
        return None
    except OSError as error:
        if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL):
            return None
        raise
    return lock


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`. It is removed when the block or the process ends, or after a kill by the next run."""
    _sweep(parent)
    with _ending_after_cleanup(), ExitStack() as cleanup:
        stage = new_folder(parent, _PREFIX)
        _own.add(stage)
        cleanup.callback(_own.discard, stage)
        cleanup.callback(shutil.rmtree, stage, ignore_errors=True)
        if lock := try_lock(stage / _LOCK):
            cleanup.callback(lock.release)
            (stage / _HELD).touch()
        yield new_folder(stage)


def _sweep(parent: Path) -> None:
    if time.monotonic() - _swept.get(parent, -_SWEEP_SECONDS) < _SWEEP_SECONDS:
        return
    _swept[parent] = time.monotonic()
    for stage in set(parent.glob(_PREFIX + "[0-9a-f]" * 2 * _NAME_BYTES)) - _own:
        with suppress(OSError):  # It is in use, or another user's.
            if _is_abandoned(stage):
                shutil.rmtree(stage)


def _is_abandoned(stage: Path) -> bool:
    if (stage / _HELD).exists() and (lock := try_lock(stage / _LOCK)):
        lock.release()
        return True
    return time.time() - stage.stat().st_mtime > _ABANDONED_SECONDS


@contextmanager
def _ending_after_cleanup() -> Iterator[None]:
    """Where a signal would end the process on the spot, it now does so once the block has been left."""

    def leave(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise _Ended

    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, leave)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            os.kill(os.getpid(), received[0])
