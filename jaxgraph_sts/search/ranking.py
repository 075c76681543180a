"""From queries to their best stored texts: the candidates that the store finds, and their scores."""

import json
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.inference.engine import Engine, ranking_scores
from jaxgraph_sts.search.database import Sql
from jaxgraph_sts.search.rows import Row, exact_hashes, query_hash, vectors_of
from jaxgraph_sts.search.store import Store
from jaxgraph_sts.search.thresholds import CANDIDATES, CROWD, match_scores
from jaxgraph_sts.tasks import Task

# Points whose rows have all expired or been refused are passed over, up to this many.
_MOST_PASSED = 500


class Query(NamedTuple):
    """A text to look for in a namespace."""

    text: str
    namespace: str


class Search(NamedTuple):
    """What is wanted for each query."""

    task: Task
    candidates: int
    """How many of the nearest texts are scored."""
    top_k: int
    least: float = 0
    """A score under this may be given as any other that is."""
    least_cosine: float = -1
    matches_only: bool = False
    """Whether texts with other values are left out, and a copy of the query ends the search."""


class Ranking(NamedTuple):
    """A query's best rows with their scores, and the cosine of its neighbour of rank `CROWD`."""

    best: list[tuple[Row, float]]
    crowd_cosine: float = -math.inf


def rankings(engine: Engine, store: Store, queries: Sequence[Query], search: Search) -> list[Ranking]:
    """Each query's ranking. One that has a copy, or whose namespace is empty, is not even encoded."""
    found, words = [Ranking([]) for _ in queries], engine.all_words([query.text for query in queries])
    waiting = []
    with store.database.transaction() as sql:
        store.state(sql)
        for place, query in enumerate(queries):
            if not (words[place] and store.neighbours.has_any(sql, query.namespace)):
                continue
            if search.matches_only and (copies := _exact_rows(store, sql, query, "verbatim", 1)):
                found[place] = Ranking([(copies[0], 1.0)])
            else:
                waiting.append(place)
    texts = [queries[place].text for place in waiting]
    vectors, candidates = dict(zip(texts, engine.unit_vectors(texts), strict=True)), {}
    for place, text in zip(waiting, texts, strict=True):
        with store.database.transaction() as sql:
            rows, crowd = _candidates(store, sql, queries[place], vectors[text], search)
        candidates[place], found[place] = _by_text(engine, rows), Ranking([], crowd)
        for stored, copies in candidates[place].items():
            vectors.setdefault(stored, vectors_of([copies[0].vector])[0])
    pairs = [(queries[place].text, stored) for place in waiting for stored in candidates[place]]
    score = partial(match_scores, engine) if search.matches_only else engine.predict
    scores = iter(ranking_scores(score(search.task, pairs, vectors, search.least)).tolist())
    for place in waiting:
        scored = zip(candidates[place].values(), scores, strict=False)
        usable = [(row, x) for rows, x in scored for row in rows if x > -math.inf]
        found[place].best.extend(sorted(usable, key=lambda pair: -pair[1])[: search.top_k])
    return found


def _candidates(
    store: Store, sql: Sql, query: Query, vector: Float[np.ndarray, " width"], search: Search
) -> tuple[list[Row], float]:
    """The query's copies, the rows of its nearest points, and the latest rows with its ids."""
    asked, copies = query_hash(query.namespace, query.text), max(search.top_k, CANDIDATES)
    groups: list[list[Row]] = []
    near: list[tuple] = []
    for count in (max(search.candidates, CROWD), search.candidates + _MOST_PASSED):
        seen, near = min(len(near), count), store.neighbours.nearest(sql, query.namespace, vector, count)
        for point, cosine in near[seen:]:
            if len(groups) == search.candidates or cosine < search.least_cosine:
                break
            groups += filter(None, [store.rows_with(sql, "point", point, query.namespace, asked, copies)])
        if len(groups) == search.candidates or len(near) < count or near[-1][1] < search.least_cosine:
            break
    first = [] if search.matches_only else _exact_rows(store, sql, query, "verbatim", copies)
    last = [row for column in ("ids", "form") for row in _exact_rows(store, sql, query, column, CANDIDATES)]
    rows = {row.key: row for group in (first, *groups, last) for row in group}
    return [*rows.values()], near[CROWD - 1][1] if len(near) >= CROWD else -math.inf


def _exact_rows(store: Store, sql: Sql, query: Query, column: str, count: int) -> list[Row]:
    if (value := exact_hashes(query.namespace, query.text)[column]) is None:
        return []
    rows = store.rows_with(sql, column, value, query.namespace, query_hash(query.namespace, query.text), count)
    return [row for row in rows if column != "verbatim" or json.loads(row.text) == query.text]


def _by_text(engine: Engine, rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows that have words, by their text and earliest first."""
    by_text: dict[str, list[Row]] = {}
    for row in rows:
        by_text.setdefault(json.loads(row.text), []).append(row)
    return {text: sorted(copies) for text, copies in by_text.items() if engine.words(text)}
