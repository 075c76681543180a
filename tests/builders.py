"""Small inputs that several test files share."""

import doctest
import sys
import zlib
from dataclasses import replace

import jax
import numpy as np
from flax import nnx
from hypothesis import strategies as st

from jaxgraph_sts.features.records import empty_records, put_parse
from jaxgraph_sts.graphs.batches import BucketedPairs, padded_batch
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.graphs.constituency import PhraseNodes
from jaxgraph_sts.models.align import AlignConfig
from jaxgraph_sts.models.hgat import HgatConfig
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.syntax.arrays import to_arrays
from jaxgraph_sts.syntax.treebanks import from_penn
from jaxgraph_sts.tasks import DUPLICATE, NLI, ONE_TO_FIVE, ZERO_TO_FIVE

DOG = "(ROOT (S (NP (DT the) (NN dog)) (VP (VBD chased) (NP (DT a) (NN cat))) (. .)))"
MAN = "(ROOT (S (NP (NP (DT a) (NN man)) (PP (IN in) (NP (NN red)))) (ADVP (RB now)) (VP (VBZ sings))))"
ORDER = "(ROOT (S (VP (VB close) (NP (DT the) (NN door)))))"
NOUN = "(ROOT (NP (JJ blue) (NN sky)))"

CONFIG = HgatConfig(
    encoder_width=10,
    tasks=(ONE_TO_FIVE,),
    width=12,
    heads=3,
    phrase_layers=2,
    dropout=0.2,
    extended_head=True,
    compare_phrases=True,
    edge_width=4,
    feed_forward_width=7,
    head_width=6,
)


def records(tree):
    """A tree's records, with a fixed random vector for each word."""
    parse = from_penn(tree)
    count = len(parse.words)
    parse = replace(parse, tags=("X",) * count, heads=tuple(range(count)), relations=("dep",) * count)
    vectors = [np.random.default_rng(zlib.crc32(word.encode())).normal(size=10) for word in parse.words]
    made = empty_records(count, 10)
    put_parse(made, to_arrays(parse))
    made["vectors"] = vectors
    return made


def batch_of(*pairs, layout=None, rows=None, layers=2):
    pairs = [(records(a), records(b)) for a, b in pairs]
    layout = layout or Layout(*BucketedPairs(pairs, PhraseNodes(layers)).slots[-1].tolist())
    return padded_batch(pairs, layout, rows or len(pairs))


def randomized(module):
    """No weight stays at zero or one, where a mistake could hide."""
    rng = np.random.default_rng(0)
    nnx.update(module, jax.tree.map(lambda x: x + rng.normal(0, 0.3, x.shape).astype("f"), nnx.state(module)))
    return module


def run_examples(documented):
    """Runs the examples in an object's own docstring, and returns how many there were."""
    names = dict(vars(sys.modules[documented.__module__]))
    examples = doctest.DocTestParser().get_doctest(documented.__doc__, names, documented.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert not failed
    return attempted


def model_of(variant, **changes):
    return randomized(VARIANTS[variant].build(replace(CONFIG, **changes), rngs=nnx.Rngs(0)))


def small_align(**changes):
    sizes = {"polarity_width": 4, "meaning_width": 16, "learned_width": 2, "hidden": 7, "head_width": 9}
    config = AlignConfig((ZERO_TO_FIVE, DUPLICATE, NLI), encoder_width=0, width=12, dropout=0.1, **sizes, **changes)
    return randomized(VARIANTS["align"].build(config, rngs=nnx.Rngs(0)))


def _phrase(label, children):
    return f"({label} {' '.join(children)})"


_labels = st.sampled_from(["NP", "VP", "PP", "S"])
_words = st.builds("({} {})".format, st.sampled_from(["NN", "VB", "DT"]), st.sampled_from("abcdefg"))
_nodes = st.recursive(
    _words, lambda inner: st.builds(_phrase, _labels, st.lists(inner, min_size=1, max_size=3)), max_leaves=4
)
trees = st.builds(_phrase, _labels, st.lists(_nodes, min_size=1, max_size=3))
