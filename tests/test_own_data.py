"""Experiments on a user's tables, and with the encoder trained too."""

import csv
import json
import shutil

import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose

from jaxgraph_sts import Matcher
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.datasets.splits import sentence_key
from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.features.spec import EncoderSpec
from jaxgraph_sts.graphs.batches import PackedPairs
from jaxgraph_sts.io.weights import load_weights
from jaxgraph_sts.models.tuned_encoder import WithEncoder
from jaxgraph_sts.research import run_experiment
from jaxgraph_sts.syntax.parser import BUNDLED
from jaxgraph_sts.tasks import DUPLICATE, NLI, NLI_CLASSES, ONE_TO_FIVE, Task
from jaxgraph_sts.training.losses import sparse_targets
from jaxgraph_sts.training.settings import Settings
from jaxgraph_sts.training.table_dataset import table_dataset
from tests.builders import model_of
from tests.test_training import assert_matcher_repeats_the_run, losses, rows_of, stored

SAMPLE = load_dataset("sample").splits


def write(path, pairs, label=lambda pair: pair.label, header=("text1", "text2", "score"), **form):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **form).writerows([header, *((x.a.text, x.b.text, label(x)) for x in pairs)])
    return str(path)


def read(path, **chosen):
    return table_dataset(path, Settings.of({"dataset": path, **chosen}).table)


def texts(pairs):
    return [(x.a.text, x.b.text) for x in pairs]


def test_a_table_is_split_by_its_seed_with_no_sentence_in_two_splits(tmp_path):
    path = write(tmp_path / "pairs.csv", SAMPLE["train"])
    first, again, other = (read(path, **chosen) for chosen in ({}, {"seed": 1}, {"split_seed": 1}))
    assert first.task == ONE_TO_FIVE and [*map(len, first.splits.values())] == [224, 28, 28]
    assert first == again and first.splits["test"] != other.splits["test"]
    train, dev, test = ({sentence_key(x) for pair in texts(pairs) for x in pair} for pairs in first.splits.values())
    assert not (train & dev or train & test or dev & test)


def test_given_files_are_the_splits_and_a_repeated_pair_leaves_training(tmp_path):
    options = {"header": ("Left", "Right", "Mark"), "delimiter": ";"}
    train, dev, test = (write(tmp_path / f"{name}.csv", pairs, **options) for name, pairs in SAMPLE.items())
    train = write(tmp_path / "train.csv", SAMPLE["train"] + SAMPLE["test"][:3], **options)
    found = read(train, dev_file=dev, test_file=test, columns=["left", "right"], label_column="mark")
    assert [*map(texts, found.splits.values())] == [*map(texts, SAMPLE.values())]


@pytest.mark.parametrize(
    ("label", "chosen", "task"),
    [
        (lambda x: "yes" if x.label > 3 else "no", {}, DUPLICATE),
        (lambda x: NLI_CLASSES[x.entailment], {}, NLI),
        (lambda x: 25 * (x.label - 1), {}, Task("similarity", (0, 20, 40, 60, 80, 100))),
        (lambda x: x.label / 10, {"scale": (0, 2.5)}, Task("similarity", (0, 0.5, 1, 1.5, 2, 2.5))),
    ],
)
def test_the_labels_show_the_task_and_keep_their_scale(tmp_path, label, chosen, task):
    found = read(write(tmp_path / "pairs.csv", SAMPLE["train"], label), **chosen)
    labels = np.array([x.label for x in found.splits["train"]])
    assert found.task == task
    assert_allclose(sparse_targets(labels, task) @ task.values, labels, atol=1e-4)


