"""Versioned descriptions, whole-or-nothing writes, and the user's cache folder."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError


def cache_folder() -> Path:
    if chosen := os.environ.get("JAXGRAPH_STS_CACHE"):
        return Path(chosen)
    import platformdirs

    return Path(platformdirs.user_cache_dir("jaxgraph_sts"))


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` in one step once the block ends without error."""
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None
    if version > newest_version:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest_version}: upgrade jaxgraph-sts"
        )
    return description


def checksums(folder: Path, files: Iterable[Path]) -> dict[str, int]:
    """The CRC-32 of each file, by its path from `folder`. The files are flushed to the disk."""
    return {path.relative_to(folder).as_posix(): _checksum(path, flush=True) for path in sorted(files)}


def verify_checksums(folder: Path, expected: Mapping[str, int]) -> None:
    """Refuses a folder whose files no longer have the sums that `checksums` gave."""
    for name, value in expected.items():
        if not (folder / name).is_file() or _checksum(folder / name) != value:
            raise InputError(f"{folder / name} is missing or damaged")


def _checksum(path: Path, *, flush: bool = False) -> int:
    total = 0
    with path.open("r+b" if flush else "rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
        if flush:
            os.fsync(file.fileno())
    return total
