"""From the words of texts to their records. Training and matching both read through it."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
from jaxtyping import Int

from jaxgraph_sts.features.encoder import WordVectors
from jaxgraph_sts.features.records import Records, empty_records, parse_of
from jaxgraph_sts.syntax.arrays import ParseArrays, to_arrays, to_parses
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import Parser, word_inputs
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.text.lexemes import lexemes_of, pieces_by_word
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import split_sentences


def featurize_texts(
    texts: Sequence[tuple[str, ...]],
    parser: Parser,
    encoder: WordVectors | None,
    spacy: SpacyParser | None = None,
) -> list[Records]:
    """The records of each text. Each sentence is parsed and encoded alone, and a text's trees stand side by side.

    With `spacy`, the tags and dependencies are its own, and there are no phrases.
    """
    split = [split_sentences(words) for words in texts]
    sentences = list(chain.from_iterable(split))
    # Where each text and each sentence starts among all words, and where each sentence starts in its text.
    text_edges, sentence_edges = (np.cumsum([0, *map(len, parts)]) for parts in (texts, sentences))
    offsets = sentence_edges[:-1] - np.repeat(text_edges[:-1], [len(parts) for parts in split])
    records = empty_records(text_edges[-1], encoder.width if encoder else 0)
    words = list(chain.from_iterable(texts))
    pieces = pieces_by_word(parser.tokenizer, words)
    if spacy:
        parsed = _singly(spacy.parse_words(sentences))
    else:
        parsed = parser.parse_batches(word_inputs(pieces, words), np.diff(sentence_edges))
    spelt = [spelt_out(words) for words in sentences]
    records["pieces"], records["identities"] = lexemes_of(parser.tokenizer, list(chain.from_iterable(spelt)), pieces)
    for members, arrays in parsed:
        _place(records, arrays, sentence_edges[members], offsets[members])
    if encoder and sentences:
        records["vectors"] = np.concatenate(encoder.word_vectors(spelt))
    return [records[start:end] for start, end in pairwise(text_edges.tolist())]


def parse_texts(texts: Sequence[tuple[str, ...]], parser: Parser, spacy: SpacyParser | None = None) -> list[Parse]:
    """One `Parse` for each of a few texts, with a root for each of its sentences."""
    featurized = zip(texts, featurize_texts(texts, parser, None, spacy), strict=True)
    return [to_parses([words], parse_of(records[None]))[0] for words, records in featurized]


def _singly(parses: Sequence[Parse]) -> Iterator[tuple[Int[np.ndarray, " members"], ParseArrays]]:
    return ((np.array([row]), ParseArrays(*(x[None] for x in to_arrays(parse)))) for row, parse in enumerate(parses))


def _place(
    records: Records,
    batch: ParseArrays,
    starts: Int[np.ndarray, " rows"],
    offsets: Int[np.ndarray, " rows"],
) -> None:
    """Copies the parser's rows to `records[start:]`, counting words from the start of their texts."""
    arrays = ParseArrays(*(field[: len(starts)] for field in batch))
    slots = arrays.tags.shape[1]
    rows, words = np.nonzero(np.arange(slots)[None, :] < arrays.length[:, None])
    places, shift = starts[rows] + words, offsets[rows]
    for name in ("tags", "penn_tags", "relations"):
        records[name][places] = getattr(arrays, name)[rows, words]
    records["heads"][places] = arrays.heads[rows, words] + shift
    # The parser gives each word the span of itself alone, and the span that splits after it.
    spans = rows[:, None], words[:, None] + np.array([[0, slots]])
    records["span_starts"][places] = arrays.span_starts[spans] + shift[:, None]
    records["span_ends"][places] = arrays.span_ends[spans] + shift[:, None]
    records["span_labels"][places] = arrays.span_labels[spans]
