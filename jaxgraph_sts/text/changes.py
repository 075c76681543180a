"""The stretches in which two texts differ, found as `diff` finds them: sentence by sentence, and in order."""

from itertools import accumulate, chain

from jaxgraph_sts.text.tokenizer import Words, common_prefix, split_sentences
from jaxgraph_sts.text.typos import as_typed

Hunk = tuple[slice, slice]
"""The words of each text that stand between two shared stretches."""
# With fewer words on a side, a change is judged beside a sentence that both texts have.
_FEWEST_ALONE = 4
# Inside a sentence, so many shared words are kept on each side of a change.
_CONTEXT = 16
WHOLE_UP_TO = 2 * _CONTEXT


def hunks(a: Words, b: Words) -> list[Hunk]:
    """Every change between two texts. A sentence that has moved is missing in one hunk, and added in another."""
    first, second = split_sentences(a), split_sentences(b)
    keys, others = _keys(first), _keys(second)
    if keys == others:
        return []
    if set(keys).isdisjoint(others):
        return [_trimmed(a, b, 0, len(a), 0, len(b))]
    from rapidfuzz.distance import Indel  # A single sentence never waits for it.

    starts_a, starts_b = ([0, *accumulate(map(len, sentences))] for sentences in (first, second))
    found, i, j = [], 0, 0
    for end_i, end_j, size in Indel.editops(keys, others).as_matching_blocks():
        if (i, j) != (end_i, end_j):
            is_short = min(starts_a[end_i] - starts_a[i], starts_b[end_j] - starts_b[j]) < _FEWEST_ALONE
            before, after = is_short and i > 0, is_short and i == 0
            edges = starts_a[i - before], starts_a[end_i + after], starts_b[j - before], starts_b[end_j + after]
            found.append(_trimmed(a, b, *edges))
        i, j = end_i + size, end_j + size
    return found


def changed_words(a: Words, b: Words) -> list[tuple[Words, Words]]:
    """The words of each hunk, `as_typed`."""
    found = hunks(a, b) if a and b else []
    return [(tuple(map(as_typed, a[in_a])), tuple(map(as_typed, b[in_b]))) for in_a, in_b in found]


def joined_changes(a: Words, b: Words) -> tuple[Words, Words]:
    """All the `changed_words` as one pair, on which a network can train. Texts without any stay whole."""
    first, second = zip(*changed_words(a, b) or [(a, b)], strict=True)
    return tuple(chain(*first)), tuple(chain(*second))


def _keys(sentences: list[Words]) -> list[str]:
    """The sentences in lower case, and the last without its closing mark."""
    *others, last = (" ".join(sentence).lower() for sentence in sentences)
    return [*(x.removesuffix(" .") for x in others), last.rstrip(" .?!") or last]


def _trimmed(a: Words, b: Words, start_a: int, end_a: int, start_b: int, end_b: int) -> Hunk:
    if (shorter := min(end_a - start_a, end_b - start_b)) <= WHOLE_UP_TO:
        return slice(start_a, end_a), slice(start_b, end_b)
    a, b = a[start_a:end_a], b[start_b:end_b]
    opening = common_prefix(a, b)
    closing = min(common_prefix(reversed(a), reversed(b)), shorter - opening)
    opening, closing = max(opening - _CONTEXT, 0), max(closing - _CONTEXT, 0)
    return slice(start_a + opening, end_a - closing), slice(start_b + opening, end_b - closing)
