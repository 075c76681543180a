"""Thresholds, warnings and intervals, on scores that the tests choose."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from jaxgraph_sts import Matcher, calibrate, evaluate
from jaxgraph_sts.cli.main import main

MODEL = Path(__file__).parent / "fixtures" / "v1" / "matcher"
SIX, LABELS = [0.9, 0.8, 0.7, 0.3, 0.2, 0.1], [1, 1, 1, 0, 0, 0]


@pytest.fixture(autouse=True)
def stub_scores(monkeypatch):
    """A pair's first text is its score, or its three probabilities. Returns the tasks that were asked for."""
    asked = []

    def scores(engine, task, rows):
        asked.append(task)
        found = np.array([a.split() for a, _ in rows], np.float32)
        return found if task == "nli" else found[:, 0]

    for module in ("evaluation.labelled", "training.calibration"):
        monkeypatch.setattr(f"jaxgraph_sts.{module}.scores_with_progress", scores)
    monkeypatch.setattr(
        "jaxgraph_sts.training.calibration._lookups", lambda *_: (np.array(SIX), np.array([1, 0, 1, 0, 0, 0]))
    )
    return asked


@pytest.fixture(scope="module")
def matcher():
    return with_calibration(Matcher.from_pretrained(MODEL), threshold=0.5)


def with_calibration(matcher, **changes):
    bundle = matcher.bundle
    return Matcher(replace(bundle, calibration=replace(bundle.calibration, **changes)))


def scoring(scores):
    return [(str(score), "x") for score in scores]


def warnings_of(matcher, scores, labels, precision):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        calibrate(matcher, scoring(scores), labels, precision=precision)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def test_calibration_warns_until_the_pairs_could_show_the_precision(matcher):
    (warning,) = warnings_of(matcher, [0.9] * 71 + [0.1] * 500, [1] * 71 + [0] * 500, 0.95)
    assert "too few pairs reach the threshold (71)" in warning and "at least 72" in warning
    assert warnings_of(matcher, [0.9] * 72 + [0.1], [1] * 72 + [0], 0.95) == []
    assert "no number of pairs" in warnings_of(matcher, SIX, LABELS, 1)[0]


def test_calibration_warns_of_a_tiny_recall(matcher):
    (warning,) = warnings_of(matcher, [0.9] * 100 + [0.1] * 1800, [1] * 1000 + [0] * 900, 0.95)
    assert "the recall is only 10.0% (100 of 1,000 duplicates)" in warning


def test_the_threshold_for_searching_comes_from_lookups_and_is_never_the_lower(matcher):
    """One lookup is too few to show 0.9, so by it the model's own threshold is not lowered."""
    for own, precision, searching in ((0.6, 0.9, 0.85), (0.95, 0.9, 0.95), (0.95, 0.1, 0.5)):
        model = with_calibration(matcher, search_thresholds={"duplicate": own})
        with pytest.warns(UserWarning) if precision > 0.5 else nullcontext():
            calibrated = calibrate(model, scoring(SIX), LABELS, precision=precision)
        assert (calibrated.threshold, calibrated.search_threshold) == pytest.approx((0.5, searching))


@pytest.mark.parametrize("task", ["nli", "conflict"])
def test_calibration_refuses_other_tasks(matcher, task):
    with pytest.raises(ValueError, match="for equivalent, duplicate or similarity"):
        calibrate(matcher, scoring(SIX), LABELS, task=task)


def test_the_command_warns_in_a_plain_line_and_says_what_its_figures_are_on(tmp_path, capsys):
    file = tmp_path / "pairs.csv"
    file.write_text("a,b,label\n" + "".join(f"{score},x,{label}\n" for score, label in zip(SIX, LABELS, strict=True)))
    assert main(["calibrate", str(file), "--model", str(MODEL), "--out", str(tmp_path / "model")]) == 0
    out, err = capsys.readouterr()
    assert out.count("0.292 to 1.000") == 2 and "on the pairs that chose the threshold" in out
    assert "\nwarning: too few pairs" in err and ".py" not in err


def test_conflict_counts_from_one_half_whatever_the_calibration(matcher, stub_scores):
    strict = with_calibration(matcher, threshold=0.85, task="similarity")
    found = evaluate(strict, scoring(SIX), ["yes", "yes", "no", "no", "no", "no"], task="conflict")
    assert (found["task"], found["precision"], found["recall"], stub_scores) == ("conflict", 2 / 3, 1, ["conflict"])
    assert [error["row"] for error in found["worst"]] == [2]
    with pytest.raises(ValueError, match=r"labels\[0\].*none of 0, 1"):
        evaluate(matcher, scoring([0.5]), [0.3], task="conflict")


def test_six_perfect_pairs_leave_much_doubt(matcher):
    found = evaluate(matcher, scoring(SIX), LABELS)["intervals"]
    assert found["accuracy"] == pytest.approx((0.025 ** (1 / 6), 1))
    assert found["precision"] == found["recall"] == pytest.approx((0.025 ** (1 / 3), 1))
    classes = evaluate(matcher, scoring(["1 0 0", "0 1 0", "0 0 1"] * 2), [0, 1, 2] * 2, task="nli")["intervals"]
    graded = evaluate(matcher, scoring(SIX), SIX)["intervals"]
    assert graded.pop("mse")[1] > 0.05
    for intervals, names in ((found, "f1 auc"), (classes, "accuracy f1 auc"), (graded, "pearson spearman")):
        assert all(intervals[name][0] < 0.6 and intervals[name][1] == pytest.approx(1) for name in names.split())


def test_fifty_pairs_in_perfect_order_leave_some_doubt(matcher):
    scores = np.linspace(0, 1, 50)
    assert 0.85 < evaluate(matcher, scoring(scores), scores)["intervals"]["spearman"][0] < 0.95


def test_an_undefined_figure_has_no_interval(matcher):
    assert set(evaluate(matcher, scoring([0.1]), [0])["intervals"]) == {"accuracy", "f1"}
    assert set(evaluate(matcher, scoring([0.1]), [0.3])["intervals"]) == {"mse"}
    assert evaluate(matcher, scoring([0.1, 0.2]), [3, 4])["intervals"]["pearson"] == (-1, 1)


def test_many_pairs_get_the_usual_intervals(matcher):
    rng = np.random.default_rng(0)
    labels = np.arange(1000) % 2
    scores = stats.norm.cdf(rng.normal(labels - 0.5))
    found = evaluate(matcher, scoring(scores), labels)
    for name, true in (("auc", stats.norm.cdf(0.5**0.5)), ("f1", stats.norm.cdf(0.5))):
        low, high = found["intervals"][name]
        assert low < min(true, found[name]) and max(true, found[name]) < high < low + 0.075
    gold = scores + rng.normal(0, 0.2, 1000)
    expected = tuple(stats.pearsonr(scores, gold).confidence_interval())
    assert evaluate(matcher, scoring(scores), gold)["intervals"]["pearson"] == pytest.approx(expected, abs=0.005)
