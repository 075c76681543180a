"""The `fast` model's table: word-piece vectors whose sum over a sentence points where MiniLM's vector does."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int
from tokenizers import Tokenizer
from tqdm import trange

from jaxgraph_sts.features.encoder import MINILM, Encoder, EncoderSpec
from jaxgraph_sts.nn.layers import unit_length
from jaxgraph_sts.nn.padding import pad_rows
from jaxgraph_sts.syntax.tokenizer import tokenize
from jaxgraph_sts.training.losses import contrastive_loss
from jaxgraph_sts.training.optimizers import rise_and_fall
from jaxgraph_sts.vocabulary.lexemes import lexemes_of
from jaxgraph_sts.vocabulary.spelling import spelt_out
from tools.matcher.teachers import quick_embed

_SLOTS = 32
_ROWS = 2048
_MATCHES = 512


def piece_rows(texts: Sequence[str], tokenizer: Tokenizer) -> list[Int[np.ndarray, " _"]]:
    sentences = [spelt_out(tokenize(text)) for text in texts]
    pieces = lexemes_of(tokenizer, list(chain.from_iterable(sentences))).pieces
    return [rows[rows > 0] for rows in np.split(pieces, np.cumsum([len(words) for words in sentences])[:-1])]


def _leading_axes(vectors: Float[np.ndarray, "rows inputs"], width: int) -> Float[np.ndarray, "inputs width"]:
    return np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :width]


def fit_meanings(
    texts: Sequence[str], matches: Sequence[tuple[str, str]], tokenizer: Tokenizer, width: int, steps: int, work: Path
) -> Float[np.ndarray, "pieces width"]:
    """`matches` are pairs of `texts` that should find each other.

    A piece's direction is a learned view of MiniLM's input vector and of its output for the piece alone, so that rare
    pieces follow their kin, plus a correction of its own. Its length is learned apart.
    """
    vocabulary = [tokenizer.id_to_token(piece).removeprefix("##") for piece in range(tokenizer.get_vocab_size())]
    alone, teacher = quick_embed(vocabulary, work), quick_embed(texts, work)
    axes = _leading_axes(teacher, width)
    inputs = np.asarray(Encoder(EncoderSpec(MINILM, layers=0)).bert.pieces.embedding[...])
    lengths = np.linalg.norm(inputs, axis=1, keepdims=True)
    source = np.concatenate([unit_length(x - x.mean(0)) for x in (inputs / lengths, alone)], axis=1)
    source = source @ (source_axes := _leading_axes(source, 384))
    teacher = np.asarray(unit_length(teacher @ axes))

    rows = piece_rows(texts, tokenizer)
    fitting = np.flatnonzero([len(row) <= _SLOTS for row in rows])
    pieces = pad_rows([row[:_SLOTS] for row in rows], (len(rows), _SLOTS))
    places = {text: place for place, text in enumerate(texts)}
    twins = np.array([(places[a], places[b]) for a, b in matches])

    def table_of(params: dict[str, Array], view: Array, lengths: Array) -> Array:
        table = unit_length(view + params["corrections"]) * lengths * jnp.exp(params["lengths"])
        return table.at[0].set(0)

    def loss(params: dict[str, Array], source: Array, batch: Array, targets: Array) -> Array:
        table = table_of(params, source @ params["view"], lengths)
        vectors = unit_length(table[batch].sum(1))
        pairs = vectors[: 2 * _MATCHES].reshape(_MATCHES, 2, -1)
        finding = contrastive_loss(pairs, jnp.ones(_MATCHES, bool)).mean()
        return 1 - (vectors * targets).sum(1).mean() + 0.1 * finding + 2e-6 * (params["corrections"] ** 2).sum()

    adam = optax.adam(rise_and_fall(steps, 1.0), eps=1e-6)
    rates = {"view": 2e-3, "corrections": 6e-3, "lengths": 3e-2}

    @jax.jit(donate_argnums=0)
    def step(state: tuple, *data: Array) -> tuple:
        params, moments = state
        updates, moments = adam.update(jax.grad(loss)(params, *data), moments)
        return {name: params[name] + rates[name] * updates[name] for name in params}, moments

    params = {
        "view": jnp.asarray(source_axes.T @ np.concatenate([0.6 * axes, 0.6 * axes])),
        "corrections": jnp.zeros((len(source), width)),
        "lengths": jnp.zeros((len(source), 1)),
    }
    state, rng, source = (params, adam.init(params)), np.random.default_rng(0), jnp.asarray(source)
    for _ in trange(steps, desc="meanings", mininterval=30):
        paired = twins[rng.choice(len(twins), _MATCHES, replace=False)].ravel()
        chosen = np.concatenate([paired, rng.choice(fitting, _ROWS - len(paired))])
        state = jax.block_until_ready(step(state, source, pieces[chosen], teacher[chosen]))
    return np.asarray(table_of(state[0], source @ state[0]["view"], lengths))
