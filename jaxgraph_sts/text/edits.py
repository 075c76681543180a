"""Damerau edits between lower-case words, and the kinds of slip that they are."""

from enum import Enum, auto
from os.path import commonprefix
from string import ascii_lowercase

_VOWELS = "aeiouy"
_KEYBOARD_ROWS = "qwertyuiop asdfghjkl zxcvbnm"
_SOUNDS_ALIKE = "cs sz ck kq gj dt st ct bp fv"


class EditKind(Enum):
    """The kinds of single edit that turn a word into a typo."""

    SWAP = auto()
    DOUBLING = auto()
    """A letter doubled, or a double letter typed once."""
    OMISSION = auto()
    INSERTION = auto()
    VOWEL = auto()
    """One vowel for another."""
    NEAR_LETTER = auto()
    """One letter for another that sounds alike or is beside it on the keyboard."""
    OTHER_LETTER = auto()


def one_edit_away(word: str, head: int | None = None, tail: int | None = None) -> list[str]:
    """The strings that are one edit from `word`, with repeats and the word itself among them.

    A new letter has at most `head` letters before it and `tail` after it.
    """
    halves = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    # An insertion, a substitution, a deletion and a swap.
    gaps = halves + [(start, end[1:]) for start, end in halves[:-1]]
    gaps = [(start, end) for start, end in gaps if start == start[:head] and end == end[:tail]]
    found = " ".join([start + f"{end} {start}".join(ascii_lowercase) + end for start, end in gaps]).split()
    found += [start + end[1:] for start, end in halves[:-1]]
    return found + [start + end[1] + end[0] + end[2:] for start, end in halves[:-2]]


def within_edits(a: str, b: str, edits: int) -> bool:
    """Whether at most `edits` insertions, deletions, substitutions and swaps of neighbours turn `a` into `b`."""
    if abs(len(a) - len(b)) > edits:
        return False
    if not edits or a == b:
        return a == b
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    return (
        within_edits(a[1:], b[1:], edits - 1)
        or within_edits(a[1:], b, edits - 1)
        or within_edits(a, b[1:], edits - 1)
        or (a[:2] == b[1::-1] and within_edits(a[2:], b[2:], edits - 1))
    )


def edit_between(typed: str, meant: str) -> EditKind:
    """The kind of edit that gives `typed`, which must be one edit from `meant`."""
    place = len(commonprefix([typed, meant]))
    if len(typed) != len(meant):
        longer = max(typed, meant, key=len)
        if place and longer[place] == longer[place - 1]:
            return EditKind.DOUBLING
        return EditKind.OMISSION if longer == meant else EditKind.INSERTION
    if typed[place + 1 :] != meant[place + 1 :]:
        return EditKind.SWAP
    letters = typed[place] + meant[place]
    if letters[0] in _VOWELS and letters[1] in _VOWELS:
        return EditKind.VOWEL
    near = any(letters in table or letters[::-1] in table for table in (_KEYBOARD_ROWS, _SOUNDS_ALIKE))
    return EditKind.NEAR_LETTER if near else EditKind.OTHER_LETTER
