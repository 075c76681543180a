"""Our figures over the seeds, and the papers' claims, each as a difference between two of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxgraph_sts.reproduction.plan import (
    BERT,
    FEEDBACK,
    MATCHED_BERT,
    MATCHED_MINILM,
    MINILM,
    PAPER_GRAPHS,
    PROTOCOL,
    PRUNED,
    Run,
    row_name,
)
from jaxgraph_sts.reproduction.runs import Results

TITLES = {
    "sick": "SICK",
    "stsb": "STS Benchmark",
    "snli": "SNLI",
    "qqp": "Quora Question Pairs",
    "sample": "The sample",
}
_ABOVE = {1: "holds", 0: "no difference", -1: "the reverse holds"}
_LEVEL = {1: "holds, and it is better", 0: "holds", -1: "fails"}
_BELOW = {1: "fails: it is better", 0: "fails: no difference", -1: "holds"}
_CHANGE = {1: "a gain", 0: "no difference", -1: "a loss"}


class Estimate(NamedTuple):
    """A metric's mean over the seeds, and its spread."""

    mean: float
    spread: float
    """The standard deviation over the seeds. For one seed's accuracy, two standard errors over the test pairs."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.mean - other.mean, float(np.hypot(self.spread, other.spread)))


class ResultsTable:
    """The finished runs on one set, by row."""

    def __init__(self, name: str, plan: Sequence[Run], results: Results) -> None:
        self.name = name
        self.rows: dict[str, list[dict[str, Any]]] = {}
        for run in plan:
            if run.table == name and run.name in results["runs"]:
                self.rows.setdefault(run.row, []).append(results["runs"][run.name])

    def estimate(self, row: str, metric: str) -> Estimate | None:
        """A row's test metric over its seeds, times 100 but for the mean squared error. None if it was not measured."""
        runs = self.rows.get(row, [])
        values = [run["test"].get(metric) for run in runs]
        if not values or None in values:
            return None
        scale, mean = 1 if metric == "mse" else 100, float(np.mean(values))
        if len(values) > 1:
            return Estimate(scale * mean, scale * float(np.std(values, ddof=1)))
        spread = 2 * np.sqrt(mean * (1 - mean) / runs[0]["pairs"]["test"]) if metric == "accuracy" else np.nan
        return Estimate(scale * mean, scale * float(spread))


def _gap(table: ResultsTable, first: str, second: str, metric: str) -> Estimate | None:
    one, other = table.estimate(first, metric), table.estimate(second, metric)
    return one - other if one and other else None


def _judged(claim: str, where: str, gap: Estimate | None, verdicts: dict[int, str]) -> Iterator[list[str]]:
    if gap and not math.isnan(gap.spread):
        sign = (gap.mean > gap.spread) - (gap.mean < -gap.spread)
        yield [claim, where, f"{gap.mean:+.2f} ± {gap.spread:.2f}", verdicts[sign]]


def claims(tables: Mapping[str, ResultsTable]) -> Iterator[list[str]]:
    """A table row for each claim: its wording, where it was tried, the difference and the verdict.

    Those without all their runs are left out.
    """
    setups = [(name, setup, "pearson") for name in ("sick", "stsb") for setup in (PROTOCOL, MINILM)]
    for better, worse in (("npvp", "cp"), ("cp", "ws")):
        for name, setup, metric in [*setups, ("snli", BERT, "accuracy"), ("snli", MINILM, "accuracy")]:
            gap = _gap(tables[name], row_name(better, setup), row_name(worse, setup), metric)
            yield from _judged(f"`{better}` beats `{worse}`", f"{TITLES[name]}, {setup}", gap, _ABOVE)
    for name, setup, _ in setups:
        long, short = (_gap(tables[name], row_name("npvp", setup), row_name("ws", setup), x) for x in ("long", "short"))
        gap = long - short if long and short else None
        yield from _judged("`npvp` gains more over `ws` on long pairs", f"{TITLES[name]}, {setup}", gap, _ABOVE)
    yield from _against_bert(tables["qqp"])
    for change, setup in (("Pruning phrases of up to three words", PRUNED), ("Messages back down", FEEDBACK)):
        gap = _gap(tables["sick"], row_name("npvp", setup), row_name("npvp", MINILM), "pearson")
        yield from _judged(f"{change} (an open problem)", "SICK, `npvp`, MiniLM", gap, _CHANGE)


def _against_bert(table: ResultsTable) -> Iterator[list[str]]:
    for variant, claim, verdicts in (
        ("rgcn", "matches", _LEVEL),
        ("gmn", "matches", _LEVEL),
        ("gcn", "trails", _BELOW),
    ):
        for setup, baseline in ((PAPER_GRAPHS, BERT), (PAPER_GRAPHS, MATCHED_BERT), (MINILM, MATCHED_MINILM)):
            gap = _gap(table, row_name(variant, setup), row_name("bert", baseline), "accuracy")
            yield from _judged(f"`{variant}` {claim} {row_name('bert', baseline)}", f"Quora, {setup}", gap, verdicts)
