"""Parses as fixed-shape arrays, and back."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxgraph_sts.nn.backend import Array
from jaxgraph_sts.syntax.labels import PENN_TAGS, PHRASE_LABELS, RELATIONS, UNIVERSAL_TAGS, relation_id
from jaxgraph_sts.syntax.parse import Parse, Phrase

CHAIN = 3
"""How many phrases can cover the very same words."""


class ParseArrays(NamedTuple):
    """A parse, or a batch of them, as integer arrays. Each word slot has two span slots, in no set order.

    A span covers `words[start:end]`, and has the labels of up to `CHAIN` nested phrases, outermost first, then zeros.
    A span whose labels are all zero is unused. Heads count from 0, and the root is its own head.
    """

    length: Int[Array, "*batch"]
    tags: Int[Array, "*batch words"]
    penn_tags: Int[Array, "*batch words"]
    heads: Int[Array, "*batch words"]
    relations: Int[Array, "*batch words"]
    span_starts: Int[Array, "*batch spans"]
    span_ends: Int[Array, "*batch spans"]
    span_labels: Int[Array, "*batch spans chain"]


def _ids(labels: Iterable[str], known: tuple[str, ...], unknown: str) -> list[int]:
    return [known.index(label if label in known else unknown) for label in labels]


def chain_ids(labels: Iterable[str]) -> list[int]:
    """The ids of nested phrases' labels, padded to `CHAIN`. A longer chain keeps its outermost phrases."""
    return (_ids(labels, PHRASE_LABELS, "X") + [0] * CHAIN)[:CHAIN]


def chains_of(phrases: tuple[Phrase, ...]) -> dict[tuple[int, int], list[int]]:
    """The `chain_ids` of the phrases over each (start, end) span."""
    by_span = groupby(phrases, key=lambda phrase: (phrase.start, phrase.end))
    return {span: chain_ids(phrase.label for phrase in chain) for span, chain in by_span}


def to_arrays(parse: Parse) -> ParseArrays:
    """One sentence's parse as arrays, without padding or a batch axis."""
    spans = np.zeros((2 * len(parse.words), 2 + CHAIN), np.int32)
    for slot, (span, labels) in enumerate(chains_of(parse.phrases).items()):
        spans[slot] = (*span, *labels)
    return ParseArrays(
        length=np.array(len(parse.words), np.int32),
        tags=np.array(_ids(parse.tags, UNIVERSAL_TAGS, "X"), np.int32),
        penn_tags=np.array(_ids(parse.penn_tags, PENN_TAGS, "XX"), np.int32),
        heads=np.array([head - 1 if head else word for word, head in enumerate(parse.heads)], np.int32),
        relations=np.array([relation_id(relation) for relation in parse.relations], np.int32),
        span_starts=spans[:, 0],
        span_ends=spans[:, 1],
        span_labels=spans[:, 2:],
    )


def to_parses(sentences: list[tuple[str, ...]], arrays: ParseArrays) -> list[Parse]:
    """A `Parse` for each sentence, from the first rows of a batch."""
    parses = []
    for words, *row in zip(sentences, *(np.asarray(field).tolist() for field in arrays), strict=False):
        length, tags, penn_tags, heads, relations, starts, ends, labels = row
        spans = sorted((start, -end, chain) for start, end, chain in zip(starts, ends, labels, strict=True) if chain[0])
        phrases = (Phrase(PHRASE_LABELS[label], start, -end) for start, end, chain in spans for label in chain if label)
        parse = Parse(
            words=words,
            tags=tuple(UNIVERSAL_TAGS[tag] for tag in tags[:length]),
            penn_tags=tuple(PENN_TAGS[tag] for tag in penn_tags[:length]),
            heads=tuple(0 if head == word else head + 1 for word, head in enumerate(heads[:length])),
            relations=tuple(RELATIONS[relation] for relation in relations[:length]),
            phrases=tuple(phrases),
        )
        parses.append(parse)
    return parses
