"""The path from two texts to a score, written to be read: a sentence at a time, with no batching and no skipping.

`Matcher` does the same in bulk, and a test holds it to this.
"""

import numpy as np

from jaxgraph_sts.graphs.word_graph import word_graphs
from jaxgraph_sts.models.two_stage import TextBatch, compare, cosine, encode, head_logits, score
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.syntax.network import parse_dependencies
from jaxgraph_sts.syntax.parser import sentence_inputs
from jaxgraph_sts.text.exact import only_values_tell
from jaxgraph_sts.text.lexemes import Lexemes
from jaxgraph_sts.text.reconciling import spelt_alike
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.tokenized import PairFeatures
from jaxgraph_sts.text.tokenizer import split_sentences
from jaxgraph_sts.text.values import canonical_words
from jaxgraph_sts.text.word_table import IDENTITY, MEANING_PIECES


def reference_score(bundle, task, a, b):
    """For two readable texts with known words that differ, and of which neither is far longer."""
    params, whole = Params(bundle.config, bundle.weights), (canonical_words(a), canonical_words(b))
    parts = differing_parts(*whole)
    texts = spelt_alike(*parts)
    rows = [bundle.word_table.rows(words) for words in texts]
    vectors = [
        encode(params, TextBatch(x[None, :, MEANING_PIECES], np.ones((1, len(x)), int), np.zeros((1, 1, 0), "f")))[0]
        for x in rows
    ]

    def padded(arrays):
        return np.stack([np.pad(x, [(0, max(map(len, texts)) - len(x)), (0, 0)]) for x in arrays])

    words, (tags, heads, relations) = padded(rows), padded([_parse(bundle, x) for x in texts]).transpose(2, 0, 1)
    graphs = word_graphs(np.arange(words.shape[1]) < np.array([[len(x)] for x in texts]), tags, heads, relations)
    compared = compare(params, Lexemes(words[..., MEANING_PIECES], words[..., IDENTITY]), graphs)
    logits = head_logits(params, compared, graphs.nodes)
    if task.name == "nli":
        return np.exp(logits["nli"][0]) / np.exp(logits["nli"][0]).sum()
    shared = 1 - sum(map(len, parts)) / sum(map(len, whole))
    features = PairFeatures(*(np.array([x]) for x in (False, False, shared, False, only_values_tell(*whole), False)))
    return score(params, bundle.calibration, task, cosine(*vectors), logits, features)[0]


def _parse(bundle, words):
    parses = []
    for inputs in sentence_inputs(bundle.parser.tokenizer, split_sentences(words)):
        parses.append(parse_dependencies(bundle.check_parser, inputs[None])[0] + [0, sum(map(len, parses)), 0])
    return np.concatenate(parses)
