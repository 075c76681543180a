"""Matchers and indexes in other processes, and models from the hub."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import huggingface_hub.constants
import jax
import numpy as np
import pyarrow as pa
import pytest

from jaxgraph_sts import Index, Matcher, parse
from jaxgraph_sts.features.encoder import model_folder, open_encoder
from jaxgraph_sts.features.spec import ENCODERS, MINILM, REVISIONS, EncoderSpec
from jaxgraph_sts.search import neighbours
from tests.test_released_formats import FIXTURES
from tests.test_storage import TINY

PAIRS = [("The dog chased a cat.", "A cat chased the dog."), ("The shop is open.", "The shop is closed.")]


@pytest.fixture(scope="module")
def index():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "LARGEST_CELL", 1)
        (index := Index(Matcher.from_pretrained(TINY))).add([a for a, _ in PAIRS], payloads=[{"a": 1}, None])
    return index


def test_a_spawned_worker_gives_the_same_answers(index):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        scores = pool.apply_async(index.matcher.predict, [PAIRS]).get(200)
        hit = pool.apply_async(index.lookup, [PAIRS[0][0]]).get(200)
    np.testing.assert_allclose(scores, index.matcher.predict(PAIRS), atol=1e-2)
    assert hit == index.lookup(PAIRS[0][0])


def test_a_copy_is_whole_and_apart_and_a_bundled_model_travels_by_name(index, fast):
    copy = pickle.loads(pickle.dumps(index))
    assert copy.search("A dog.") == index.search("A dog.")
    assert copy.add(["More."]) == [2] and len(index) == 2
    assert len(sent := pickle.dumps(fast)) < 500 and pickle.loads(sent).search_threshold == fast.search_threshold
    strict = Matcher(replace(index.matcher.bundle, calibration=replace(fast.bundle.calibration, threshold=0.9)))
    assert pickle.loads(pickle.dumps(strict)).threshold == 0.9


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_answers_though_jax_has_started(index, fast):
    jax.block_until_ready(jax.numpy.ones(3) + 1)
    calls = [(index.lookup, PAIRS[0][0]), (parse, ["A dog."]), (fast.predict, PAIRS), (fast.predict, PAIRS * 300)]
    expected = [function(argument) for function, argument in calls]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for (function, argument), result in zip(calls, expected, strict=True):
            np.testing.assert_equal(pool.apply_async(function, [argument]).get(60), result)
        with pytest.raises(RuntimeError, match="spawn"):
            pool.apply_async(Matcher.from_pretrained, [FIXTURES / "matcher"]).get(60)


def test_a_forked_child_exits_cleanly_though_its_parent_had_compiled_and_has_workers():
    code = """
import os, signal, sys
from jaxgraph_sts import Matcher
matcher, pairs = Matcher.from_pretrained(sys.argv[1]), [(f"a dog {n}", "a cat") for n in range(2000)]
matcher.warmup(max_words=8)
list(matcher.engine.workers.map(lambda *_: 0, range(4)))
import onnxruntime
expected = matcher.predict(pairs)
if not os.fork():
    signal.alarm(60)
    matcher.warmup()
    sys.exit(7 if abs(matcher.predict(pairs) - expected).max() < 1e-3 else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    environment = os.environ | {"JAXGRAPH_STS_WORKERS": "1"}
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", code, TINY], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (7, b"")


def test_arrow_containers_are_taken(index):
    matcher, (a, b) = index.matcher, map(list, zip(*PAIRS, strict=True))
    for pairs in (pa.array(PAIRS), pa.table({"a": a, "b": b}), zip(pa.array(a), pa.chunked_array([b]), strict=True)):
        np.testing.assert_array_equal(matcher.predict(pairs), matcher.predict(PAIRS))
    np.testing.assert_array_equal(matcher.encode(pa.array(a)), matcher.encode(a))
    assert Index(matcher).add(pa.array(a), ids=pa.array([5, 3])) == [5, 3]
    with pytest.raises(ValueError, match=r"texts\[1\] is None"):
        matcher.encode(pa.array(["a", None]))


def test_a_named_model_is_pinned_and_a_cached_one_needs_no_call(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda _, revision, **more: asked.append(revision) or "new"
    )
    assert (model_folder(MINILM).name, asked) == ("new", [REVISIONS[MINILM]])
    cached = tmp_path / f"models--{MINILM.replace('/', '--')}" / "snapshots" / REVISIONS[MINILM]
    shutil.copytree(FIXTURES / "bert", cached)
    assert (model_folder(MINILM), len(asked)) == (cached, 1)
    assert {spec.model for spec in ENCODERS.values() if spec.kind == "bert"} <= set(REVISIONS)


def test_a_model_with_a_relative_encoder_opens_from_anywhere_once_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    assert open_encoder(EncoderSpec("bert")).spec.model == str(FIXTURES / "bert")
    Matcher.from_pretrained("rgcn").save_pretrained(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    assert Matcher.from_pretrained("model").bundle.encoder.spec.model == str(FIXTURES / "vectors.txt")
