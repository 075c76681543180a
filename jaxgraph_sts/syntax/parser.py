"""The built-in parser: from text to trees."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from itertools import chain, islice
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int
from tokenizers import Tokenizer

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.io.sequences import listed
from jaxgraph_sts.io.storage import read_description, write_json
from jaxgraph_sts.io.weights import load_weights, quantize_weights, save_weights
from jaxgraph_sts.nn.layers import MASKED_LOGIT
from jaxgraph_sts.runtime.buckets import Buckets, gather_rows
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.runtime.hardware import Precision
from jaxgraph_sts.runtime.weights import weights_of, with_weights
from jaxgraph_sts.syntax.arrays import CHAIN, ParseArrays, chain_ids, to_parses
from jaxgraph_sts.syntax.decoding import decode_brackets, decode_heads, greedy_heads
from jaxgraph_sts.syntax.labels import RELATIONS
from jaxgraph_sts.syntax.network import ParserConfig, ParserInputs, ParserNetwork
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.pieces import Pieces, load_tokenizer, pieces_by_word, rows_by_word, save_tokenizer
from jaxgraph_sts.text.spelling import plain_spelling, shape_of
from jaxgraph_sts.text.tokenizer import MAX_WORDS, tokenize

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parents[1] / "assets" / "parser"
FILES = ("config.json", "tokenizer.json", "weights.safetensors")
BUCKETS = Buckets((8, 12, 16, 24, 32, 48, 64, 128, MAX_WORDS))
COARSE_BUCKETS = Buckets((32, 128, MAX_WORDS))
"""For a few sentences at a time, where compiling a shape takes far longer than its padding does."""
_LINES_PER_CHUNK = 4096


def dependencies(
    network: ParserNetwork,
    x: Float[Array, "batch words width"],
    sentence_ids: Int[Array, "batch words"],
    heads_of: Callable[[Array, Array], Array] = decode_heads,
) -> ParseArrays:
    """Tags and dependencies from the network's word states, with no phrases. A row may hold several sentences."""
    positions = jnp.broadcast_to(jnp.arange(x.shape[1]), x.shape[:2])
    heads = jax.vmap(heads_of)(network.arcs.scores(x), sentence_ids)
    fits = (heads == positions)[..., None] == (jnp.arange(len(RELATIONS)) == RELATIONS.index("root"))[None, None]
    spans = jnp.zeros((len(x), 2 * x.shape[1]), jnp.int32)
    return ParseArrays(
        length=(sentence_ids > 0).sum(1),
        tags=network.tags(x).argmax(-1),
        penn_tags=network.penn_tags(x).argmax(-1),
        heads=heads,
        relations=jnp.where(fits, network.arcs.label_scores(x, positions, heads), MASKED_LOGIT).argmax(-1),
        span_starts=spans,
        span_ends=spans,
        span_labels=jnp.zeros((*spans.shape, CHAIN), jnp.int32),
    )


def decode(network: ParserNetwork, x: Float[Array, "batch words width"], length: Int[Array, " batch"]) -> ParseArrays:
    """Tags and both trees from the network's word states, with one sentence a row."""
    arrays = dependencies(network, x, (jnp.arange(x.shape[1])[None, :] < length[:, None]).astype(int))
    firsts, lasts, is_phrase = jax.vmap(decode_brackets)(network.brackets.scores(x), length)
    chains = [chain_ids(name.split("+")) for name in network.config.chains]
    labels = jnp.array(chains)[network.brackets.label_scores(x, firsts, lasts).argmax(-1)]
    return arrays._replace(span_starts=firsts, span_ends=lasts + 1, span_labels=labels * is_phrase[..., None])


def parse_arrays(network: ParserNetwork, inputs: Int[Array | np.ndarray, "batch words 4"]) -> ParseArrays:
    """Tags and both trees for a padded batch of `word_inputs`, with one sentence a row."""
    words = ParserInputs(*jnp.moveaxis(inputs, -1, 0))
    with jax.named_scope("network"):
        states = network(words)
    with jax.named_scope("decode"):
        return decode(network, states, (words.sentence_ids > 0).sum(1))


