"""From queries to their best stored texts: the candidates that the store finds, and their scores."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.inference.engine import Encoding, Engine, ranking_scores
from jaxgraph_sts.search.database import Sql
from jaxgraph_sts.search.rows import Row, exact_hashes, query_hash, vectors_of
from jaxgraph_sts.search.store import Store
from jaxgraph_sts.search.thresholds import CANDIDATES, CROWD
from jaxgraph_sts.tasks import Task
from jaxgraph_sts.text.exact import values_differ, values_of
from jaxgraph_sts.text.greetings import unsigned
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.verbatim import have_one_form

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
    known, candidates = engine.encode(words[place] for place in waiting) if waiting else {}, {}
    for place in waiting:
        with store.database.transaction() as sql:
            rows, crowd = _candidates(store, sql, queries[place], known[words[place]].vector.astype(np.float32), search)
        candidates[place] = _usable(engine, queries[place].text, rows, search, known)
        found[place] = Ranking([], crowd)
    if pairs := [(queries[place].text, text) for place in waiting for text in candidates[place]]:
        best_only = search.top_k if len(waiting) == 1 else None  # One query's best says nothing of another's.
        scores = iter(ranking_scores(engine.predict(search.task, pairs, known, search.least, best_only)).tolist())
        for place in waiting:
            scored = [(row, x) for rows, x in zip(candidates[place].values(), scores, strict=False) for row in rows]
            found[place].best.extend(sorted(scored, key=lambda pair: -pair[1])[: search.top_k])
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


def _usable(
    engine: Engine, query: str, rows: Sequence[Row], search: Search, known: dict[Words, Encoding]
) -> dict[str, list[Row]]:
    """The rows that can answer, by their text and earliest first. Their vectors join the `known` ones."""
    values, by_text = values_of(unsigned(query)) if search.matches_only else None, dict[str, list[Row]]()
    for row in rows:
        text = json.loads(row.text)
        differs = values and values.values and values_differ(values, values_of(unsigned(text)))
        if (words := engine.words(text)) and (not differs or have_one_form(query, text)):
            by_text.setdefault(text, []).append(row)
            known.setdefault(words, Encoding(vectors_of([row.vector])[0]))
    return {text: sorted(copies) for text, copies in by_text.items()}
