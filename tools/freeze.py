"""Saves tiny models in each format of release 0.1.0 (commit 3cf51c5), with their answers, for the tests.

Run it with that release installed, and never with later code: python -P tools/freeze.py tests/fixtures/v1

The runs name their encoders by relative paths, so they open with that folder as the working directory.
"""

# ruff: noqa: E402

import json
import os
import shutil
import string
import sys
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

# Last, so that the installed release comes before this checkout's package.
CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT))

import numpy as np
from flax import nnx
from tokenizers import Tokenizer

import jaxgraph_sts
from jaxgraph_sts import Index, Matcher, calibrate, finetune
from jaxgraph_sts.data.pairs import DUPLICATE, NLI, ZERO_TO_FIVE
from jaxgraph_sts.matching.stored import Calibration, Parts
from jaxgraph_sts.models.align import Align, AlignConfig
from jaxgraph_sts.nn.weights import weights_of, with_weights
from jaxgraph_sts.syntax.network import ParserConfig, ParserNetwork
from jaxgraph_sts.syntax.parser import Parser
from jaxgraph_sts.syntax.tokenizer import split_words
from jaxgraph_sts.training.experiment import run_experiment
from jaxgraph_sts.training.tuning import tune
from tests.released_answers import PAIRS, STORED, TEXTS, index_answers, matcher_answers
from tests.released_surface import public_surface

WORDS = sorted({word.lower() for text in TEXTS for word in split_words(text) if word.isascii()} - {"subscripton"})
TRAINING = {"dataset": "sick", "epochs": 3, "batch_size": 8, "learning_rate": 0.02, "averaging": 0.5, "width": 4}
RUNS = {
    "npvp": TRAINING | {"variant": "npvp", "encoder": "bert", "heads": 2},
    "rgcn": TRAINING
    | {"variant": "rgcn", "features": "word2vec", "encoder": "vectors.txt", "first_hidden": 5, "second_hidden": 3},
}


def randomized(build: Callable[[], Any]) -> Any:
    """A new module with noise on every weight, so that none stays at zero."""
    rng = np.random.default_rng(0)
    return with_weights(build, {name: x + rng.normal(0, 0.3, x.shape) for name, x in weights_of(build()).items()})


def save_encoders() -> Tokenizer:
    """Writes a random BERT and random word vectors, and returns the BERT's tokenizer."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters]
    pieces += [*(f"##{letter}" for letter in letters), *filter(str.isalpha, WORDS)]
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    BertTokenizer(vocab=vocabulary).save_pretrained("bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    bert = BertModel(BertConfig(vocab_size=len(vocabulary), max_position_embeddings=32, **sizes))
    with torch.no_grad():
        for weight in bert.parameters():
            weight += 0.3 * torch.randn_like(weight)
    bert.save_pretrained("bert")
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 6)).round(2)
    lines = [" ".join([word, *map(str, vector)]) + "\n" for word, vector in zip(WORDS, vectors, strict=True)]
    Path("vectors.txt").write_text("".join(lines))
    return Tokenizer.from_file("bert/tokenizer.json")


def save_data() -> list[tuple[str, str, float]]:
    """Writes pairs in SICK's layout, and returns those for training. All have one length, so one program serves."""
    rng, words, splits = np.random.default_rng(0), [word for word in WORDS if word.isalpha()], []
    Path("data/sick").mkdir(parents=True)
    for name, count in (("train", 32), ("trial", 8), ("test_annotated", 8)):
        rows = []
        for changed in 1 + np.arange(count) % 5:
            a = rng.choice(words, 6, replace=False)
            b = [*rng.choice(words, changed), *a[changed:]]
            rows.append((" ".join(a), " ".join(b), float(6 - changed)))
        lines = [f"{a}\t{b}\t{score}\tNEUTRAL\n" for a, b, score in rows]
        header = "sentence_A\tsentence_B\trelatedness_score\tentailment_judgment\n"
        Path(f"data/sick/SICK_{name}.txt").write_text(header + "".join(lines))
        splits.append(rows)
    return splits[0]


