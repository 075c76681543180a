"""A table of word-piece vectors in which WordNet's synonyms point one way and its antonyms opposite ways.

Vectors that are learned from text put antonyms side by side, as they stand in the same places.
"""

from collections import defaultdict
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from tokenizers import Tokenizer

from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.nn.functional import l2_normalize, sum_of_pieces
from jaxgraph_sts.text.lexemes import lexemes_of
from jaxgraph_sts.training.optimizers import warmup_linear_decay
from tools.matcher.wordnet import database

_STEPS, _ROWS = 800, 8192
_SENSES = 4


def _relations(lemma: str) -> Iterator[tuple[str, float, float]]:
    """Related lemmas, each with the cosine that it should have and a weight that falls with the sense's rank."""
    for part in "nvar":
        for rank, sense in enumerate(database().lemmas(lemma, part)[:_SENSES]):
            weight, synset = (1 + min(sense.count(), 10) / 5) / (1 + rank), sense.synset()
            same = synset.lemmas() + sense.derivationally_related_forms() + sense.pertainyms()
            yield from ((other.name(), 1, weight) for other in same)
            heads = synset.similar_tos() if synset.pos() == "s" else []
            near = heads + synset.also_sees() + synset.verb_groups()
            yield from ((other.lemmas()[0].name(), 0.8, weight) for other in near)
            yield from ((other.lemmas()[0].name(), 0.4, weight / 2) for other in synset.hypernyms())
            yield from ((other.name(), -1, 12 * weight) for other in sense.antonyms())
            for opposite in (x for related in (synset, *heads) for word in related.lemmas() for x in word.antonyms()):
                yield from ((other.name(), -0.7, weight) for other in opposite.synset().lemmas()[:4])


def word_relations(words: set[str]) -> dict[tuple[str, str], tuple[float, float]]:
    """For pairs of `words`, the wanted cosine and its weight. A word's inflections go with it."""
    found: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for word in sorted(words):
        lemmas = {lemma for part in "nva" for lemma in database()._morphy(word, part)} - {word}
        for other, cosine, weight in [*_relations(word), *((lemma, 1, 6) for lemma in sorted(lemmas))]:
            if other in words and other != word:
                found[min(word, other), max(word, other)].append((cosine, weight))
    return {pair: max(votes, key=lambda vote: vote[1]) for pair, votes in found.items()}


def fit_polarities(words: set[str], tokenizer: Tokenizer, width: int) -> Float[np.ndarray, "pieces width"]:
    """Fits the tokenizer's own words too."""
    words = words | set(tokenizer.get_vocab())
    relations = word_relations({word for word in words if word.isalpha() and len(word) > 1})
    pieces = lexemes_of(tokenizer, [word for pair in relations for word in pair]).pieces.reshape(len(relations), 2, -1)
    cosines, weights = np.array(list(relations.values()), np.float32).T
    adam = optax.adam(warmup_linear_decay(_STEPS, 0.04), eps=1e-7)

    def loss(table: Array, batch: Array, wanted: Array) -> Array:
        a, b = l2_normalize(sum_of_pieces(Params(None, {"embedding": table}), batch)).swapaxes(0, 1)
        unrelated = (a[:1024] @ b[1024:2048].T) ** 2
        return (((a * b).sum(1) - wanted) ** 2).mean() + 6 * unrelated.mean()

    @jax.jit(donate_argnums=0)
    def step(state: tuple, batch: Array, wanted: Array) -> tuple:
        table, moments = state
        updates, moments = adam.update(jax.grad(loss)(table, batch, wanted), moments)
        return table + updates, moments

    rng = np.random.default_rng(0)
    table = jnp.asarray(rng.normal(0, 0.2, (tokenizer.get_vocab_size(), width)), jnp.float32)
    state, chances = (table, adam.init(table)), weights / weights.sum()
    for _ in range(_STEPS):
        chosen = rng.choice(len(pieces), _ROWS, p=chances)
        state = jax.block_until_ready(step(state, pieces[chosen], cosines[chosen]))
    return np.asarray(state[0])
