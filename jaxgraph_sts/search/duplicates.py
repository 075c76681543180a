"""Groups of rows that say the same."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_texts
from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default
from jaxgraph_sts.io import frames
from jaxgraph_sts.io.ordering import ranks_of
from jaxgraph_sts.search.groups import NONE
from jaxgraph_sts.search.links import Columns, Links, links_of
from jaxgraph_sts.search.thresholds import Policy, match_policy, shifted
from jaxgraph_sts.tasks import EQUIVALENT

Keep = Literal["first", "last", "longest"]
Rows = TypeVar("Rows")
MARGIN = 1.5
"""In log-odds: so far under the threshold a pair is a near miss, and so far over it a merge is doubtful."""
# On dev data, pairs under this cosine are two thirds of the work, and a thousandth of the equivalent ones of "fast".
_FAST_LEAST_COSINE = 0.75


def _no_rows(dtype: type) -> Any:
    return field(default_factory=lambda: np.zeros(0, dtype))


@dataclass(frozen=True)
class Duplicates:
    """The result of `deduplicate`.

    Attributes:
        groups: Each row's group, numbered from 0 in the order of their first rows. With `against`, a row that is
            already there has -1, and each other is a group by itself.
        kept: Each group's row that stays, so `kept[groups[i]]` is the row that row `i` repeats.
        scores: Each row's score against the row that it repeats. A kept row's own is 1.
        matches: With `against`, the row there that each row repeats, or -1.
    """

    groups: Int[np.ndarray, " rows"]
    kept: Int[np.ndarray, " groups"]
    scores: Float[np.ndarray, " _"] = _no_rows(np.float32)
    matches: Int[np.ndarray, " _"] = _no_rows(int)

    def take(self, rows: Rows) -> Rows:
        """The rows that stay, in their order and in the same kind of container.

        Args:
            rows: What was deduplicated, or any table or sequence with as many rows.
        """
        return frames.take(rows, np.sort(self.kept), len(self.groups))


@dataclass(frozen=True)
class Forest:
    """Links between a file's rows. Parents from `len(order)` on are the rows of another file."""

    links: Links
    order: Int[np.ndarray, " rows"]
    """The rows from the most to the least wanted, which puts parents before their children."""
    has_others: bool

    def duplicates(self) -> Duplicates:
        """The groups that the merged links make."""
        (parents, scores, _, merged, _), rows = self.links, np.arange(len(self.order))
        if self.has_others:
            groups = np.where(merged, NONE, np.cumsum(~merged) - 1)
            matches = np.where(merged, parents - len(rows), NONE)
            return Duplicates(groups, rows[~merged], np.where(merged, scores, np.float32(1)), matches)
        above, scores = np.where(merged, parents, rows), np.where(merged, scores, np.float32(1))
        # Only a copy hangs from a row that is itself merged.
        leaders, firsts, groups = np.unique(above[above], return_index=True, return_inverse=True)
        by_first = np.argsort(firsts)
        return Duplicates(np.argsort(by_first)[groups], leaders[by_first], np.minimum(scores, scores[above]))


