import csv
import json
import shutil
import signal
import struct
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from filelock import FileLock
from numpy.testing import assert_allclose
from scipy.stats import wilcoxon
from tensorboardX.proto.event_pb2 import Event

from jaxgraph_sts import GraphNode, Matcher
from jaxgraph_sts.cli.experiment import main
from jaxgraph_sts.cli.main import main as command
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.metrics import predictions
from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.inference.bundle import load_network
from jaxgraph_sts.io.weights import load_weights
from jaxgraph_sts.models.variant import flag
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.tasks import NLI_CLASSES
from jaxgraph_sts.training import checkpoints, experiment
from jaxgraph_sts.training.comparing import compare_runs
from jaxgraph_sts.training.experiment import run_experiment, training_data
from jaxgraph_sts.training.monitor import Monitor
from jaxgraph_sts.training.pairs import predict
from jaxgraph_sts.training.run import RunDescription, default_folder, stored_settings
from jaxgraph_sts.training.settings import Settings
from jaxgraph_sts.training.start import seen_pairs

SCRIPT = Path(__file__).parents[1] / "experiments" / "train.py"
DOGS = ("The dog chased a cat.", "A cat fled from <b>.")
RESULTS = ("metrics.json", "matcher.json", "history.json", "model.safetensors", "predictions-test.csv")


@pytest.fixture(scope="module")
def small(tiny_bert):
    return {
        "encoder": str(tiny_bert),
        "features": "static",
        "width": 24,
        "heads": 2,
        "epochs": 3,
        "dropout": 0.1,
        "learning_rate": 0.003,
    }


