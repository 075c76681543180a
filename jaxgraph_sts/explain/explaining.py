"""Finds a pair's explanation, by undoing its differences one at a time and scoring the results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import starmap

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.explain.attention import Attention
from jaxgraph_sts.explain.differences import Difference, Edit, UncoveredWord, best_links, strongest_edits, undoing_edits
from jaxgraph_sts.explain.explanation import Explanation
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.tasks import Calibration
from jaxgraph_sts.text.tokenizer import Words, common_prefix, detokenize

Spellings = dict[Words, str]
Scores = Callable[[Sequence[tuple[Words, Words]]], Float[np.ndarray, " pairs"]]
# Scoring an edit costs the square of the texts' length. This is what a round of edits may cost, in pairs of words.
_BUDGET, _FEWEST_EDITS = 2_000_000, 12
_CONTEXT = 6
_LEAST_COST, _ROUNDING = 0.3, 1e-3
_EXACT_PARTS = "a value, code, a link or text in another language is not exactly the same"


def explain(
    task: str,
    typed: Sequence[str],
    a: Parse,
    b: Parse,
    attention: Attention,
    scores: Scores,
) -> Explanation:
    """The explanation of a pair, from a model's attention across it and its scores for edited versions of `b`."""
    (score,), links = scores([(a.words, b.words)]), best_links(attention.links)
    most = max(_FEWEST_EDITS, _BUDGET // max(len(a.words), len(b.words), 1) ** 2)

    sign = -1 if task == "conflict" else 1  # Undoing a difference lowers that score, and raises the others.

    def effects(edits: Sequence[Edit]) -> Float[np.ndarray, " edits"]:
        return sign * (scores([(a.words, edit.result) for edit in edits]) - score)

    if len(edits := undoing_edits(a, b, links)) > most:
        # Only those are tried on the whole text that change their own surroundings most.
        kept = np.argsort(sign * scores([_surroundings(b.words, edit.result) for edit in edits]), kind="stable")[:most]
        edits = [edits[place] for place in sorted(kept)]
    spellings = _spellings_of(typed, (a, b))

    def difference(edit: Edit, effect: float) -> Difference:
        rewritten = _in_own_spelling(edit.result, b, spellings) if edit.reads_well and b.words else ""
        return Difference(edit.description, sign * effect, edit.in_a, edit.in_b, detokenize(edit.result), rewritten)

    found = strongest_edits(b.words, edits, effects, most)
    if task == "conflict" and score >= Calibration.threshold and edits and not found:
        found = [(whole := _all_together(edits, a.words), float(effects([whole])[0]))]
    differences = tuple(starmap(difference, found))
    return Explanation(task, float(score), a, b, links, differences, (), (), attention.aligned_by, attention.edges)


def _all_together(edits: Sequence[Edit], result: Words) -> Edit:
    """The edits as one, for texts in which each of several differences is by itself enough for a conflict."""
    apart: list[Edit] = []
    for edit in edits:
        if not any(map(edit.overlaps, apart)):
            apart.append(edit)
    in_a, in_b = (i for edit in apart for i in edit.in_a), (j for edit in apart for j in edit.in_b)
    return Edit("; together with ".join(edit.description for edit in apart), tuple(in_a), tuple(in_b), result)


def with_uncovered(found: Explanation, score: float, *costs: Iterable[float]) -> Explanation:
    """The explanation of "equivalent", from that of the words, the raw texts' score and each text's word costs."""
    words = (
        UncoveredWord(side, place, parse.words[place], float(cost))
        for side, parse, of_text in zip("ab", (found.a, found.b), costs, strict=True)
        for place, cost in enumerate(of_text)
        if cost >= _LEAST_COST and score < 1
    )
    found = replace(found, uncovered=tuple(sorted(words, key=lambda word: -word.cost)))
    if score < found.score - _ROUNDING:
        exact = Difference(_EXACT_PARTS, found.score - score, (), (), detokenize(found.b.words))
        found = replace(found, differences=(exact, *found.differences))
    return replace(found, score=score, differences=found.differences if score < 1 else ())


def _surroundings(old: Words, new: Words) -> tuple[Words, Words]:
    """Both texts around the first word in which they differ."""
    start = common_prefix(old, new)
    window = slice(max(0, start - _CONTEXT), start + 2 * _CONTEXT)
    return old[window], new[window]


def _spellings_of(texts: Sequence[str], parses: Sequence[Parse]) -> Spellings:
    """What was typed for each run that is read otherwise, as "two" is read as "2". A later text's spelling wins."""
    found: Spellings = {}
    for text, parse in zip(texts, parses, strict=True):
        read, typed = detokenize(parse.words).split(), text.split()
        for kind, start, end, first, last in SequenceMatcher(None, read, typed, autojunk=False).get_opcodes():
            if kind == "replace":
                found[tuple(read[start:end])] = " ".join(typed[first:last])
    return found


def _in_own_spelling(edited: Words, original: Parse, spellings: Spellings) -> str:
    """The edited words as a text. If its first word has moved, the capital stays in front."""
    words, first = [*edited], original.words[0]
    if words and words[0] != first and first.istitle():
        if first in words and first != "I" and original.tags[0] != "PROPN":
            words[words.index(first)] = first.lower()
        words[0] = words[0].capitalize() if words[0].islower() else words[0]
    chunks, typed = detokenize(words).split(), []
    while chunks:
        run = max((x for x in spellings if tuple(chunks[: len(x)]) == x), key=len, default=(chunks[0],))
        typed.append(spellings.get(run, run[0]))
        del chunks[: len(run)]
    return " ".join(typed)
