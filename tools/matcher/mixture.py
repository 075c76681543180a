"""All the pairs that the check trains on: labelled, model-written, distilled, mined and generated.

The mined pairs are related texts from many domains, which teach the check when to leave a score alone.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path

import numpy as np

from jaxgraph_sts import parse
from jaxgraph_sts.datasets.written_groups import TRAINING_FILES
from tools.matcher import generation
from tools.matcher.broad import some
from tools.matcher.corpus import CONTRADICTION, ENTAILMENT, LOOK_ALIKE, NEUTRAL, SAME, Example, judged, written_examples
from tools.matcher.leaks import overlap, word_set
from tools.matcher.sources import Sources, Topic
from tools.matcher.teachers import MiniLmVectors, similarities, teachers_may_judge
from tools.matcher.value_pairs import value_pairs
from tools.matcher.wordnet import Lexicon

# With more words in common than this, two unlabelled texts may well differ in one value.
_LOOSE = 0.4
_NUMBERS = re.compile(r"\d+")
LONGEST = 48
REPEATS = {"stsb": 3, "paws": 2}
MOST_LABELLED = {"snli": 50_000, "nli_new_protocols": 22_000, "mnli_more": 18_000, "fever_dev_binary": 7_000}
TO_EDIT = {
    "written": 17_000,
    "intents": 6_000,
    "snli": 3_000,
    "mnli_more/*": 6_000,
    "paws": 9_000,
    "nli_new_protocols/*": 4_000,
    "unlabelled/tatoeba": 5_000,
    "unlabelled/stackexchange_titles": 3_000,
    "unlabelled/squad_questions": 3_000,
    "unlabelled/sgd_user_turns": 2_000,
}
PARAPHRASES_TO_EDIT = {"written": 8_000, "paws": 4_000, "intents": 4_000}
# For each set, the neighbours that the teachers grade.
TO_GRADE = {"snli": 4_000, "stsb": 4_500, "coco_val2017/*": 1_000, "mnli_more/*": 1_200, "unlabelled/tatoeba": 1_500}
SNLI_TO_GRADE = 2_500
CLAIMS, VALUES, ASIDES, JOINED, NONSENSE = 13_000, 26_000, 3_000, 3_000, 1_000
UNRELATED, RELATED_A_SET, BY_INTENT, WITHIN_INTENTS, REWRITES = 18_000, 1_100, 14_000, 14_000, 9_000


def neighbours(
    texts: Sequence[str], count: int, ranks: Sequence[int], minilm: MiniLmVectors, rng: random.Random
) -> Iterator[tuple[int, int]]:
    """For `count` of the texts, its place and that of its neighbour of one of the `ranks`, where 1 is the nearest."""
    vectors, chosen = minilm(texts).astype(np.float32), some(range(len(texts)), count, rng)
    for start in range(0, len(chosen), 1024):
        rows = chosen[start : start + 1024]
        for row, cosines in zip(rows, vectors[rows] @ vectors.T, strict=True):
            rank = min(rng.choice(ranks), len(texts) - 1)
            yield row, int(np.argpartition(-cosines, rank)[rank])


def _loosely_related(a: str, b: str) -> bool:
    numbers = [set(_NUMBERS.findall(text)) for text in (a, b)]
    return overlap(a, b) < _LOOSE and not (numbers[0] - numbers[1] and numbers[1] - numbers[0])


def related(texts: Sequence[str], source: str, count: int, minilm: MiniLmVectors, rng: random.Random) -> list[Example]:
    pairs = ((texts[a], texts[b]) for a, b in neighbours(texts, count, (1, 2, 4, 10), minilm, rng))
    return [Example(a, b, source, "related", conflict=0) for a, b in pairs if _loosely_related(a, b)]


def by_intent(
    topics: Sequence[Topic], source: str, count: int, minilm: MiniLmVectors, rng: random.Random, *, exact: bool
) -> list[Example]:
    """Texts with their near neighbours. Only in an `exact` set do all the texts of an intent ask for the same."""
    groups = [group for topic in topics for group in topic]
    texts, labels = [text for group in groups for text in group], np.repeat(range(len(groups)), [*map(len, groups)])
    found = []
    for row, other in neighbours(texts, count, (1, 1, 2, 3, 5, 9), minilm, rng):
        a, b, same = texts[row], texts[other], bool(labels[row] == labels[other])
        if same and (exact or _loosely_related(a, b)):
            found.append(Example(a, b, source, "same intent", duplicate=1, conflict=0))
        elif not same:
            found.append(Example(a, b, source, "other intent", duplicate=0))
    return found


def within_groups(topics: Sequence[Topic], source: str, count: int, rng: random.Random) -> list[Example]:
    pairs = [pair for topic in topics for group in topic for pair in combinations(group, 2)]
    return [Example(a, b, source, "same intent", duplicate=1, conflict=0) for a, b in some(pairs, count, rng)]


def unrelated(sets: Sequence[Sequence[str]], count: int, minilm: MiniLmVectors, rng: random.Random) -> list[Example]:
    """Half from one set, and half from two."""
    drawn = ((rng.choice(sets),) * 2 if rng.random() < 0.5 else rng.sample(sets, 2) for _ in range(count))
    pairs = [(rng.choice(first), rng.choice(second)) for first, second in drawn]
    cosines = np.einsum("pw,pw->p", *(minilm(side) for side in zip(*pairs, strict=True)), dtype=np.float32)
    return [
        Example(a, b, "mixed", "unrelated", 0.03, 0, NEUTRAL, 0)
        for (a, b), cosine in zip(pairs, cosines, strict=True)
        if cosine < 0.3
    ]


def with_implied_labels(pair: Example) -> Example:
    """What one label says of the others, so that each head meets every kind of text."""
    if pair.source == "paws" and pair.kind == "labelled":
        similarity = SAME if pair.duplicate else LOOK_ALIKE + 0.1
        return replace(pair, similarity=similarity, conflict=int(not pair.duplicate))
    if pair.duplicate is None and pair.similarity is not None and not 0.6 < pair.similarity < 0.9:
        same = pair.similarity >= 0.9
        return replace(pair, duplicate=int(same), conflict=0 if same else pair.conflict)
    if pair.duplicate is None and pair.entailment == ENTAILMENT:
        return replace(pair, conflict=0)
    if pair.duplicate is None and pair.entailment == CONTRADICTION:
        return replace(pair, duplicate=0, conflict=1 if overlap(pair.a, pair.b) >= 0.5 else None)
    return pair


def _is_other_scene(pair: Example) -> bool:
    """SNLI calls two unrelated captions a contradiction, since both are to describe one photograph."""
    shared = {word for word in word_set(pair.a) & word_set(pair.b) if len(word) > 2} - {"the", "are", "and", "with"}
    return pair.source == "snli" and pair.entailment == CONTRADICTION and not shared


def _is_short(text: str, longest: int = 28) -> bool:
    return 3 <= len(text.split()) <= longest


def _texts(pairs: Sequence[Example], source: str) -> list[str]:
    return list(dict.fromkeys(text for pair in pairs if pair.source == source for text in (pair.a, pair.b)))


def graded(sources: Sources, minilm: MiniLmVectors, work: Path) -> list[Example]:
    """Neighbours and real pairs, with the teachers' similarity."""
    rng, known = random.Random(0), set(sources.all_texts())
    pairs = [x for x in sources.labelled if x.source == "snli" and {x.a, x.b} <= known][:SNLI_TO_GRADE]
    for name, count in TO_GRADE.items():
        texts = [text for text in sources.texts[name] if _is_short(text, 16)]
        found = neighbours(texts, count, (1, 1, 1, 1, 2, 2, 3, 5, 10, 39), minilm, rng)
        pairs += [Example(texts[a], texts[b], name, "graded") for a, b in found]
    pairs = list(filter(teachers_may_judge, pairs))
    scores = similarities(pairs, minilm, work).tolist()
    return [Example(x.a, x.b, x.source, "graded", score) for x, score in zip(pairs, scores, strict=True)]


