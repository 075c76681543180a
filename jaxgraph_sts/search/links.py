"""Each row's link to the row that it repeats, or nearly does. A row is one text from each compared column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.inference.engine import Engine, chunk_slices
from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.search.candidates import Found, nearest_earlier
from jaxgraph_sts.search.encoding import half_vectors
from jaxgraph_sts.search.groups import NONE, leaders_of
from jaxgraph_sts.search.thresholds import CANDIDATES, Policy, cannot_match, match_scores
from jaxgraph_sts.tasks import EQUIVALENT
from jaxgraph_sts.text.exact import ids_in
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.verbatim import normal_form

Columns = Sequence[Sequence[str]]
Pairs = Int[np.ndarray, "pairs 2"]
Rows = Int[np.ndarray, " _"]
_ASKED_OF_OTHERS, _BLOCK = 3, 2048


class Links(NamedTuple):
    """A forest over the rows, in which a parent comes before its children."""

    parents: Int[np.ndarray, " rows"]
    """`NONE` for a row without a link."""
    scores: Float[np.ndarray, " rows"]
    columns: Int[np.ndarray, " rows"]
    """The column that scored lowest, and so gave the score."""
    merged: Bool[np.ndarray, " rows"]
    """False for a near miss."""
    blank: Bool[np.ndarray, " rows"]
    """Whether a cell is empty, so that the row was compared with none."""


def links_of(engine: Engine, columns: Columns, policy: Policy, least: float, others: int | None = None) -> Links:
    """The links. Earlier rows are kept in preference to later ones, and near misses count from a score of `least`.

    With `others`, so many rows at the start are from another file. They get no parents, and only they are parents.
    """
    firsts = _first_copies(engine, columns, exact=policy.task == EQUIVALENT)
    distinct = np.flatnonzero(firsts == np.arange(len(firsts)))
    scorer = _Scorer(engine, [[column[row] for row in distinct.tolist()] for column in columns], policy, least)
    stored = None if others is None else int(distinct.searchsorted(others))
    candidates, cosines = scorer.candidates(stored)
    if stored is None:
        leaders = leaders_of(candidates, cosines, scorer.scores, policy.threshold)
    else:
        _score_the_nearest(scorer, candidates)
        leaders = np.arange(len(distinct))

    count = len(firsts)
    links = Links(
        np.full(count, NONE), np.zeros(count, "f"), np.zeros(count, int), np.zeros(count, bool), firsts == NONE
    )
    for (parent, row), (score, column) in sorted(scorer.found.items(), key=lambda item: (item[1], -item[0][0])):
        if leaders[row] in (parent, row):  # The best comes last.
            merged = leaders[row] == parent or (stored is not None and score >= policy.threshold)
            for field, value in zip(links, (distinct[parent], score, column, merged), strict=False):
                field[distinct[row]] = value
    copies = np.flatnonzero((firsts != NONE) & (firsts != np.arange(count)) & (np.arange(count) >= (others or 0)))
    inherit = np.zeros(len(copies), bool) if others is None else firsts[copies] >= others
    for field, own in zip(links, (firsts[copies], np.ones(1), np.zeros(1), np.ones(1)), strict=False):
        field[copies] = np.where(inherit, field[firsts[copies]], own)
    return links


def _first_copies(engine: Engine, columns: Columns, *, exact: bool) -> Rows:
    """For each row, the first with the same words, or `NONE` if a cell has none. `exact` asks for one `normal_form`."""

    def forms(texts: Sequence[str]) -> list[str]:
        if not exact:
            return [" ".join(spelt_out(words)) for words in engine.all_words(texts)]
        return [(normal_form(x) or x) if any(map(str.isalnum, x)) or engine.words(x) else "" for x in texts]

    firsts, seen = np.full(len(columns[0]), NONE), dict[tuple[str, ...], int]()
    with progress_bar("finding copies", "rows", len(firsts)) as bar:
        for chunk in chunk_slices([sum(map(len, row)) for row in zip(*columns, strict=True)]):
            keyed = zip(range(len(firsts))[chunk], zip(*(forms(x[chunk]) for x in columns), strict=True), strict=True)
            firsts[chunk] = [seen.setdefault(key, row) if all(key) else NONE for row, key in keyed]
            bar.update(len(firsts[chunk]))
    return firsts


class _Scorer:
    """Distinct rows with their vectors. It keeps in `found` each score that reaches `least`, with its column."""

    def __init__(self, engine: Engine, columns: Columns, policy: Policy, least: float) -> None:
        self._engine, self._columns, self._policy, self._least = engine, columns, policy, least
        each = [half_vectors(engine, column) for column in columns]
        self._vectors = np.concatenate(each, axis=1) if len(each) > 1 else each[0]
        self.found: dict[tuple[int, int], tuple[float, int]] = {}

    def candidates(self, stored: int | None) -> Found:
        """Each row's nearest earlier rows that could match it. With `stored`, only so many at the start are those."""
        candidates, cosines = nearest_earlier(self._vectors, CANDIDATES, stored)
        # Rows that differ only in an id have nearly one vector, so the nearest may all have another id.
        latest: dict[frozenset[str], int] = {}
        for row, ids in enumerate(ids_in("\n".join(cells)) for cells in zip(*self._columns, strict=True)):
            if ids and row >= (stored or 0) and (earlier := latest.get(ids, NONE)) not in (NONE, *candidates[row]):
                candidates[row, -1] = earlier
                cosines[row, -1] = np.vecdot(*self._vectors[[row, earlier]].astype("f")) / len(self._columns)
            if ids and (stored is None or row < stored):
                latest[ids] = row
        candidates[cosines < self._policy.least_cosine] = NONE
        # Those that cannot match make way, since only a row's first few candidates are scored.
        with progress_bar("comparing values", "rows", len(candidates)) as bar:
            for row, earlier_rows in enumerate(candidates):
                for place, earlier in enumerate(earlier_rows.tolist()):
                    if earlier != NONE and any(cannot_match(x[earlier], x[row]) for x in self._columns):
                        earlier_rows[place] = NONE
                bar.update()
        return candidates, cosines

    def scores(self, pairs: Pairs) -> Float[np.ndarray, " pairs"]:
        """Each pair's lowest score over the columns. One under `least` may be given as any other that is."""
        lowest, where = np.full(len(pairs), np.inf, np.float32), np.zeros(len(pairs), int)
        for column, texts in enumerate(self._columns):
            asked = np.flatnonzero(lowest >= self._least)
            rows = np.unique(pairs[asked]).tolist()
            vectors = self._vectors[rows, column * self._engine.width : (column + 1) * self._engine.width]
            known = {texts[row]: vector for row, vector in zip(rows, vectors, strict=True)}
            given = [(texts[a], texts[b]) for a, b in pairs[asked].tolist()]
            scores = match_scores(self._engine, self._policy.task, given, known, self._least)
            where[asked[scores < lowest[asked]]] = column
            lowest[asked] = np.minimum(lowest[asked], scores)
        kept = lowest >= self._least
        found = zip(lowest[kept].tolist(), where[kept].tolist(), strict=True)
        self.found.update(zip(map(tuple, pairs[kept].tolist()), found, strict=True))
        return lowest


def _score_the_nearest(scorer: _Scorer, candidates: Int[np.ndarray, "rows candidates"]) -> None:
    rows, places = np.nonzero((is_one := candidates != NONE) & (is_one.cumsum(1) <= _ASKED_OF_OTHERS))
    pairs = np.stack([candidates[rows, places], rows], axis=1)
    with progress_bar("confirming", "pairs", len(pairs)) as bar:
        for start in range(0, len(pairs), 4 * _BLOCK):
            bar.update(len(scorer.scores(pairs[start : start + 4 * _BLOCK])))
