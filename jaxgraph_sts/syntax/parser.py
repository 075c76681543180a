"""The built-in parser: from text to trees."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.io.sequences import listed
from jaxgraph_sts.io.storage import read_description, write_json
from jaxgraph_sts.io.weights import load_params, quantize_weights, save_weights
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime.batching import Batch, fixed_shapes, gather_rows
from jaxgraph_sts.runtime.hardware import Precision
from jaxgraph_sts.runtime.runner import Runner
from jaxgraph_sts.syntax.arrays import ParseArrays, to_parses
from jaxgraph_sts.syntax.network import ParserConfig, parse_arrays
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.lexemes import Pieces, load_tokenizer, pieces_by_word, save_tokenizer
from jaxgraph_sts.text.spelling import plain_spelling, shape_of
from jaxgraph_sts.text.tokenizer import tokenize
from jaxgraph_sts.text.word_ids import numbered

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parents[1] / "assets" / "parser"
FILES = ("config.json", "tokenizer.json", "weights.safetensors")
_LINES_PER_CHUNK = 4096


def word_inputs(pieces: Pieces, words: Iterable[str]) -> Int[np.ndarray, "words 4"]:
    """For each word, a row with the fields of `ParserInputs`."""
    distinct, places = numbered(words)
    rows = [(pieces[word][0], pieces[word][-1], shape_of(plain_spelling(word)), 1) for word in distinct]
    return np.array(rows, np.int32).reshape(-1, 4)[places]


def sentence_inputs(tokenizer: Tokenizer, sentences: Sequence[Sequence[str]]) -> list[Int[np.ndarray, "_ 4"]]:
    """The `word_inputs` of each sentence."""
    words = list(chain.from_iterable(sentences))
    return np.split(word_inputs(pieces_by_word(tokenizer, words), words), np.cumsum([*map(len, sentences)]))[:-1]


class Parser:
    """A parser's weights with its tokenizer. For `always_jit`, see `Runner`."""

    def __init__(
        self, params: Params, tokenizer: Tokenizer, precision: Precision = "float32", *, always_jit: bool = False
    ) -> None:
        self.params, self.tokenizer = params, tokenizer
        self.runner = Runner(params, precision, always_jit=always_jit)

    @classmethod
    def load(cls, folder: Path, precision: Precision = "float32", *, always_jit: bool = False) -> "Parser":
        stored = read_description(folder / "config.json", FORMAT_VERSION)
        config = ParserConfig(chains=tuple(stored.pop("chains")), **stored)
        params = Params(config, load_params(folder / "weights.safetensors"))
        return cls(params, load_tokenizer(folder / "tokenizer.json"), precision, always_jit=always_jit)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_weights(folder / "weights.safetensors", quantize_weights(self.params.arrays))
        save_tokenizer(self.tokenizer, folder / "tokenizer.json")
        write_json(folder / "config.json", {"format_version": FORMAT_VERSION, **asdict(self.params.config)})

    def parse_batches(
        self, inputs: Int[np.ndarray, "words 4"], lengths: Int[np.ndarray, " sentences"]
    ) -> Iterator[tuple[Int[np.ndarray, " members"], ParseArrays]]:
        """Parses sentences that stand end to end in `inputs`. A batch's first rows belong to its members."""
        starts = np.cumsum(lengths) - lengths

        def padded(batch: Batch) -> np.ndarray:
            return gather_rows(inputs, starts[batch.members], lengths[batch.members], batch.shape)

        return self.runner.map(parse_arrays, lengths, padded)

    def parse_words(self, sentences: Sequence[tuple[str, ...]]) -> list[Parse]:
        """A `Parse` for each sentence, which may have up to `MAX_WORDS` words."""
        words, lengths = list(chain.from_iterable(sentences)), np.array([*map(len, sentences)], int)
        parses: dict[int, Parse] = {}
        for members, arrays in self.parse_batches(word_inputs(pieces_by_word(self.tokenizer, words), words), lengths):
            rows = members.tolist()
            parses.update(zip(rows, to_parses([sentences[row] for row in rows], arrays), strict=True))
        return [parses[index] for index in range(len(sentences))]

    def warmup(self, longest: int) -> None:
        """Compiles all that `always_jit` needs, for sentences of up to `longest` words."""
        list(self.runner.compiled.map(parse_arrays, (np.zeros((*x, 4), np.int32) for x in fixed_shapes(longest))))


def parser_fingerprint(folder: Path) -> str:
    """The SHA-256 of a saved parser's files."""
    return hashlib.sha256(b"".join((folder / name).read_bytes() for name in FILES)).hexdigest()


@cache
def bundled_parser(precision: Precision = "auto") -> Parser:
    """The parser that ships with the package, loaded once for each precision."""
    return Parser.load(BUNDLED, precision)


def parse(texts: Iterable[str], *, pretokenized: bool = False) -> list[Parse]:
    """Parses each text as one English sentence.

    Args:
        texts: Strings of at most 512 words each. An empty one gives a parse without words.
        pretokenized: Whether to split at white space alone.

    Returns:
        One `Parse` for each text, in the same order.

    Raises:
        ValueError: If `texts` is a single string or is not iterable, or if an item is not a string or is too long.
            The message gives the item's index.

    Examples:
        >>> (sentence,) = parse(["the dog chased a cat."])
        >>> sentence.heads
        (2, 3, 0, 5, 3, 3)
        >>> sentence.relations
        ('det', 'nsubj', 'root', 'det', 'obj', 'punct')
    """
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"parse takes a list of texts, not {type(texts).__name__}: write parse([text])")
    sentences = []
    for index, text in enumerate(listed(texts)):
        if not isinstance(text, str):
            raise InputError(f"texts[{index}] is {type(text).__name__}, not a string")
        with error_location(f"texts[{index}]"):
            sentences.append(tokenize(text, pretokenized=pretokenized))
    return bundled_parser().parse_words(sentences)


def parse_file(path: Path, *, pretokenized: bool = False) -> Iterator[tuple[str, Parse]]:
    """Each line that has words, with its parse. It reads a chunk at a time, so a file may be of any size."""
    lines = read_lines(path)
    while chunk := list(islice(lines, _LINES_PER_CHUNK)):
        sentences = []
        for number, line in chunk:
            with error_location(f"{path}, line {number}"):
                sentences.append(tokenize(line, pretokenized=pretokenized))
        parses = bundled_parser().parse_words(sentences)
        yield from ((line, parse) for (_, line), parse in zip(chunk, parses, strict=True) if parse.words)
