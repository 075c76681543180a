import signal
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas
import pytest
from scipy import stats

from jaxgraph_sts import Index, Matcher, calibrate, evaluate, finetune
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.tasks import NLI_CLASSES, Calibration
from jaxgraph_sts.training.finetuning import _calibration_after
from jaxgraph_sts.training.monitor import Monitor
from tests.test_training import stored, tensorboard_scalars
from tools.matcher.answer_pairs import WRITTEN

SAMPLE = load_dataset("sample").splits["train"]
PAIRS = [(pair.a.text, pair.b.text) for pair in SAMPLE]
SCORES = np.array([pair.label for pair in SAMPLE])
SAME = SCORES >= 4.5
JARGON = [("walrus", "ledger"), ("comet", "invoice"), ("teapot", "router")]
FRAMES = ["Where is the {}?", "I have a question on the {}", "{} please", "Tell me about my {}", "Any news of the {}?"]
REQUESTS = [frame.format(word) for synonyms in JARGON for word in synonyms for frame in FRAMES]
INTENTS = np.repeat(["books", "billing", "network"], 10)


def test_evaluate_gives_the_figures_their_intervals_and_the_worst_errors(fast):
    found, scores = evaluate(fast, PAIRS, SCORES, scale=(1, 5), worst=3), fast.predict(PAIRS)
    pearson, errors = stats.pearsonr(scores, SCORES), np.abs(scores - (SCORES - 1) / 4)
    assert (found["pearson"], found["mse"]) == pytest.approx((pearson.statistic, np.mean(errors**2)), abs=1e-5)
    assert found["intervals"]["pearson"] == pytest.approx(tuple(pearson.confidence_interval()), abs=0.03)
    assert [(x["row"], x["label"]) for x in found["worst"]] == [(x, SCORES[x]) for x in np.argsort(-errors)[:3]]
    assert evaluate(fast, PAIRS[:1], [3])["mse"] is None


def test_evaluate_takes_the_task_from_the_labels(fast):
    names = [NLI_CLASSES[pair.entailment] for pair in SAMPLE[:40]]
    right = np.take(NLI_CLASSES, fast.predict(PAIRS[:40], task="nli").argmax(1)) == names
    found = evaluate(fast, pandas.DataFrame(PAIRS[:40]), pandas.Series(names), worst=40)
    assert (found["accuracy"], len(found["worst"])) == (right.mean(), (~right).sum())


@pytest.mark.parametrize("task", ["equivalent", "duplicate", "similarity"])
def test_calibration_keeps_the_most_recall_at_the_precision(fast, task, tmp_path):
    calibrate(fast, PAIRS, SAME, precision=0.8, task=task).save_pretrained(tmp_path)
    found, scores = evaluate(Matcher.from_pretrained(tmp_path), PAIRS, SAME), fast.predict(PAIRS, task=task)
    recalls = [(scores[SAME] >= cut).mean() for cut in scores if SAME[scores >= cut].mean() >= 0.8]
    assert found["precision"] >= 0.8 and found["recall"] == max(recalls)
    assert fast.threshold == 0.5


def test_fine_tuning_learns_a_new_scale_and_leaves_the_rest(fast, tmp_path):
    squeezed, before = 0.7 + 0.3 * (SCORES - 1) / 4, fast.predict(PAIRS)
    tuned = finetune(fast, PAIRS[:200], squeezed[:200], learning_rate=2e-3, out=tmp_path)
    assert Matcher.from_pretrained(tmp_path).bundle.fingerprint == tuned.bundle.fingerprint
    assert len(stored(tmp_path, "history.json")["epochs"]) == len(tensorboard_scalars(tmp_path)["dev/mse"]) == 4
    assert (
        (tmp_path / "plots.png").exists() and any(tmp_path.glob("checkpoints/[0-9]*")) and not any(tmp_path.glob(".p*"))
    )
    errors = [evaluate(matcher, PAIRS[200:], squeezed[200:])["mse"] for matcher in (fast, tuned)]
    assert errors[1] < errors[0] / 2
    assert (fast.predict(PAIRS) == before).all()
    assert tuned.predict([("The dog chased the cat.", "The cat chased the dog.")], task="duplicate") < tuned.threshold


@pytest.mark.parametrize(
    ("trained", "task", "changes"),
    [
        ("similarity", "equivalent", {}),
        ("duplicate", "duplicate", {"slope": 1, "shift": 0, "contradiction_veto": 0}),
        ("equivalent", "equivalent", {"cross_encoder": ""}),
    ],
)
def test_fine_tuning_drops_only_the_part_of_a_calibration_that_it_outdates(fast, trained, task, changes):
    before = Calibration(0.5, 1.0, 0.9, "similarity", {"similarity": 0.95}, 0.5, "a model")
    engine = Matcher(replace(fast.bundle, calibration=before)).engine
    strict = fast.bundle.calibration.search_thresholds
    assert _calibration_after(engine, trained) == replace(
        before, threshold=0.5, task=task, search_thresholds=strict, **changes
    )
    assert _calibration_after(engine, "nli") == before


