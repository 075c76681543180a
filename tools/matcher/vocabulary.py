"""The matchers' vocabulary, and the first table of its meanings."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from tokenizers import Tokenizer

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.spec import MINILM, EncoderSpec
from jaxgraph_sts.text.lexicon import lexicon

WHOLE_WORDS = 13_000
# A piece with this share of all pieces weighs half as much as a rare one (Arora et al. 2017).
_HALF_WEIGHT_AT = 4e-3
_FITTED_TEXTS = 150_000


def with_whole_words(tokenizer: Tokenizer, texts: Iterable[Sequence[str]]) -> Tokenizer:
    """BERT's vocabulary, and the commonest real words that it splits, whose pieces would mean something else."""
    stored = json.loads(tokenizer.to_str())
    vocabulary = stored["model"]["vocab"]
    known = lexicon().levels
    counts = Counter(word.lower() for words in texts for word in words if word.isalpha() and word.isascii())
    split = [word for word, _ in counts.most_common() if word not in vocabulary and len(word) > 3 and word in known]
    vocabulary |= {word: piece for piece, word in enumerate(split[:WHOLE_WORDS], len(vocabulary))}
    return Tokenizer.from_str(json.dumps(stored))


def piece_spellings(tokenizer: Tokenizer) -> list[str]:
    return [tokenizer.id_to_token(piece).removeprefix("##") for piece in range(tokenizer.get_vocab_size())]


def _unit(x: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows width"]:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-9)


def first_table(
    tokenizer: Tokenizer,
    alone: Float[np.ndarray, "pieces teacher_width"],
    texts: Sequence[Int[np.ndarray, "_ pieces"]],
    targets: Float[np.ndarray, "texts width"],
) -> Float[np.ndarray, "pieces width"]:
    """Piece vectors whose sum over a text points at its target, by ridge regression.

    Each is one linear map of MiniLM's input vector and of its output for the piece `alone`, so a piece that no text
    has still gets a meaning.
    """
    encoder = Encoder(EncoderSpec(MINILM, layers=0))
    inputs = np.asarray(encoder.bert.pieces.embedding[...])
    added = encoder.tokenizer.encode_batch(piece_spellings(tokenizer)[len(inputs) :], add_special_tokens=False)
    inputs = np.concatenate([inputs, [inputs[word.ids].sum(0) for word in added]])
    source = np.concatenate([_unit(x - x.mean(0)) for x in (_unit(inputs), alone)], axis=1, dtype=np.float32)

    chosen = np.random.default_rng(0).permutation(len(texts))[:_FITTED_TEXTS]
    pieces = np.concatenate([texts[row].ravel() for row in chosen])
    rows = np.repeat(np.arange(len(chosen)), [texts[row].size for row in chosen])[pieces > 0]
    counts = sparse.csr_array((np.ones(len(rows), np.float32), (rows, pieces[pieces > 0])), (len(chosen), len(source)))
    source *= (_HALF_WEIGHT_AT / (_HALF_WEIGHT_AT + counts.sum(0) / counts.sum()))[:, None] ** 0.6
    sums = _unit(counts @ source)
    table = source @ np.linalg.solve(sums.T @ sums + 10 * np.eye(sums.shape[1], dtype="f"), sums.T @ targets[chosen])
    table[0] = 0
    return table / np.median(np.linalg.norm(table, axis=1))
