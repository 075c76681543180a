"""Sentence matching with graph networks over parse trees."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxgraph_sts.evaluation.labelled import evaluate
    from jaxgraph_sts.explain.attention import AttentionEdge, GraphNode
    from jaxgraph_sts.explain.differences import Difference, UncoveredWord
    from jaxgraph_sts.explain.explanation import Explanation
    from jaxgraph_sts.inference.matcher import Matcher
    from jaxgraph_sts.search.duplicates import Duplicates, deduplicate
    from jaxgraph_sts.search.index import Index
    from jaxgraph_sts.search.items import Hit, Item, Stats
    from jaxgraph_sts.syntax.parse import Parse
    from jaxgraph_sts.syntax.parser import parse
    from jaxgraph_sts.text.evidence import Evidence
    from jaxgraph_sts.training.calibration import calibrate
    from jaxgraph_sts.training.finetuning import finetune

__all__ = [
    "AttentionEdge",
    "GraphNode",
    "Difference",
    "UncoveredWord",
    "Duplicates",
    "Evidence",
    "Explanation",
    "Hit",
    "Index",
    "Item",
    "Stats",
    "Matcher",
    "Parse",
    "calibrate",
    "deduplicate",
    "evaluate",
    "finetune",
    "parse",
]

_HOMES = {
    "AttentionEdge": "explain.attention",
    "GraphNode": "explain.attention",
    "Difference": "explain.differences",
    "UncoveredWord": "explain.differences",
    "Duplicates": "search.duplicates",
    "Evidence": "text.evidence",
    "Explanation": "explain.explanation",
    "Hit": "search.items",
    "Item": "search.items",
    "Stats": "search.items",
    "Index": "search.index",
    "Matcher": "inference.matcher",
    "Parse": "syntax.parse",
    "calibrate": "training.calibration",
    "deduplicate": "search.duplicates",
    "evaluate": "evaluation.labelled",
    "finetune": "training.finetuning",
    "parse": "syntax.parser",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `jaxgraph-sts --help` does not wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
