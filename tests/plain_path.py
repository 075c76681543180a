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
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.inference.scoring import pair_logits
from jaxgraph_sts.syntax.parser import dependency_arrays, parse_arrays, sentence_inputs
from jaxgraph_sts.text.lexemes import lexemes_of
from jaxgraph_sts.text.reconciling import reconciled
from jaxgraph_sts.text.sentences import split_sentences
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import split_words
from jaxgraph_sts.text.values import canonical_words
from jaxgraph_sts.text.word_table import IDENTITY, MEANING_PIECES, spelling_of

_parse, _dependencies, _logits = nnx.jit(parse_arrays), nnx.jit(dependency_arrays), nnx.jit(pair_logits)


def reference_logits(bundle: Bundle, a: str, b: str) -> dict[str, Float[Array, " _"]]:
    """Of each task, before calibration. A two-stage model runs both stages, and takes no excerpt of a text."""
    if bundle.word_table is None:
        words = split_words(a), split_words(b)
    else:
        words = reconciled(canonical_words(a), canonical_words(b))
    pair = _text_records(bundle, words[0]), _text_records(bundle, words[1])
    slots = np.max([slots_needed(records, bundle.model.config.phrase_nodes) for records in pair], axis=0)
    logits = _logits(bundle.model, padded_batch([pair], Layout(*slots.tolist()), rows=1))
    return {task: rows[0] for task, rows in logits.items()}


def _text_records(bundle: Bundle, text: tuple[str, ...]) -> Records:
    sentences: list[Records] = []
    for words in split_sentences(text):
        records = _sentence_records(bundle, words)
        for place in ("heads", "span_starts", "span_ends"):
            records[place] += sum(map(len, sentences))
        sentences.append(records)
    records = np.concatenate(sentences)
    if bundle.word_table is not None and isinstance(bundle.encoder, Encoder):
        records["vectors"] = bundle.encoder.text_vectors([[*map(spelling_of, text)]])
    return records


def _sentence_records(bundle: Bundle, words: tuple[str, ...]) -> Records:
    parser, encoder = bundle.parser, bundle.encoder
    records = empty_records(len(words), bundle.model.config.encoder_width)
    inputs = np.stack(sentence_inputs(parser.tokenizer, [words]))
    parse = _dependencies(bundle.check_parser, inputs) if bundle.check_parser else _parse(parser.network, inputs)
    put_parse(records, jax.tree.map(lambda rows: np.asarray(rows[0]), parse))
    if bundle.word_table is not None:
        rows = bundle.word_table.rows(words)
        records["pieces"], records["identities"] = rows[:, MEANING_PIECES], rows[:, IDENTITY]
        return records
    for place, word in enumerate(spelt_out(words)):
        records["pieces"][place], records["identities"][place] = chain(*lexemes_of(parser.tokenizer, [word]))
    if encoder:
        (records["vectors"],) = encoder.word_vectors([spelt_out(words)])
    return records
