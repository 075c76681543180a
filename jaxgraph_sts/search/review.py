"""The page on which a person reviews the result of `deduplicate`."""

from collections.abc import Sequence

import numpy as np

from jaxgraph_sts.io.pages import filled_page
from jaxgraph_sts.search.duplicates import Duplicates


def review_page(texts: Sequence[str], found: Duplicates, threshold: float, name: str) -> str:
    """The HTML for the groups with more than one row, weakest merge first. `name` is that of the texts' file."""
    leaders, scores = found.kept[found.groups], found.scores.astype(float).round(6)
    merged = np.flatnonzero(leaders != np.arange(len(texts)))
    groups: dict[int, list[tuple[int, float, str]]] = {}
    for row in merged[np.argsort(scores[merged], kind="stable")].tolist():
        groups.setdefault(int(leaders[row]), []).append((row, scores[row], texts[row]))
    listed = [(int(found.groups[kept]), kept, texts[kept], members) for kept, members in groups.items()]
    return filled_page("review", {"name": name, "rows": len(texts), "threshold": threshold, "groups": listed})