def generated(real: Sequence[Example], sources: Sources, rng: random.Random) -> list[Example]:
    pools = {name: _texts(real, name) or sources.texts[name] for name in TO_EDIT}
    sentences = [
        (x, name) for name, count in TO_EDIT.items() for x in some([*filter(_is_short, pools[name])], count, rng)
    ]
    paraphrases = [
        pair
        for name, count in PARAPHRASES_TO_EDIT.items()
        for pair in some([x for x in real if x.source == name and x.duplicate and _is_short(x.a)], count, rng)
    ]
    prose = (x for x in real if x.source in ("mnli_more", "mnli", "nli_new_protocols", "paws", "fever_dev_binary"))
    premises = some([*{x.a: x for x in prose if 12 <= len(x.a.split()) <= 36}.values()], CLAIMS, rng)
    texts = list(dict.fromkeys([text for text, _ in sentences] + [pair.a for pair in paraphrases + premises]))
    parses = dict(zip(texts, parse(texts), strict=True))
    lexicon = Lexicon(parses.values())
    pairs = [made for text, name in sentences for made in generation.from_sentence(parses[text], name, lexicon, rng)]
    brief = [pair for pair in pairs if len(pair.a) < 70]
    same = [pair for pair in brief if pair.duplicate]
    for _ in range(JOINED):
        parts = [rng.choice(brief), *rng.sample(same, rng.randint(1, 2))]
        pairs.append(generation.joined(rng.sample(parts, len(parts)), rng))
    pairs += [generation.with_aside(pair, rng) for pair in rng.sample(brief, ASIDES)]
    pairs += [made for pair in paraphrases for made in generation.from_paraphrase(pair, parses[pair.a], lexicon, rng)]
    pairs += [made for x in premises for made in generation.claims_of(parses[x.a], x.source, lexicon, rng)]
    pairs += [generation.nonsense(rng) for _ in range(NONSENSE)]
    carriers = [text for text, _ in sentences if _is_short(text, 12)]
    return pairs + [judged(a, b, "values", kind, same) for a, b, same, kind in value_pairs(carriers, VALUES, rng)]


