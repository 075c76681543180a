"""The reproduction's page and plots, from its results."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure as Picture

from jaxgraph_sts.io.markdown import table
from jaxgraph_sts.reproduction.claims import TITLES, claims
from jaxgraph_sts.reproduction.estimates import QUOTED, ResultsTable
from jaxgraph_sts.reproduction.plan import BERT, PROTOCOL, WORD2VEC, Run
from jaxgraph_sts.reproduction.runs import BINS, LONG, RESULTS, SHORT, Results
from jaxgraph_sts.reproduction.sizes import size_section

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
    sections += size_section(plan, results, out / "sizes.png")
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
    if not (figure := dataset.estimate(row, metric)):
        return "undefined"
    digits = 4 if metric == "mse" else 2
    text = f"{figure.mean:.{digits}f}" + ("" if math.isnan(figure.spread) else f" ± {figure.spread:.{digits}f}")
    quoted = QUOTED.get((dataset.name, metric), {}).get(dataset.rows[row][0]["settings"]["variant"])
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
    picture = Picture(figsize=(12, 4.2 * -(-len(tables) // 2)), layout="constrained")
    for place, dataset in enumerate(tables, 1):
        metric = "accuracy" if dataset.name in ("snli", "qqp") else "pearson"
        figures = {row.replace("`", ""): figure for row in dataset.rows if (figure := dataset.estimate(row, metric))}
        axes = picture.add_subplot(-(-len(tables) // 2), 2, place, title=TITLES[dataset.name], xlabel=_METRICS[metric])
        means, spreads = np.array(list(figures.values())).reshape(-1, 2).T
        axes.errorbar(means, list(figures), xerr=np.nan_to_num(spreads), fmt="o", markersize=4)
        axes.invert_yaxis()
        axes.grid(alpha=0.3)
    picture.savefig(path, dpi=80)


def _plot_distributions(dataset: ResultsTable, path: Path) -> None:
    lines = -(-len(dataset.rows) // 3)
    picture = Picture(figsize=(12, 2.3 * lines), layout="constrained")
    for place, (row, (run, *_)) in enumerate(dataset.rows.items(), 1):
        axes = picture.add_subplot(lines, 3, place)
        axes.set_title(row.replace("`", ""), fontsize=10)
        for label, counts in zip(("other pairs", "duplicates"), run["histograms"], strict=True):
            axes.stairs(counts, np.linspace(0, 1, BINS + 1), fill=True, alpha=0.5, label=label)
    picture.axes[0].legend()
    picture.supxlabel("probability of a duplicate")
    picture.savefig(path, dpi=80)
