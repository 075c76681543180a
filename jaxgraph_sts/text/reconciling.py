"""What is done to two texts because of each other, before a model compares them."""

from collections.abc import Sequence

from jaxgraph_sts.text.acronyms import with_acronyms_expanded
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.typos import without_typos


def spelt_alike(a: Words, b: Words) -> tuple[Words, Words]:
    """Both texts, with each typo and acronym written as the other text writes it."""
    return with_acronyms_expanded(*without_typos(a, b))


def reconciled(a: Words, b: Words) -> tuple[Words, Words]:
    """The parts of two texts that differ, spelt alike."""
    return spelt_alike(*differing_parts(a, b))


def in_one_order(pairs: Sequence[tuple[Words, Words]]) -> list[tuple[Words, Words]]:
    """The pairs with the lesser text first, so that the order in which they came cannot even change the rounding."""
    return [(a, b) if a <= b else (b, a) for a, b in pairs]
