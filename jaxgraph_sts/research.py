"""The names for research: our batches as jraph graphs, and variants of your own."""

from collections.abc import Iterable, Sequence

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import open_encoder
from jaxgraph_sts.features.spec import encoder_spec
from jaxgraph_sts.features.tags import EDGE_TAGS
from jaxgraph_sts.features.texts import featurize_texts
from jaxgraph_sts.graphs.batches import PairBatch, padded_batch, slots_needed
from jaxgraph_sts.graphs.blocks import Layout, graph_of_each_node, keep_paths
from jaxgraph_sts.graphs.constituency import NO_PHRASES, PhraseNodes, constituency_graphs
from jaxgraph_sts.graphs.dependency import dependency_graphs
from jaxgraph_sts.graphs.schema import CP, NPVP, PADDING, WS, Edges, EdgeType, Nodes, NodeType
from jaxgraph_sts.inference.inputs import checked_pairs
from jaxgraph_sts.models.attention import GraphAttention
from jaxgraph_sts.models.head import PairHead
from jaxgraph_sts.models.siamese import siamese_variant
from jaxgraph_sts.models.variant import Option, Outputs, Range, Variant
from jaxgraph_sts.models.variants import register_variant
from jaxgraph_sts.nn.layers import Projection
from jaxgraph_sts.syntax.parser import bundled_parser
from jaxgraph_sts.text.tokenizer import words_of
from jaxgraph_sts.training.experiment import run_experiment

__all__ = [
    "CP",
    "EDGE_TAGS",
    "NO_PHRASES",
    "NPVP",
    "PADDING",
    "WS",
    "EdgeType",
    "Edges",
    "GraphAttention",
    "NodeType",
    "Nodes",
    "Option",
    "Outputs",
    "PairBatch",
    "PairHead",
    "PhraseNodes",
    "Projection",
    "Range",
    "Variant",
    "constituency_graphs",
    "dependency_graphs",
    "graph_of_each_node",
    "keep_paths",
    "pair_batch",
    "register_variant",
    "run_experiment",
    "siamese_variant",
]


def pair_batch(
    pairs: Iterable[Sequence[str]], *, features: str = "minilm", encoder: str = "", phrases: PhraseNodes = NO_PHRASES
) -> PairBatch:
    """The pairs as a model gets them: parsed, with a vector for each word, and padded to the longest text.

    Args:
        pairs: At least one pair of English texts.
        features: The word vectors, as the flag `--features` names them.
        encoder: A model, folder or file in place of theirs, as for `--encoder`.
        phrases: Which phrases `constituency_graphs` will need room for.

    Raises:
        ValueError: If a text cannot be used, or the word vectors cannot be found.
    """
    texts = [words_of(text) for pair in checked_pairs(pairs, truncate=False) for text in pair]
    if not (texts and all(texts)):
        raise InputError("a batch needs at least one pair, and a word in each text")
    records = featurize_texts(texts, bundled_parser("float32"), open_encoder(encoder_spec(features, encoder)))
    both = [*zip(records[::2], records[1::2], strict=True)]
    return padded_batch(both, Layout(*slots_needed(both, phrases).max(0).tolist()), len(both))
