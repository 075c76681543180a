"""Attachment scores as in the CoNLL 2018 shared task, and bracket F1 as in evalb."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from jaxgraph_sts.syntax.parse import Parse

_EVALB_PUNCTUATION = {",", ":", "``", "''", "."}


def _f1(gold: Counter, predicted: Counter) -> float:
    return 200 * (gold & predicted).total() / (gold.total() + predicted.total())


def _word_facts(parses: Sequence[Parse]) -> dict[str, Counter]:
    """A word is known by its characters' offsets, so that two tokenisations of one text compare."""
    facts: dict[str, Counter] = {name: Counter() for name in ("words", "upos", "uas", "las")}
    for number, parse in enumerate(parses):
        ends = list(accumulate(len("".join(word.split())) for word in parse.words))
        spans = [None, *((number, start, end) for start, end in zip([0, *ends], ends, strict=False))]
        for index, span in enumerate(spans[1:]):
            head = spans[parse.heads[index]]
            facts["words"][span] += 1
            facts["upos"][span, parse.tags[index]] += 1
            facts["uas"][span, head] += 1
            facts["las"][span, head, parse.relations[index].partition(":")[0]] += 1
    return facts


def attachment_scores(gold: Sequence[Parse], predicted: Sequence[Parse]) -> dict[str, float]:
    """F1 over words, which is accuracy on gold tokens. Punctuation counts, and relation subtypes do not."""
    expected, found = _word_facts(gold), _word_facts(predicted)
    return {name: round(_f1(expected[name], found[name]), 2) for name in expected}


def bracket_f1(gold: Sequence[Parse], predicted: Sequence[Parse]) -> float:
    """Labelled brackets without ROOT and tags, punctuation removed by the gold tags, and PRT equal to ADVP."""
    expected: Counter = Counter()
    found: Counter = Counter()
    for number, (truth, guess) in enumerate(zip(gold, predicted, strict=True)):
        kept_before = [0, *accumulate(tag not in _EVALB_PUNCTUATION for tag in truth.penn_tags)]
        for brackets, parse in ((expected, truth), (found, guess)):
            for label, start, end in parse.phrases:
                if kept_before[start] < kept_before[end]:
                    brackets[number, "ADVP" if label == "PRT" else label, kept_before[start], kept_before[end]] += 1
    return round(_f1(expected, found), 2)
