"""Joins words into text as people write it."""

from collections.abc import Sequence

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.tokenizer import split_words

_ATTACHES_LEFT = LazyPattern(r"(?i)[.!?]+|[,;:%)\]}”…]|n['’]t|['’](?:s|m|d|re|ve|ll)")
_ATTACHES_RIGHT = frozenset("([{“$£€#")
_JOINS = frozenset("-/")
# How many words on either side the tokenizer's rules could join or split differently.
_CONTEXT = 3


def detokenize(words: Sequence[str]) -> str:
    """The words with no space before a mark or a clitic, unless they would then be read as other words."""
    pieces, is_quoting, attaches = list[str](), False, True
    for place, word in enumerate(words):
        closes = word == '"' and is_quoting
        if place and (attaches or closes or word in _JOINS or _ATTACHES_LEFT.fullmatch(word)):
            first, following = max(0, place - _CONTEXT), words[place + 1 : place + _CONTEXT]
            joined = " ".join(["".join(pieces[first:]) + word, *following])
            attaches = split_words(joined) == (*words[first : place + 1], *following)
        pieces.append(word if attaches else f" {word}")
        is_quoting ^= word == '"'
        attaches = word in _ATTACHES_RIGHT or word in _JOINS or (word == '"' and is_quoting)
    return "".join(pieces)
