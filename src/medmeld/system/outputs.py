"""Writing results so that nothing is lost and nothing is left half-written."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from medmeld.core.errors import MedmeldError
from medmeld.system.drafts import draft_folder

# A few renames take far less, so whoever holds a turn for this long was killed in it.
_LONGEST_TURN_SECONDS = 10


def beside(path: Path, ending: str) -> Path:
    """The name of `path` with `ending` in place of its format's suffix: `.json` beside `a.nii.gz` is `a.json`."""
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return path.parent / (stem + ending)


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or may not be written."""
    with _explained(path):
        target = path.resolve()
        # Resolving each of a series' files takes several times as long as asking whether it is the same file.
        holds = (lambda source: source.resolve().is_relative_to(target)) if target.is_dir() else target.samefile
        for source in filter(os.path.exists, inputs) if target.exists() else ():
            if holds(source):
                raise MedmeldError(f"{path} would replace the input {source}. Choose another output.")
        if path.exists() and not (overwrite or _is_empty_folder(path)):
            raise _taken(path)
        folder = next((parent for parent in target.parents if parent.exists()), target)
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise MedmeldError(f"Cannot write {path}: {folder} is not a writable folder. Choose another output.")


@contextmanager
def staged(path: Path, *, overwrite: bool | None = None) -> Iterator[Path]:
    """Give a draft path of the same name, for a file or a folder, that becomes `path` if the block succeeds."""
    with staged_together([path], overwrite=overwrite) as drafts:
        yield drafts[path]


@contextmanager
def staged_together(
    paths: Iterable[Path], *, overwrite: bool | None = None, obsolete: Iterable[Path] = ()
) -> Iterator[dict[Path, Path]]:
    """Drafts for several outputs. They appear all or none, and the first appears last.

    Args:
        paths: The outputs.
        overwrite: Whether they may replace what is there by then, even if another run wrote it meanwhile.
            By default, they may if any exists now.
        obsolete: What an earlier result has that this one lacks. It goes as the outputs appear.
    """
    paths, obsolete = list(paths), list(obsolete)
    if not paths:
        yield {}
        return
    with _explained(paths[0]), ExitStack() as cleanup:
        drafts = {path: cleanup.enter_context(_draft_of(path)) for path in (*paths, *obsolete)}
        overwrite = any(path.exists() for path in paths) if overwrite is None else overwrite
        yield {path: drafts[path] for path in paths}
        if overwrite and len(drafts) == 1 and drafts[paths[0]].is_file():
            drafts[paths[0]].replace(paths[0].resolve())
            return
        with _turn_in(paths[0].resolve().parent) if overwrite else nullcontext(), ExitStack() as undo:
            # The earlier result steps aside whole, so that no part of it is ever seen beside the new one.
            for path, draft in drafts.items():
                if (overwrite and path.exists()) or _is_empty_folder(path):
                    target = path.resolve()
                    undo.callback(target.replace(draft.with_name(draft.name + ".old")).replace, target)
            for path in reversed(paths):
                _move_to_free(drafts[path], path)
                undo.callback(path.resolve().replace, drafts[path])
            undo.pop_all()


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    with ExitStack() as cleanup:
        with _explained(path):
            target = path.resolve()
            for parent in reversed(target.parents):
                if not parent.exists():
                    parent.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, parent)
            folder = cleanup.enter_context(draft_folder(target.parent))
        yield folder / target.name


def _move_to_free(draft: Path, path: Path) -> None:
    """Rename a draft, unless the name is taken. Neither a new link nor a renamed folder can replace a result."""
    target = path.resolve()
    with _explained(path):
        try:
            target.hardlink_to(draft)
        except OSError:  # It is taken, the draft is a folder, or the file system has no links.
            if target.exists():
                raise _taken(path) from None
            draft.rename(target)
        else:
            draft.unlink()


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """Keep other runs from replacing results in a folder at the same moment."""
    turn, deadline = folder / ".medmeld.turn", time.monotonic() + _LONGEST_TURN_SECONDS
    while True:
        try:
            turn.mkdir(exist_ok=time.monotonic() > deadline)
            break
        except FileExistsError:
            time.sleep(0.01)
    try:
        yield
    finally:
        _remove_if_empty(turn)


def _taken(path: Path) -> MedmeldError:
    return MedmeldError(
        f"{path} already exists. Choose another name, or replace it with --overwrite (in Python, overwrite=True)."
    )


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not path.suffix and not any(path.iterdir())


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MedmeldError(
            f"Cannot write {path}: {error.strerror or error}. Check the space there, or choose another output."
        ) from error
