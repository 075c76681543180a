"""Versioned descriptions, whole-or-nothing writes that survive a power cut, and the user's cache folder."""

import errno
import json
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from jaxgraph_sts.errors import InputError

PARTIAL = ".partial-"
"""How the name of an unfinished file or folder starts."""
_OWNER_ONLY = 0o600
# How a file system says that it has no fsync. Any other error means that the data may not be on the disk.
_NO_FSYNC = {errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM}


def cache_folder() -> Path:
    """The folder for compiled programs, features and downloads."""
    if chosen := os.environ.get("JAXGRAPH_STS_CACHE"):
        return Path(chosen)
    import platformdirs

    return Path(platformdirs.user_cache_dir("jaxgraph_sts"))


def sync(path: Path) -> None:
    """Flushes a file's content, or a folder's list of names, to the disk, where the system can."""
    try:
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    except PermissionError:
        if path.is_dir():  # Windows opens no folder, and other systems none that may only be written to.
            return
        raise
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There, fsync stops at the drive's own cache.
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _NO_FSYNC:
            raise
    finally:
        os.close(descriptor)


def sync_tree(path: Path) -> None:
    """Flushes a file, or a folder with all that is in it."""
    for each in (*path.rglob("*"), path):
        sync(each)


def make_folder(folder: Path) -> None:
    """Makes a folder and its parents, if they are missing, and flushes their names."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync(path.parent)


def publish(draft: Path, path: Path) -> None:
    """Renames a finished file or folder, so that a power cut leaves it whole or absent, and once this returns whole."""
    sync_tree(draft)
    draft.replace(path)
    sync(path.parent)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` in one step once the block ends without error.

    It is then on the disk. A file that it replaces passes its permissions on.
    """
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name[-100:]}")
    try:
        if replaces := path.exists():
            partial.touch(_OWNER_ONLY)
        yield partial
        sync(partial)  # Before it gets permissions that may forbid opening it.
        if replaces:
            shutil.copymode(path, partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """As `atomic_write`, with an open file. On Linux it has no name until it is whole, so a kill leaves nothing."""
    try:
        nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, _OWNER_ONLY if path.exists() else 0o666)
    except (AttributeError, OSError):  # Other systems, and some file systems, have no such files.
        with atomic_write(path) as partial, partial.open("wb") as file:
            yield file
        return
    with os.fdopen(nameless, "wb") as file:
        yield file
        file.flush()
        with atomic_write(path) as partial:
            partial.unlink(missing_ok=True)
            # Python follows the link only when it is given a descriptor, which an absolute path then ignores.
            os.link(f"/proc/self/fd/{nameless}", partial, src_dir_fd=nameless)


def absolute_if_local(name: str) -> str:
    """The absolute path of a file or folder that exists. Any other name, such as a hub model's, stays as it is."""
    return str(Path(name).absolute()) if name and os.path.lexists(name) else name


def check_writable(folder: Path) -> None:
    """Refuses a folder that could not be made or written to, so that no long job ends in that error."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_description(path: Path, newest_version: int) -> dict[str, Any]:
    """Reads a JSON file that carries a `format_version`, and refuses one from a later release."""
    try:
        description: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = int(description.pop("format_version"))
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged, or another kind of file: it is no JSON with a format_version") from None
    if version > newest_version:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest_version}: upgrade jaxgraph-sts"
        )
    return description


def checksums(folder: Path, files: Iterable[Path]) -> dict[str, int]:
    """The CRC-32 of each file, by its path from `folder`."""
    return {path.relative_to(folder).as_posix(): _checksum(path) for path in sorted(files)}


def verify_checksums(folder: Path, expected: Mapping[str, int]) -> None:
    """Refuses a folder whose files no longer have the sums that `checksums` gave."""
    for name, value in expected.items():
        if not (folder / name).is_file() or _checksum(folder / name) != value:
            raise InputError(f"{folder / name} is missing or damaged")


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total
