"""NumPy answers small calls and JAX large ones. Both give the same scores, and no call waits for the compiler."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

from jaxgraph_sts import Matcher
from jaxgraph_sts.nn import jax_backend, numpy_backend
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.nn.functional import dense
from jaxgraph_sts.runtime import hardware, runner
from jaxgraph_sts.runtime.batching import gather_rows
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.syntax.parser import BUNDLED, Parser
from jaxgraph_sts.text.tokenizer import split_words

ORDINARY = (Path(__file__).parent / "fixtures" / "0.2.0" / "pairs.tsv").read_text(encoding="utf-8").splitlines()
SHORT = [pair for pair in (line.split("\t") for line in ORDINARY) if max(len(split_words(x)) for x in pair) <= 12]


@pytest.mark.parametrize(("has_bfloat16", "tolerance"), [(False, 1e-4), (True, 0.03)], ids=["float32", "bfloat16"])
def test_jax_agrees_with_numpy_within_the_documented_rounding(fast, monkeypatch, compilations, has_bfloat16, tolerance):
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: has_bfloat16)
    (jitted := Matcher.from_pretrained()).warmup(max_words=12)
    assert jitted.precision == ("bfloat16" if has_bfloat16 else "float32")
    compilations.clear()
    for task in jitted.tasks:
        found, expected = jitted.predict(SHORT, task=task), fast.predict(SHORT, task=task)
        assert found.dtype == expected.dtype == np.float32
        assert tolerance / 1000 < np.abs(found - expected).max() < tolerance
        assert np.mean((found >= 0.5) != (expected >= 0.5)) <= 0.002
        assert_allclose([jitted.predict([x], task=task)[0] for x in SHORT[:9]], expected[:9], atol=tolerance)
    assert not compilations


def test_bad_settings_are_named(fast):
    with pytest.raises(ValueError, match="auto, float32, bfloat16"):
        Matcher.from_pretrained(precision="int8")
    with pytest.raises(ValueError, match="max_words"):
        fast.warmup(max_words=0)


def test_both_give_the_same_trees():
    sentences = [split_words(a) for a, _ in SHORT[:200]]
    assert Parser.load(BUNDLED, always_jit=True).parse_words(sentences) == Parser.load(BUNDLED).parse_words(sentences)


def test_both_have_the_same_further_operations():
    added = vars(jax_backend.OPERATIONS).keys() - vars(jax_backend.jnp).keys()
    assert added - {"random"} <= vars(numpy_backend.OPERATIONS).keys()


def test_small_calls_import_neither_jax_nor_scipy(tmp_path):
    code = """
import sys
from jaxgraph_sts import Index, Matcher, deduplicate, parse
from jaxgraph_sts.cli.main import main
matcher, texts = Matcher.from_pretrained(), ["The dog chased a cat.", "A cat chased the dog. " * 30, "Is it open?"]
for task in matcher.tasks:
    matcher.predict([texts[:2]] * 40, task=task), matcher.explain(*texts[::2], task=task).to_html()
matcher.encode(texts), matcher.rank(texts[0], texts), deduplicate(texts), parse(texts), matcher.precision
(index := Index()).add(texts)
index.save(sys.argv[1] + "/index")
assert Index.load(sys.argv[1] + "/index").lookup("is it open").id == 2
assert main(["compare", "a dog", "a cat"]) == main(["dedupe", sys.argv[1] + "/rows.csv"]) == 0
assert not {"jax", "scipy", "flax", "jraph"} & sys.modules.keys()
"""
    (tmp_path / "rows.csv").write_text("text\nIs it open?\nis it open\n")
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def kinds_of_array(layer, rows):
    """Runs a layer on rows of eight words, checks the result, and tells which back ends saw it."""
    seen, words = set(), np.ones((8 * rows, 2), np.float32)

    def batch_of(batch):
        seen.add("jax" if batch.shape[0] > len(batch.members) > 0 else "numpy")
        return gather_rows(words, 8 * batch.members, np.full(len(batch.members), 8), batch.shape)

    found = [x[: len(members)] for members, x in layer.map(dense, np.full(rows, 8), batch_of)]
    assert_allclose(np.concatenate(found), np.full((rows, 8, 3), 2))
    return seen


@pytest.fixture
def layer():
    return runner.Runner(Params(None, {"kernel": np.ones((2, 3), np.float32)}), "float32")


def test_a_large_job_goes_on_in_numpy_while_it_compiles_and_then_changes_over(layer, monkeypatch):
    monkeypatch.setattr(runner, "LARGE_CALL", 1000)
    monkeypatch.setattr(runner, "COMPILED_AFTER", 2000)
    may_finish, real = threading.Event(), Compiled.result
    monkeypatch.setattr(Compiled, "result", lambda *given: may_finish.wait(60) and real(*given))
    assert [kinds_of_array(layer, 70) for _ in range(9)] == [{"numpy"}] * 9 and layer._compiling is None
    assert [kinds_of_array(layer, 166) for _ in range(3)] == [{"numpy"}] * 3 and not layer._compiling.done()
    may_finish.set()
    layer._compiling.result()
    assert (kinds_of_array(layer, 70), kinds_of_array(layer, 3)) == ({"jax"}, {"numpy"})


def test_with_an_accelerator_a_large_call_is_jitted_at_once(layer, monkeypatch):
    monkeypatch.setattr(runner, "LARGE_CALL", 1000)
    monkeypatch.setattr(runner, "on_cpu", lambda: False)
    assert kinds_of_array(layer, 70) == {"numpy"} and "jax" in kinds_of_array(layer, 166)


def test_the_users_blas_threads_are_restored(fast):
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fast.predict, [SHORT[:size] for size in (300, 5, 200, 1)]))
    assert threadpool_info() == before
