"""It imports no JAX, so that its child process starts quickly."""

import os
from multiprocessing import get_context
from pathlib import Path

from jaxgraph_sts.text.lexemes import load_tokenizer
from jaxgraph_sts.text.word_table import WordTable
from jaxgraph_sts.text.workers import VARIABLE, Workers

KEPT = []


def use_workers():
    os.environ[VARIABLE] = "2"
    tokenizer = load_tokenizer(Path(__file__).parents[1] / "jaxgraph_sts" / "assets" / "fast" / "tokenizer.json")
    KEPT.append(workers := Workers(WordTable(tokenizer, tokenizer), lambda: True))
    assert [len(rows) for rows in workers.map(WordTable.rows, [["a"], ["a", "dog"]] * 2)] == [1, 2, 1, 2]
    assert workers.started


def test_a_child_process_that_has_used_workers_can_end():
    (child := get_context("spawn").Process(target=use_workers)).start()
    child.join(45)
    child.kill()
    assert child.exitcode == 0
