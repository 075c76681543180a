"""The papers' claims, each as a difference between two figures."""

import math
from collections.abc import Iterator, Mapping

from jaxgraph_sts.reproduction.estimates import Estimate, ResultsTable
from jaxgraph_sts.reproduction.plan import (
    BERT,
    FEEDBACK,
    MATCHED_BERT,
    MATCHED_MINILM,
    MINILM,
    PAPER_GRAPHS,
    PROTOCOL,
    PRUNED,
    row_name,
)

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
