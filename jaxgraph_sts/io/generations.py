"""A folder that is saved over in one step: its description names the subfolder that is current."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.storage import checksums, read_description, verify_checksums, write_json

Content = TypeVar("Content")
_PREFIX = "generation-"


def check_destination(description: Path, version: int) -> None:
    folder, ours = description.parent, (_PREFIX, ".lock", ".partial-")
    if description.exists():
        read_description(description, version)
    elif folder.exists() and (folder.is_file() or any(not path.name.startswith(ours) for path in folder.iterdir())):
        raise InputError(f"{folder} holds other files: save to a new or empty folder")


def folder_lock(folder: Path) -> BaseFileLock:
    """Other writers wait for this lock, which one thread may take again."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.resolve() / ".lock", is_singleton=True)


def write_generation(description: Path, version: int, fields: dict[str, Any], fill: Callable[[Path], None]) -> None:
    check_destination(description, version)
    folder = description.parent
    with folder_lock(folder):
        (new := folder / f"{_PREFIX}{uuid.uuid4().hex[:12]}").mkdir()
        try:
            fill(new)
            sums = checksums(new, new.rglob("*.*"))
        except BaseException:
            shutil.rmtree(new, ignore_errors=True)
            raise
        write_json(description, {"format_version": version, **fields, "generation": new.name, "crc32": sums})
        for old in set(folder.glob(f"{_PREFIX}*")) - {new}:
            shutil.rmtree(old, ignore_errors=True)


def read_generation(description: Path, version: int, read: Callable[[Path, dict[str, Any]], Content]) -> Content:
    """Starts again if another process saves meanwhile."""
    while True:
        stored = read_description(description, version)
        try:
            current = description.parent / Path(stored["generation"]).name
            verify_checksums(current, stored["crc32"])
            return read(current, stored)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{description} is damaged: {error!r}") from None
        except (InputError, OSError):
            if read_description(description, version) == stored:
                raise
