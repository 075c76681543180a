"""The benchmark's results as Markdown tables and a plot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxgraph_sts.evaluation.tables import table
from tools.benchmark.throughput import BERT, FAST, INT8, PEERS

Results = dict[str, Any]


def tables(results: Results) -> Iterator[str]:
    systems = results.get("throughput", {})
    for name, workload in results["workloads"].items() if systems else ():
        references = [reference for reference in (BERT, INT8) if reference in systems]
        header = [f"{name}, {workload['pairs']:,} pairs", "Settings", "Pairs/s", *(f"x {ref}" for ref in references)]
        rows = []
        for system, own in systems.items():
            rate, accuracy = own[name]["pairs_per_second"], own[name]["accuracy"]
            ratios = [f"{rate / systems[reference][name]['pairs_per_second']:.3g}" for reference in references]
            rest = f"{own[name]['one_pair_ms']:.2f}", f"{accuracy:.1f}" if accuracy else "", f"{own['peak_mb']:,.0f}"
            rows.append([system, own["settings"], f"{rate:,.0f}", *ratios, *rest])
        yield table([*header, "One pair, ms", workload["metric"], "Peak MB"], rows)
    for part, figures in results.items():
        if part not in ("machine", "workloads", "throughput"):
            yield table([part, ""], ([name, f"{value:,.2f}"] for name, value in figures.items()))


def plot(results: Results, path: Path) -> None:
    """Accuracy against speed, with a panel for each set."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6 * len(results["workloads"]), 4.2), layout="constrained")
    panels = figure.subplots(1, len(results["workloads"]), squeeze=False)[0]
    for axes, (name, workload) in zip(panels, results["workloads"].items(), strict=True):
        for number, (system, own) in enumerate(results["throughput"].items()):
            if own[name]["accuracy"] is not None:
                look = {"marker": "o", "s": 45} if system in PEERS else {"marker": "*", "s": 220}
                point = own[name]["pairs_per_second"], own[name]["accuracy"]
                axes.scatter(*point, color=f"C{number}", label=system, zorder=3 + (system == FAST), **look)
        axes.set(xscale="log", xlabel="pairs a second, from text to score", ylabel=workload["metric"], title=name)
        axes.grid(alpha=0.3, which="both")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)