@pytest.mark.parametrize(
    ("pairs", "label", "chosen", "cause"),
    [
        (30, lambda x: 1, {}, "the same label"),
        (5, lambda x: x.label, {}, "has 5 pairs, and holding some out takes at least 20"),
        (30, lambda x: x.label, {"scale": (0, 1)}, "line 2: the label .* is outside the scale"),
        (30, lambda x: x.label, {"columns": ("a",)}, "two values"),
        (30, lambda x: x.label, {"split": "random", "dev_file": "dev.csv"}, "would train on the dev"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(tmp_path, pairs, label, chosen, cause):
    with pytest.raises(ValueError, match=cause):
        read(write(tmp_path / "pairs.csv", SAMPLE["train"][: 7 * pairs : 7], label), **chosen)


@pytest.fixture(scope="module")
def tuned(tiny_bert, tmp_path_factory):
    """A run of the installed command on a table, in bfloat16, with several steps in a call."""
    folder = tmp_path_factory.mktemp("tuned")
    table, sizes = (
        write(folder / "my pairs.csv", SAMPLE["train"]),
        "--variant mean --width 12 --epochs 3 --tune-encoder",
    )
    more = "--encoder-learning-rate 0.003 --precision bfloat16 --steps-per-call 7 --columns text1 text2"
    command = ["experiment", "--dataset", table, "--encoder", str(tiny_bert), "--out", str(folder / "run")]
    assert main([*command, *sizes.split(), *more.split()]) == 0
    return folder / "run"


def test_a_trained_encoder_gives_the_frozen_ones_vectors_at_the_start(tiny_bert):
    encoder = Encoder(EncoderSpec(str(tiny_bert)))
    long = "Unbelievably " * 20 + "odd words don't fit in one window."
    pairs = [
        Pair(Sentence(a), Sentence(b), 0, "") for a, b in (("Dogs bark. Cats won't purr!", "Hello"), (long, "東京"))
    ]
    featurizer, members = Featurizer(BUNDLED, encoder), np.array([0, 1, -1])
    pieces = PackedPairs.of(featurizer.piece_records(pairs)).padded(members, 140)
    found = nnx.jit(lambda model: model.word_vectors(pieces, 30))(WithEncoder(model_of("ws"), encoder.bert))
    expected = PackedPairs.of(featurizer(pairs)).padded(members, 30).batch(None).vectors
    assert_allclose(found, expected, atol=5e-3)


def test_a_run_keeps_its_trained_encoder_wherever_it_goes(tuned, tiny_bert, tmp_path):
    assert losses(tuned)[-1] < losses(tuned)[0]
    matcher, frozen = assert_matcher_repeats_the_run(tuned), Encoder(EncoderSpec(str(tiny_bert)))
    words = [["Dogs", "bark"]]
    assert not np.allclose(matcher.bundle.encoder.word_vectors(words), frozen.word_vectors(words), atol=1e-2)
    assert not any("pieces" in name for name in load_weights(tuned / "model.safetensors"))
    matcher.save_pretrained(tmp_path)
    again, pairs = Matcher.from_pretrained(tmp_path), texts(SAMPLE["test"][:3])
    assert again.bundle.fingerprint == matcher.bundle.fingerprint
    assert_allclose(again.predict(pairs), matcher.predict(pairs), atol=1e-6)


def test_a_run_goes_on_from_a_trained_encoder_only_by_training_it(tuned, tmp_path):
    chosen = stored(tuned, "run.json")["settings"] | {"init_from": tuned, "epochs": 1, "steps_per_call": 1}
    with pytest.raises(ValueError, match="has an encoder of its own"):
        run_experiment(chosen | {"tune_encoder": False}, out=tmp_path / "frozen")
    found = run_experiment(chosen | {"learning_rate": 0.0, "encoder_learning_rate": 0.0}, out=tmp_path / "run")
    assert found["test"] == pytest.approx(stored(tuned, "metrics.json")["test"], abs=1e-5)


def test_a_finished_run_on_a_table_is_recognised_from_its_own_flags(tuned, tmp_path, capsys):
    copy = shutil.copytree(tuned, tmp_path / "run")
    assert main(["experiment", "--out", str(copy), "--resume", "--columns", "text1", "text2"]) == 0
    assert json.loads(capsys.readouterr().out) == stored(tuned, "metrics.json")
    assert len(rows_of(copy / "predictions-test.csv")) == 28
