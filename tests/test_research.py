"""Tuning, the tests of significance and the reproduction."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats

from jaxgraph_sts.cli.experiment import main, reproduce_main, tune_main
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.datasets.splits import pair_hashes, random_split
from jaxgraph_sts.evaluation.significance import compare_errors, holm, welch_p
from jaxgraph_sts.reproduction.page import write_page
from jaxgraph_sts.reproduction.plan import full_plan
from jaxgraph_sts.training import tuning
from jaxgraph_sts.training.settings import Settings
from tests.test_training import assert_matcher_repeats_the_run


@pytest.fixture
def brief(tiny_bert):
    return ["--features", "static", "--encoder", str(tiny_bert), "--width", "12", "--epochs", "1"]


def stored(path):
    return json.loads(path.read_text())


def test_the_best_trial_is_what_training_then_gives(brief, tmp_path, capsys):
    assert tune_main(["--variant", "rgcn", *brief, "--first-hidden", "8", "--trials", "2", "--out", str(tmp_path)]) == 0
    trials = stored(tmp_path / "tuning.json")["trials"]
    assert set(trials[1]["settings"]) == {"learning_rate", "dropout", "second_hidden", "temperature"}
    assert main(["--settings", str(tmp_path / "best.json"), "--out", str(tmp_path / "run")]) == 0
    dev = stored(tmp_path / "run" / "metrics.json")["dev"]["pearson"]
    assert dev == pytest.approx(max(trial["dev"] for trial in trials), abs=1e-3)
    assert_matcher_repeats_the_run(tmp_path / "run")


def test_a_stopped_search_goes_on_as_an_unbroken_one_and_never_sees_test(brief, tmp_path, monkeypatch, capsys):
    def metric(chosen, description, data, tried):
        assert list(data.splits) == ["train", "dev"] and len(data.pairs) == 340
        return None if tried["dropout"] > 0.4 else -abs(np.log(tried["learning_rate"] / 0.004))

    monkeypatch.setattr(tuning, "_dev_metric", metric)
    for name, trials in (("whole", 9), ("parts", 6), ("parts", 9)):
        assert tune_main(["--variant", "mean", *brief, "--trials", str(trials), "--out", str(tmp_path / name)]) == 0
    assert stored(tmp_path / "whole" / "tuning.json") == stored(tmp_path / "parts" / "tuning.json")
    assert tune_main(["--variant", "gcn", *brief, "--out", str(tmp_path / "parts")]) == 1
    assert "started with other settings" in capsys.readouterr().err


def test_the_random_split_is_seeded_and_disjoint():
    splits = load_dataset("sample").splits
    first = random_split(splits, 0)
    assert [len(pairs) for pairs in first.values()] == [200, 80, 120]
    assert len(set(pair_hashes(pair for pairs in first.values() for pair in pairs))) == 400
    assert first == random_split(splits, 0) != random_split(splits, 1)


def test_significance_has_holms_correction_and_signed_effects():
    errors = np.random.default_rng(0).random(30)
    tests = compare_errors({"good": errors, "copy": errors.copy(), "bad": errors + np.linspace(0.1, 0.2, 30)})
    same, worse, _ = tests["pairwise"]
    assert (same["holm_p"], same["rank_biserial"], worse["rank_biserial"]) == (1, 0, 1)
    assert worse["holm_p"] == pytest.approx(3 * stats.wilcoxon(np.linspace(0.1, 0.2, 30)).pvalue)
    assert tests["kendall_w"] == pytest.approx(1)


def test_holms_correction_keeps_the_order_and_welchs_test_needs_spread():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6]) and holm([]) == []
    assert welch_p([1, 2, 3], [4, 6]) == pytest.approx(stats.ttest_ind([1, 2, 3], [4, 6], equal_var=False).pvalue)
    assert welch_p([1, 2], [3]) is welch_p([1, 2], [3, None]) is None


def test_the_quick_reproduction_writes_its_page_and_needs_no_run_twice(tiny_bert, tmp_path):
    command = ["--quick", "--bert", str(tiny_bert), "--work", str(tmp_path / "work"), "--out", str(tmp_path / "page")]
    assert reproduce_main(command) == 0
    page = (tmp_path / "page" / "README.md").read_text()
    metric = stored(tmp_path / "work" / "sample-gcn-static-0" / "metrics.json")["test"]["pearson"]
    assert f"| `gcn` (static) | 1 | {100 * metric:.2f} |" in page and "| `mean` (static) | 2 |" in page
    assert "Friedman" in page and (tmp_path / "page" / "figures.png").exists()
    assert str(tmp_path.parent) not in (tmp_path / "page" / "results.json").read_text()
    shutil.rmtree(tmp_path / "work")
    assert reproduce_main(command) == 0
    assert (tmp_path / "page" / "README.md").read_text() == page and not (tmp_path / "work").exists()


def test_a_difference_within_the_spread_is_no_difference(tmp_path):
    plan, results = full_plan("", ""), {"runs": {}, "significance": {}}
    assert len({run.name for run in plan}) == len(plan)
    for run in plan:
        settings = Settings.of(run.settings)
        value = {"ws": 0.80, "cp": 0.85, "npvp": 0.851, "bert": 0.9}.get(settings.variant, 0.5) + 0.01 * settings.seed
        results["runs"][run.name] = {
            "settings": run.settings,
            "pairs": {"train": settings.data.limit or 70_000, "dev": 10, "test": 10_000},
            "coverage": 0.5,
            "test": {"accuracy" if run.table.startswith(("snli", "qqp")) else "pearson": value},
            "histograms": [[1] * 20] * 2,
        }
    write_page(plan, results, tmp_path)
    page = (tmp_path / "README.md").read_text()
    assert "| `npvp` beats `cp` | SICK, MiniLM | +0.10 ± 1.41 | no difference |" in page
    assert "| `cp` beats `ws` | SICK, MiniLM | +5.00 ± 1.41 | holds |" in page
    assert "| `npvp` (BERT-base, SNLI first) | 3 | 86.10 ± 1.00 [87.73] |" in page
    assert "-40.00 ± 1.17 | fails |" in page
    assert "| SNLI | 20,000 pairs | 70,000 pairs |" in page and (tmp_path / "sizes.png").exists()
    assert "| `ws` (MiniLM) | 80.00 ± 0.80 | 80.00 ± 0.80 |" in page