def test_a_calibrated_model_learns_equivalence_and_then_searches_as_strictly_as_a_bundled_one(fast):
    things = "parcel order letter box gift refund voucher card sofa lamp desk phone book chair ticket".split()
    pairs = [(f"Where is my {x}?", f"Where is my {x}{more}?") for x in things for more in (" on Mars", " now, please")]
    with pytest.warns(UserWarning):
        calibrated = calibrate(fast, pairs, [0, 1] * 15, precision=0.99)
    tuned = finetune(calibrated, pairs, [1, 0] * 15, epochs=12, learning_rate=3e-3)
    assert (tuned.default_task, tuned.threshold, tuned.search_threshold) == ("equivalent", 0.5, fast.search_threshold)
    assert (tuned.predict(pairs, task="equivalent") > 0.5).tolist() == [True, False] * 15


def test_lookups_reach_the_precision_that_was_calibrated(fast):
    """The labelled look-alikes are easy, so only looking texts up among the others shows the hard ones."""
    families = [line.split(" || ") for line in WRITTEN[0].read_text().splitlines()[::40]]
    groups = [group.split(" | ") for family in families for group in family if " | " in group]
    pairs = [(a, b) for group in groups for a, b in pairwise(group)]
    labels = [1] * len(pairs) + [0] * 20
    calibrated = calibrate(
        fast, pairs + [(x[0], "Hello") for x in groups[:20]], labels, precision=0.9, task="duplicate"
    )
    (index := Index(calibrated)).add([group[0] for group in groups[::2]], ids=range(0, len(groups), 2))

    def precision(threshold):
        hits = index.lookup_many([group[1] for group in groups], threshold=threshold)
        return np.mean([hit.id == number for number, hit in enumerate(hits) if hit] or 1)

    assert calibrated.default_task == "duplicate" and precision(calibrated.threshold) < 0.9 <= precision(None)


def test_fine_tuning_on_groups_learns_a_users_own_words_across_a_stop(fast, tmp_path, monkeypatch, caplog):
    call = partial(finetune, fast, [*REQUESTS, "The router is down. " * 14], [*INTENTS, "network"], out=tmp_path)
    with pytest.warns(UserWarning), pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr(Monitor, "before_steps", lambda _, left, count: left == 5 and signal.raise_signal(signal.SIGINT))
        call()
    with pytest.raises(ValueError, match="had other data or settings"):
        call(epochs=9)
    with pytest.warns(UserWarning, match="1 of the texts have over 64 words"), caplog.at_level("INFO", "jaxgraph_sts"):
        tuned = call()
    assert "continuing after step 6 of 40" in caplog.text and len(stored(tmp_path, "history.json")["epochs"]) == 4
    pairs = [("Need help with the walrus", "Need help with the ledger")]
    assert tuned.default_task == "duplicate"
    (index := Index(Matcher.from_pretrained(tmp_path))).add([f"It is about the {synonyms[0]}" for synonyms in JARGON])
    assert [index.search(f"My {synonyms[1]} again", task="duplicate")[0].id for synonyms in JARGON] == [0, 1, 2]
    before, after = (np.inner(*model.encode(pairs[0])) for model in (fast, tuned))
    assert after > before + 0.1
    assert tuned.predict([("The dog chased the cat.", "The cat chased the dog.")], task="duplicate") < tuned.threshold
    assert np.abs(tuned.predict(PAIRS) - fast.predict(PAIRS)).mean() < 0.05


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fast: finetune(fast, PAIRS, SCORES), "state their scale"),
        (lambda fast: finetune(fast, PAIRS[:5], SAME[:5]), "at least 20"),
        (lambda fast: finetune(fast, PAIRS, SAME, epochs=0), "epochs"),
        (lambda fast: finetune(fast, REQUESTS, INTENTS, task="nli"), "needs pairs"),
        (lambda fast: finetune(fast, REQUESTS, ["one"] * 30), "two groups"),
        (lambda fast: finetune(fast, REQUESTS, [*INTENTS[1:], np.nan]), r"groups\[29\] is nan"),
        (lambda fast: finetune(fast, ["", *REQUESTS[1:]], INTENTS), r"texts\[0\]"),
        (lambda fast: evaluate(fast, PAIRS, SCORES[:-1]), "279 items"),
        (lambda fast: evaluate(fast, PAIRS, SCORES, scale=(0, 1)), r"labels\[\d+\].*outside"),
        (lambda fast: evaluate(fast, [], []), "no pairs"),
        (lambda fast: calibrate(fast, PAIRS, SAME, precision=99), "up to 1"),
        (lambda fast: calibrate(fast, [("a b", "a b")] * 2, [0, 1]), "the best is 0.500"),
    ],
)
def test_bad_arguments(fast, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(fast)
