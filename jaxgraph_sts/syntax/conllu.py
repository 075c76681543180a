"""CoNLL-U, in and out."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.syntax.parse import Parse

_TEXT = re.compile(r"#\s*text\s*=(.*)")
_COLUMNS = 10


def read_conllu(lines: Iterable[str]) -> Iterator[tuple[str, Parse]]:
    """Each sentence's text and parse. Multiword tokens and empty nodes are not words, and are passed over."""
    numbered = enumerate((line.strip() for line in lines), 1)
    for filled, group in groupby(numbered, key=lambda line: bool(line[1])):
        block = list(group)
        rows = [(number, line.split("\t")) for number, line in block if filled and not line.startswith("#")]
        for number, row in rows:
            if len(row) != _COLUMNS:
                raise InputError(f"line {number}: {len(row)} tab-separated fields, where CoNLL-U has {_COLUMNS}")
        if words := [row for _, row in rows if row[0].isdigit()]:
            with error_location(f"the sentence from line {rows[0][0]}"):
                parse = _parse_of(words)
            texts = (match[1].strip() for _, line in block if (match := _TEXT.match(line)))
            yield next(texts, " ".join(parse.words)), parse


def _parse_of(rows: list[list[str]]) -> Parse:
    numbers, words, _, tags, penn_tags, _, written_heads, relations, _, _ = zip(*rows, strict=True)
    places = [str(place) for place in range(len(rows) + 1)]
    if list(numbers) != places[1:] or not set(written_heads) <= set(places):
        raise InputError("its words must be numbered from 1, and each head must be one of them or 0")
    heads = ancestors = (0, *map(int, written_heads))
    for _ in range(len(rows).bit_length()):
        ancestors = tuple(ancestors[ancestor] for ancestor in ancestors)
    if any(ancestors):
        raise InputError("its heads go round in a cycle")
    penn_tags = () if "_" in penn_tags else penn_tags
    return Parse(words=words, tags=tags, penn_tags=penn_tags, heads=heads[1:], relations=relations)


def spacing_key(text: str) -> str:
    """The text without white space, so that texts which differ only in spacing match."""
    return "".join(text.split())


def read_conllu_file(path: Path) -> dict[str, Parse]:
    """The file's parses, by the `spacing_key` of each sentence's text."""
    lines = [line for _, line in read_lines(path)]
    with error_location(str(path)):
        return {spacing_key(text): parse for text, parse in read_conllu(lines)}


def to_conllu(text: str, parse: Parse) -> str:
    """One sentence in CoNLL-U, without the blank line that follows it."""
    columns = zip(parse.words, parse.tags, parse.penn_tags, parse.heads, parse.relations, strict=True)
    rows = [
        f"{number}\t{word}\t_\t{tag}\t{penn_tag}\t_\t{head}\t{relation}\t_\t_"
        for number, (word, tag, penn_tag, head, relation) in enumerate(columns, 1)
    ]
    return "".join(f"{line}\n" for line in [f"# text = {' '.join(text.split())}", *rows])
