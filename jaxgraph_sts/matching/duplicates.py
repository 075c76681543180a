"""Groups of texts that say the same."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.features.records import Records
from jaxgraph_sts.matching.engine import Engine, Words, chunks
from jaxgraph_sts.matching.groups import NONE, leaders_of
from jaxgraph_sts.matching.inputs import checked_texts, checked_threshold, words_of
from jaxgraph_sts.matching.matcher import Matcher, engine_of
from jaxgraph_sts.matching.neighbours import Found, Neighbours, nearest
from jaxgraph_sts.progress import progress_bar
from jaxgraph_sts.vocabulary.lexemes import is_readable
from jaxgraph_sts.vocabulary.spelling import spelt_out

CANDIDATES = 5
LEAST_COSINE = 0.6
_BLOCK = 1024
_BREADTH = 48


@dataclass(frozen=True)
class Duplicates:
    """The result of `deduplicate`.

    Attributes:
        groups: Each row's group, numbered from 0 in the order of their first rows.
        kept: Each group's first row, so `kept[groups[i]]` is the row that row `i` repeats.
    """

    groups: Int[np.ndarray, " rows"]
    kept: Int[np.ndarray, " groups"]


def deduplicate(
    texts: Iterable[str], matcher: Matcher | None = None, threshold: float | None = None, *, truncate: bool = False
) -> Duplicates:
    """Groups the texts. Each is confirmed against its group's first row, so no chain of near matches joins two.

    Args:
        texts: An empty one is a group by itself.
        matcher: By default the bundled "fast".
        threshold: The score from which two texts are duplicates; by default the matcher's own.
        truncate: Cut texts past the limit, with a warning.
    """
    rows = checked_texts(texts, "texts", truncate=truncate)
    engine = engine_of(Matcher.from_pretrained() if matcher is None else matcher)
    least = checked_threshold(engine.parts.calibration.threshold if threshold is None else threshold)
    task = engine.task(engine.parts.calibration.task)
    firsts, records, found = candidate_rows(engine, rows)

    def scores(pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, " pairs"]:
        return engine.record_scores(task, [(records[a], records[b]) for a, b in pairs.tolist()])

    kept, groups = np.unique(leaders_of(*found, scores, least)[firsts], return_inverse=True)
    return Duplicates(groups, kept)


def candidate_rows(engine: Engine, texts: Sequence[str]) -> tuple[Int[np.ndarray, " rows"], dict[int, Records], Found]:
    """For each row the first with the same words and, if that is itself, its records and its nearest earlier rows."""
    firsts, candidates = np.arange(len(texts)), np.full((len(texts), CANDIDATES), NONE, np.int32)
    cosines = np.zeros(candidates.shape, np.float32)
    seen: dict[str, int] = {}
    records: dict[int, Records] = {}
    earlier = Neighbours(engine.width, breadth=_BREADTH)
    linking: Future[None] | None = None

    def link(keys: Int[np.ndarray, " new"], vectors: Float[np.ndarray, "new width"]) -> None:
        for block in (slice(start, start + _BLOCK) for start in range(0, len(keys), _BLOCK)):
            candidates[keys[block]], cosines[keys[block]] = _nearest_earlier(earlier, keys[block], vectors[block])
            earlier.add(keys[block], vectors[block])

    # The graph grows on one core, so the next chunk is read meanwhile.
    with progress_bar("finding candidates", "rows", len(texts)) as bar, ThreadPoolExecutor(1) as pool:
        for chunk in chunks([len(text) for text in texts]):
            rows, new = range(len(texts))[chunk], dict[Words, int]()
            for row in rows:
                if words := words_of(texts[row]):
                    firsts[row] = first = seen.setdefault(" ".join(spelt_out(words)), row)
                    new |= {words: row} if first == row else {}
            read = {words: own for words, own in engine.read(new).items() if is_readable(words, own["pieces"])}
            records |= {new[words]: own for words, own in read.items()}
            keys, vectors = np.array([new[words] for words in read]), np.array([*engine.vectors(read).values()])
            if linking:
                linking.result()
            linking = pool.submit(link, keys, vectors)
            bar.update(len(rows))
        if linking:
            linking.result()
    return firsts, records, (candidates, cosines)


def _nearest_earlier(
    earlier: Neighbours, keys: Int[np.ndarray, " block"], vectors: Float[np.ndarray, "block width"]
) -> Found:
    # Later rows sink below the floor but stay unequal, since equal values are slow to rank.
    within = nearest(keys[None], vectors @ vectors.T - 2 * ~np.tri(len(keys), k=-1, dtype=bool), CANDIDATES)
    found, cosines = map(np.hstack, zip(earlier.search(vectors, CANDIDATES), within, strict=True))
    found, cosines = nearest(found, cosines, CANDIDATES)
    return np.where(cosines >= LEAST_COSINE, found, NONE), cosines
