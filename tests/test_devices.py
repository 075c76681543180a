"""Several devices and hosts, each in processes of their own, since JAX settles its devices when it starts."""

import json
import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from jax.tree_util import Partial
from numpy.testing import assert_allclose

from jaxgraph_sts.cli.experiment import main
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.graphs.batches import PackedPairs
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.inference.scoring import pair_logits
from jaxgraph_sts.inference.stages import check_logits
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.syntax.network import parse_arrays, parse_dependencies
from jaxgraph_sts.syntax.parser import bundled_parser
from jaxgraph_sts.text.word_table import FIELDS
from jaxgraph_sts.training.checkpoints import TrainState
from jaxgraph_sts.training.loop import Objective, train_steps
from jaxgraph_sts.training.losses import batch_loss, targets_of
from jaxgraph_sts.training.optimizers import optimizer
from jaxgraph_sts.training.pairs import PackedExamples
from jaxgraph_sts.training.settings import Settings
from tests.builders import DOG, MAN, model_of, records, small_align
from tests.test_released_formats import FIXTURES

TRAIN = Path(__file__).parents[1] / "experiments" / "train.py"
TWO_DEVICES, THREE_DEVICES = ({"JAX_NUM_CPU_DEVICES": count} for count in "23")
PAIRS = [(f"{number} dogs bark.", "Dogs are barking.") for number in range(7)]
SCORE = f"""
import json, sys, jax
if sys.argv[1:]:
    jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
from jaxgraph_sts import Matcher
scores = Matcher.from_pretrained(precision="float32").predict({PAIRS}, task="nli", across_hosts=True)
print("scores", json.dumps(scores.tolist()))
"""


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """With vectors from a GloVe file, so that .ci/newest needs no PyTorch."""
    words = sorted({word for pair in load_dataset("sample", None).splits["train"] for word in pair.a.text.split()})
    vectors, path = np.random.default_rng(0).normal(size=(len(words), 24)), tmp_path_factory.mktemp("glove") / "24.txt"
    path.write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, vectors, strict=True)))
    sizes = "--features word2vec --variant ws --width 24 --heads 2 --epochs 2 --dropout 0.1 --limit 64"
    return ["--encoder", str(path), *sizes.split()]


@pytest.fixture(scope="module")
def alone(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    assert main([*flags, "--out", str(folder)]) == 0
    return folder


def loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def together(*commands, **environment):
    """The standard output of Python commands that run at the same time."""
    options = {"env": os.environ | environment, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, *map(str, command)], **options) for command in commands]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


def scores_in(output):
    return json.loads(output.partition("scores ")[2].splitlines()[0])


def assert_same_run(folder, other):
    histories = [json.loads((each / "history.json").read_text())["epochs"] for each in (folder, other)]
    assert_allclose(*([epoch["loss"] for epoch in history] for history in histories), rtol=1e-4)
    figures = [json.loads((each / "metrics.json").read_text())["test"] for each in (folder, other)]
    assert figures[0] == pytest.approx(figures[1], abs=1e-3)


def test_two_hosts_train_as_one_does(flags, alone, tmp_path):
    common = [TRAIN, *flags, "--coordinator", loopback(), "--processes", 2, "--process-id"]
    together(*([*common, number, "--out", tmp_path / str(number)] for number in range(2)))
    assert_same_run(tmp_path / "0", alone)
    assert not (tmp_path / "1").exists()


