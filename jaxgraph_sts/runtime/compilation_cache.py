"""The folder in which JAX keeps compiled programs between processes."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
from jax._src.compilation_cache import compress_executable, decompress_executable
from jax.experimental.compilation_cache import compilation_cache

from jaxgraph_sts.io.storage import cache_folder

MOST_BYTES = 500_000_000
# From Python 3.14 on, JAX compresses with zstd under the keys that it gives zlib's entries, and cannot read those.
_FOLDER = "compiled" if sys.version_info < (3, 14) else "compiled-zstd"
_FORMAT_BY_FIRST_BYTE = {b"\x78": "zlib", b"\x28": "zstd"}
_LEAST_SECONDS = "jax_persistent_cache_min_compile_time_secs"
_JAX_DEFAULT_SECONDS = 1.0


@cache
def keep_compilations() -> None:
    """Turns on JAX's cache of compiled programs, unless the user has chosen a folder for it."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with suppress(OSError):  # It only saves time, and may be read-only or in another process's hands.
            prune(cache_folder() / _FOLDER)
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / _FOLDER))
        if _LEAST_SECONDS.upper() not in os.environ and jax.config.values[_LEAST_SECONDS] == _JAX_DEFAULT_SECONDS:
            jax.config.update(_LEAST_SECONDS, 0.3)
        compilation_cache.reset_cache()


def prune(folder: Path, most_bytes: int = MOST_BYTES) -> None:
    """Removes the least recently used entries past the cap, and damaged ones, which JAX would never write again.

    Only what has changed since the last call is read.
    """
    if not folder.exists():
        return
    readable = _FORMAT_BY_FIRST_BYTE.get(compress_executable(b"")[:1])
    stamp = folder / f"checked-{readable}"
    checked = stamp.stat().st_ctime_ns if stamp.exists() else 0
    stamp.touch()
    entries = {path: path.stat() for path in folder.glob("*-cache")}
    for path, status in sorted(entries.items(), key=lambda entry: -max(entry[1].st_atime, entry[1].st_mtime)):
        most_bytes -= status.st_size
        if most_bytes < 0 or (status.st_ctime_ns >= checked and _is_damaged(path.read_bytes(), readable)):
            path.unlink(missing_ok=True)


def _is_damaged(entry: bytes, readable: str | None) -> bool:
    """An entry in another format than the `readable` one belongs to an environment with other libraries."""
    if _FORMAT_BY_FIRST_BYTE.get(entry[:1], readable) != readable:
        return False
    try:
        return not decompress_executable(entry)
    except Exception:  # JAX compresses with whichever library it finds, and each has its own errors.
        return True
