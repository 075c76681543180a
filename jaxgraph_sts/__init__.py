"""Sentence matching with graph networks over parse trees."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxgraph_sts.matching.duplicates import Duplicates, deduplicate
    from jaxgraph_sts.matching.explanation import Difference, Explanation
    from jaxgraph_sts.matching.finetuning import finetune
    from jaxgraph_sts.matching.index import Hit, Index
    from jaxgraph_sts.matching.judging import calibrate, evaluate
    from jaxgraph_sts.matching.matcher import Matcher
    from jaxgraph_sts.syntax.parse import Parse
    from jaxgraph_sts.syntax.parser import parse
    from jaxgraph_sts.text.evidence import Evidence

__all__ = [
    "Difference",
    "Duplicates",
    "Evidence",
    "Explanation",
    "Hit",
    "Index",
    "Matcher",
    "Parse",
    "calibrate",
    "deduplicate",
    "evaluate",
    "finetune",
    "parse",
]

_HOMES = {
    "Difference": "matching.explanation",
    "Duplicates": "matching.duplicates",
    "Evidence": "text.evidence",
    "Explanation": "matching.explanation",
    "Hit": "matching.index",
    "Index": "matching.index",
    "Matcher": "matching.matcher",
    "Parse": "syntax.parse",
    "calibrate": "matching.judging",
    "deduplicate": "matching.duplicates",
    "evaluate": "matching.judging",
    "finetune": "matching.finetuning",
    "parse": "syntax.parser",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `jaxgraph-sts --help` does not wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
