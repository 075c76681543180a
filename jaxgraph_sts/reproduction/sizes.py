"""The page's section on accuracy against the number of training pairs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from jaxgraph_sts.io.markdown import table
from jaxgraph_sts.reproduction.claims import TITLES
from jaxgraph_sts.reproduction.estimates import QUOTED, Estimate, ResultsTable
from jaxgraph_sts.reproduction.plan import SIZE_TABLES, Run
from jaxgraph_sts.reproduction.runs import Results

Curves = dict[str, dict[int, Estimate]]
"""For each model, its accuracy by the number of training pairs."""
_PAPERS_SNLI_PAIRS = 550_000


def size_section(plan: Sequence[Run], results: Results, plot: Path) -> Iterator[str]:
    """The section's paragraphs, if any model has trained on all the pairs. It saves the plot too."""
    sets = {name: curves for name in SIZE_TABLES if (curves := _curves(name, plan, results))}
    if not sets:
        return
    _plot(sets, plot)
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


def _plot(sets: dict[str, Curves], path: Path) -> None:
    figure = Figure(figsize=(6 * len(sets), 4.5), layout="constrained")
    for place, (name, curves) in enumerate(sets.items(), 1):
        axes = figure.add_subplot(1, len(sets), place, title=TITLES[name], xscale="log")
        for row, curve in curves.items():
            means, spreads = zip(*curve.values(), strict=True)
            axes.errorbar([*curve], means, spreads, marker="o", markersize=4, label=row.replace("`", ""))
        sizes = sorted({size for curve in curves.values() for size in curve})
        if quoted := QUOTED.get((name, "accuracy")):
            axes.plot(_PAPERS_SNLI_PAIRS, float(quoted["npvp"]), "k*", label="npvp, quoted from the paper")
            sizes.append(_PAPERS_SNLI_PAIRS)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        axes.set(xlabel="Training pairs", ylabel="Test accuracy")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=80)
