"""Feeds the tokenizer and the file readers hostile input, under caps on time and memory: python -m tests.fuzz

Each input is a few random fragments, repeated until it is near the reader's limit, so that quadratic work shows. A
reader may take it or raise `InputError`. Any other error, and any cap that is reached, is printed with the input.

With --growth, it times every pattern in `text/`, and the whole reading of a pair, on runs of each class of character.
A run that is ten times as long may take 15 times the time.
"""

import argparse
import gc
import inspect
import logging
import pkgutil
import random
import re
import resource
import signal
import string
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import jaxgraph_sts.text
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.columns import text_column
from jaxgraph_sts.io.output import records_of, write_table
from jaxgraph_sts.io.tables import ReadOptions, read_table
from jaxgraph_sts.syntax.treebanks import from_penn, read_conllu
from jaxgraph_sts.text.exact import ids_in, values_in
from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.lexemes import kind_of
from jaxgraph_sts.text.reconciling import reconciled
from jaxgraph_sts.text.rules import Rule
from jaxgraph_sts.text.tokenizer import MAX_TEXT_WORDS, tokenize
from jaxgraph_sts.text.values import canonical_words_of
from jaxgraph_sts.text.word_table import spelling_of

CHARACTERS, MOST_SECONDS, MOST_BYTES = 119_000, 3, 2 << 30
_TEXT = [
    *"aA1 .,-'’\"()<>/\\@#$:_&*+=x\n",
    *"🇫🇷 👨\u200d \u0301 ⭐ ᄀ क् n't www. http:// .com one of 1. 1,000 <a> a.m".split(),
    " ",
]
_RUNS = [
    *string.punctuation,
    *"aA1 \né中’−°\u0301⭐👍",
    *"🇫🇷 aA a1 a. a- a/ a_ a@ 1, 1. 1: 1x 1- !? ., <a".split(),
    "a ",
    "1 ",
    ". ",
]
MOST_GROWTH, _SHORTEST_TIME = 15, 2e-5
_TABLE = [*'a1 \t\n\r",;|{}[]:\0é', '""', "text", '{"text":', '"x"', "\r\n", "\\ud800", "1e999"]
_CONLLU = [
    *"\t\n#_²",
    "\n\n",
    "# text =",
    "1\ta\t_\tX\t_\t_\t0\troot\t_\t_\n",
    "2\tb\t_\tX\t_\t_\t2\tdep\t_\t_\n",
    "1-2",
]
_PENN = [*"() a", "(S ", "(NP ", "(NN a)", "(NP (NN a))", "(-NONE- *)", "((", "))"]


def _text(content: str, folder: Path) -> None:
    tokenize(content, limit=MAX_TEXT_WORDS)
    words, other = canonical_words_of(content), canonical_words_of(f"Why {content[:-10]} now?")
    ids_in(content), values_in(words), reconciled(words, other)
    for word in set(words):
        spelling_of(word), kind_of(word)


def _table(ending: str) -> Callable[[str, Path], None]:
    def read(content: str, folder: Path) -> None:
        (path := folder / f"in.{ending}").write_text(content, encoding="utf-8", newline="")
        table = read_table(path, [text_column()], ReadOptions())
        records_of(table, rows := [*table.rows])
        write_table(table, ["score"], ((row, [0]) for row in rows), "csv", folder / "out.csv")

    return read


READERS: dict[str, tuple[Callable[[str, Path], object], list[str]]] = {
    "text": (_text, _TEXT),
    **{ending: (_table(ending), _TABLE) for ending in ("csv", "tsv", "txt", "json")},
    "conllu": (lambda content, _: deque(read_conllu(content.split("\n")), 0), _CONLLU),
    "penn": (lambda content, _: from_penn(content), _PENN),
}
KNOWN = {
    "text": [("", "🇫🇷", "", ""), ("Help", "!", "", "")],
    "csv": [("text", ",a", "\n", "b,")],
    "penn": [("(S ", "(NP (NN a))", "", ""), ("", "(S ", "(NN a)", ")")],
}
"""Inputs that once broke a cap, as a start, a repeated part, a middle and another repeated part."""