def deduplicate(
    texts: Any,
    matcher: Matcher | None = None,
    threshold: float | None = None,
    *,
    task: str | None = None,
    truncate: bool = False,
    columns: str | Iterable[str] | None = None,
    against: Any = None,
    keep: Keep = "first",
    order_by: str | None = None,
) -> Duplicates:
    """The groups of texts, or of a table's rows, that say the same.

    Each row is confirmed against the one that stays of its group, so no chain of near matches joins two groups.

    Args:
        texts: Any ordered container of strings, or a table: a pandas or Polars frame, an Arrow table, a Hugging Face
            `Dataset` or a list of dicts. A missing value is an empty text, and an empty text matches nothing.
        matcher: By default the bundled "fast".
        threshold: The score from which two texts are duplicates; by default the matcher's own for the task.
        task: "equivalent" if one answer must serve both texts, or "duplicate" if one intent is enough. By default it
            is the matcher's `default_task`.
        truncate: Cut texts past the limit, with a warning.
        columns: A table's columns, of which every one must agree. By default it is one with a usual name, as "text".
        against: Other texts, or a table with the same columns. Each row is then compared with those alone.
        keep: Which row of a group stays: the "first", the "last", or the "longest".
        order_by: A table's column of numbers, dates or names, by which rows are first or last.

    Raises:
        ValueError: If a text, a column or the threshold cannot be used.

    Examples:
        >>> from jaxgraph_sts import deduplicate
        >>> found = deduplicate(["Is the shop open?", "Is the shop closed?", "is the shop open"])
        >>> found.groups.tolist(), found.kept.tolist()
        ([0, 1, 0], [0, 1])
        >>> rows = [{"text": "Is it open?", "day": 2}, {"text": "is it open", "day": 1}]
        >>> deduplicate(rows, order_by="day").take(rows)
        [{'text': 'is it open', 'day': 1}]
        >>> deduplicate(["Is it closed?", "is it open"], against=["Is it open?"]).matches.tolist()
        [-1, 0]
    """
    source, own, others = frames.readable(texts), [], []
    names = frames.chosen_names(source, columns)
    for name, cells in frames.text_columns(source, names, "texts").items():
        own.append(checked_texts(cells, name, truncate=truncate))
    if against is not None:
        other = frames.readable(against)
        for name, cells in frames.text_columns(other, names or frames.chosen_names(other, None), "against").items():
            others.append(checked_texts(cells, name, truncate=truncate))
    ranks = None if order_by is None else ranks_of(frames.column(source, order_by), order_by, "row {}".format)
    matcher = matcher_or_default(matcher)
    forest = forest_of(matcher, match_policy(matcher, task, threshold), own, others, keep, ranks)
    return forest.duplicates()


def forest_of(
    matcher: Matcher,
    policy: Policy,
    columns: Columns,
    others: Columns = (),
    keep: Keep = "first",
    ranks: Sequence[float] | None = None,
    *,
    near_misses: bool = False,
) -> Forest:
    """The links among checked columns or, if there are `others`, from them to those."""
    if keep not in ("first", "last", "longest"):
        raise InputError(f"keep must be 'first', 'last' or 'longest', not {keep!r}")
    if others and (keep != "first" or ranks is not None):
        raise InputError("against another file, that one's rows always stay, so there is no choice of what to keep")
    if others and len(others) != len(columns):
        raise InputError(f"{len(columns)} columns cannot be compared against {len(others)}")
    order, count = _preferred(columns, keep, ranks), len(others[0]) if others else 0
    listed = [[*(others[k] if others else ()), *(x[row] for row in order.tolist())] for k, x in enumerate(columns)]
    least = shifted(policy.threshold, -MARGIN) if near_misses else policy.threshold
    if matcher.bundled_name == "fast" and policy.task == EQUIVALENT and policy.threshold >= matcher.search_threshold:
        policy = policy._replace(least_cosine=_FAST_LEAST_COSINE)
    found = links_of(matcher.engine, listed, policy, least, count if others else None)
    numbers, places = np.concatenate([len(order) + np.arange(count), order, [NONE]]), count + np.argsort(order)
    links = Links(*(field[places] for field in found._replace(parents=numbers[found.parents])))
    if len(columns) > 1 and links.blank.any():
        warnings.warn(f"{links.blank.sum():,} rows have an empty cell in a compared column, so they stay", stacklevel=3)
    return Forest(links, order, bool(others))


def _preferred(columns: Columns, keep: Keep, ranks: Sequence[float] | None) -> Int[np.ndarray, " rows"]:
    """The rows from the most to the least wanted. One that has no rank comes after all that have."""
    sign, rows = -1 if keep == "last" else 1, np.arange(len(columns[0]))
    keys = [sign * rows, *([] if ranks is None else [sign * np.array(ranks, float)])]
    if keep == "longest":
        keys.append(-np.array([sum(len(text.strip()) for text in row) for row in zip(*columns, strict=True)], int))
    return np.lexsort(keys)
