import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tools.benchmark.stages import stage_rows
from tools.benchmark.transformer_peers import MINILM, TorchBert, tuned
from tools.benchmark.workloads import numbered, workload

PAIRS = [("A dog barks at the postman.", "Dogs bark."), ("Hello", "Dogs bark.")]


def test_copies_of_the_pairs_share_no_text():
    rows = numbered(PAIRS[:1], 0, 3) + numbered(PAIRS[:1], 3, 2)
    assert rows[0] == PAIRS[0] and len({text for pair in rows for text in pair}) == 10
    copied = workload("sample", None, 100)
    assert (len(copied.pairs), len(copied.labels)) == (100, 60)
    assert_allclose(copied.accuracy(np.array(copied.labels * 2)), 100)


def test_a_peers_scores_do_not_depend_on_its_sorting_or_padding(tiny_bert):
    peer = TorchBert(str(tiny_bert))
    assert_allclose(peer.predict(PAIRS), [peer.encode([a])[0] @ peer.encode([b])[0] for a, b in PAIRS], atol=1e-5)


def test_a_peer_without_weights_is_timed_with_random_ones(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    peer = tuned(MINILM, ("float32",), PAIRS)
    assert not peer.trained and peer.encode(["a"]).shape == (1, 384) and len(peer.model.encoder.layer) == 6


def test_the_stages_account_for_padding_and_products(fast):
    rows = {name: rest for name, *rest in stage_rows(fast, PAIRS[:1] * 2, 1e9)}
    # Seven and three words, each in a row of eight.
    assert rows["parser"][1] == rows["graphs and matcher"][1] == "38%"


def test_the_command_writes_its_table_json_and_plot(tmp_path):
    options = "--pairs 3 --rounds 1 --parts throughput --models fast --peers".split()
    command = [sys.executable, "-m", "tools.benchmark", "--out", tmp_path, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True)
    figures = json.loads((tmp_path / "results.json").read_text())["throughput"]["fast"]["sample"]
    assert f"| {figures['pairs_per_second']:,.0f} |" in done.stdout and -100 <= figures["accuracy"] <= 100
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
