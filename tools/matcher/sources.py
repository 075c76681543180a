"""All that the recipe may train on, after the one filter of evaluation texts."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from tools.matcher.broad import broad_texts, sampled
from tools.matcher.corpus import Corpus, full_corpus
from tools.matcher.examples import Example
from tools.matcher.groups import Topic, all_topics, filtered
from tools.matcher.leaks import LeakFilter, leak_filter

_SNLI_ENTAILMENTS = 7_000
# Of the labelled pairs' sentences, how many the encoder is distilled on.
_SENTENCES = {"stsb": 7_000, "snli": 10_000, "paws": 3_000}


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
