"""The benchmark's results as Markdown tables."""

from collections.abc import Iterator
from typing import Any

from jaxgraph_sts.io.markdown import table
from tools.benchmark.throughput import BERT, BEST_BERT, INT8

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
        accuracy = "" if measured["accuracy"] is None else f"{measured['accuracy']:.1f}"
        others = f"{measured['one_pair_ms']:.2f}", accuracy, f"{measured['peak_mb']:,.0f}"
        rows.append([system, measured["settings"], f"{rate:,.0f}", *ratios, *others])
    header = [f"{name}, {workload['pairs']:,} pairs", "Settings", "Pairs/s", *(f"x {peer}" for peer in references)]
    return table([*header, "One pair, ms", workload["metric"], "Peak MB"], rows)
