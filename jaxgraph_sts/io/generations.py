"""A folder that is saved over in one step: its description names the subfolder that is current."""

import re
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.locks import contents, folder_lock
from jaxgraph_sts.io.storage import checksums, read_description, sync, sync_tree, verify_checksums, write_json

Content = TypeVar("Content")
_NAME = re.compile("generation-[0-9a-f]{12}")
# Each generation starts with this empty file, so that what a kill leaves can be told from a user's own folder.
_MARK = ".jaxgraph-sts"


def current_generation(description: Path, version: int) -> Path | None:
    """The current subfolder, or None for a new or empty folder. Any other folder is refused."""
    folder = description.parent
    if description.exists():
        return folder / Path(str(read_description(description, version).get("generation"))).name
    if folder.is_file() or not all(map(_is_ours, contents(folder))):
        raise InputError(f"{folder} holds other files: save to a new or empty folder")
    return None


def write_generation(
    description: Path, version: int, fields: dict[str, Any], fill: Callable[[Path], None], guard: Callable[[Path], None]
) -> str:
    """Has `fill` write a new subfolder, makes it the current one, and returns its name.

    First `guard` is given the subfolder that would be replaced, if there is one, and may raise to keep it.
    """
    folder = description.parent
    current_generation(description, version)  # A user's own folder must not even get a lock file.
    with folder_lock(folder):
        if current := current_generation(description, version):
            guard(current)
        previous = current if current and _NAME.fullmatch(current.name) and current.is_dir() else None
        (new := folder / f"generation-{uuid.uuid4().hex[:12]}").mkdir(0o700 if previous else 0o777)
        try:
            (new / _MARK).touch()
            fill(new)
            sums = checksums(new, (path for path in new.rglob("*.*") if path.name != _MARK))
            sync_tree(new)
            sync(folder)
            if previous:
                _copy_modes(previous, new)
            write_json(description, {"format_version": version, **fields, "generation": new.name, "crc32": sums})
        except BaseException:
            if current_generation(description, version) != new:
                shutil.rmtree(new, ignore_errors=True)
            raise
        for old in contents(folder):
            if old != new and (old == previous or _is_ours(old)):
                shutil.rmtree(old, ignore_errors=True)
    return new.name


def read_generation(description: Path, version: int, read: Callable[[Path, dict[str, Any]], Content]) -> Content:
    """What `read` makes of the current subfolder and the description. It starts again if another process saves."""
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


def _copy_modes(previous: Path, new: Path) -> None:
    for path in (*new.rglob("*"), new):
        if (before := previous / path.relative_to(new)).exists():
            shutil.copymode(before, path)


def _is_ours(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name)) and path.is_dir() and ((path / _MARK).exists() or not any(path.iterdir()))