def dependency_arrays(network: ParserNetwork, inputs: Int[Array | np.ndarray, "batch words 4"]) -> ParseArrays:
    """Tags and dependencies for a padded batch of `word_inputs`, as the check reads them.

    A network that knows no phrases was made for the check, and its arcs need not form a tree.
    """
    words = ParserInputs(*jnp.moveaxis(inputs, -1, 0))
    with jax.named_scope("parse"):
        heads_of = decode_heads if network.config.chains else greedy_heads
        return dependencies(network, network(words), words.sentence_ids, heads_of)


def word_inputs(pieces: Pieces, words: Iterable[str]) -> Int[np.ndarray, "words 4"]:
    """For each word, a row with the fields of `ParserInputs`."""
    rows = {word: (ids[0], ids[-1], shape_of(plain_spelling(word)), 1) for word, ids in pieces.items()}
    return rows_by_word(rows, words, 4)


def sentence_inputs(tokenizer: Tokenizer, sentences: Sequence[Sequence[str]]) -> list[Int[np.ndarray, "_ 4"]]:
    """The `word_inputs` of each sentence."""
    words = list(chain.from_iterable(sentences))
    return np.split(word_inputs(pieces_by_word(tokenizer, words), words), np.cumsum([*map(len, sentences)]))[:-1]


class Parser:
    """A parser network with its tokenizer, compiled to run on batches."""

    def __init__(self, network: ParserNetwork, tokenizer: Tokenizer, precision: Precision = "float32") -> None:
        self.network = network
        self.tokenizer = tokenizer
        self.compiled = Compiled(network, precision)

    @classmethod
    def load(cls, folder: Path, precision: Precision = "float32") -> "Parser":
        stored = read_description(folder / "config.json", FORMAT_VERSION)
        config = ParserConfig(chains=tuple(stored.pop("chains")), **stored)
        weights = load_weights(folder / "weights.safetensors")
        network = with_weights(lambda: ParserNetwork(config, rngs=nnx.Rngs(0)), weights)
        return cls(network, load_tokenizer(folder / "tokenizer.json"), precision)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_weights(folder / "weights.safetensors", quantize_weights(weights_of(self.network)))
        save_tokenizer(self.tokenizer, folder / "tokenizer.json")
        write_json(folder / "config.json", {"format_version": FORMAT_VERSION, **asdict(self.network.config)})

    def parse_batches(
        self, inputs: Int[np.ndarray, "words 4"], lengths: Int[np.ndarray, " sentences"], buckets: Buckets = BUCKETS
    ) -> Iterator[tuple[Int[np.ndarray, " members"], ParseArrays]]:
        """Parses sentences that stand end to end in `inputs`. A batch's first rows belong to its members."""
        starts, batches = np.cumsum(lengths) - lengths, buckets.batches(lengths)
        padded = (gather_rows(inputs, starts[members], lengths[members], shape) for members, shape in batches)
        parsed = self.compiled.map(parse_arrays, padded)
        return zip((batch.members for batch in batches), parsed, strict=True)

    def parse_words(self, sentences: Sequence[tuple[str, ...]]) -> list[Parse]:
        """A `Parse` for each sentence, which may have up to `MAX_WORDS` words."""
        words, lengths = list(chain.from_iterable(sentences)), np.array([*map(len, sentences)], int)
        parses: dict[int, Parse] = {}
        for members, arrays in self.parse_batches(word_inputs(pieces_by_word(self.tokenizer, words), words), lengths):
            rows = members.tolist()
            parses.update(zip(rows, to_parses([sentences[row] for row in rows], arrays), strict=True))
        return [parses[index] for index in range(len(sentences))]

    def warmup(self, longest: int, buckets: Buckets = BUCKETS) -> None:
        batches = (np.zeros((*shape, 4), np.int32) for shape in buckets.up_to(longest))
        list(self.compiled.map(parse_arrays, batches))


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
