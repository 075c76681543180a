"""Sentence matching with graph networks over parse trees."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxgraph_sts.matching.explanation import Difference, Explanation
    from jaxgraph_sts.matching.matcher import Matcher
    from jaxgraph_sts.syntax.parse import Parse
    from jaxgraph_sts.syntax.parser import parse

__all__ = ["Difference", "Explanation", "Matcher", "Parse", "parse"]

_HOMES = {
    "Difference": "jaxgraph_sts.matching.explanation",
    "Explanation": "jaxgraph_sts.matching.explanation",
    "Matcher": "jaxgraph_sts.matching.matcher",
    "Parse": "jaxgraph_sts.syntax.parse",
    "parse": "jaxgraph_sts.syntax.parser",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `jaxgraph-sts --help` does not wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
