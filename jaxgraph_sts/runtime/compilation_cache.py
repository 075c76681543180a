"""The folder in which JAX keeps compiled programs between processes."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
from jax._src.compilation_cache import decompress_executable
from jax.experimental.compilation_cache import compilation_cache

from jaxgraph_sts.io.storage import cache_folder

MOST_BYTES = 500_000_000
_STAMP = "checked"


@cache
def keep_compilations() -> None:
    """Turns on JAX's cache of compiled programs, unless the user has chosen a folder for it."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with suppress(OSError):  # It only saves time, and may be read-only or in another process's hands.
            prune(cache_folder() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
        compilation_cache.reset_cache()


def prune(folder: Path, most_bytes: int = MOST_BYTES) -> None:
    """Removes the least recently used entries past the cap, and damaged ones, which JAX would never write again.

    Only what has changed since the last call is read.
    """
    if not folder.exists():
        return
    stamp = folder / _STAMP
    checked = stamp.stat().st_ctime_ns if stamp.exists() else 0
    stamp.touch()
    entries = {path: path.stat() for path in folder.glob("*-cache")}
    for path, status in sorted(entries.items(), key=lambda entry: -max(entry[1].st_atime, entry[1].st_mtime)):
        most_bytes -= status.st_size
        if most_bytes < 0 or (status.st_ctime_ns >= checked and not _is_whole(path.read_bytes())):
            path.unlink(missing_ok=True)


def _is_whole(entry: bytes) -> bool:
    try:
        return bool(decompress_executable(entry))
    except Exception:  # JAX compresses with whichever library it finds, and each has its own errors.
        return False
