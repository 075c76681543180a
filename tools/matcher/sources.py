"""All that the recipe may train on, after the one filter of evaluation texts.

Among it are texts in groups of one meaning, on which both encoders learn what belongs together.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from jaxtyping import Int

from jaxgraph_sts.datasets.formats import read_rows
from jaxgraph_sts.datasets.written_groups import GROUP_COLUMNS, TRAINING_FILES
from tools.matcher.broad import broad_texts, intents, rows_of, sampled, some
from tools.matcher.corpus import ENTAILMENT, Corpus, Example, full_corpus
from tools.matcher.leaks import LeakFilter, leak_filter

WRITTEN_INTENTS = sorted((Path(__file__).parent / "intents").glob("*.tsv"))
_HELD_OUT = 12
_IMAGES = 2_400
Topic = list[list[str]]
"""Groups that share their vocabulary, and so are each other's hard negatives."""
# For each source: the groups that a batch takes from it, and from one of its topics.
QUOTAS = {
    "written intents": (44, 6),
    "public intents": (24, 24),
    "written": (14, 1),
    "rewrites": (10, 1),
    "captions": (12, 1),
}
_SNLI_ENTAILMENTS = 7_000
# Of the labelled pairs' sentences, how many the encoder is distilled on.
_SENTENCES = {"stsb": 7_000, "snli": 10_000, "paws": 3_000}


def written_intents() -> list[Topic]:
    """Model-written, model-labelled requests. Every twelfth topic is held out."""
    topics = defaultdict(list)
    for path in WRITTEN_INTENTS:
        for _, (topic, texts) in read_rows(path, ("topic", "texts")):
            topics[path.stem, topic].append([text.strip() for text in texts.split(" | ")])
    return [topic for number, topic in enumerate(topics.values()) if number % _HELD_OUT]


def all_topics(data: Path, labelled: Sequence[Example]) -> dict[str, list[Topic]]:
    written = [texts for path in TRAINING_FILES for _, texts in read_rows(path, GROUP_COLUMNS)]
    captions = defaultdict(list)
    for row in rows_of(data, "coco_val2017/*"):
        captions[row["group"]].append(row["text"])
    entailed = [[pair.a, pair.b] for pair in labelled if pair.source == "snli" and pair.entailment == ENTAILMENT]
    rewrites = [[row["text1"], row["text2"]] for row in rows_of(data, "tatoeba_pivot/*")]
    rewrites += [[row["source"], row["rewrite"]] for row in rows_of(data, "mqr/*")]
    return {
        "written intents": written_intents(),
        "public intents": list(intents(data).values()),
        # The two meanings of a row often have the very same words, which is for the check to tell apart.
        "written": [[texts[:3], texts[3:]] for texts in written],
        "rewrites": [[group] for group in rewrites],
        "captions": [[group] for group in [*list(captions.values())[:_IMAGES], *entailed]],
    }


def filtered(topics: dict[str, list[Topic]], allows: Callable[[str], bool]) -> dict[str, list[Topic]]:
    def kept(topic: Topic) -> Topic:
        return [texts for group in topic if len(texts := list(filter(allows, group))) > 1]

    return {source: [left for topic in of_source if (left := kept(topic))] for source, of_source in topics.items()}


def group_batches(
    topics: dict[str, list[Topic]], places: dict[str, int], rng: random.Random
) -> Iterator[tuple[Int[np.ndarray, " texts"], Int[np.ndarray, " texts"]]]:
    """Without end: the places of two texts from each of several groups, and their groups."""
    while True:
        groups: list[list[str]] = []
        for source, (wanted, each) in QUOTAS.items():
            drawn = some(topics[source], wanted, rng)
            groups += [group for topic in drawn for group in some(topic, each, rng)][:wanted]
        rows = [places[text] for group in groups for text in rng.sample(group, 2)]
        yield np.array(rows), np.arange(len(rows)) // 2


@dataclass(frozen=True)
class Sources:
    corpus: Corpus
    leaks: LeakFilter
    labelled: list[Example]
    topics: dict[str, list[Topic]]
    texts: dict[str, list[str]]
    """Unlabelled, by their set."""

    def all_texts(self) -> list[str]:
        grouped = (text for topics in self.topics.values() for topic in topics for group in topic for text in group)
        return list(dict.fromkeys([*(text for texts in self.texts.values() for text in texts), *grouped]))


def read_sources(data: Path, keep_out: list[Path]) -> Sources:
    """`keep_out` names tab-separated files of further test cases, of which no cell or near copy is trained on."""
    corpus = full_corpus(data)
    leaks = leak_filter(data, keep_out, corpus)
    labelled = leaks(corpus.train)
    texts = dict(broad_texts(data))
    for source, count in _SENTENCES.items():
        texts[source] = sampled([text for x in labelled if x.source == source for text in (x.a, x.b)], count)
    topics = all_topics(data, [pair for pair in labelled if pair.source == "snli"][: 3 * _SNLI_ENTAILMENTS])
    everything = Sources(corpus, leaks, labelled, topics, texts).all_texts()
    allows = set(compress(everything, leaks.allows(everything))).__contains__
    texts = {name: list(filter(allows, of_source)) for name, of_source in texts.items()}
    return Sources(corpus, leaks, labelled, filtered(topics, allows), texts)
