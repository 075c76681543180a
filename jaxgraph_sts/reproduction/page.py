"""The reproduction's page and plots, from its results."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxgraph_sts.io.markdown import table
from jaxgraph_sts.reproduction.claims import TITLES, Estimate, ResultsTable, claims
from jaxgraph_sts.reproduction.plan import BERT, PROTOCOL, SIZE_TABLES, WORD2VEC, Run
from jaxgraph_sts.reproduction.runs import BINS, LONG, RESULTS, SHORT, Results

_ROWS = ("mean", "lstm", "bilstm", "ws", "cp", "npvp")
_COLUMNS = {
    ("sick", "pearson"): ("76.24", "84.32", "85.68", "86.31", "86.92", "87.73"),
    ("sick", "spearman"): ("70.31", "78.27", "79.45", "79.51", "80.43", "82.34"),
    ("sick", "mse"): ("0.4321", "0.2866", "0.2756", "0.2712", "0.2582", "0.2343"),
    ("sick", "long"): ("62.75", "75.74", "77.38", "77.72", "79.53", "80.07"),
    ("sick", "short"): ("82.37", "87.82", "87.96", "88.36", "89.33", "89.46"),
    ("stsb", "pearson"): ("62.31", "72.36", "73.82", "79.31", "80.23", "81.35"),
    ("stsb", "long"): ("48.26", "60.74", "62.13", "61.94", "64.87", "65.61"),
    ("stsb", "short"): ("72.37", "85.47", "86.18", "86.81", "88.13", "88.62"),
    ("snli", "accuracy"): ("", "", "", "86.3", "89.6", "90.5"),
}
_QUOTED = {key: dict(zip(_ROWS, column, strict=True)) for key, column in _COLUMNS.items()}
"""Tables 2 to 5 of the HGAT-CP paper, by set and figure, then by variant. The second paper gives no such figures."""
_METRICS = {
    "pearson": "Pearson",
    "spearman": "Spearman",
    "mse": "MSE",
    "msrvid": "MSRvid",
    "short": "Short",
    "long": "Long",
    "accuracy": "Accuracy",
    "f1": "F1",
    "auc": "AUC",
}
_OPENING = f"""# Both papers, reproduced

