"""A frozen encoder from the hub or a folder, as one vector for each word of a sentence."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from tokenizers import Tokenizer

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.bert import Bert, BertConfig, bert_from_hub_weights, with_our_names
from jaxgraph_sts.features.quantized import QuantizedBert
from jaxgraph_sts.features.spec import MINILM, REVISIONS, EncoderSpec
from jaxgraph_sts.features.word2vec import Word2Vec
from jaxgraph_sts.io.storage import absolute_if_local
from jaxgraph_sts.io.weights import load_weights
from jaxgraph_sts.runtime.buckets import Buckets, pad_rows
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.runtime.hardware import Precision, on_cpu, resolve_precision
from jaxgraph_sts.runtime.packing import Packing, Shape
from jaxgraph_sts.text.pieces import Pieces, load_tokenizer, pieces_by_word

PIECE_LENGTHS = (12, 16, 20, 24, 32, 48, 64, 128, 256)
_FILES = ("config.json", "model.safetensors", "tokenizer.json")
_TEXTS_A_ROW = 6
_PACKED_SIZES = (1, 32), (8, 64), (2, 192)


def model_folder(model: str) -> Path:
    """The folder itself, or that of a hub model in the hub's cache. A model that is there needs no connection."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(model, name, revision=REVISIONS.get(model)) for name in _FILES]
        if all(isinstance(path, str) for path in cached):
            return Path(cached[0]).parent
        return Path(snapshot_download(model, revision=REVISIONS.get(model), allow_patterns=[*_FILES, "tokenizer*"]))
    except Exception as error:  # The hub's client has no common base for its network and name errors.
        raise InputError(
            f"could not get {model} from the Hugging Face hub ({type(error).__name__}). Check the name and the "
            "connection, or give --encoder a folder with its config.json, model.safetensors and tokenizer.json"
        ) from None


def piece_states(bert: Bert, ids: Int[Array | np.ndarray, "batch pieces"]) -> Float[Array, "batch pieces width"]:
    """BERT's last states for a batch of piece ids, in which padding is -1."""
    return bert(jnp.maximum(ids, 0), jnp.greater_equal(ids, 0))


def state_sums(
    bert: Bert, batch: tuple[Int[Array | np.ndarray, "rows pieces"], ...]
) -> Float[Array, "rows texts width"]:
    """The sum of each text's piece states, from packed piece ids and their texts' ids."""
    ids, text_ids = map(jnp.asarray, batch)
    members = text_ids[:, None, :] == jnp.arange(1, _TEXTS_A_ROW + 1)[None, :, None]
    return members.astype(jnp.float32) @ bert.packed(ids, text_ids)


