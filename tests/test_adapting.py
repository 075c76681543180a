import numpy as np
import pandas
import pytest
from scipy import stats

from jaxgraph_sts import Matcher, calibrate, evaluate, finetune
from jaxgraph_sts.data.datasets import load_dataset
from jaxgraph_sts.data.pairs import NLI_CLASSES

SAMPLE = load_dataset("sample").splits["train"]
PAIRS = [(pair.a.text, pair.b.text) for pair in SAMPLE]
SCORES = np.array([pair.label for pair in SAMPLE])
SAME = SCORES >= 4.5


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


@pytest.mark.parametrize("task", ["duplicate", "similarity"])
def test_calibration_keeps_the_most_recall_at_the_precision(fast, task, tmp_path):
    calibrate(fast, PAIRS, SAME, precision=0.8, task=task).save_pretrained(tmp_path)
    found, scores = evaluate(Matcher.from_pretrained(tmp_path), PAIRS, SAME), fast.predict(PAIRS, task=task)
    recalls = [(scores[SAME] >= cut).mean() for cut in scores if SAME[scores >= cut].mean() >= 0.8]
    assert found["precision"] >= 0.8 and found["recall"] == max(recalls)
    assert fast.threshold == 0.5


def test_fine_tuning_learns_a_new_scale_and_leaves_the_rest(fast):
    squeezed, before = 0.7 + 0.3 * (SCORES - 1) / 4, fast.predict(PAIRS)
    tuned = finetune(fast, PAIRS[:200], squeezed[:200], learning_rate=2e-3)
    errors = [evaluate(matcher, PAIRS[200:], squeezed[200:])["mse"] for matcher in (fast, tuned)]
    assert errors[1] < errors[0] / 2
    assert (fast.predict(PAIRS) == before).all()
    assert tuned.predict([("The dog chased the cat.", "The cat chased the dog.")], task="duplicate") < tuned.threshold


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fast: finetune(fast, PAIRS, SCORES), "state their scale"),
        (lambda fast: finetune(fast, PAIRS[:5], SAME[:5]), "at least 20"),
        (lambda fast: finetune(fast, PAIRS, SAME, epochs=0), "epochs"),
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
