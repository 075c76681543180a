"""Cuts a text's words into the sentences that are parsed one by one."""

from itertools import pairwise

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.spelling import plain_spelling

LONGEST_SENTENCE = 128
_MARK = LazyPattern("[.!?]")


def split_sentences(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The sentences of a text. Each ends at ".", "?" or "!", with any closing quote or bracket.

    Only the words decide, so text that arrives tokenised is cut as raw text is. A sentence of more than
    `LONGEST_SENTENCE` words is cut into equal parts.
    """
    if 0 < len(words) <= LONGEST_SENTENCE and not _MARK.search("".join(words[:-1])):
        return [words]
    cuts = [0]
    for place in (place for place, word in enumerate(words) if word[0] in ".!?"):
        if words[place].strip(".!?") or words[place].startswith(".."):
            continue
        end = place + 1
        while end < len(words) and _closes(words, end):
            end += 1
        if cuts[-1] < end < len(words):
            cuts.append(end)
    sentences = []
    for start, end in pairwise([*cuts, len(words)]):
        parts = -((start - end) // LONGEST_SENTENCE)
        edges = [start + (end - start) * part // parts for part in range(parts)]
        sentences += [words[first:last] for first, last in pairwise([*edges, end])]
    return sentences


def _closes(words: tuple[str, ...], place: int) -> bool:
    mark = plain_spelling(words[place])
    if mark in ('"', "'"):
        return sum(plain_spelling(word) == mark for word in words[max(0, place - LONGEST_SENTENCE) : place]) % 2 == 1
    return mark in (")", "]", ",", ".", "?", "!")
