import io
import os
import subprocess
import sys
import time
import zlib
from functools import partial

import numpy as np
import pytest
from flax import nnx
from jax._src import compilation_cache
from jax._src.compilation_cache import compress_executable
from jaxtyping import TypeCheckError

from jaxgraph_sts import progress
from jaxgraph_sts.nn.functional import weighted_mean
from jaxgraph_sts.runtime import compiled
from jaxgraph_sts.runtime.compilation_cache import prune


def test_threads_that_start_together_make_one_program(monkeypatch):
    made, applied = [], compiled._program

    def slowly(*architecture):
        made.append(architecture)
        time.sleep(0.1)
        return applied(*architecture)

    monkeypatch.setattr(compiled, "_program", slowly)
    layer = compiled.Compiled(nnx.Linear(2, 3, rngs=nnx.Rngs(0)), "float32")
    results = list(layer.map(lambda module, batch: module(batch), [np.ones((2, 2), "f")] * 4))
    assert (len(made), np.shape(results)) == (1, (4, 2, 3))


def test_a_truncated_cache_entry_is_written_again(tmp_path):
    code = """
import jax, numpy
from jaxgraph_sts.runtime.compilation_cache import keep_compilations
keep_compilations()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(jax.numpy.cumsum)(numpy.ones(3))
"""
    environment = os.environ | {"JAXGRAPH_STS_CACHE": str(tmp_path)}
    run = partial(subprocess.run, [sys.executable, "-W", "error::UserWarning", "-c", code], env=environment, check=True)
    run()
    (entry,) = tmp_path.glob("compiled*/*-cache")
    prune(entry.parent)
    entry.write_bytes(entry.read_bytes()[:100])
    run()
    assert entry.stat().st_size > 100


def test_the_cache_keeps_the_most_recently_used_entries_under_its_cap(tmp_path):
    entry = compress_executable(b"a program")
    for name, used in (("old", 1), ("new", 3), ("middle", 2)):
        (tmp_path / f"{name}-cache").write_bytes(entry)
        os.utime(tmp_path / f"{name}-cache", (used, 0))
    prune(tmp_path, 2 * len(entry))
    assert {path.name for path in tmp_path.glob("*-cache")} == {"new-cache", "middle-cache"}


@pytest.mark.parametrize(
    ("variable", "configured", "expected"), [(None, None, 0.3), ("1", None, 1), ("5", None, 5), (None, 0, 0)]
)
def test_the_users_least_compile_time_is_kept(tmp_path, variable, configured, expected):
    name = "jax_persistent_cache_min_compile_time_secs"
    code = f"""
import jax
from jaxgraph_sts.runtime.compilation_cache import keep_compilations
if {configured is not None}:
    jax.config.update("{name}", {configured})
keep_compilations()
print(jax.config.{name})
"""
    environment = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    environment |= {"JAXGRAPH_STS_CACHE": str(tmp_path)} | ({name.upper(): variable} if variable else {})
    assert float(subprocess.check_output([sys.executable, "-c", code], env=environment)) == expected


@pytest.mark.parametrize("order", [("zstd", "zlib"), ("zlib", "zstd")])
def test_environments_that_compress_differently_remove_only_their_own_damaged_entries(tmp_path, monkeypatch, order):
    zstandard = pytest.importorskip("zstandard")
    monkeypatch.setattr(compilation_cache, "zstd", None, raising=False)
    entries = {"zlib": zlib.compress(b"a program"), "zstd": zstandard.compress(b"a program")}
    for name, entry in entries.items():
        (tmp_path / f"{name}-cache").write_bytes(entry)
        (tmp_path / f"cut-{name}-cache").write_bytes(entry[:-3])
    (tmp_path / "empty-cache").touch()
    time.sleep(0.05)  # File times are coarse, and the entries must be older than the first check.
    for name, damaged_left in zip(order, ({f"cut-{order[1]}-cache"}, set()), strict=True):
        monkeypatch.setattr(compilation_cache, "zstandard", zstandard if name == "zstd" else None)
        prune(tmp_path)
        assert {path.name for path in tmp_path.glob("*-cache")} == {"zlib-cache", "zstd-cache"} | damaged_left


def test_a_terminal_shows_that_something_is_compiling(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0.001)
    monkeypatch.setattr(sys, "stderr", terminal := type("Terminal", (io.StringIO,), {"isatty": lambda _: True})())
    layer, shown = compiled.Compiled(nnx.Linear(2, 3, rngs=nnx.Rngs(0)), "float32"), []

    def slow_to_trace(module, batch):
        time.sleep(0.2)
        return module(batch)

    for _ in range(2):
        list(layer.map(slow_to_trace, [np.ones((2, 2), "f")]))
        shown.append(terminal.getvalue())
    assert "compiling" in shown[0] == shown[1]


def test_the_tests_check_the_shape_annotations():
    with pytest.raises(TypeCheckError, match="weights"):
        weighted_mean(np.ones((2, 3, 4), "f"), np.ones((2, 1), "f"))
