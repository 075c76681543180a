"""The maths of the coverage layers and of DeBERTa, against plain references."""

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose
from scipy.special import softmax

from jaxgraph_sts.features.deberta import CrossEncoder, nli_logits
from jaxgraph_sts.graphs.word_graph import WordNodes
from jaxgraph_sts.inference.second_opinion import LEAST, MOST, corrections
from jaxgraph_sts.models.comparison import Comparison, Similarities, WordInputs, equal
from jaxgraph_sts.models.coverage import LINK_TERMS, alignment_layer, coverage_features
from jaxgraph_sts.models.modules import AlignmentLayer
from jaxgraph_sts.models.two_stage import task_logits
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.tasks import EQUIVALENT
from tests.builders import randomized

LENGTHS = (4, 2)


def nodes_of(xp):
    ids = xp.zeros((2, 4), int)
    return WordNodes(xp.arange(4)[None] < xp.array(LENGTHS)[:, None], ids, ids, ids, ids, ids)


def test_an_alignment_layer_equals_its_equation():
    rng, layer = np.random.default_rng(0), randomized(AlignmentLayer(6, 5, rngs=nnx.Rngs(0)))
    w, h, terms = weights_of(layer), rng.normal(size=(2, 4, 6)).astype("f"), rng.random((len(LINK_TERMS), 2, 4, 4), "f")
    x = [
        y[:n] / np.sqrt((y[:n] ** 2).mean(1, keepdims=True) + 1e-6) * w["norm.scale"]
        for y, n in zip(h, LENGTHS, strict=True)
    ]
    links, rests = [], []
    for own, other in ((0, 1), (1, 0)):
        scores = x[own] @ w["context.kernel"] @ (x[other] @ w["context.kernel"]).T * 2 / 3 - 4 * w["term_weights"][-1]
        scores += np.einsum("k,kij->ij", 4 * w["term_weights"][:-1], terms[:, own, : LENGTHS[own], : LENGTHS[other]])
        found = softmax(np.pad(scores, [(0, 0), (0, 1)]), 1)[:, :-1]
        links.append(found / np.maximum(found.sum(0), 1))
        rests.append((alone := 1 - links[own].sum(1)) @ x[own] / np.sqrt(1 + alone.sum()))
    for params, xp in ((layer, jnp), (Params(None, w), np)):
        found = alignment_layer(params, xp.asarray(h), tuple(map(xp.asarray, terms)), nodes_of(xp), 0, None)
        for own, other in ((0, 1), (1, 0)):
            for i, link in enumerate(links[own]):
                word, partner = x[own][i], link @ x[other]
                hidden = np.r_[word, word - partner, word * partner] @ w["compare.kernel"] + w["compare.bias"]
                hidden += np.r_[link.sum(), terms[:, own, i, : LENGTHS[other]] @ link] @ w["terms.kernel"]
                hidden += np.r_[rests[own], rests[other]] @ w["rests.kernel"]
                assert_allclose(
                    found[own, i],
                    h[own, i] + np.maximum(hidden, 0) @ w["contract.kernel"] + w["contract.bias"],
                    atol=1e-3,
                )


def test_a_repeated_word_is_partly_left_over():
    ids, meanings = np.array([[1, 1, 2, 3], [1, 2, 0, 0]]), np.eye(4, dtype="f")
    words, same = WordInputs(ids[..., None], meanings[ids], np.ones((2, 4), "f"), meanings[ids]), equal(ids)
    compared = Comparison(words, Similarities(same, same, same), same, same, same, same, meanings[:2])
    features = coverage_features(compared, nodes_of(np))
    assert features[..., 1].tolist() == [[0.5, 0.5, 0, 1], [0, 0, 0, 0]]
    assert features[1, 0, 5] == pytest.approx(np.log1p(2**0.5))


def test_deberta_equals_the_reference_implementation(tmp_path):
    import torch
    from transformers import DebertaV2Config, DebertaV2ForSequenceClassification

    sizes = {"hidden_size": 12, "pooler_hidden_size": 12, "intermediate_size": 20, "num_attention_heads": 3}
    positions = {"position_buckets": 8, "max_position_embeddings": 32, "pos_att_type": ["p2c", "c2p"]}
    version_3 = {"relative_attention": True, "share_att_key": True, "position_biased_input": False}
    config = DebertaV2Config(
        vocab_size=30, num_hidden_layers=2, num_labels=3, norm_rel_ebd="layer_norm", **sizes, **positions, **version_3
    )
    torch.manual_seed(0)
    model, ids = DebertaV2ForSequenceClassification(config).eval(), torch.randint(1, 30, (2, 40))
    ids[1, 25:] = 0
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.3 * torch.randn_like(weight)
        expected = model(ids, attention_mask=ids > 0).logits
    model.save_pretrained(tmp_path)
    runner = CrossEncoder(str(tmp_path))._runner
    # GELU is in its tanh form here.
    assert_allclose(nli_logits(runner.params, ids.numpy()), expected, atol=2e-3)
    assert_allclose(runner.compiled.result(nli_logits, ids.numpy()), expected, atol=2e-3)


def test_the_second_opinion_is_asked_only_in_doubt_and_the_less_likely_direction_counts():
    asked, odds_of = [], {("a", "bb"): 4, ("bb", "a"): 1, ("c", "dd"): -9, ("e", "ff"): 9, ("ff", "e"): 9}

    def model(pairs):
        asked.extend(pairs)
        return np.array([[-99, odds_of[pair], 0] for pair in pairs], "f")

    pairs = [
        (("bb",), ("a",)),
        (("c",), ("dd",)),
        (("e",), ("ff",)),
        (("x",), ("y",)),
        (("x",), ("y",)),
        (("x",) * 200, ("y",)),
    ]
    assert corrections(model, pairs, np.array([0, 0, 0, -9, 9, 0], "f")).tolist() == [
        0.5,
        LEAST,
        MOST,
        LEAST,
        MOST,
        LEAST,
    ]
    assert sorted(asked) == sorted(odds_of)


def test_the_odds_of_equivalence_equal_their_equation(fast):
    """From a pair that is too far apart to be checked, through the gate's rise, to one past the cosine's cap."""
    params, cosines, costs = fast.engine.stages.params, np.array([0.3, 0.525, 0.8, 0.99], "f"), np.full((4, 1), 2, "f")
    a, b, w = 8 * params.output.equivalent[...]
    expected = a * (np.array([0.3, 0.525, 0.8, 0.9]) - 0.6) + b - w * np.array([30, 16, 2, 2])
    assert_allclose(np.diff(task_logits(params, EQUIVALENT, cosines, {"equivalent": costs}))[:, 0], expected, atol=1e-4)


def test_a_pairs_score_is_the_product_of_its_hunks(fast):
    hunks = [
        ("Where is my parcel?", "Where is my box?"),
        ("How do I reset my password?", "How can I reset my password?"),
    ]
    whole = [" I ordered it from your shop last week. ".join(side) for side in zip(*hunks, strict=True)]
    first, second, both = fast.predict([*hunks, whole], task="equivalent") / 0.999
    assert both == pytest.approx(first * second, abs=1e-4) and second < 0.99
