"""A parser over frozen BERT. It gives tags and dependencies to the sentences that come with brackets alone."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray
from tokenizers import Tokenizer
from tqdm import tqdm

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.spec import BERT_BASE, EncoderSpec
from jaxgraph_sts.io.storage import atomic_write
from jaxgraph_sts.nn.functional import dropout, split_key
from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.runtime.batching import fixed_batches, pad_rows
from jaxgraph_sts.syntax.arrays import ParseArrays, to_parses
from jaxgraph_sts.syntax.modules import ParserNetwork
from jaxgraph_sts.syntax.network import ParserConfig, decode, in_context
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import sentence_inputs
from tools.parser.batches import ROW, Batch, to_examples
from tools.parser.evaluate import attachment_scores
from tools.parser.fitting import Learner, fit_learner, words_of

# BERT's middle layers hold most of its syntax, at half its cost.
TEACHER_ENCODER = EncoderSpec(BERT_BASE, layers=6)
PART = 3000
CONFIG = ParserConfig(chains=("X",), pieces=1, width=192, hidden=384, layers=3, link_width=128, dropout=0.2)
STEPS = 1200


def bert_vectors(parses: Sequence[Parse], work: Path) -> list[Float[np.ndarray, "_ width"]]:
    """They are kept on disk in parts, so that a stopped run continues."""
    encoder = Encoder(TEACHER_ENCODER)
    order = sorted(range(len(parses)), key=lambda index: len(parses[index].words))
    vectors = {}
    for start in tqdm(range(0, len(order), PART), desc="BERT", mininterval=10):
        members = order[start : start + PART]
        sentences = [parses[index].words for index in members]
        path = work / f"bert-{hashlib.sha256(repr(sentences).encode()).hexdigest()[:16]}.npy"
        if not path.exists():
            with atomic_write(path) as partial:
                np.save(partial, np.concatenate(encoder.word_vectors(sentences), dtype=np.float16))
        ends = np.cumsum([len(words) for words in sentences])
        vectors.update(zip(members, np.split(np.load(path), ends[:-1]), strict=True))
    return [vectors[index] for index in range(len(parses))]


class Teacher(Learner):
    def __init__(self, encoder_width: int, *, rngs: nnx.Rngs) -> None:
        self.project = Dense(encoder_width, CONFIG.width, rngs=rngs)
        self.network = ParserNetwork(CONFIG, rngs=rngs)

    def __call__(self, batch: Batch, key: PRNGKeyArray | None) -> Float[Array, "rows words width"]:
        keys = split_key(key, 3)
        vectors = dropout(dropout(batch.vectors, 0.2, keys[0], shared_axis=1), 0.05, keys[1], shared_axis=2)
        return in_context(self.network, self.project(vectors), words_of(batch), keys[2])


@nnx.jit
def _parse(teacher: Teacher, batch: Batch) -> ParseArrays:
    return decode(teacher.network, teacher(batch, None), (words_of(batch).sentence_ids > 0).sum(1))


def label(teacher: Teacher, parses: Sequence[Parse], tokenizer: Tokenizer, work: Path) -> list[Parse]:
    """The same words and phrases, with the teacher's tags and dependencies."""
    sentences = [parse.words for parse in parses]
    inputs, vectors = sentence_inputs(tokenizer, sentences), bert_vectors(parses, work)
    labelled = {}
    for members, shape in fixed_batches([len(words) for words in sentences], limit=ROW):
        padded = [pad_rows([source[index] for index in members], shape) for source in (inputs, vectors)]
        arrays = jax.device_get(_parse(teacher, Batch(padded[0], None, None, None, padded[1].astype(np.float32))))
        labelled.update(zip(members, to_parses([sentences[index] for index in members], arrays), strict=True))
    return [replace(labelled[index], phrases=parse.phrases) for index, parse in enumerate(parses)]


def train_teacher(gold: Sequence[Parse], dev: Sequence[Parse], tokenizer: Tokenizer, work: Path) -> Teacher:
    examples = to_examples([replace(parse, phrases=()) for parse in gold], tokenizer, CONFIG.chains)
    examples = [e._replace(vectors=vectors) for e, vectors in zip(examples, bert_vectors(gold, work), strict=True)]
    teacher = Teacher(examples[0].vectors.shape[1], rngs=nnx.Rngs(0))

    def evaluate(network: Teacher) -> dict[str, float]:
        scores = attachment_scores(dev, label(network, dev, tokenizer, work))
        return {"las": scores["las"]} | scores

    return fit_learner(teacher, examples, steps=STEPS, peak=4e-3, checkpoints=work / "teacher", evaluate=evaluate)