def test_a_checkpoint_from_two_devices_opens_on_one(flags, alone, tmp_path):
    together([TRAIN, *flags, "--out", tmp_path / "two"], **TWO_DEVICES)
    assert_same_run(tmp_path / "two", alone)
    results = shutil.ignore_patterns("metrics.json", "history.json", "model.safetensors")
    shutil.copytree(tmp_path / "two", tmp_path / "one", ignore=results)
    assert main(["--out", str(tmp_path / "one"), "--resume"]) == 0
    assert (tmp_path / "one/model.safetensors").read_bytes() == (tmp_path / "two/model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def expected():
    from jaxgraph_sts import Matcher

    return Matcher.from_pretrained(precision="float32").predict(PAIRS, task="nli")


def test_fine_tuning_on_three_devices_moves_the_scores_towards_the_labels(monkeypatch):
    code = """
import jax
from jaxgraph_sts import Matcher, finetune
pairs, start = [(f"the dog {n}", f"a dog {n}") for n in range(20)], Matcher.from_pretrained("rgcn")
tuned = finetune(start, pairs, [0, 0.1] * 10, task="similarity", epochs=3, learning_rate=0.03)
print("scores", [jax.device_count(), *(float(x.predict(pairs).mean()) for x in (start, tuned))])
"""
    monkeypatch.chdir(FIXTURES)
    devices, before, after = scores_in(*together(["-c", code], **THREE_DEVICES))
    assert devices == 3 and after < before - 0.02


def test_two_hosts_with_two_devices_each_score_as_one_does(expected):
    address = loopback()
    for output in together(*(["-c", SCORE, address, number] for number in range(2)), **TWO_DEVICES):
        assert_allclose(scores_in(output), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--processes 2", "together"),
        ("--coordinator 127.0.0.1:1 --processes 2 --process-id 2", "from 0 to 1"),
        ("--coordinator 127.0.0.1 --processes 2 --process-id 0", "HOST:PORT"),
    ],
)
def test_wrong_host_flags_are_named(options, cause, capsys):
    assert main(options.split()) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")
def test_a_gpu_agrees_with_the_cpu(flags, alone, expected, tmp_path):
    (output,) = together(["-c", SCORE], JAX_PLATFORMS="cuda")
    assert_allclose(scores_in(output), expected, atol=1e-3)
    together([TRAIN, *flags, "--precision", "float32", "--steps-per-call", 1, "--out", tmp_path], JAX_PLATFORMS="cuda")
    assert_same_run(tmp_path, alone)


def multiplies_in_bfloat16(program):
    products = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    return any(line.count("xbf16>") == 2 for line in products) and not any("HIGHEST" in line for line in products)


def lowers_for_cuda(function, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments)
    return multiplies_in_bfloat16(exported.mlir_module())


def test_the_parser_lowers_for_cuda():
    compiled = bundled_parser("bfloat16").runner.compiled
    assert lowers_for_cuda(lambda words: compiled(parse_arrays, words), np.ones((4, 8, 4), np.int32))


def test_the_bundled_check_and_its_parser_lower_for_cuda_with_no_loop(fast):
    stages = fast.engine.stages
    for runner, function, fields in (
        (stages.network, check_logits, FIELDS + 3),
        (stages.parser, parse_dependencies, 4),
    ):
        program = jax.jit(partial(runner.compiled, function))
        text = jax.export.export(program, platforms=["cuda"])(np.ones((2, 8, fields), np.int32)).mlir_module()
        assert "stablehlo.dot_general" in text and "stablehlo.while" not in text


@pytest.mark.parametrize(("variant", "count"), [("npvp", 2), ("align", 1)])
def test_the_predict_and_train_steps_lower_for_cuda(variant, count):
    model, layout = small_align() if variant == "align" else model_of(variant), Layout(8, 8)
    packed = PackedPairs.of([(records(DOG), records(MAN))])
    sent = packed.padded(np.array([0]), 8), layout
    assert lowers_for_cuda(lambda: jax.tree.leaves(Compiled(model, "bfloat16")(pair_logits, sent)))

    settings, (graph, params, fixed) = Settings.of({"variant": variant}), nnx.split(model, nnx.Param, ...)
    targets = targets_of([Pair(Sentence(""), Sentence(""), 4, "")], model.config.tasks[0])
    gather, updater = (
        Partial(PackedExamples.padded, PackedExamples(packed, None, targets)),
        optimizer(settings.optimizer, 1),
    )

    def loss(network, examples, key):
        return batch_loss(network(*examples.inputs, key), examples.targets, settings.loss)

    leaves, structure = jax.tree.flatten(TrainState(params, updater.init(params), params))
    objective = Objective(loss, None, 1, gather=gather, precision="bfloat16")
    steps = train_steps(graph, structure, fixed, objective, updater.update, 0, 0.9)
    members = np.zeros((count, 1) if count > 1 else 1, np.int32)
    program = jax.jit(lambda leaves, members: steps(leaves, (members, layout), 0, count))
    assert lowers_for_cuda(program, leaves, members)
