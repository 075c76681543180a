"""A frozen encoder from the hub or a folder, as one vector for each word of a sentence."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int
from tokenizers import Tokenizer

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.bert_weights import BertConfig, with_our_names
from jaxgraph_sts.features.quantized import QuantizedBert
from jaxgraph_sts.features.records import PIECE_RECORD, Records
from jaxgraph_sts.features.spec import MINILM, REVISIONS, EncoderSpec
from jaxgraph_sts.features.word2vec import Word2Vec
from jaxgraph_sts.io.storage import absolute_if_local
from jaxgraph_sts.io.weights import Weights, load_params, load_weights
from jaxgraph_sts.nn.backend import Array
from jaxgraph_sts.runtime.batching import fixed_batches, fixed_shapes, pad_rows
from jaxgraph_sts.runtime.hardware import Precision, on_cpu, resolve_precision
from jaxgraph_sts.text.lexemes import Pieces, load_tokenizer, pieces_by_word

if TYPE_CHECKING:  # The 8-bit transformer needs no JAX.
    from jaxgraph_sts.features.bert import Bert
    from jaxgraph_sts.runtime.compiled import Compiled

_FILES = ("config.json", "model.safetensors", "tokenizer.json")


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


def piece_states(bert: "Bert", ids: Int[Array, "batch pieces"]) -> Float[Array, "batch pieces width"]:
    """BERT's last states for a batch of piece ids, in which padding is -1."""
    return bert(ids.clip(0), ids >= 0)


def state_sums(bert: "Bert", ids: Int[Array, "batch pieces"]) -> Float[Array, "batch width"]:
    """The sum of each row's `piece_states`."""
    return (piece_states(bert, ids) * (ids >= 0)[..., None]).sum(1)


class Encoder:
    """A frozen BERT model with its tokenizer, which gives vectors for words and for texts.

    Weights and tokenizer load on first use, so a run whose sentences are all cached never pays for them. `tuned`
    holds those weights that a run has trained, which take the place of the files' own.
    """

    def __init__(self, spec: EncoderSpec, precision: Precision = "float32", tuned: Weights | None = None) -> None:
        self.spec, self.tuned = spec, tuned or {}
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

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the files' weights, the vocabulary and the depth, which does not say where they are kept."""
        digest = hashlib.sha256(repr(self.config).encode())
        for name in ("model.safetensors", "tokenizer.json"):
            with (self.folder / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @cached_property
    def bert(self) -> "Bert":
        from flax import nnx

        from jaxgraph_sts.features.bert import Bert
        from jaxgraph_sts.runtime.weights import with_weights

        weights = with_our_names(load_weights(self.folder / "model.safetensors")) | self.tuned
        return with_weights(lambda: Bert(self.config, rngs=nnx.Rngs(0)), weights)

    @cached_property
    def compiled(self) -> "Compiled":
        from jaxgraph_sts.runtime.compiled import Compiled

        return Compiled(self.bert, self.precision)

    @cached_property
    def quantized(self) -> QuantizedBert:
        return QuantizedBert(self.config, with_our_names(load_params(self.folder / "model.safetensors")))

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
        if self.config.num_hidden_layers:
            padded = self._run(piece_states, rows)
        else:
            padded = [*map(np.asarray(self.bert.pieces.embedding[...]).__getitem__, rows)]
        states = (found[1 : len(row) - 1] for row, found in zip(rows, padded, strict=True))
        vectors = []
        for words, parts in zip(sentences, windows, strict=True):
            counts = np.array([len(pieces[word]) for word in words], np.int32)
            sums = np.add.reduceat(np.concatenate([next(states) for _ in parts]), np.cumsum(counts) - counts)
            vectors.append(sums / counts[:, None].astype(np.float32))
        return vectors

    def piece_records(self, texts: Sequence[Sequence[Sequence[str]]]) -> list[Records]:
        """For each text, given as its sentences, the `PIECE_RECORD`s of all that `word_vectors` would read."""
        pieces, found = pieces_by_word(self.tokenizer, chain.from_iterable(chain.from_iterable(texts))), []
        for sentences in texts:
            rows = list(chain.from_iterable(self._windows(sentences, pieces)))
            counts = [len(pieces[word]) for words in sentences for word in words]
            records = np.zeros(sum(map(len, rows)), PIECE_RECORD)
            records["ids"], records["words"] = np.concatenate(rows), -1
            records["positions"] = positions = np.concatenate([np.arange(len(row)) for row in rows])
            records["words"][(positions > 0) & (np.roll(positions, -1) > 0)] = np.repeat(range(len(counts)), counts)
            found.append(records)
        return found

    def text_vectors(self, texts: Sequence[Sequence[str]]) -> Float[np.ndarray, "texts width"]:
        """The mean of all of a text's piece states at unit length, as sentence-transformers pools them.

        On a CPU, the precision "auto" takes 8-bit products for this.
        """
        windows = self._windows(texts, pieces_by_word(self.tokenizer, chain.from_iterable(texts)))
        owners = np.repeat(np.arange(len(texts)), [len(parts) for parts in windows])
        vectors = np.zeros((len(texts), self.width), np.float32)
        rows = list(chain.from_iterable(windows))
        sums = self.quantized.state_sums(rows) if self._quantizes else np.stack(self._run(state_sums, rows))
        np.add.at(vectors, owners, sums)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)

    def _windows(self, texts: Sequence[Sequence[str]], pieces: Pieces) -> list[list[Int[np.ndarray, " _"]]]:
        """Each text's piece ids, cut into windows that fit the encoder's positions, each with its special pieces."""
        opening, closing = self.tokenizer.encode("").ids
        room = self.config.max_position_embeddings - 2
        return [
            [np.array([opening, *ids[start : start + room], closing], np.int32) for start in range(0, len(ids), room)]
            for ids in ([piece for word in words for piece in pieces[word]] for words in texts)
        ]

    def _run(self, function: Callable[..., Any], rows: list[Int[np.ndarray, " _"]]) -> list[np.ndarray]:
        """Each row's part of the function's result, padding included."""
        batches = fixed_batches([*map(len, rows)], limit=self.config.max_position_embeddings)
        padded = (pad_rows([rows[index] + 1 for index in members], shape) - 1 for members, shape in batches)
        results = dict[int, np.ndarray]()
        for (members, _), found in zip(batches, self.compiled.map(function, padded), strict=True):
            results.update(zip(members.tolist(), found, strict=False))
        return [results[index] for index in range(len(rows))]

    def warmup(self, longest: int, function: Callable[..., Any] = piece_states) -> None:
        if self.config.num_hidden_layers:
            shapes = fixed_shapes(longest, limit=self.config.max_position_embeddings)
            list(self.compiled.map(function, (np.zeros(shape, np.int32) for shape in shapes)))

    def warmup_text_vectors(self, longest: int) -> None:
        self.text_vectors([["a"]])
        if not self._quantizes:
            self.warmup(longest, state_sums)


WordVectors = Encoder | Word2Vec


def open_encoder(spec: EncoderSpec, precision: Precision = "float32", tuned: Weights | None = None) -> WordVectors:
    """The word vectors of a spec. A path in it is made absolute, so that a saved model opens from any folder."""
    spec = replace(spec, model=absolute_if_local(spec.model))
    return Word2Vec(spec) if spec.kind == "word2vec" else Encoder(spec, precision, tuned)
