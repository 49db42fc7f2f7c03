"""A batch's output folder, and the receipts that say which files in it are the batch's own.

Workers write only drafts. The one process that holds the folder moves them into place, after writing their receipt,
so a kill at any moment leaves no file that the next run would not know for its own.
"""

import errno
import hashlib
import json
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from medmeld.cohort.case import Receipt
from medmeld.core.errors import MedmeldError
from medmeld.system.drafts import new_folder, try_lock
from medmeld.system.outputs import check_output

FORMAT_VERSION = 1


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests_under(draft: Path) -> dict[str, str]:
    return {
        path.relative_to(draft).as_posix(): file_digest(path) for path in sorted(draft.rglob("*")) if path.is_file()
    }


@dataclass(frozen=True)
class OutputFolder:
    """Results are filed under a name: a case's, or the summary's."""

    path: Path
    overwrite: bool = False

    @property
    def drafts(self) -> Path:
        return self._state / "drafts"

    @property
    def _state(self) -> Path:
        return self.path / ".medmeld"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other batches out, and clear away drafts before and after."""
        check_output(self._state / "lock", overwrite=True)
        try:
            (self._state / "receipts").mkdir(parents=True, exist_ok=True)
            with ExitStack() as cleanup:
                self._lock(cleanup)
                shutil.rmtree(self.drafts, ignore_errors=True)
                self.drafts.mkdir(exist_ok=True)
                cleanup.callback(shutil.rmtree, self.drafts, ignore_errors=True)
                yield
        except OSError as error:
            remedy = "Free some space or choose another." if error.errno == errno.ENOSPC else "Choose another."
            raise MedmeldError(f"Cannot write to {self.path}: {error}. {remedy}") from error

    def _lock(self, cleanup: ExitStack) -> None:
        busy, sign = f"Another batch is writing to {self.path}. Wait for it, or choose another.", self._state / "busy"
        try:
            if lock := try_lock(self._state / "lock"):
                cleanup.callback(lock.release)
                return
            sign.mkdir()
            cleanup.callback(sign.rmdir)
        except TimeoutError:
            raise MedmeldError(busy) from None
        except FileExistsError:
            raise MedmeldError(f"{busy} This file system has no locks, so if it was killed, remove {sign}.") from None

    def new_draft(self) -> Path:
        """An empty folder, to be filled as the output folder should be."""
        return new_folder(self.drafts)

    def receipt(self, name: str) -> Receipt:
        """What was last written under a name. A damaged receipt vouches for nothing."""
        try:
            stored = json.loads(self._receipt_path(name).read_bytes())
            if stored.pop("format_version") > FORMAT_VERSION:
                raise MedmeldError(f"{self.path} was written by a newer medmeld. Upgrade, or choose another folder.")
            receipt = Receipt(**stored)
            is_inside = not any(Path(file).anchor or ".." in Path(file).parts for file in receipt.files)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return Receipt()
        return receipt if is_inside else Receipt()

    def is_intact(self, file: str, digest: str) -> bool:
        return (self.path / file).is_file() and file_digest(self.path / file) == digest

    def check_free(self, name: str, files: Iterable[str]) -> None:
        """Refuse to write where there is something that no batch wrote."""
        own = self.receipt(name).files
        for file in files:
            if file not in own:
                check_output(self.path / file, overwrite=self.overwrite)

    def publish(self, name: str, draft: Path, receipt: Receipt) -> None:
        """Put a draft's files in place of those last written under its name."""
        self.check_free(name, receipt.files)
        self.remove(name)
        self._set_aside(receipt.files)  # Only --overwrite lets any come this far.
        pending = draft / ".receipt"
        pending.write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(receipt)}), encoding="utf-8")
        pending.replace(self._receipt_path(name))
        for file in receipt.files:
            (self.path / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft / file, self.path / file)
        shutil.rmtree(draft)

    def remove(self, name: str) -> None:
        """Delete what was written under a name, but keep, out of the way, whatever has changed since."""
        for file, digest in self.receipt(name).files.items():
            if self.is_intact(file, digest):
                (self.path / file).unlink()
        self.withdraw(name)

    def withdraw(self, name: str) -> None:
        """Move out of the way what was written under a name, so that nobody takes it for current."""
        files = self.receipt(name).files
        self._set_aside(files)
        self._receipt_path(name).unlink(missing_ok=True)
        for folder in sorted({parent for file in files for parent in Path(file).parents[:-1]}, reverse=True):
            with suppress(OSError):  # A folder that is not empty stays.
                (self.path / folder).rmdir()

    def _set_aside(self, files: Iterable[str]) -> None:
        shelf = self._state / "set-aside"
        present = [file for file in files if (self.path / file).exists()]
        for file in present:
            target = next(path for number in count(1) if not (path := shelf / f"{file}.old{number}").exists())
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.path / file, target)
        if present:
            more = f" and {len(present) - 1} more" if present[1:] else ""
            warnings.warn(f"Moved {present[0]}{more}, outdated or changed, to {shelf}.", stacklevel=1)

    def _receipt_path(self, name: str) -> Path:
        return self._state / "receipts" / f"{name}.json"