`experiments/reproduce.py` writes this page from [{RESULTS}]({RESULTS}), which has each run's settings.
[Models](../models.md#reproduction) gives the command and the protocol.

Figures are on test, times 100 but for MSE. After ± comes the standard deviation over the seeds or, for one seed's
accuracy, two standard errors. **Figures in brackets are quoted** from the HGAT-CP paper. MSRvid, Short and Long are
Pearson's correlation on those pairs, whose count is in the heading. A short pair's sentences average under
{SHORT} words, and a long one's over {LONG}.
"""
Curves = dict[str, dict[int, Estimate]]
"""For each model, its accuracy by the number of training pairs."""
_PAPERS_SNLI_PAIRS = 550_000


def write_page(plan: Sequence[Run], results: Results, out: Path) -> None:
    """Writes `README.md` and its plots into the folder `out`."""
    tables = {name: ResultsTable(name, plan, results) for name in TITLES}
    filled, sections = [dataset for dataset in tables.values() if dataset.rows], [_OPENING]
    if missing := sum(run.name not in results["runs"] for run in plan):
        sections.append(f"**{missing} of the {len(plan)} runs are not measured.**\n")
    if verdicts := list(claims(tables)):
        sections.append("## Claims\n\nA difference within the two figures' joint spread is no difference.\n")
        sections.append(table(("Claim", "Where", "Difference", "Verdict"), verdicts))
    if filled:
        _plot_figures(filled, out / "figures.png")
        sections.append("![Each model's first figure on each set](figures.png)\n")
    for dataset in filled:
        sections += _section(dataset)
    if tables["qqp"].rows:
        _plot_distributions(tables["qqp"], out / "distributions.png")
        sections.append("![The scores of duplicates and of other pairs](distributions.png)\n")
    sections += _size_section(plan, results, out / "sizes.png")
    if results["significance"]:
        sections += _significance(results["significance"])
    (out / "README.md").write_text("\n".join(sections), encoding="utf-8")


def _section(dataset: ResultsTable) -> Iterator[str]:
    runs = [run for seeds in dataset.rows.values() for run in seeds]
    pairs, metrics = runs[0]["pairs"], [metric for metric in _METRICS if metric in runs[0]["test"]]
    subset = " (a subset)" if runs[0]["settings"].get("limit") else ""
    sizes = f"{pairs['train']:,} training pairs{subset}, {pairs['dev']:,} dev and {pairs['test']:,} test."
    for run in [run for run in runs if run["settings"]["features"] == WORD2VEC][:1]:
        sizes += f" The word2vec file has {run['coverage']:.1%} of the dev words."
    yield f"## {TITLES[dataset.name]}\n\n{sizes}\n"
    header = [_METRICS[metric] + (f" ({pairs[metric]:,})" if metric in pairs else "") for metric in metrics]
    rows = (
        [row, str(len(seeds)), *(_cell(dataset, row, metric) for metric in metrics)]
        for row, seeds in dataset.rows.items()
    )
    yield table(("Model", "Seeds", *header), rows)


def _cell(dataset: ResultsTable, row: str, metric: str) -> str:
    if not (estimate := dataset.estimate(row, metric)):
        return "undefined"
    digits = 4 if metric == "mse" else 2
    text = f"{estimate.mean:.{digits}f}" + ("" if math.isnan(estimate.spread) else f" ± {estimate.spread:.{digits}f}")
    quoted = _QUOTED.get((dataset.name, metric), {}).get(dataset.rows[row][0]["settings"]["variant"])
    return f"{text} [{quoted}]" if quoted and row.endswith((f"({PROTOCOL})", f"({BERT})", f"({WORD2VEC})")) else text


def _significance(tests: Results) -> Iterator[str]:
    def chance(p: float) -> str:
        return f"{p:.2g}" if p else "< 1e-300"

    yield (
        "## Significance\n\nThe blocks are the test pairs, and the values each model's absolute error on them. "
        f"Friedman's test gives p {'= ' * bool(tests['friedman_p'])}{chance(tests['friedman_p'])}, with Kendall's W "
        f"{tests['kendall_w']:.3f}. Below is Wilcoxon's test of every two models, with Holm's correction. A positive "
        "rank-biserial correlation means that the first errs less.\n"
    )
    rows = ([x["first"], x["second"], chance(x["holm_p"]), f"{x['rank_biserial']:+.2f}"] for x in tests["pairwise"])
    yield "<details><summary>All pairs</summary>\n"
    yield table(("First", "Second", "p", "Rank-biserial"), rows)
    yield "</details>\n"


def _plot_figures(tables: Sequence[ResultsTable], path: Path) -> None:
    lines = math.ceil(len(tables) / 2)
    figure = Figure(figsize=(12, 4.2 * lines), layout="constrained")
    for place, dataset in enumerate(tables, 1):
        metric = "accuracy" if dataset.name in ("snli", "qqp") else "pearson"
        estimates = {row.replace("`", ""): x for row in dataset.rows if (x := dataset.estimate(row, metric))}
        axes = figure.add_subplot(lines, 2, place, title=TITLES[dataset.name], xlabel=_METRICS[metric])
        means, spreads = np.array(list(estimates.values())).reshape(-1, 2).T
        axes.errorbar(means, list(estimates), xerr=np.nan_to_num(spreads), fmt="o", markersize=4)
        axes.invert_yaxis()
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=80)


def _plot_distributions(dataset: ResultsTable, path: Path) -> None:
    lines = math.ceil(len(dataset.rows) / 3)
    figure = Figure(figsize=(12, 2.3 * lines), layout="constrained")
    for place, (row, (run, *_)) in enumerate(dataset.rows.items(), 1):
        axes = figure.add_subplot(lines, 3, place)
        axes.set_title(row.replace("`", ""), fontsize=10)
        for label, counts in zip(("other pairs", "duplicates"), run["histograms"], strict=True):
            axes.stairs(counts, np.linspace(0, 1, BINS + 1), fill=True, alpha=0.5, label=label)
    figure.axes[0].legend()
    figure.supxlabel("probability of a duplicate")
    figure.savefig(path, dpi=80)


def _size_section(plan: Sequence[Run], results: Results, plot: Path) -> Iterator[str]:
    """The paragraphs on accuracy against training size, if any model has trained on all the pairs. It saves a plot."""
    sets = {name: curves for name in SIZE_TABLES if (curves := _curves(name, plan, results))}
    if not sets:
        return
    _plot_sizes(sets, plot)
    yield "## Accuracy against training size\n"
    yield "The largest size is all the training pairs that the data folder has, for three epochs.\n"
    yield f"![Test accuracy against the number of training pairs]({plot.name})\n"
    for name, curves in sets.items():
        sizes = sorted({size for curve in curves.values() for size in curve})
        rows = (
            [row, *(f"{by_size[x].mean:.2f} ± {by_size[x].spread:.2f}" if x in by_size else "" for x in sizes)]
            for row, by_size in curves.items()
        )
        yield table((TITLES[name], *(f"{size:,} pairs" for size in sizes)), rows)


def _curves(name: str, plan: Sequence[Run], results: Results) -> Curves:
    tables = [ResultsTable(table_name, plan, results) for table_name in SIZE_TABLES[name]]
    return {
        row: {sized.rows[row][0]["pairs"]["train"]: x for sized in tables if (x := sized.estimate(row, "accuracy"))}
        for row in tables[-1].rows
    }


def _plot_sizes(sets: dict[str, Curves], path: Path) -> None:
    figure = Figure(figsize=(6 * len(sets), 4.5), layout="constrained")
    for place, (name, curves) in enumerate(sets.items(), 1):
        axes = figure.add_subplot(1, len(sets), place, title=TITLES[name], xscale="log")
        for row, curve in curves.items():
            means, spreads = zip(*curve.values(), strict=True)
            axes.errorbar([*curve], means, spreads, marker="o", markersize=4, label=row.replace("`", ""))
        sizes = sorted({size for curve in curves.values() for size in curve})
        if quoted := _QUOTED.get((name, "accuracy")):
            axes.plot(_PAPERS_SNLI_PAIRS, float(quoted["npvp"]), "k*", label="npvp, quoted from the paper")
            sizes.append(_PAPERS_SNLI_PAIRS)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        axes.set(xlabel="Training pairs", ylabel="Test accuracy")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=80)
