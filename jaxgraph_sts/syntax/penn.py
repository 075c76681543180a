"""Penn Treebank brackets, in and out."""

import re
from typing import TYPE_CHECKING

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.syntax.parse import Parse, Phrase
from jaxgraph_sts.text.spelling import PENN_BRACKETS, PENN_ESCAPES

if TYPE_CHECKING:
    from nltk import Tree

_NOT_WORDS = {"-NONE-", "CODE", "SU"}
# Wrappers, and the brackets inside noun phrases that only some treebanks have.
_NOT_PHRASES = {"", "ROOT", "TOP", "NML", "JJP", "TITLE", "HEADING", "CAPTION"}
_ROUND_ESCAPES = str.maketrans({bracket: PENN_ESCAPES[bracket] for bracket in "()"})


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
