import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxgraph_sts.io.storage import cache_folder
from tests.test_devices import loopback
from tools.benchmark.__main__ import ACCELERATOR_PARTS
from tools.benchmark.stages import stage_rows
from tools.benchmark.throughput import INT8
from tools.benchmark.transformer_peers import MINILM, TorchBert, tuned
from tools.benchmark.workloads import Workload, numbered, workload

PAIRS = [("A dog barks at the postman.", "Dogs bark."), ("Hello", "Dogs bark.")]


def test_copies_of_the_pairs_share_no_text():
    rows = numbered(PAIRS[:1], 0, 3) + numbered(PAIRS[:1], 3, 2)
    assert rows[0] == PAIRS[0] and len({text for pair in rows for text in pair}) == 10
    copied = workload("sample", None, 1000)
    assert (len(set(copied.pairs)), len(copied.labels)) == (1000, 60)
    assert_allclose(copied.accuracy(np.array(copied.labels * 2)), 100)


def test_a_peers_scores_do_not_depend_on_its_sorting_or_padding(tiny_bert):
    peer = TorchBert(str(tiny_bert))
    assert_allclose(peer.predict(PAIRS), [peer.encode([a])[0] @ peer.encode([b])[0] for a, b in PAIRS], atol=1e-5)


def test_a_peer_without_weights_is_timed_with_random_ones(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    peer = tuned(MINILM, ("float32",), PAIRS)
    assert not peer.trained and peer.encode(["a"]).shape == (1, 384) and len(peer.model.encoder.layer) == 6


def test_the_stages_account_for_padding(fast):
    rows = {name: rest for name, *rest in stage_rows(fast, PAIRS[:1] * 2, "duplicate")}
    # Seven and three words, each in a row of seven.
    assert [rows[name][1] for name in ("text encoder", "parser", "check")] == ["29%"] * 3


def test_a_gpus_parts_run_offline_with_few_packages(tmp_path):
    """The hub is a local port that nothing listens on, and its cache is empty."""
    absent = "platformdirs nltk gensim tensorboardX peewee pooch openpyxl spacy optuna".split()
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({absent}))\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "JAXGRAPH_"))}
    environment |= {"PYTHONPATH": str(tmp_path), "HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://{loopback()}"}
    environment["JAX_COMPILATION_CACHE_DIR"] = str(cache_folder() / "compiled")  # It spares most of the compiling.
    environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.3"
    options = "--pairs 3 --rounds 1 --variants mean --batch-size 2 --models fast --parts".split()
    # Only the throughput's systems get processes of their own here, since each has to import and trace anew.
    code = """
from concurrent.futures import ThreadPoolExecutor
from tools.benchmark import __main__, timing
timing.worker_process = lambda checkout: ThreadPoolExecutor(1)
raise SystemExit(__main__.main())"""
    command = [sys.executable, "-c", code, "--out", tmp_path, *options, *ACCELERATOR_PARTS, "--peers", INT8]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    figures = (systems := results["throughput"]["written"]["systems"])["fast"]
    assert [*systems] == ["fast", "fast, no warmup"] and f"{INT8} is left out" in done.stderr
    assert f"| {figures['pairs_per_second']:,.0f} |" in done.stdout
    assert figures["pairs"] == 3 and results["padding"]["all, %"] > 90  # Three pairs in a GPU's shapes.
    assert set(results) == {"machine", *ACCELERATOR_PARTS} and results["parity"]["one by one, largest gap"] < 1e-4
    assert any(tmp_path.glob("trace/**/*.pb"))


def test_accuracy_is_that_of_the_labelled_pairs_alone():
    pairs = [("a", "b")] * 6
    graded, binary = (Workload("", "", pairs, labels) for labels in ([1, 2, 3, 4], [0, 1, 0, 1]))
    scores = np.array([0.1, 0.2, 0.4, 0.3, 9, -9])
    assert (graded.metric, graded.accuracy(scores)) == ("Spearman", pytest.approx(80))
    assert (binary.metric, binary.accuracy(scores)) == ("AUC", 50)
    assert binary.accuracy(np.array([0.1, 0.3, 0.2, 0.4])) == 100


def test_what_a_baselines_process_imports_needs_no_module_of_this_checkout():
    code = "import sys; sys.modules['jaxgraph_sts'] = None; from tools.benchmark import cold, throughput"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1], check=True)
