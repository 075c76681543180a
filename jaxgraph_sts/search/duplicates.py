"""Groups of texts that say the same."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.inference.engine import Encoding, Engine, chunk_slices, over_chunks
from jaxgraph_sts.inference.inputs import checked_texts
from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default
from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.search.candidates import Found, nearest_earlier
from jaxgraph_sts.search.groups import NONE, leaders_of
from jaxgraph_sts.search.stripped_texts import StrippedTexts
from jaxgraph_sts.search.thresholds import CANDIDATES, match_policy
from jaxgraph_sts.tasks import EQUIVALENT
from jaxgraph_sts.text.exact import ids_in, values_differ, values_of
from jaxgraph_sts.text.greetings import unsigned
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.verbatim import normal_form


@dataclass(frozen=True)
class Duplicates:
    """The result of `deduplicate`.

    Attributes:
        groups: Each row's group, numbered from 0 in the order of their first rows.
        kept: Each group's first row, so `kept[groups[i]]` is the row that row `i` repeats.
        scores: Each row's score against that row. The kept row's own is 1.
    """

    groups: Int[np.ndarray, " rows"]
    kept: Int[np.ndarray, " groups"]
    scores: Float[np.ndarray, " _"] = field(default_factory=lambda: np.zeros(0, np.float32))


def deduplicate(
    texts: Iterable[str],
    matcher: Matcher | None = None,
    threshold: float | None = None,
    *,
    task: str | None = None,
    truncate: bool = False,
) -> Duplicates:
    """The groups of texts that say the same.

    Each text is confirmed against its group's first row, so no chain of near matches joins two groups.

    Args:
        texts: Any ordered container of strings. An empty one is a group by itself.
        matcher: By default the bundled "fast".
        threshold: The score from which two texts are duplicates; by default the matcher's own for the task.
        task: "equivalent" if one answer must serve both texts, or "duplicate" if one intent is enough. By default it
            is the matcher's `default_task`.
        truncate: Cut texts past the limit, with a warning.

    Raises:
        ValueError: If a text or the threshold cannot be used.

    Examples:
        >>> from jaxgraph_sts import deduplicate
        >>> found = deduplicate(["Is the shop open?", "Is the shop closed?", "is the shop open"])
        >>> found.groups.tolist(), found.kept.tolist()
        ([0, 1, 0], [0, 1])
    """
    rows = checked_texts(texts, "texts", truncate=truncate)
    matcher = matcher_or_default(matcher)
    engine, collection = matcher.engine, StrippedTexts(matcher)
    head, least, least_cosine, _ = match_policy(matcher, task, threshold)
    collection.add(enumerate(rows))
    firsts, encodings, (candidates, cosines) = candidate_rows(engine, rows, collection, exact=head == EQUIVALENT)
    passed: dict[tuple[int, ...], float] = {}

    @cache  # Most rows have none, and need not be read again for each partner.
    def has_values(row: int) -> bool:
        return bool(values_of(rows[row]).values)

    def differ(a: int, b: int) -> bool:
        return has_values(a) and has_values(b) and values_differ(*(values_of(unsigned(rows[x])) for x in (a, b)))

    def scores(pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, " pairs"]:
        found = np.full(len(pairs), -np.inf, np.float32)
        possible = np.array([not differ(a, b) for a, b in pairs.tolist()], bool)
        known = {collection.words(rows[row])[1]: encodings[row] for row in np.unique(pairs[possible]).tolist()}
        found[possible] = engine.predict(head, [(rows[a], rows[b]) for a, b in pairs[possible].tolist()], known, least)
        passed.update(zip(map(tuple, pairs[found >= least].tolist()), found[found >= least].tolist(), strict=True))
        return found

    candidates[cosines < least_cosine] = NONE
    for row, nearest_rows in enumerate(candidates):
        if nearest_rows[0] != NONE and has_values(row):
            nearest_rows[[x != NONE and differ(row, x) for x in nearest_rows.tolist()]] = NONE
    leaders = leaders_of(candidates, cosines, scores, least)[firsts]
    kept, groups = np.unique(leaders, return_inverse=True)
    row_scores = [
        1 if pair[0] == pair[1] else passed[pair] for pair in zip(leaders.tolist(), firsts.tolist(), strict=True)
    ]
    return Duplicates(groups, kept, np.array(row_scores, np.float32))


def candidate_rows(
    engine: Engine, texts: Sequence[str], collection: StrippedTexts, *, exact: bool = False
) -> tuple[Int[np.ndarray, " rows"], dict[int, Encoding], Found]:
    """For each row the first with the same words and, if that is itself, its encoding and its nearest earlier rows.

    With `exact`, the same words are not enough: the two must have one `normal_form`.
    """
    firsts, seen, encodings = np.arange(len(texts)), dict[str, int](), dict[int, Encoding]()

    def new_rows(chunk: slice) -> tuple[int, dict[int, Words]]:
        rows, new = range(len(texts))[chunk], dict[int, Words]()
        for row, (words, stripped) in zip(rows, collection.all_words(texts[chunk]), strict=True):
            if words:
                key = (normal_form(texts[row]) or texts[row]) if exact else " ".join(spelt_out(words))
                firsts[row] = first = seen.setdefault(key, row)
                new |= {row: stripped} if first == row else {}
        return len(rows), new

    def encoded(chunk: tuple[int, dict[int, Words]]) -> tuple[int, dict[int, Encoding]]:
        found = engine.encode(chunk[1].values())
        return chunk[0], {row: found[words] for row, words in chunk[1].items() if found[words].readable}

    with progress_bar("encoding", "rows", len(texts)) as bar:
        chunks = chunk_slices([len(text) for text in texts])
        for count, found_in_chunk in over_chunks(encoded, map(new_rows, chunks), len(chunks)):
            encodings |= found_in_chunk
            bar.update(count)
    keys = np.array([*encodings], int)
    vectors = np.array([x.vector for x in encodings.values()], np.float16).reshape(len(keys), engine.width)
    found, near = nearest_earlier(vectors, CANDIDATES)
    candidates, cosines = np.full((len(texts), CANDIDATES), NONE, np.int32), np.zeros((len(texts), CANDIDATES), "f")
    candidates[keys], cosines[keys] = np.where(found == NONE, NONE, keys[found]), near
    # Rows that differ only in an id have nearly one vector, so the nearest may all have another id.
    latest: dict[frozenset[str], int] = {}
    for row, encoding in encodings.items():
        if not (ids := ids_in(texts[row])):
            continue
        if (earlier := latest.get(ids)) is not None and earlier not in candidates[row]:
            candidates[row, -1], cosines[row, -1] = earlier, encoding.vector.astype("f") @ encodings[earlier].vector
        latest[ids] = row
    return firsts, encodings, (candidates, cosines)
