"""The two formats of treebanks, in and out: CoNLL-U for dependencies, and Penn brackets for phrases."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.syntax.parse import Parse, Phrase
from jaxgraph_sts.text.spelling import PENN_BRACKETS, PENN_ESCAPES

if TYPE_CHECKING:
    from nltk import Tree

_TEXT = re.compile(r"#\s*text\s*=(.*)")
_COLUMNS = 10

_NOT_WORDS = {"-NONE-", "CODE", "SU"}
# Wrappers, and the brackets inside noun phrases that only some treebanks have.
_NOT_PHRASES = {"", "ROOT", "TOP", "NML", "JJP", "TITLE", "HEADING", "CAPTION"}
_ROUND_ESCAPES = str.maketrans({bracket: PENN_ESCAPES[bracket] for bracket in "()"})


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


def from_penn(brackets: str) -> Parse:
    """Reads one tree, without function tags, empty elements, or a label repeated over the same words."""
    from nltk import Tree

    try:
        # SNLI joins the parts of a token such as "2 1/2" with a no-break space.
        tree = Tree.fromstring(brackets, leaf_pattern=r"[^ \t\r\n()]+")
    except ValueError as error:
        raise InputError(f"not a Penn tree: {' '.join(str(error).split()[1:6])}") from None
    words: list[str] = []
    tags: list[str] = []

    def phrases_under(node: "Tree | str") -> list[Phrase]:
        if isinstance(node, str):
            raise InputError(f"not a Penn tree: the word {node!r} has no tag of its own")
        if len(node) == 1 and isinstance(node[0], str):
            if node.label() not in _NOT_WORDS:
                words.append(PENN_BRACKETS.get(node[0], node[0]))
                tags.append(node.label())
            return []
        start = len(words)
        below = [phrase for child in node for phrase in phrases_under(child)]
        phrase = Phrase(re.split(r"[-=|]", node.label())[0], start, len(words))
        dropped = phrase.label in _NOT_PHRASES or start == len(words) or phrase in below
        return below if dropped else [phrase, *below]

    phrases = phrases_under(tree)
    if words and not (phrases and phrases[0][1:] == (0, len(words))):
        phrases.insert(0, Phrase("FRAG", 0, len(words)))
    return Parse(words=tuple(words), penn_tags=tuple(tags), phrases=tuple(phrases))


def to_penn(parse: Parse) -> str:
    """The constituency tree on one line."""
    words = (word.translate(_ROUND_ESCAPES) for word in parse.words)
    leaves = [f"({tag} {word})" for tag, word in zip(parse.penn_tags, words, strict=True)]
    for label, start, end in reversed(parse.phrases):
        leaves[start] = f"({label} {leaves[start]}"
        leaves[end - 1] += ")"
    return f"({' '.join(['ROOT', *leaves])})"
