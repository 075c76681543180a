"""The locks that keep two processes from writing to one folder, and that show whether a draft is still in use."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.storage import PARTIAL, check_writable, make_folder

LOCK = ".lock"
_DRAFT = "model"
_held: set[tuple[int, Path]] = set()


def contents(folder: Path) -> list[Path]:
    """What a folder holds, beside its lock and unfinished writes. A missing folder holds nothing."""
    return [x for x in folder.iterdir() if x.name != LOCK and not x.name.startswith(PARTIAL)] if folder.exists() else []


@contextmanager
def folder_lock(folder: Path, *, if_busy: str | None = None) -> Iterator[None]:
    """Makes the folder and holds it. A thread may take it again, and a failed first use leaves nothing behind.

    It waits for another holder or, with `if_busy`, raises that message.
    """
    if (holder := (threading.get_ident(), folder.resolve())) in _held:
        yield
        return
    check_writable(folder)
    is_new = not folder.exists()
    lock = None
    while lock is None:
        try:
            with suppress(FileNotFoundError):  # The holder before has failed, and removed the folder.
                make_folder(folder)
                lock = FileLock(folder / LOCK).acquire(timeout=0 if if_busy else -1)
        except Timeout:
            raise InputError(if_busy) from None
    with lock:
        _held.add(holder)
        try:
            yield
        finally:
            _held.discard(holder)
            with suppress(OSError):  # While it is still held, so that no other process has begun to use it.
                if not contents(folder):
                    (folder / LOCK).unlink(missing_ok=True)
                    folder.rmdir() if is_new else None


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden, empty folder within `parent`, which is removed afterwards. So are those that a killed process left."""
    for left in parent.glob(f"{PARTIAL}*/{_DRAFT}"):
        with suppress(OSError), FileLock(left.with_name(LOCK), timeout=0):
            shutil.rmtree(left.parent)
    with TemporaryDirectory(dir=parent, prefix=PARTIAL) as scratch, FileLock(Path(scratch, LOCK)):
        (draft := Path(scratch, _DRAFT)).mkdir()
        yield draft
