"""One reader for each publisher's format. A reader yields None for a row that the publisher left unusable."""

import json
from collections.abc import Iterator
from pathlib import Path

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.datasets.rows import read_headerless_rows, read_rows
from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.io.labels import label_value
from jaxgraph_sts.tasks import DUPLICATE, NLI, ONE_TO_FIVE, ZERO_TO_FIVE, Task

PairRows = Iterator[Pair | None]


def read_sick(path: Path) -> PairRows:
    """SICK's pairs, each with its relatedness score and its entailment class."""
    for line, (a, b, score, judgment) in read_rows(
        path, ("sentence_A", "sentence_B", "relatedness_score", "entailment_judgment")
    ):
        where = _where(path, line)
        yield _pair(a, b, _label(score, ONE_TO_FIVE, where), where, _class(judgment, NLI, where))


def read_sample(path: Path, split: str) -> PairRows:
    """The pairs of one split of the bundled sample."""
    for line, (part, a, b, score, judgment) in read_rows(
        path, ("split", "sentence_a", "sentence_b", "score", "entailment")
    ):
        if part == split:
            where = _where(path, line)
            yield _pair(a, b, _label(score, ONE_TO_FIVE, where), where, _class(judgment, NLI, where))


def read_stsb(path: Path, origin: str | None = None) -> PairRows:
    """STS Benchmark's pairs: all of them, or those that came from the corpus `origin`."""
    for line, (_, corpus, _, _, score, a, b) in read_headerless_rows(path, (7, 9)):
        if origin is None or corpus.lower() == origin.lower():
            where = _where(path, line)
            yield _pair(a, b, _label(score, ZERO_TO_FIVE, where), where)


def read_snli(path: Path) -> PairRows:
    """SNLI's pairs, with their Penn trees where the file has them."""
    for line, text in read_lines(path):
        if not text.strip():
            continue
        where = _where(path, line)
        try:
            row = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: not JSON ({getattr(error, 'msg', 'nested too deeply')})") from None
        label, a, b = (_text_field(row, key, where) for key in ("gold_label", "sentence1", "sentence2"))
        if label == "-":  # The annotators did not agree.
            yield None
            continue
        trees = [
            _text_field(row, key, where) if row.get(key) else None for key in ("sentence1_parse", "sentence2_parse")
        ]
        entailment = _class(label, NLI, where)
        yield _pair(a, b, entailment, where, entailment, *trees)


def read_quora(path: Path) -> PairRows:
    """The pairs of Quora's own file, which has a header."""
    for line, (a, b, label) in read_rows(path, ("question1", "question2", "is_duplicate"), quoted=True):
        where = _where(path, line)
        duplicate = _class(label, DUPLICATE, where)
        # Quora's own file has a few empty questions.
        yield _pair(a, b, duplicate, where) if a and b else None


def read_quora_split(path: Path) -> PairRows:
    """The pairs of a Quora dev or test file, which has three columns and no header."""
    for line, (a, b, label) in read_headerless_rows(path, (3,)):
        yield _pair(a, b, _class(label, DUPLICATE, _where(path, line)), _where(path, line))


def read_paws(path: Path) -> PairRows:
    return _read_paraphrases(path, ("sentence1", "sentence2", "label"))


def read_mrpc(path: Path) -> PairRows:
    return _read_paraphrases(path, ("#1 String", "#2 String", "Quality"))


def _read_paraphrases(path: Path, columns: tuple[str, str, str]) -> PairRows:
    for line, (a, b, label) in read_rows(path, columns):
        yield _pair(a, b, _class(label, DUPLICATE, _where(path, line)), _where(path, line))


def _where(path: Path, line: int) -> str:
    return f"{path}, line {line}"


def _pair(
    a: str,
    b: str,
    label: float,
    where: str,
    entailment: int | None = None,
    tree_a: str | None = None,
    tree_b: str | None = None,
) -> Pair:
    if not (a and b):
        raise InputError(f"{where}: the {'second' if a else 'first'} sentence is empty")
    return Pair(Sentence(a, tree_a), Sentence(b, tree_b), label, where, entailment)


def _text_field(row: object, key: str, where: str) -> str:
    value = row.get(key) if isinstance(row, dict) else None
    if not isinstance(value, str):
        raise InputError(f"{where}: the field {key} is missing or is not text")
    return value.strip()


def _label(text: str, task: Task, where: str) -> float:
    with error_location(where):
        return label_value(text, task.name, (task.values[0], task.values[-1]))


def _class(text: str, task: Task, where: str) -> int:
    return int(_label(text, task, where))
