"""All the pairs of one epoch: labelled, model-written, distilled and generated."""

import json
import random
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from jaxgraph_sts import parse
from jaxgraph_sts.data.written_groups import TRAINING_FILES
from jaxgraph_sts.storage import replacing
from tools.matcher import generation
from tools.matcher.corpus import Corpus, written_examples
from tools.matcher.examples import CONTRADICTION, LOOK_ALIKE, SAME, Example
from tools.matcher.leaks import LeakFilter
from tools.matcher.teachers import QUOTAS, distilled
from tools.matcher.wordnet import Lexicon

LONGEST = 44
REPEATS = {"stsb": 3, "stsb-microsoft": 3, "paws": 2}
QUORA_NON_DUPLICATES = 44_000
# For each source: sentences to edit, and paraphrases to edit.
TO_EDIT = {
    "written": (13_000, 5_000),
    "qqp": (9_000, 6_000),
    "snli": (5_000, 0),
    "mnli": (9_000, 0),
    "paws": (4_000, 1_500),
}
JOINED, CODES, NONSENSE, UNRELATED = 4_000, 1_200, 1_200, 3_000


def _with_implied_labels(pair: Example) -> Example:
    """What one label says of the others, so that each head meets every kind of text."""
    if pair.source == "paws":
        return replace(pair, similarity=SAME if pair.duplicate else LOOK_ALIKE + 0.1)
    if pair.duplicate is None and pair.similarity is not None and not 0.6 < pair.similarity < 0.9:
        return replace(pair, duplicate=int(pair.similarity >= 0.9))
    if pair.source == "mnli" and pair.entailment == CONTRADICTION:
        return replace(pair, duplicate=0)
    return pair


def _some(items: Sequence, count: int, rng: random.Random) -> list:
    return rng.sample(items, min(count, len(items)))


def _is_short(text: str) -> bool:
    return 3 <= len(text.split()) <= 24


def generated(real: Sequence[Example], rng: random.Random) -> list[Example]:
    sentences, paraphrases = [], []
    for source, (edited, crossed) in TO_EDIT.items():
        own = [pair for pair in real if pair.source == source and _is_short(pair.a) and _is_short(pair.b)]
        texts = list(dict.fromkeys(text for pair in own for text in (pair.a, pair.b)))
        sentences += [(text, source) for text in _some(texts, edited, rng)]
        paraphrases += _some([pair for pair in own if pair.duplicate], crossed, rng)
    texts = list(dict.fromkeys([text for text, _ in sentences] + [pair.a for pair in paraphrases]))
    parses = dict(zip(texts, parse(texts), strict=True))
    lexicon = Lexicon(parses.values())
    pairs = [
        made for text, source in sentences for made in generation.from_sentence(parses[text], source, lexicon, rng)
    ]
    brief = [pair for pair in pairs if pair.source != "qqp" and len(pair.a) < 70]
    same = [pair for pair in brief if pair.duplicate]
    for _ in range(JOINED):
        parts = [rng.choice(brief), *rng.sample(same, rng.randint(1, 2))]
        pairs.append(generation.joined(rng.sample(parts, len(parts)), rng))
    pairs += [made for pair in paraphrases for made in generation.from_paraphrase(pair, parses[pair.a], lexicon, rng)]
    for text, source in _some(sentences, CODES, rng):
        pairs += generation.with_codes(parses[text], source, lexicon, rng)
    pairs += [generation.nonsense(parses[texts[0]], lexicon, rng) for _ in range(NONSENSE)]
    strangers = (rng.sample(same, 2) for _ in range(UNRELATED))
    return pairs + [Example(one.a, other.a, one.source, "unrelated", 0.03, 0) for one, other in strangers]


def _mixed(corpus: Corpus, work: Path) -> list[Example]:
    rng = random.Random(0)
    # The teachers' chunks then stay valid whatever cases a user adds; the whole mixture is filtered below.
    public = LeakFilter(replace(corpus, test=corpus.public_tests))(corpus.train)
    taught = {(pair.a, pair.b): pair for source in QUOTAS for pair in distilled(public, source, work)}
    labelled = [taught.pop((pair.a, pair.b), pair) for pair in public]
    negatives = [pair for pair in labelled if pair.source == "qqp" and not pair.duplicate and pair.similarity is None]
    spare = set(_some(negatives, max(0, len(negatives) - QUORA_NON_DUPLICATES), rng))
    leaks = LeakFilter(corpus)
    real = leaks([pair for pair in labelled if pair not in spare] + written_examples(TRAINING_FILES))
    pairs = [pair for pair in real for _ in range(REPEATS.get(pair.source, 1))] + list(taught.values())
    pairs = leaks([*map(_with_implied_labels, pairs), *generated(real, rng)])
    return [pair for pair in pairs if max(len(pair.a.split()), len(pair.b.split())) <= LONGEST]


def mixture(corpus: Corpus, work: Path) -> list[Example]:
    path = work / "mixture.json"
    if not path.exists():
        with replacing(path) as partial:
            partial.write_text(json.dumps([astuple(pair) for pair in _mixed(corpus, work)]))
    # Once more, since the stored pairs may have been filtered for other cases.
    return LeakFilter(corpus)([Example(*row) for row in json.loads(path.read_text())])
