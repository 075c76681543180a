from dataclasses import replace

import numpy as np
import pytest
from flax import nnx

from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax import network
from jaxgraph_sts.syntax.modules import Block, Links, ParserNetwork
from jaxgraph_sts.syntax.network import ParserConfig
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import bundled_parser, parse
from jaxgraph_sts.syntax.treebanks import from_penn
from tests.builders import randomized
from tests.reference import softmax
from tools.parser import treebanks
from tools.parser.batches import pack, to_examples
from tools.parser.evaluate import attachment_scores, bracket_f1, multiply_adds_per_word
from tools.parser.fitting import Learner, fit_learner, loss, words_of

SMALL = ParserConfig(chains=("NP",), pieces=1, width=8, hidden=6, heads=2, link_width=4)


def test_a_block_equals_its_numpy_rendering():
    block = randomized(Block(SMALL, rngs=nnx.Rngs(0)))
    w, x = weights_of(block), np.random.default_rng(0).normal(size=(5, 8))

    def norm(name, x):
        return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-6) * w[f"{name}.scale"]

    def linear(name, x):
        return x @ w[f"{name}.kernel"] + w[f"{name}.bias"]

    q, k, v = (
        linear(f"attention.{name}", norm("attention_norm", x)).reshape(5, 2, 4) for name in ("query", "key", "value")
    )
    mixed = [
        [softmax(k[:, h] @ q[i, h] / 2 + w["position_bias"][h, 24 - i : 29 - i]) @ v[:, h] for h in (0, 1)]
        for i in range(5)
    ]
    y = x + linear("attention.output", np.reshape(mixed, (5, 8)))
    window, taps = (
        np.pad(norm("feed_forward_norm", y), ((2, 2), (0, 0))),
        np.insert(w["neighbour_weights"], 2, 1, axis=0),
    )
    convolved = np.array([(window[i : i + 5] * taps).sum(0) for i in range(5)])
    y += linear("feed_forward.contract", np.maximum(linear("feed_forward.expand", convolved), 0))
    np.testing.assert_allclose(
        network.block(Params(None, w), x[None], network.positions_of(np.ones((1, 5), int)))[0], y, atol=1e-4
    )


def test_link_scores_equal_their_numpy_rendering():
    links = randomized(Links(SMALL, 3, rngs=nnx.Rngs(0)))
    w, x = weights_of(links), np.random.default_rng(0).normal(size=(3, 8))
    source, target, alone = (x @ w[f"{name}.kernel"] + w[f"{name}.bias"] for name in ("source", "target", "alone"))
    expected = [
        [alone[i, 0] if i == j else source[i] @ target[j] / 2 + w["offset_bias"][24 + j - i] for j in range(3)]
        for i in range(3)
    ]
    np.testing.assert_allclose(network.link_scores(Params(None, w), x[None])[0], expected, atol=1e-5)


def test_packed_sentences_do_not_see_each_other():
    parser = bundled_parser()
    first, second = to_examples(parse(["Dogs bark.", "The cat sleeps."]), parser.tokenizer, parser.params.config.chains)
    batch = pack([[first, second], [second]])
    states = network.word_states(parser.params, network.ParserInputs(*map(np.asarray, words_of(batch))))
    np.testing.assert_allclose(states[0, 3:7], states[1, :4], atol=1e-4)
    assert batch.targets[0, :7, 2].tolist() == [1, 1, 1, 4, 5, 5, 5]


def test_the_recipes_loop_lowers_its_loss_and_continues(tmp_path):
    class Tiny(Learner):
        def __init__(self):
            self.network = ParserNetwork(replace(SMALL, pieces=30522, layers=1), rngs=nnx.Rngs(0))

        def __call__(self, batch, key):
            return network.word_states(self.network, words_of(batch))

    examples = to_examples(parse(["Dogs bark.", "The cat sleeps."]), bundled_parser().tokenizer, SMALL.chains)
    measure = nnx.jit(lambda learner: loss(learner, pack([examples]), None))
    options = {"steps": 20, "peak": 0.03, "checkpoints": tmp_path, "evaluate": lambda _: {}}
    learner, continued = fit_learner(Tiny(), examples, **options), fit_learner(Tiny(), [], **options)
    assert measure(continued) == measure(learner) < measure(Tiny()) / 2


def test_bracket_f1_follows_evalb():
    gold = from_penn("(ROOT (S (NP (PRP I)) (VP (VBD gave) (PRT (RP up))) (. .)))")
    assert bracket_f1([gold], [from_penn("(ROOT (S (NP (NN I)) (VP (VBD gave) (ADVP (RB up)) (. .))))")]) == 100
    assert bracket_f1([gold], [from_penn("(ROOT (S (VP (PRP I)) (VP (VBD gave) (RP up)) (. .)))")]) == pytest.approx(
        400 / 7, abs=0.01
    )


def test_attachment_scores_ignore_subtypes_and_charge_for_other_tokens():
    gold = Parse(
        words=("it", "was", "n't"),
        tags=("PRON", "AUX", "PART"),
        heads=(2, 0, 2),
        relations=("nsubj:pass", "root", "advmod"),
    )
    scores = attachment_scores([gold], [replace(gold, relations=("nsubj", "root", "obj"))])
    assert (scores["uas"], scores["las"]) == (100, 66.67)
    fused = Parse(words=("it", "wasn't"), tags=("PRON", "AUX"), heads=(2, 0), relations=("nsubj", "root"))
    scores = attachment_scores([gold], [fused])
    assert (scores["words"], scores["las"]) == (40, 0)


def test_the_parser_costs_what_its_page_says():
    assert multiply_adds_per_word(bundled_parser().params) == 984_352


def test_the_bundled_parser_keeps_its_accuracy(shared_data):
    ewt = [gold for _, gold in treebanks.dependencies(shared_data, "ewt", "test")]
    scores = attachment_scores(ewt, bundled_parser().parse_words([gold.words for gold in ewt]))
    assert (scores["upos"], scores["uas"], scores["las"]) == pytest.approx((96.85, 91.28, 88.95), abs=0.1)
    snli = treebanks.nli_trees(shared_data, "snli/*_dev.jsonl*")[:2000]
    assert bracket_f1(snli, bundled_parser().parse_words([gold.words for gold in snli])) >= 93
