"""Training sentences as arrays, augmented and packed into rows of one length."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from tokenizers import Tokenizer

from jaxgraph_sts.syntax.arrays import chains_of
from jaxgraph_sts.syntax.labels import PENN_TAGS, PHRASE_LABELS, UNIVERSAL_TAGS, relation_id
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import sentence_inputs
from jaxgraph_sts.text.spelling import plain_spelling, shape_of

ROW = 64
UNKNOWN = -1
LOWER_CASE_SHARE = 0.15
NO_FINAL_STOP_SHARE = 0.3


class Example(NamedTuple):
    inputs: Int[np.ndarray, "words 4"]
    lower_case_shapes: Int[np.ndarray, " words"]
    targets: Int[np.ndarray, "words 4"]
    """Universal tag, Penn tag, head and relation, each UNKNOWN where the source has none."""
    spans: Int[np.ndarray, "spans 3"]
    """First word, last word and chain."""
    has_final_stop: bool
    vectors: Float[np.ndarray, "words width"] | None = None


class Batch(NamedTuple):
    inputs: Int[np.ndarray, "rows words 4"]
    targets: Int[np.ndarray, "rows words 4"]
    spans: Int[np.ndarray, "rows spans 3"]
    bracketed: Int[np.ndarray, "rows words"]
    vectors: Float[np.ndarray, "rows words width"] | None


def _chain_names(parse: Parse) -> dict[tuple[int, int], str]:
    return {span: "+".join(PHRASE_LABELS[i] for i in ids if i) for span, ids in chains_of(parse.phrases).items()}


def common_chains(parses: Sequence[Parse], least: int = 25) -> tuple[str, ...]:
    counts = Counter(name for parse in parses for name in _chain_names(parse).values())
    return tuple(sorted({name for name, count in counts.items() if count >= least} | set(PHRASE_LABELS[1:])))


def to_examples(parses: Sequence[Parse], tokenizer: Tokenizer, chains: tuple[str, ...]) -> list[Example]:
    """A chain that is not among `chains` counts as its outermost label."""
    chain_ids = {name: index for index, name in enumerate(chains)}
    lower_case = {word: shape_of(plain_spelling(word).lower()) for word in {w for parse in parses for w in parse.words}}
    examples = []
    for parse, inputs in zip(parses, sentence_inputs(tokenizer, [parse.words for parse in parses]), strict=True):
        targets = np.full((len(parse.words), 4), UNKNOWN, np.int32)
        if parse.heads:
            targets[:, 0] = [UNIVERSAL_TAGS.index(tag) for tag in parse.tags]
            targets[:, 1] = [PENN_TAGS.index(tag) if tag in PENN_TAGS else UNKNOWN for tag in parse.penn_tags]
            targets[:, 2] = [head - 1 if head else word for word, head in enumerate(parse.heads)]
            targets[:, 3] = [relation_id(relation) for relation in parse.relations]
        spans = [
            (start, end - 1, chain_ids.get(name, chain_ids.get(name.partition("+")[0], UNKNOWN)))
            for (start, end), name in _chain_names(parse).items()
        ]
        shapes = np.array([lower_case[word] for word in parse.words], np.int32)
        has_final_stop = parse.words[-1] in (".", "?", "!") and len(parse.words) not in (1, *parse.heads)
        examples.append(Example(inputs, shapes, targets, np.array(spans, np.int32).reshape(-1, 3), has_final_stop))
    return examples


def _as_typed(example: Example, rng: np.random.Generator) -> Example:
    """The sentence as a hurried typist might write it: in lower case, or without its last mark."""
    inputs, shapes, targets, spans, has_final_stop, vectors = example
    if rng.random() < LOWER_CASE_SHARE:
        inputs = inputs.copy()
        inputs[:, 2] = shapes
    if has_final_stop and rng.random() < NO_FINAL_STOP_SHARE and vectors is None:
        inputs, targets = inputs[:-1], targets[:-1]
        spans = spans[spans[:, 0] < len(inputs)]
        spans[:, 1] = np.minimum(spans[:, 1], len(inputs) - 1)
    return example._replace(inputs=inputs, targets=targets, spans=spans)


def pack(rows: Sequence[Sequence[Example]]) -> Batch:
    shape = (len(rows), ROW)
    some_vectors = rows[0][0].vectors
    batch = Batch(
        np.zeros((*shape, 4), np.int32),
        np.full((*shape, 4), UNKNOWN, np.int32),
        np.full((len(rows), 2 * ROW, 3), (0, 0, UNKNOWN), np.int32),
        np.zeros(shape, bool),
        None if some_vectors is None else np.zeros((*shape, some_vectors.shape[1]), np.float32),
    )
    for row, examples in enumerate(rows):
        word = span = 0
        for number, example in enumerate(examples, 1):
            words = slice(word, word + len(example.inputs))
            batch.inputs[row, words] = example.inputs * (1, 1, 1, number)
            batch.targets[row, words] = example.targets + (0, 0, word * (example.targets[0, 2] != UNKNOWN), 0)
            batch.spans[row, span : span + len(example.spans)] = example.spans + (word, word, 0)
            batch.bracketed[row, words] = len(example.spans) > 0
            if batch.vectors is not None:
                batch.vectors[row, words] = example.vectors
            word, span = words.stop, span + len(example.spans)
    return batch


def endless_batches(examples: Sequence[Example], rows: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Puts each sentence in the fullest row that has room, and closes the fullest rows when many are open."""
    open_rows: list[list[Example]] = []
    room: list[int] = []
    while True:
        for index in rng.permutation(len(examples)):
            example = _as_typed(examples[index], rng)
            size = len(example.inputs)
            _, row = min(((free, row) for row, free in enumerate(room) if free >= size), default=(ROW, len(room)))
            if row == len(room):
                open_rows.append([])
                room.append(ROW)
            open_rows[row].append(example)
            room[row] -= size
            if len(room) == 2 * rows:
                order = np.argsort(room)
                yield pack([open_rows[row] for row in order[:rows]])
                open_rows, room = [open_rows[row] for row in order[rows:]], [room[row] for row in order[rows:]]