def middle_threshold(matcher: Matcher, task: str) -> float:
    """A threshold that accepts some of the pairs, in the widest gap so that rounding moves none across."""
    scores = np.sort(matcher.predict(PAIRS[:8], task=task))[2:-2]
    place = np.diff(scores).argmax()
    return float(scores[place : place + 2].mean())


def save_matchers(parser: Parser, rows: list[tuple[str, str, float]]) -> None:
    sizes = {"polarity_width": 3, "meaning_width": 8, "learned_width": 2, "hidden": 7, "head_width": 9}
    pieces = parser.tokenizer.get_vocab_size()
    config = AlignConfig((ZERO_TO_FIVE, DUPLICATE, NLI), 0, width=12, dropout=0.1, pieces=pieces, **sizes)
    model = randomized(lambda: Align(config, rngs=nnx.Rngs(0)))
    parts = Parts("align", model, parser, None, Calibration(slope=0.7, shift=0.3), "float32")
    threshold = middle_threshold(Matcher(parts), "duplicate")
    matcher = Matcher(replace(parts, calibration=replace(parts.calibration, threshold=threshold)))
    matcher.save_pretrained("matcher")

    tuned = finetune(matcher, [row[:2] for row in rows], [row[2] for row in rows], scale=(1, 5), epochs=2)
    labels = tuned.predict(PAIRS[:8]) >= middle_threshold(tuned, "similarity")
    calibrate(tuned, PAIRS[:8], labels, task="similarity").save_pretrained("finetuned")

    index = Index(matcher)
    index.add(STORED[:4], ids=["dog", 7, "7", "hours"], payloads=[{"answer": "Ça va"}, [1, 2.5], None, "text"])
    index.add(STORED[4:])
    index.remove([11])  # The highest id, which must not be given out again.
    index.save("index")


def save_runs(parser: Path) -> None:
    with patch("jaxgraph_sts.training.run.BUNDLED", parser), patch("jaxgraph_sts.training.experiment.BUNDLED", parser):
        for name, settings in RUNS.items():
            run_experiment(settings, out=Path(name), data_dir=Path("data"))
        searched = {name: value for name, value in RUNS["rgcn"].items() if name != "learning_rate"}
        tune(searched, out=Path("tuning"), trials=1, data_dir=Path("data"))
    shutil.rmtree("npvp/checkpoints")  # Larger than all the rest.
    for path in [*Path().glob("*/plots.png"), *Path().glob("*/.lock")]:
        path.unlink()
    for path in Path().rglob("commit_success.txt"):
        path.write_text("")  # Orbax writes the folder's absolute path there, and never reads it.


def write_by_line(path: Path, content: dict[str, Any]) -> None:
    """Writes JSON with one entry a line."""
    lines = (f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in content.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main(out: Path) -> None:
    if Path(jaxgraph_sts.__file__).is_relative_to(CHECKOUT):
        sys.exit("this would freeze the checkout's own code: install the release")
    out.mkdir(parents=True)
    with TemporaryDirectory() as scratch, chdir(out):
        os.environ["JAXGRAPH_STS_CACHE"] = scratch
        write_by_line(Path("surface.json"), public_surface())
        tokenizer, folder = save_encoders(), Path(scratch, "parser")
        sizes = {"width": 8, "hidden": 8, "layers": 1, "heads": 2, "link_width": 4}
        config = ParserConfig(("NP", "VP", "PP", "S", "S+VP"), tokenizer.get_vocab_size(), **sizes)
        Parser(randomized(lambda: ParserNetwork(config, rngs=nnx.Rngs(0))), tokenizer).save(folder)
        save_matchers(Parser.load(folder), save_data())
        save_runs(folder)
        names = "matcher", "finetuned", *RUNS
        answers = {name: matcher_answers(Matcher.from_pretrained(name)) for name in names}
        write_by_line(Path("answers.json"), answers | {"index": index_answers(Index.load("index"))})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
