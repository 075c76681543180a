"""The path from two texts to logits, written to be read: a sentence and a word at a time, with no batching.

`Matcher` does the same in bulk, and a test holds it to this.
"""

from itertools import chain

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.records import Records, empty_records, put_parse
from jaxgraph_sts.graphs.batches import padded_batch, slots_needed
from jaxgraph_sts.graphs.schema import Layout
from jaxgraph_sts.matching.scoring import pair_logits
from jaxgraph_sts.matching.stored import Parts
from jaxgraph_sts.syntax.parser import dependency_arrays, parse_arrays, sentence_inputs
from jaxgraph_sts.syntax.sentences import split_sentences
from jaxgraph_sts.syntax.tokenizer import split_words
from jaxgraph_sts.text.reconciling import reconciled
from jaxgraph_sts.text.values import canonical_words
from jaxgraph_sts.text.word_table import IDENTITY, MEANING_PIECES, spelling_of
from jaxgraph_sts.vocabulary.lexemes import lexemes_of
from jaxgraph_sts.vocabulary.spelling import spelt_out

_parse, _dependencies, _logits = nnx.jit(parse_arrays), nnx.jit(dependency_arrays), nnx.jit(pair_logits)


def reference_logits(parts: Parts, a: str, b: str) -> dict[str, Float[Array, " _"]]:
    """Of each task, before calibration. A two-stage model runs both stages, and takes no excerpt of a text."""
    if parts.word_table is None:
        words = split_words(a), split_words(b)
    else:
        words = reconciled(canonical_words(a), canonical_words(b))
    pair = _text_records(parts, words[0]), _text_records(parts, words[1])
    slots = np.max([slots_needed(records, parts.model.config.phrase_nodes) for records in pair], axis=0)
    logits = _logits(parts.model, padded_batch([pair], Layout(*slots.tolist()), rows=1))
    return {task: rows[0] for task, rows in logits.items()}


def _text_records(parts: Parts, text: tuple[str, ...]) -> Records:
    sentences: list[Records] = []
    for words in split_sentences(text):
        records = _sentence_records(parts, words)
        for place in ("heads", "span_starts", "span_ends"):
            records[place] += sum(map(len, sentences))
        sentences.append(records)
    records = np.concatenate(sentences)
    if parts.word_table is not None and isinstance(parts.encoder, Encoder):
        records["vectors"] = parts.encoder.text_vectors([[*map(spelling_of, text)]])
    return records


def _sentence_records(parts: Parts, words: tuple[str, ...]) -> Records:
    parser, encoder = parts.parser, parts.encoder
    records = empty_records(len(words), parts.model.config.encoder_width)
    inputs = np.stack(sentence_inputs(parser.tokenizer, [words]))
    parse = _dependencies(parts.check_parser, inputs) if parts.check_parser else _parse(parser.network, inputs)
    put_parse(records, jax.tree.map(lambda rows: np.asarray(rows[0]), parse))
    if parts.word_table is not None:
        rows = parts.word_table.rows(words)
        records["pieces"], records["identities"] = rows[:, MEANING_PIECES], rows[:, IDENTITY]
        return records
    for place, word in enumerate(spelt_out(words)):
        records["pieces"][place], records["identities"][place] = chain(*lexemes_of(parser.tokenizer, [word]))
    if encoder:
        (records["vectors"],) = encoder.word_vectors([spelt_out(words)])
    return records