def from_groups(sources: Sources, minilm: MiniLmVectors, rng: random.Random) -> list[Example]:
    written, public = sources.topics["written intents"], sources.topics["public intents"]
    pairs = by_intent(written, "intents", BY_INTENT, minilm, rng, exact=True)
    pairs += within_groups(written, "intents", WITHIN_INTENTS, rng)
    pairs += within_groups(sources.topics["rewrites"], "rewrites", REWRITES, rng)
    sizes = np.sqrt([sum(map(len, topic)) for topic in public])
    for topic, share in zip(public, sizes / sizes.sum(), strict=True):
        pairs += by_intent([topic], "public intents", int(share * BY_INTENT), minilm, rng, exact=False)
    return pairs


def mixture(sources: Sources, minilm: MiniLmVectors, work: Path) -> list[Example]:
    rng = random.Random(0)
    short = [x for x in sources.labelled if _is_short(x.a, LONGEST) and not _is_other_scene(x)]
    labelled = [
        pair
        for source in dict.fromkeys(x.source for x in short)
        for pair in some([x for x in short if x.source == source], MOST_LABELLED.get(source, len(short)), rng)
    ]
    real = labelled + written_examples(TRAINING_FILES) + from_groups(sources, minilm, rng)
    pairs = [pair for pair in real for _ in range(REPEATS.get(pair.source, 1))] + graded(sources, minilm, work)
    sets = {name: texts for name, texts in sources.texts.items() if name not in ("wordnet", "paws")}
    pairs += chain.from_iterable(related(pool, name, RELATED_A_SET, minilm, rng) for name, pool in sets.items())
    pairs += unrelated([*sets.values(), sources.texts["paws"]], UNRELATED, minilm, rng)
    pairs = sources.leaks([*map(with_implied_labels, pairs + generated(real, sources, rng))])
    # A question about another thing is no contradiction.
    pairs = [
        replace(x, entailment=NEUTRAL) if x.a.endswith("?") and overlap(x.a, x.b) < 0.3 and x.conflict else x
        for x in pairs
    ]
    return [pair for pair in pairs if max(len(pair.a.split()), len(pair.b.split())) <= LONGEST]