class Encoder:
    """A frozen BERT model with its tokenizer, which gives vectors for words and for texts.

    Weights and tokenizer load on first use, so a run whose sentences are all cached never pays for them.
    """

    def __init__(self, spec: EncoderSpec, precision: Precision = "float32") -> None:
        self.spec = spec
        self.precision, self._quantizes = resolve_precision(precision), precision == "auto" and on_cpu()
        self.folder = model_folder(spec.model)
        try:
            stored = {"layer_norm_eps": 1e-12} | json.loads((self.folder / "config.json").read_text(encoding="utf-8"))
            config = BertConfig(**{field.name: stored[field.name] for field in fields(BertConfig)})
            is_bert = (stored["model_type"], stored["hidden_act"]) == ("bert", "gelu")
        except (ValueError, KeyError, TypeError):
            is_bert = False
        if not is_bert:
            raise InputError(f"{spec.model} is not a BERT model with GELU activations, going by its config.json")
        self.config = config if spec.layers is None else replace(config, num_hidden_layers=spec.layers)
        self.width = config.hidden_size
        limit = config.max_position_embeddings
        self.buckets = Buckets((*(length for length in PIECE_LENGTHS if length < limit), limit))
        small, *large = (Shape(rows, min(size, limit), _TEXTS_A_ROW) for rows, size in _PACKED_SIZES)
        self.packing = Packing(small, (*large, Shape(1, limit, _TEXTS_A_ROW)))

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with the weights, the vocabulary or the depth, and not with where they are kept."""
        digest = hashlib.sha256(repr(self.config).encode())
        for name in ("model.safetensors", "tokenizer.json"):
            with (self.folder / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @cached_property
    def bert(self) -> Bert:
        return bert_from_hub_weights(self.config, load_weights(self.folder / "model.safetensors"))

    @cached_property
    def compiled(self) -> Compiled[Bert]:
        return Compiled(self.bert, self.precision)

    @cached_property
    def quantized(self) -> QuantizedBert:
        weights = with_our_names(load_weights(self.folder / "model.safetensors"))
        return QuantizedBert(self.config, {name: np.asarray(x, np.float32) for name, x in weights.items()})

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self.spec.model == MINILM:  # Its file needs no settings from transformers, whose import takes 600 MB.
            tokenizer = load_tokenizer(self.folder / "tokenizer.json")
        else:
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(self.folder).backend_tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def word_vectors(self, sentences: Sequence[Sequence[str]]) -> list[Float[np.ndarray, "_ width"]]:
        """For each sentence, the mean of each word's pieces after one pass over the whole sentence."""
        pieces = pieces_by_word(self.tokenizer, chain.from_iterable(sentences))
        windows = self._windows(sentences, pieces)
        rows = list(chain.from_iterable(windows))
        states = (states[1:-1] for _, states in sorted(self._piece_states(rows), key=lambda found: found[0]))
        vectors = []
        for words, own in zip(sentences, windows, strict=True):
            counts = np.array([len(pieces[word]) for word in words], np.int32)
            sums = np.add.reduceat(np.concatenate([next(states) for _ in own]), np.cumsum(counts) - counts)
            vectors.append(sums / counts[:, None].astype(np.float32))
        return vectors

    def text_vectors(self, texts: Sequence[Sequence[str]]) -> Float[np.ndarray, "texts width"]:
        """The mean of all of a text's piece states at unit length, as sentence-transformers pools them.

        On a CPU, the precision "auto" takes 8-bit products for this.
        """
        windows = self._windows(texts, pieces_by_word(self.tokenizer, chain.from_iterable(texts)))
        owners = np.repeat(np.arange(len(texts)), [len(own) for own in windows])
        vectors = np.zeros((len(texts), self.width), np.float32)
        rows = list(chain.from_iterable(windows))
        np.add.at(vectors, owners, self.quantized.state_sums(rows) if self._quantizes else self._state_sums(rows))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)

    def _state_sums(self, rows: list[Int[np.ndarray, " _"]]) -> Float[np.ndarray, "rows width"]:
        ids, lengths = np.concatenate(rows), np.array([*map(len, rows)])
        starts, batches = np.cumsum(lengths) - lengths, self.packing.batches(np.arange(len(rows)), lengths)
        sums = np.zeros((len(rows), self.width), np.float32)
        found = self.compiled.map(state_sums, (batch.arrays(ids, starts, lengths) for batch in batches))
        for batch, own in zip(batches, found, strict=True):
            sums[batch.members] = own[batch.rows, batch.numbers]
        return sums

    def _windows(self, texts: Sequence[Sequence[str]], pieces: Pieces) -> list[list[Int[np.ndarray, " _"]]]:
        """Each text's piece ids, cut into windows that fit the encoder's positions, each with its special pieces."""
        opening, closing = self.tokenizer.encode("").ids
        room = self.config.max_position_embeddings - 2
        return [
            [np.array([opening, *ids[start : start + room], closing], np.int32) for start in range(0, len(ids), room)]
            for ids in ([piece for word in words for piece in pieces[word]] for words in texts)
        ]

    def _piece_states(self, rows: list[Int[np.ndarray, " _"]]) -> Iterator[tuple[int, Float[np.ndarray, "_ width"]]]:
        if self.config.num_hidden_layers == 0:
            table = np.asarray(self.bert.pieces.embedding[...])
            yield from ((index, table[row]) for index, row in enumerate(rows))
            return
        batches = self.buckets.batches([len(row) for row in rows])
        padded = (pad_rows([rows[index] + 1 for index in members], shape) - 1 for members, shape in batches)
        for (members, _), states in zip(batches, self.compiled.map(piece_states, padded), strict=True):
            yield from ((index, np.asarray(states[row, : len(rows[index])])) for row, index in enumerate(members))

    def warmup(self, longest: int) -> None:
        if self.config.num_hidden_layers:
            list(self.compiled.map(piece_states, (np.zeros(shape, np.int32) for shape in self.buckets.up_to(longest))))

    def warmup_text_vectors(self, longest: int) -> None:
        self.text_vectors([["a"]])
        if not self._quantizes:
            list(self.compiled.map(state_sums, ((np.zeros(x[:2], "i"),) * 2 for x in self.packing.up_to(longest))))


WordVectors = Encoder | Word2Vec


def open_encoder(spec: EncoderSpec, precision: Precision = "float32") -> WordVectors:
    """The word vectors of a spec. A path in it is made absolute, so that a saved model opens from any folder."""
    spec = replace(spec, model=absolute_if_local(spec.model))
    return Word2Vec(spec) if spec.kind == "word2vec" else Encoder(spec, precision)