def _out_of_time(*_: object) -> None:
    raise RuntimeError(f"over {MOST_SECONDS} s of processor time")


def faults(name: str, cases: int, seed: int, folder: Path) -> int:
    """How many of the known inputs and of `cases` random ones break the reader `name`."""
    (read, fragments), rng, count = READERS[name], random.Random(seed), 0
    drawn = [tuple("".join(rng.choices(fragments, k=rng.randint(0, 3))) for _ in range(4)) for _ in range(cases)]
    for parts in [*KNOWN.get(name, ()), *drawn]:
        start, first, middle, second = parts
        for times in (1, 400, CHARACTERS // max(len(first + second), 1)):
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            try:
                with suppress(InputError):
                    read(
                        start + first * times + middle + second * times + ")" * (name == "penn" and bool(start)), folder
                    )
            except Exception as error:
                print(f"{name}: {parts!r} x {times}: {error!r:.200}", flush=True)
                count += 1
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
    return count


def _patterns() -> Iterator[tuple[str, Callable[[str], object]]]:
    """Each pattern in `text/`, as a function that matches at the start or everywhere, as its module does."""
    seen = set()
    for found in pkgutil.iter_modules(jaxgraph_sts.text.__path__, "jaxgraph_sts.text."):
        source = inspect.getsource(module := import_module(found.name))
        for name, value in vars(module).items():
            anchored = set(re.findall(rf"\b{name}\.(\w+)\(", source)) in ({"fullmatch"}, {"match"})
            items = value if type(value) in (list, tuple) else [value]
            for place, item in enumerate(items):
                pattern = item.pattern if isinstance(item, Rule) else item
                if isinstance(pattern, re.Pattern | LazyPattern) and pattern not in seen:
                    seen.add(pattern)
                    yield f"{found.name}.{name}[{place}]", pattern.fullmatch if anchored else pattern.findall


def _seconds(function: Callable[[str], object], text: str, rounds: int) -> float:
    def once() -> float:
        start = time.process_time()
        with suppress(InputError):
            function(text)
        return time.process_time() - start

    return min(once() for _ in range(rounds))


def growth_faults() -> int:
    """How many patterns, with the whole reading, take over `MOST_GROWTH` times as long on ten times the run."""
    count, worst = 0, 0.0
    gc.disable()
    for name, function in [*_patterns(), ("reading", partial(_text, folder=Path()))]:
        for run in _RUNS:
            size = 10_000 if name == "reading" else 1_000
            short, long = (f" {run * (characters // len(run))}? " for characters in (size, 10 * size))
            for rounds in (1, 9):  # Only what looks slow is timed with care.
                growth = _seconds(function, long, rounds) / max(_seconds(function, short, rounds), _SHORTEST_TIME)
                if growth <= MOST_GROWTH:
                    break
            else:
                print(f"{name}: {run!r} takes {growth:.0f} times as long", flush=True)
                count += 1
            worst = max(worst, growth)
    print(f"ten times the run takes at most {worst:.1f} times the time")
    return count


def main() -> int:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--cases", type=int, default=300, help="random inputs for each reader")
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--readers", nargs="+", choices=READERS, default=[*READERS])
    arguments.add_argument("--growth", action="store_true", help="time the patterns of text/, in place of fuzzing")
    options = arguments.parse_args()
    if options.growth:
        return int(growth_faults() > 0)
    from_penn("(NN a)")  # Importing nltk would count towards the first input's time.
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGPROF, _out_of_time)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    with TemporaryDirectory() as folder:
        return int(sum(faults(name, options.cases, options.seed, Path(folder)) for name in options.readers) > 0)


if __name__ == "__main__":
    sys.exit(main())
