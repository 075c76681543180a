"""Numbers that describe a word's spelling, so that NumPy can tell which pairs need a closer look."""

import re
from itertools import repeat
from string import ascii_lowercase
from typing import Any, NamedTuple

from jaxgraph_sts.text.acronyms import acronym_letters
from jaxgraph_sts.text.exact import value_of
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.shared import may_have_segments
from jaxgraph_sts.text.typos import american_spelling

PRIME = 2**31 - 19
"""The modulus of `hash_of`. The hash of two words run together follows from their own."""
KNOWN, PLAIN, STOP, BREAK_INSIDE, STRUCTURE, VALUE = (1 << bit for bit in range(6))
"""A word's flags. It is in the lexicon or not all letters; is all ASCII letters; holds a mark that may end a segment;
holds such a mark before more letters; holds a mark of labels, JSON or tags; is a value."""
_BITS = {letter: 1 << bit for bit, letter in enumerate(ascii_lowercase)}
_OTHERS = repeat(1 << len(_BITS))
_STOP, _STRUCTURE = re.compile("[.!?#]"), re.compile(r"[:<\[\]{}]")


class Traits(NamedTuple):
    """Numbers that describe one word in lower case, or arrays of them for many words.

    A set of letters has a bit for each of a to z, and one for all other characters.
    """

    spelling: Any
    """The word's `hash_of`."""
    length: Any
    shift: Any
    """The factor of a word's hash when this one is appended to it."""
    american: Any
    """The hash of its American spelling, or -1 if that is its own."""
    letters: Any
    first: Any
    last: Any
    acronym: Any
    """The set of its letters if it may be an acronym, and else 0."""
    flags: Any


def hash_of(text: str) -> int:
    """The text's UTF-8 bytes as one integer, modulo `PRIME`."""
    return int.from_bytes(text.encode()) % PRIME


def traits_of(word: str) -> tuple[int, ...]:
    """The fields of the word's `Traits`, as a plain tuple."""
    lower, initials = word.lower(), acronym_letters(word, ())
    if word.isalpha():
        flags = KNOWN * (lower in lexicon().words) | PLAIN * lower.isascii()
    else:
        flags = KNOWN | STOP * bool(_STOP.search(word)) | STRUCTURE * bool(_STRUCTURE.search(word))
        flags |= BREAK_INSIDE * may_have_segments(word)
    bits = [*map(_BITS.get, lower, _OTHERS)]
    return (
        hash_of(lower),
        len(lower),
        (1 << 8 * len(lower.encode())) % PRIME,
        -1 if (american := american_spelling(lower)) == lower else hash_of(american),
        sum(set(bits)),
        bits[0],
        bits[-1],
        sum(set(map(_BITS.get, initials, _OTHERS))) if initials else 0,
        flags | VALUE * bool(value_of(word)),
    )
