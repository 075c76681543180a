"""What is done to two texts because of each other, before a model compares them."""

from collections.abc import Sequence
from operator import add

from jaxgraph_sts.text.acronyms import acronym_letters, expansion
from jaxgraph_sts.text.lazy import memoized
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.typos import may_be_typo, meant_among

# These seldom mean the same when they start a real word: "not able", "a part", "may be".
_NEVER_JOINED = frozenset("a i the not no may to be so as at me he we an and or for is it".split())


def spelt_alike(a: Words, b: Words) -> tuple[Words, Words]:
    """Both texts, with each typo, run-together word and acronym written as the other text writes it.

    Only words that one text has and the other lacks are respelt. A text with none to respell is returned itself.
    """
    lower_a, lower_b = [*map(str.lower, a)], [*map(str.lower, b)]
    in_a, in_b = set(lower_a), set(lower_b)
    return _respelt(a, in_a, b, lower_b, in_b), _respelt(b, in_b, a, lower_a, in_a)


def reconciled(a: Words, b: Words) -> tuple[Words, Words]:
    """The parts of two texts that differ, spelt alike."""
    return spelt_alike(*differing_parts(a, b))


def in_one_order(pairs: Sequence[tuple[Words, Words]]) -> list[tuple[Words, Words]]:
    """The pairs with the lesser text first, so that the order in which they came cannot even change the rounding."""
    return [(a, b) if a <= b else (b, a) for a, b in pairs]


def is_unusual(word: str) -> bool:
    """Whether another text may have another spelling of the word: as a typo, an acronym or with a hyphen."""
    return word not in lexicon().common and bool(acronym_letters(word) or may_be_typo(word.lower()) or "-" in word[1:])


_is_unusual = memoized(is_unusual)


def _respelt(words: Words, present: set[str], other: Words, lower: list[str], in_other: set[str]) -> Words:
    joined = _run_together(present, lower, in_other)
    runs = {word: joined[word.lower()] for word in words if word.lower() in joined} if joined else {}
    for word in set(filter(_is_unusual, words)):
        if word in runs or word.lower() in in_other:
            continue
        # In a text that is all capitals, they do not mark an acronym.
        letters = acronym_letters(word)
        if letters and not (words[1:] and "".join(words).isupper()) and (run := expansion(letters, lower, present)):
            runs[word] = run
        elif meant := meant_among(word, in_other - present):
            runs[word] = slice(place := lower.index(meant), place + 1)
    return tuple(x for word in words for x in (other[runs[word]] if word in runs else [word])) if runs else words


def _run_together(present: set[str], lower: list[str], in_other: set[str]) -> dict[str, slice]:
    """The words of `present` that the other text writes only as two words, with or without a hyphen, and where."""
    parts = [word for word in lower if word != "-"] if "-" in in_other else lower
    if present.isdisjoint(map(add, parts, parts[1:])):
        return {}
    found = {}
    for start, first in enumerate(lower[:-1]):
        hyphen = lower[start + 1] == "-" and start + 2 < len(lower)
        joined = first + (second := lower[start + 1 + hyphen])
        is_one_word = hyphen or (first not in _NEVER_JOINED and len(second) > 1) or not lexicon().knows(joined)
        if is_one_word and joined in present and joined not in in_other and joined.isalpha():
            found[joined] = slice(start, start + 2 + hyphen)
    return found
