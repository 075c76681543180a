"""The lock that keeps two processes from writing to one folder."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.storage import PARTIAL, check_writable, make_folder

LOCK = ".lock"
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