@pytest.fixture(scope="module")
def finished(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "first"
    run_experiment(small, out=str(folder))
    return folder


def flags(settings):
    return [text for name, value in settings.items() for text in (flag(name), str(value))]


def stored(folder, name):
    return json.loads((folder / name).read_text())


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def reopened(folder, dataset):
    description, model = RunDescription.read(folder), load_network(folder)
    featurizer = Featurizer(folder / "parser", Encoder(description.settings.features.encoder_spec))
    return model, training_data(dataset, featurizer, description.model.phrase_nodes)


def write_snli(folder):
    """The sample's pairs in SNLI's layout, the first with a text that a spreadsheet would run."""
    (folder / "snli").mkdir()
    for split, pairs in load_dataset("sample").splits.items():
        rows = [{"gold_label": NLI_CLASSES[p.entailment], "sentence1": p.a.text, "sentence2": p.b.text} for p in pairs]
        rows[0] |= {"sentence1": f"=1+{split}", "sentence1_parse": "(ROOT (NP (CD 2)))"}
        (folder / f"snli/snli_1.0_{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))


def losses(folder):
    return [row["loss"] for row in stored(folder, "history.json")["epochs"]]


def assert_same_files(folder, other, *more):
    for name in (*RESULTS, *more):
        assert (folder / name).read_bytes() == (other / name).read_bytes(), name


def tensorboard_scalars(folder):
    """By tag and step. A record is its length, a checksum, an event and another checksum."""
    scalars = defaultdict(dict)
    for path in sorted(folder.glob("tensorboard/**/events.*")):
        data = path.read_bytes()
        while data:
            (length,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            for value in event.summary.value:
                scalars[value.tag][event.step] = value.simple_value
    return scalars


def test_a_run_describes_itself(finished):
    description, history, figures = (stored(finished, name) for name in ("run.json", "history.json", "metrics.json"))
    assert (description["format_version"], description["settings"]["variant"]) == (1, "npvp")
    assert description["pairs"] == {"train": 280, "dev": 60, "test": 60}
    assert {split: set(values) for split, values in figures.items()} == dict.fromkeys(
        ("test", "dev"), {"pearson", "spearman", "mse"}
    )
    assert history["epochs"][-1]["loss"] < history["epochs"][0]["loss"]
    assert figures["dev"]["pearson"] == max(row["dev"]["pearson"] for row in history["epochs"])
    gold, predicted = np.array(
        [(row["gold"], row["predicted"]) for row in rows_of(finished / "predictions-test.csv")], float
    ).T
    assert figures["test"]["pearson"] == pytest.approx(np.corrcoef(gold, predicted)[0, 1])
    assert (finished / "plots.png").read_bytes().startswith(b"\x89PNG")


def test_a_stored_model_gives_its_predictions_again_whatever_the_labels(finished):
    dataset = load_dataset("sample")
    relabelled = {
        split: [replace(pair, label=1.0, entailment=0) for pair in pairs] for split, pairs in dataset.splits.items()
    }
    written = [float(row["predicted"]) for row in rows_of(finished / "predictions-test.csv")]
    batches = []
    for labelled in (dataset, replace(dataset, splits=relabelled)):
        model, data = reopened(finished, labelled)
        np.testing.assert_allclose(
            predictions(predict(model, data, data.splits["test"])["similarity"], dataset.task),
            written,
            atol=1e-6,
        )
        batches.append(data.gather(next(data.batches(data.buckets.plan(data.splits["train"], 32)))))
    # The graphs are a function of the batch alone.
    assert jax.tree.all(jax.tree.map(np.array_equal, batches[0].inputs, batches[1].inputs))
    assert not np.array_equal(batches[0].targets.phrases, batches[1].targets.phrases)


def test_a_second_epoch_compiles_nothing_and_the_best_on_dev_is_kept(small, tmp_path, monkeypatch, compilations):
    counts, real = [], experiment.metrics

    def first_is_best(*args):
        counts.append(len(compilations))
        return real(*args) | {"pearson": 1 / len(counts), "real": real(*args)["pearson"]}

    monkeypatch.setattr(experiment, "metrics", first_is_best)
    monkeypatch.setattr("jaxgraph_sts.graphs.batches._QUANTILES_BY_PAIRS", [(np.inf, (0.5, 1.0))])
    figures = run_experiment(small | {"variant": "ws"}, out=tmp_path)
    assert 0 < counts[0] == counts[1] == counts[2]
    history = stored(tmp_path, "history.json")
    assert history["best_epoch"] == 1
    assert figures["dev"]["pearson"] == history["epochs"][0]["dev"]["real"] != history["epochs"][2]["dev"]["real"]


def test_a_run_stopped_inside_an_epoch_ends_as_an_unbroken_one(small, finished, tmp_path, monkeypatch):
    save = checkpoints.Checkpoints.save

    def save_until_stopped(self, arrays, progress):
        if progress.step == 13:
            save(self, arrays, progress)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
        patch.setattr(checkpoints.Checkpoints, "save", save_until_stopped)
        assert main([*flags(small), "--out", str(tmp_path)]) == 130
    with pytest.raises(InputError, match="has not finished"):
        Matcher.from_pretrained(tmp_path)
    assert main(["--out", str(tmp_path), "--resume"]) == 0
    assert_same_files(tmp_path, finished)


def test_ctrl_c_saves_the_step_and_says_how_to_go_on(small, finished, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "before_steps", lambda _, left, count: left == 7 and signal.raise_signal(signal.SIGINT))
        assert main([*flags(small), "--out", str(tmp_path)]) == 130
    said = capsys.readouterr().err
    assert "stopped after step 3 of 27" in said and f"--resume --out {tmp_path}" in said
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert main(["--out", str(tmp_path), "--resume"]) == 0
    assert "continuing after step 3 of 27, in epoch 1 of 3" in capsys.readouterr().err
    assert_same_files(tmp_path, finished)


def test_resuming_adds_epochs_as_if_they_had_been_asked_for_at_once(small, finished, tmp_path, monkeypatch):
    run_experiment(small | {"epochs": 2}, out=tmp_path)
    shutil.copytree(tmp_path, tmp_path.with_name("bare"), ignore=shutil.ignore_patterns("checkpoints"))
    with pytest.raises(InputError, match="has no checkpoint left"):
        run_experiment({"epochs": 3}, out=tmp_path.with_name("bare"), resume=True)
    with pytest.raises(InputError, match="has --epochs 2, not 1"):
        run_experiment({"epochs": 1}, out=tmp_path, resume=True)
    with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr(Monitor, "end_steps", lambda *_: signal.raise_signal(signal.SIGINT))
        run_experiment({"epochs": 9}, out=tmp_path, resume=True)
    run_experiment({"epochs": 3}, out=tmp_path, resume=True)
    assert_same_files(tmp_path, finished, "run.json")
    assert [*tensorboard_scalars(tmp_path)["dev/pearson"]] == [9, 18, 27]


def test_a_streamed_set_trains_as_one_that_is_on_the_device(small, finished, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.training.pairs._BYTES_ON_CPU", 0)
    run_experiment(small, out=tmp_path, profile=tmp_path.with_name("trace"))
    assert_allclose(losses(tmp_path), losses(finished), rtol=1e-5)
    assert any(tmp_path.with_name("trace").rglob("*.xplane.pb"))


def test_tensorboard_gets_the_loss_the_rate_and_the_dev_figures(finished):
    scalars = tensorboard_scalars(finished)
    assert {"train/loss", "train/pairs_a_second"} < scalars.keys()
    expected = {9 * row["epoch"]: row["dev"]["pearson"] for row in stored(finished, "history.json")["epochs"]}
    assert scalars["dev/pearson"] == pytest.approx(expected)


def test_seeds_go_in_subfolders_and_runs_are_compared(small, finished, tmp_path, capsys):
    seeds = ["experiment", *flags(small), "--out", str(tmp_path), "--seeds"]
    assert command([*seeds, "1"]) == 0 and command([*seeds, "2"]) == 1
    assert "already holds runs" in capsys.readouterr().err
    assert command(["experiment", "--out", str(tmp_path), "--seeds", "2", "--resume"]) == 0
    assert_same_files(tmp_path / "seed-0", finished)
    values = [stored(tmp_path / f"seed-{seed}", "metrics.json")["test"]["pearson"] for seed in (0, 1)]
    expected = {"mean": np.mean(values), "sd": np.std(values, ddof=1), "values": values}
    assert json.loads(capsys.readouterr().out)["test"]["pearson"] == expected and expected["sd"] > 0

    assert command(["compare-runs", str(tmp_path), str(finished), "--format", "json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["runs"][str(tmp_path)]["pearson"] == expected
    (difference,) = found["differences"]
    assert (
        difference["difference"] == pytest.approx(values[0] - expected["mean"]) and difference["p_over_seeds"] is None
    )
    errors = [
        np.array([abs(float(x["gold"]) - float(x["predicted"])) for x in rows_of(run / "predictions-test.csv")])
        for run in (finished, tmp_path / "seed-1")
    ]
    assert difference["p_over_pairs"] == pytest.approx(wilcoxon(np.mean(errors, 0) - errors[0]).pvalue)
    assert command(["compare-runs", str(finished), str(tmp_path / "seed-1")]) == 0
    assert f"{expected['mean']:.4f} ± {expected['sd']:.4f}" in capsys.readouterr().out
    assert command(["compare-runs", str(tmp_path / "absent")]) == 1
    assert command([*seeds, "1", "--resume", "--seed", "3", "--learning-rate", "0.1"]) == 1
    other = shutil.copytree(tmp_path / "seed-1", tmp_path.with_name("other data"))
    (other / "run.json").write_text(json.dumps(stored(other, "run.json") | {"data_fingerprint": "other"}))
    assert len(compare_runs([finished, other])["runs"]) == 2

    first, second = (Matcher.from_pretrained(tmp_path / f"seed-{seed}") for seed in (0, 1))
    weights = [[x.weight for x in matcher.explain(*DOGS).attention] for matcher in (first, second)]
    assert not np.allclose(*weights, atol=1e-3)


def test_explain_gives_hgats_own_attention_and_calls_the_cosines_what_they_are(finished):
    explanation = Matcher.from_pretrained(finished).explain(*DOGS)
    totals = defaultdict(float)
    for edge in explanation.attention:
        totals[edge.step, edge.receiver] += np.array(edge.heads)
    assert_allclose([*totals.values()], np.ones((len(totals), 2)), atol=1e-5)
    into_np = [x for x in explanation.attention if x.step == "word_to_phrase" and x.receiver.side == "a"][:2]
    assert {x.receiver for x in into_np} == {GraphNode("a", "phrase", "NP", 0, 2, 1)}
    assert [(x.sender.label, x.sender.start) for x in into_np] == [("DT", 0), ("NN", 1)]
    assert explanation.aligned_by == "cosine" and "not by the network" in str(explanation)
    page = explanation.to_html()
    assert page.count('class="bar"') == len(explanation.a.words + explanation.b.words) and "<b>" not in page


def test_a_run_killed_while_it_saves_ends_as_an_unbroken_one(small, finished, tmp_path):
    command = [sys.executable, SCRIPT, *flags(small), "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not all(
            any(tmp_path.glob(f"checkpoints/{x}")) for x in ("[0-9]*", ".partial-*/*")
        ):
            time.sleep(0.002)
        process.kill()
    assert not (tmp_path / "metrics.json").exists()
    done = subprocess.run([*command, "--resume"], capture_output=True, text=True, check=True)
    assert done.stderr.count("continuing after step") == 1
    assert "demonstration" in done.stderr and "--dataset sick" in done.stderr
    assert json.loads(done.stdout) == stored(finished, "metrics.json")
    assert_same_files(tmp_path, finished)


def test_init_from_carries_weights_over_to_another_task(small, finished, tmp_path):
    write_snli(tmp_path)
    chosen = small | {
        "dataset": "snli",
        "trees": "given",
        "variant": "ws",
        "epochs": 1,
        "learning_rate": 0.0,
        "limit": 40,
    }
    source = shutil.copytree(finished, tmp_path / "source")
    figures = run_experiment(chosen | {"init_from": str(source)}, out=tmp_path / "run", data_dir=tmp_path)
    assert set(figures["test"]) == {"accuracy", "f1", "auc"}
    assert stored(tmp_path / "run", "run.json")["pairs"]["train"] == 40
    before, after = (load_weights(folder / "model.safetensors") for folder in (finished, tmp_path / "run"))
    for name in before:
        if not name.startswith("head."):
            np.testing.assert_allclose(after[name], before[name], atol=1e-6)
    assert after["head.w_p.bias"].shape == (3,)
    first = rows_of(tmp_path / "run/predictions-test.csv")[0]
    assert first["sentence_a"] == "'=1+test" and first["predicted"] in NLI_CLASSES

    shutil.rmtree(source)
    (tmp_path / "run/metrics.json").unlink()
    assert run_experiment({}, out=tmp_path / "run", data_dir=tmp_path, resume=True) == figures

    (tmp_path / "run/metrics.json").unlink()
    (tmp_path / "snli/snli_1.0_dev.jsonl").write_text('{"gold_label": "neutral", "sentence1": "A", "sentence2": "B"}')
    with pytest.raises(InputError, match="other data files"):
        run_experiment({}, out=tmp_path / "run", data_dir=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("change", "cause"), [({"features": "minilm"}, "other word vectors"), ({"width": 12}, "--width 24")]
)
def test_init_from_refuses_a_run_that_does_not_fit(small, finished, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        run_experiment(small | change | {"init_from": str(finished)}, out=tmp_path)


def test_a_run_is_never_overwritten(small, finished, tmp_path, monkeypatch):
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*.json")}
    with pytest.raises(InputError, match="already holds a run"):
        run_experiment(small, out=finished)
    with pytest.raises(InputError, match="has --seed 0, not 1"):
        run_experiment({"seed": 1}, out=finished, resume=True)
    assert run_experiment({}, out=finished, resume=True) == stored(finished, "metrics.json")
    assert before == {path: path.stat().st_mtime_ns for path in finished.rglob("*.json")}

    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="another process"):
        run_experiment(small, out=tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="holds other files"):
        run_experiment(small, out=tmp_path, resume=True)


def test_a_run_stopped_before_its_first_epoch_is_not_mistaken_for_another(small, finished, tmp_path, monkeypatch):
    def stop(*args):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxgraph_sts.training.experiment.load_dataset", stop)
    shutil.copytree(finished, "runs/sample-npvp-1")
    assert default_folder(Settings.of(small), resume=True).name == "sample-npvp-1"
    for other in ({"seed": 1}, {"epochs": 9}):
        assert default_folder(Settings.of(small | other), resume=True).name == "sample-npvp-2"
    assert main(flags(small)) == 130
    assert default_folder(Settings.of(small), resume=True).name == "sample-npvp-2"
    assert default_folder(Settings.of(small), resume=False).name == "sample-npvp-3"
    assert stored_settings(Path("runs/sample-npvp-2")) == Settings.of(small)


def test_test_pairs_that_an_earlier_run_trained_on_are_reported(finished, caplog):
    dataset = load_dataset("sample")
    train, dev, test = dataset.splits.values()
    caplog.clear()
    seen = seen_pairs(
        replace(dataset, splits={"train": dev, "dev": test[:5], "test": train[:7] + test[5:]}), str(finished)
    )
    assert len(seen) == 340
    assert len(caplog.messages) == 1 and "trained on 7 of these test pairs" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("matcher.json", '{"format_version": 99}', "format version 99"),
        ("matcher.json", "{", "damaged"),
        ("model.safetensors", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_run_is_named(finished, tmp_path, name, content, cause):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        Matcher.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--variant", "ws", "--learning-rate", "1e30"], "sample.tsv, line"),
        (["--dataset", "sick", "--data-dir", "absent"], "SICK_train.txt is missing"),
        (["--epochs", "0"], "--epochs must be at least 1"),
        (["--dropout", "nan"], "--dropout must be"),
        (["--heads", "5"], "multiple of --heads"),
        (["--meta-paths", "word-sentence,up"], "no path 'up'"),
        (["--tune-encoder"], "needs a transformer"),
        (["--dataset", "absent.csv"], "is no file, and none of sample, sick"),
        (["--label-column", "gold"], "is for a --dataset that is a file"),
        (["--seeds", "0"], "--seeds must be at least 1"),
        (["--init-from", "absent"], "run.json is missing"),
    ],
)
def test_a_failure_ends_with_its_cause(small, tmp_path, capsys, options, message):
    assert main([*flags(small), "--out", str(tmp_path), *options]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_the_papers_preset_is_table_1():
    paper = Settings.of(VARIANTS["npvp"].paper)
    assert (paper.model["width"], paper.model["heads"], paper.model["dropout"]) == (300, 10, 0.5)
    assert (paper.optimizer.batch_size, paper.optimizer.learning_rate, paper.optimizer.learning_rate_decay) == (
        32,
        0.0003,
        0.9,
    )


def assert_matcher_repeats_the_run(folder):
    matcher, rows = Matcher.from_pretrained(folder), rows_of(folder / "predictions-test.csv")[:8]
    pairs = [(row["sentence_a"], row["sentence_b"]) for row in rows]
    np.testing.assert_allclose(1 + 4 * matcher.predict(pairs), [float(row["predicted"]) for row in rows], atol=1e-3)
    return matcher


def test_a_matcher_opens_a_run_and_saves_it(finished, tmp_path):
    matcher = assert_matcher_repeats_the_run(finished)
    with pytest.raises(ValueError, match="no 'nli' task: it has 'similarity'$"):
        matcher.predict([], task="nli")
    beside = [matcher.encode(["Dogs bark.", other])[0] for other in ("Cats purr.", "Men sing.")]
    np.testing.assert_allclose(*beside, atol=1e-5)
    assert (0, 0) in [link[:2] for link in matcher.explain("Dogs bark.", "Dogs sleep.").alignment]
    matcher.save_pretrained(tmp_path)
    pairs = [("Dogs bark.", "Cats purr.")]
    np.testing.assert_allclose(Matcher.from_pretrained(tmp_path).predict(pairs), matcher.predict(pairs), atol=1e-6)


def test_align_trains_through_the_same_loop(small, tmp_path):
    run_experiment(small | {"variant": "align", "heads": 10}, out=tmp_path)
    epochs = stored(tmp_path, "history.json")["epochs"]
    assert epochs[-1]["loss"] < epochs[0]["loss"]
    assert_matcher_repeats_the_run(tmp_path)
