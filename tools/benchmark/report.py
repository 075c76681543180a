"""The benchmark's results as Markdown tables and a plot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxgraph_sts.io.markdown import table
from tools.benchmark.throughput import BERT, BEST_BERT, FAST, INT8, PEERS

Results = dict[str, Any]


def tables(results: Results) -> Iterator[str]:
    for name, workload in results.get("throughput", {}).items():
        yield _throughput_table(name, workload)
    for name, rows in results.get("profile", {}).items():
        yield table([name, "µs a pair", "Padding"], rows)
    for part, figures in results.items():
        if part not in ("machine", "throughput", "profile"):
            yield table(
                [part, ""], ([name, f"{x:,.2f}" if abs(x) >= 0.1 else f"{x:.2g}"] for name, x in figures.items())
            )


def _throughput_table(name: str, workload: Results) -> str:
    systems, rows = workload["systems"], []
    references = [reference for reference in (BERT if BERT in systems else BEST_BERT, INT8) if reference in systems]
    for system, measured in systems.items():
        rate = measured["pairs_per_second"]
        ratios = [f"{rate / systems[reference]['pairs_per_second']:.3g}" for reference in references]
        optional = (
            "" if measured.get(key) is None else f"{measured[key]:.1f}"
            for key in ("accuracy", "checked", "all_checked")
        )
        rows.append(
            [system, measured["settings"], f"{rate:,.0f}", *ratios, f"{measured['one_pair_ms']:.2f}", *optional]
        )
        rows[-1].append(f"{measured['peak_mb']:,.0f}")
    header = [f"{name}, {workload['pairs']:,} pairs", "Settings", "Pairs/s", *(f"x {peer}" for peer in references)]
    return table([*header, "One pair, ms", workload["metric"], "Checked, %", "With all checked", "Peak MB"], rows)


def plot(workloads: Results, path: Path) -> None:
    """Accuracy against speed, with a panel for each set."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6 * len(workloads), 4.2), layout="constrained")
    panels = figure.subplots(1, len(workloads), squeeze=False)[0]
    for axes, (name, workload) in zip(panels, workloads.items(), strict=True):
        for number, (system, measured) in enumerate(workload["systems"].items()):
            if measured["accuracy"] is not None:
                look = {"marker": "o", "s": 45} if system in PEERS else {"marker": "*", "s": 220}
                point = measured["pairs_per_second"], measured["accuracy"]
                axes.scatter(*point, color=f"C{number}", label=system, zorder=3 + (system == FAST), **look)
        axes.set(xscale="log", xlabel="pairs a second, from text to score", ylabel=workload["metric"], title=name)
        axes.grid(alpha=0.3, which="both")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)
