"""Static word vectors through gensim: a set from its downloader by name, or a word2vec or GloVe file."""

import gzip
import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.spec import EncoderSpec
from jaxgraph_sts.io.storage import atomic_write, cache_folder

_WITHOUT_WORD2VEC = "choose other --features than word2vec"


def import_gensim(module: str, alternative: str) -> ModuleType:
    """A module of gensim. If that is not installed, the error names the `alternative` that does without it."""
    try:
        return import_module(f"gensim.{module}")
    except ModuleNotFoundError:
        raise InputError(
            "word2vec needs gensim, which is not installed, and has no wheel for Python 3.14. "
            f"Run `pip install gensim` under Python 3.13 or earlier, or {alternative}"
        ) from None


def vectors_file(name: str) -> Path:
    """The path of a file of word vectors. A name that gensim knows is downloaded first."""
    if Path(name).is_file():
        return Path(name)
    if not name.startswith(("word2vec-", "glove-", "fasttext-", "conceptnet-")) or Path(name).suffix:
        raise InputError(f"{name} is missing: --encoder takes a word2vec or GloVe file, or a gensim model's name")
    downloader = import_gensim("downloader", _WITHOUT_WORD2VEC)
    try:
        return Path(downloader.load(name, return_path=True))
    except Exception as error:  # The downloader raises plain exceptions too.
        raise InputError(
            f"could not get {name} through gensim ({type(error).__name__}). Check the name and the connection, "
            "or give --encoder a word2vec or GloVe file"
        ) from None


def read_vectors(path: Path) -> tuple[list[str], Float[np.ndarray, "words width"]]:
    """The words and vectors of a word2vec or GloVe file.

    A first line of two numbers marks word2vec's formats, in which a text file has a word and numbers next.
    """
    models = import_gensim("models", _WITHOUT_WORD2VEC)
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            header, row = file.readline(1000).split(), file.readline(100_000).split()
        has_header = len(header) == 2 and all(field.isdigit() for field in header)
        binary = has_header and not (len(row) == int(header[1]) + 1 and b"".join(row[1:]).isascii())
        loaded = models.KeyedVectors.load_word2vec_format(str(path), binary=binary, no_header=not has_header)
    except (ValueError, OSError, EOFError, TypeError, IndexError) as error:
        raise InputError(f"{path} is not a whole word2vec or GloVe file in UTF-8: {str(error)[:100]}") from None
    if not (loaded.vectors.size and np.abs(loaded.vectors).max() <= np.finfo(np.float16).max):
        raise InputError(f"{path} holds no vectors, or numbers that are not finite")
    return loaded.index_to_key, loaded.vectors


class Word2Vec:
    """Static word vectors that stand in for an `Encoder`. The file is read once, then memory-mapped from the cache."""

    precision = "float32"

    def __init__(self, spec: EncoderSpec) -> None:
        self.spec = spec
        path = vectors_file(spec.model)
        with path.open("rb") as file:
            self.fingerprint = hashlib.file_digest(file, "sha256").hexdigest()
        table = cache_folder() / "vectors" / f"{self.fingerprint[:24]}.npy"
        self._words = table.with_suffix(".json")
        if not (table.exists() and self._words.exists()):
            words, vectors = read_vectors(path)
            table.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(table) as partial_table, atomic_write(self._words) as partial_words:
                np.save(partial_table, vectors.astype(np.float16))
                partial_words.write_text(json.dumps(words))
        self._table = np.asarray(np.load(table, mmap_mode="r"))
        self.width = self._table.shape[1]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(json.loads(self._words.read_text()))}

    def word_vectors(self, sentences: Sequence[Sequence[str]]) -> list[Float[np.ndarray, "_ width"]]:
        """The vectors of each sentence's words.

        A word is looked up as it is, in lower case, then with a capital. One that is not there gets zeros.
        """
        words, known = list(chain.from_iterable(sentences)), self._rows
        found = {word: known.get(word, known.get(word.lower(), known.get(word.title(), -1))) for word in set(words)}
        rows = np.fromiter(map(found.__getitem__, words), np.intp)
        vectors = self._table[rows]
        vectors[rows < 0] = 0
        return np.split(vectors, np.cumsum([*map(len, sentences)]))[:-1]

    def warmup(self, longest: int) -> None:
        self.word_vectors([["word"]])
