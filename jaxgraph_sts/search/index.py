"""Stored texts, and the lookup of a new one among them."""

import json
import logging
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_text, checked_texts
from jaxgraph_sts.inference.matcher import Matcher, checked_matcher, matcher_or_default
from jaxgraph_sts.search import error_rate, items, locations, migration, rows
from jaxgraph_sts.search.database import Database
from jaxgraph_sts.search.encoding import half_vectors
from jaxgraph_sts.search.items import Hit, Id, Item, Stats, checked_count, checked_namespace, checked_ttl
from jaxgraph_sts.search.locations import Location
from jaxgraph_sts.search.ranking import Query, Search, rankings
from jaxgraph_sts.search.rows import NewRow, Vectors
from jaxgraph_sts.search.store import State, Store
from jaxgraph_sts.search.thresholds import CANDIDATES, Policy, match_policy
from jaxgraph_sts.search.upkeep import Upkeep

logger = logging.getLogger(__name__)

RERANKED = 20
"""The fewest texts that a search scores."""
_QUERIES_AT_ONCE = 2048
Namespaces = str | Iterable[str] | None


class Match(NamedTuple):
    """A query's best stored text, if any scores 0.5, and whether `lookup` gives it."""

    hit: Hit | None
    is_served: bool


class Index:
    """Stored texts in which to look up new ones. This one is in memory, and `Index.open` gives one that lasts.

    Each text is in a namespace, by default "". A query sees only its own, and ids need differ only within one. Threads
    may share an index, and it can be pickled. Every method raises `ValueError` for input that it cannot use, or
    `OSError` if the database fails, and then changes nothing.

    Args:
        matcher: By default the bundled "fast".
        ttl: The seconds after which a new text expires, unless `add` is given others. By default none does.
        max_items: The most texts to keep, over all namespaces. Adding more evicts the least recently added or hit.
        max_error: The share of reworded hits that may be wrong, such as 0.02. The threshold then follows `feedback`.

    Examples:
        >>> from jaxgraph_sts import Index
        >>> index = Index()
        >>> index.add(["Is the shop open?", "The dog chased the cat."], payloads=[{"answer": "Yes."}, None])
        [0, 1]
        >>> index.lookup("is the shop open").payload
        {'answer': 'Yes.'}
        >>> index.lookup("The cat chased the dog.") is index.lookup("Is the shop open?", namespace="other") is None
        True
        >>> index.search("The cat chased the dog.", top_k=1)[0].id
        1
    """

    def __init__(
        self,
        matcher: Matcher | None = None,
        *,
        ttl: float | None = None,
        max_items: int | None = None,
        max_error: float | None = None,
    ) -> None:
        if max_error is not None and not (isinstance(max_error, Real) and 0 < float(max_error) < 0.5):
            raise InputError(f"max_error must be a share above 0 and under 0.5, such as 0.02, not {max_error!r}")
        self._ttl, self._max_error = checked_ttl(ttl), max_error and float(max_error)
        self._max_items = None if max_items is None else checked_count(max_items, "max_items", 1)
        self._matcher, self._store = matcher_or_default(matcher), Store(Database(None))
        self._store.fill(State(), {})
        self._location: Location | None = None
        self._upkeep: Upkeep | None = None
        self._revisions: dict[Location, str] = {}
        """That of each location that it was loaded from or saved to, at the time."""

    @classmethod
    def open(
        cls,
        location: str | PathLike[str],
        matcher: Matcher | None = None,
        *,
        ttl: float | None = None,
        max_items: int | None = None,
        max_error: float | None = None,
    ) -> "Index":
        """Opens an index that lasts, or starts one. Each write is durable, and all who have it open see it at once.

        Args:
            location: A folder, or the `postgresql://` URL of a database with pgvector. A folder that an earlier
                release saved is brought to today's format.
            matcher: The model of a new index, by default "fast". An existing one has its own, and refuses another.
            ttl: As for `Index`. These three are not stored, so give them each time.
            max_items: As for `Index`.
            max_error: As for `Index`.
        """
        place, matcher = locations.location_of(location), matcher and checked_matcher(matcher)
        options: dict[str, Any] = {"ttl": ttl, "max_items": max_items, "max_error": max_error}
        with locations.claimed(place):
            if locations.is_earlier_format(place):
                locations.same_model((earlier := cls.load(place)).matcher, matcher, place)
                cls(earlier.matcher, **options)  # Bad options must change nothing.
                earlier.save(place)
            elif not locations.holds_index(place):
                matcher = (new := cls(matcher, **options)).matcher
                locations.write(new._store, matcher, place, None, only_if_new=True)
            store = locations.store_at(place)
            try:
                index = cls(locations.matcher_of(store, matcher), **options)
            except BaseException:
                store.database.close()
                raise
        index._attach(store, place)
        index._renew(store.state().model)
        return index

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Index":
        """Reads a saved or open index into memory, with its model. Nothing there is changed, now or by later calls.

        Args:
            folder: One that `save` or `open` has written, or a `postgresql://` URL.

        Raises:
            ValueError: If it is missing or damaged, or is from a later release.
        """
        if locations.is_earlier_format(place := locations.location_of(folder)):
            earlier = migration.read_earlier(Path(place))
            (index := cls(earlier.matcher))._store.fill(State(next_id=earlier.next_id), {})
            index._store.add(earlier.rows, earlier.vectors, replace=False, max_items=None)
            index._revisions[place] = earlier.revision
            return index
        with closing((source := locations.store_at(place, "read")).database):
            if not locations.holds_index(place):
                raise InputError(f"the index in {source.database.name} is missing")
            index = cls(locations.matcher_of(source, None))
            with source.dump() as (state, tables):
                index._store.fill(state, tables)
        index._revisions[place] = state.revision
        for _ in index._store.listed(None, -1):  # This verifies each row.
            pass
        index._renew(state.model)
        return index

    def save(self, folder: str | PathLike[str]) -> None:
        """Saves a copy of the index. A bundled model is named there, and any other copied.

        Args:
            folder: A new or empty one, or one that holds an index, which stays whole until the new one is. It may be a
                `postgresql://` URL, if that has no index or this one was loaded from it.

        Raises:
            ValueError: If the folder holds other files, has changed since this index was loaded from it, or is open.
        """
        self._store.tidy()
        if (place := locations.location_of(folder)) != self._location:
            with locations.claimed(place):
                self._revisions[place] = locations.write(self._store, self._matcher, place, self._revisions.get(place))

    def close(self) -> None:
        """Stores the latest counts, and closes the connections. A `with` block does that, and so does Python's exit."""
        if self._upkeep:
            self._upkeep.close()

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._location:
            return vars(self) | {"_store": None, "_upkeep": None}
        self._store.tidy()
        with self._store.dump() as (state, tables):
            return vars(self) | {"_store": (state, {name: [*content] for name, content in tables.items()})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _store=Store(Database(None)), _revisions=dict(state["_revisions"]))
        if self._location:
            self._attach(locations.store_at(self._location), self._location)
        else:
            self._store.fill(*state["_store"])

    @property
    def matcher(self) -> Matcher:
        """The model that encodes and scores its texts."""
        return self._matcher

    def __len__(self) -> int:
        return self._store.counts()["items"]

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str | Integral) and not isinstance(id, bool) and bool(self.get(items.checked_id(id)))

    def get(self, id: Id, *, namespace: str | None = None) -> Item | None:
        """The item with that id in a namespace, or None."""
        row = self._store.get(checked_namespace(namespace), items.checked_id(id))
        return row.item() if row else None

    def items(self, *, namespace: str | None | EllipsisType = ..., after: int = -1) -> Iterator[Item]:
        """The stored items, in the order in which they were added. They are read as they are asked for.

        Args:
            namespace: By default all are listed.
            after: The `number` of the last item that is not wanted.
        """
        chosen = None if namespace is ... else checked_namespace(namespace)
        return (row.item() for row in self._store.listed(chosen, min(checked_count(after, "after", -1), 2**62)))

    def texts(self) -> list[tuple[Id, str]]:
        """Each stored text after its id, in the order in which they were added."""
        return [(item.id, item.text) for item in self.items()]

    def namespaces(self) -> list[str]:
        """The names of those that hold any text, in order."""
        return self._store.namespaces()

    def stats(self, *, task: str | None = None) -> Stats:
        """Its size and its counts, with the threshold of a `task`. Other processes' lookups show within seconds."""
        names, every = self.namespaces(), self._store.counts()
        counts = {name: every[name] for name in ("hits", "misses", "expired", "evicted", "right", "wrong")}
        has_default = task or self._matcher.default_task in self._matcher.tasks
        threshold = self._policy(task, None).threshold if has_default else None
        return Stats(every["items"], len(names), threshold=threshold, **counts)

    def add(
        self,
        texts: Iterable[str],
        *,
        ids: Iterable[Id] | None = None,
        payloads: Iterable[Any] | None = None,
        replace: bool = False,
        namespace: Namespaces = None,
        ttl: float | Iterable[float | None] | None = None,
    ) -> list[Id]:
        """Adds texts, all or none, and returns their ids.

        Args:
            texts: Any ordered container of strings.
            ids: A new string or whole number for each. By default they count up from 0.
            payloads: Anything for each that JSON can hold unchanged.
            replace: Let a text take the place of the one that has its id, where that would be an error.
            namespace: One for all the texts, or one for each.
            ttl: The seconds after which they expire, for all or for each. By default it is the index's own, and
                `math.inf` is never.
        """
        count = len(listed := checked_texts(texts, "texts", truncate=False))
        places = items.for_each(namespace, "namespace", count, checked_namespace)
        new_ids = [None] * count if ids is None else items.checked_ids(ids, places)
        encoded = ["null"] * count if payloads is None else items.checked_payloads(payloads, count)
        ttls = [x or self._ttl for x in items.for_each(ttl, "ttl", count, checked_ttl)]
        new = [*map(NewRow, places, new_ids, listed, encoded, ttls)]
        return self._used().add(new, self._vectors(listed), replace=replace, max_items=self._max_items)

    def remove(self, ids: Iterable[Id], *, namespace: str | None = None) -> None:
        """Removes texts.

        Args:
            ids: Their ids, which must all be in the namespace.
            namespace: The one that they are in.
        """
        self._used().remove(checked_namespace(namespace), items.checked_ids(ids))

    def clear(self, *, namespace: Namespaces | EllipsisType = ...) -> int:
        """Removes the texts of one namespace, of several, or by default of all. It returns their number.

        Counts and feedback stay.
        """
        if namespace is ...:
            return self._used().clear(None)
        names = namespace if isinstance(namespace, Iterable) and not isinstance(namespace, str) else [namespace]
        return self._used().clear([*map(checked_namespace, names)])

    def search(
        self, query: str, *, top_k: int = 10, task: str | None = None, namespace: str | None = None
    ) -> list[Hit]:
        """The stored texts that score best against a query, best first, from among the nearest by cosine.

        Args:
            query: An English text.
            top_k: How many to give.
            task: Whose score ranks them. By default it is the model's first.
            namespace: The one to search.
        """
        asked, engine = Query(checked_text(query, "query"), checked_namespace(namespace)), self._matcher.engine
        top_k = min(checked_count(top_k, "top_k", 0), len(self))
        wanted = Search(engine.task(task or self._matcher.tasks[0]), max(RERANKED, 2 * top_k), top_k)
        return [row.hit(score) for row, score in rankings(engine, self._used(), [asked], wanted)[0].best]

    def lookup(
        self, query: str, *, threshold: float | None = None, task: str | None = None, namespace: str | None = None
    ) -> Hit | None:
        """The stored text that the matcher confirms as a match for the query, or None.

        Args:
            query: A text. One that is not English is found only as it was stored.
            threshold: The least score, from 0 to 1. By default it is the matcher's own for the task, or the one that
                `max_error` gives.
            task: "equivalent" if one answer must serve both texts, as in a cache, or "duplicate" if one intent is
                enough, as in an FAQ. By default it is the matcher's `default_task`.
            namespace: The one to look in.
        """
        queries, place = [checked_text(query, "query")], checked_namespace(namespace)
        return self.lookup_many(queries, threshold=threshold, task=task, namespace=place)[0]

    def lookup_many(
        self,
        queries: Iterable[str],
        *,
        threshold: float | None = None,
        task: str | None = None,
        namespace: Namespaces = None,
    ) -> list[Hit | None]:
        """What `lookup` gives for each query. They are encoded and checked in batches, which is quicker.

        Args:
            queries: Any ordered container of strings.
            threshold: As for `lookup`.
            task: As for `lookup`.
            namespace: One for all the queries, or one for each.
        """
        found = self._matches(queries, namespace, self._policy(task, threshold), near_misses=bool(self._max_error))
        return [hit if is_served else None for hit, is_served in found]

    def best_matches(
        self, queries: Iterable[str], *, task: str | None = None, namespace: Namespaces = None
    ) -> list[Match]:
        """As `lookup_many`, with the near misses too: for each query its best hit, and whether `lookup` gives that.

        A near miss scores from 0.5. Labels on some of them are what lets `max_error` lower the threshold.
        """
        return self._matches(queries, namespace, self._policy(task, None), near_misses=True)

    def feedback(self, query: str, hit: Hit | Item, *, correct: bool, task: str | None = None) -> None:
        """Records whether a stored text answered a query. If not, that query never gets it again.

        That holds even if the text is stored anew, unless it is the query itself with another payload. A pair counts
        once, with its latest verdict. Only hashes of the texts are kept.

        Args:
            query: The text that was looked up.
            hit: What `lookup`, `best_matches`, `search` or `get` gave for it.
            correct: Whether its answer was right.
            task: The one whose threshold the verdict bears on, as for `lookup`.
        """
        if not isinstance(hit, Hit | Item):
            raise InputError(f"hit must be one that the index gave, not {hit!r:.40}")
        if not isinstance(correct, bool | np.bool_):
            raise InputError(f"correct must be True or False, not {correct!r:.40}")
        name = match_policy(self._matcher, task, 0).task.name
        score = float(self._matcher.predict([(checked_text(query, "query"), hit.text)], task=name)[0])
        counted = error_rate.count_name(self._scores(name), "right" if correct else "wrong", score)
        labelled = dict[int, str | None]()
        if (asked := rows.query_hash(hit.namespace, query)) != rows.query_hash(hit.namespace, hit.text):
            labelled[rows.verbatim_hash(hit.namespace, hit.text)] = counted
        else:  # The question is the same, so the verdict is on this answer, and a new one may be given.
            if (row := self._store.get(hit.namespace, hit.id)) and json.loads(row.text) == hit.text:
                labelled[row.checksum] = None  # The caller may have changed its copy of the payload.
            labelled[rows.checksum(hit.text, json.dumps(hit.payload, default=repr))] = counted
        self._used().label(asked, labelled, bool(correct))

    def reencoded(self, matcher: Matcher) -> "Index":
        """A new index in memory with the same items, for another model."""
        index = Index(matcher, ttl=self._ttl, max_items=self._max_items, max_error=self._max_error)
        self._store.tidy()
        with self._store.dump() as (state, tables):
            index._store.fill(state, tables)
        index._store.reencode(index._vectors, {})
        index._revisions = self._revisions | ({self._location: state.revision} if self._location else {})
        return index

    def _matches(self, queries: Iterable[str], namespace: Namespaces, policy: Policy, near_misses: bool) -> list[Match]:
        texts = checked_texts(queries, "queries", truncate=False)
        asked = [*map(Query, texts, items.for_each(namespace, "namespace", len(texts), checked_namespace))]
        least = min(policy.threshold, error_rate.BANDS[0]) if near_misses else policy.threshold
        wanted, store = Search(policy.task, CANDIDATES, 1, least, policy.least_cosine, True), self._used()
        found, keys, counts = [], [], []
        for start in range(0, len(asked), _QUERIES_AT_ONCE):
            for best, crowd in rankings(self._matcher.engine, store, asked[start : start + _QUERIES_AT_ONCE], wanted):
                hit = best[0][0].hit(best[0][1]) if best and best[0][1] >= least else None
                found.append(Match(hit, is_served := bool(hit and hit.score >= policy.threshold_among(crowd))))
                keys += [best[0][0].key] if is_served else []
                counts.append("hits" if is_served else "misses")
                if hit and near_misses:
                    counts.append(error_rate.count_name(self._scores(policy.task.name), "lookups", hit.score))
        store.usage.note(keys, counts)
        return found

    def _policy(self, task: str | None, threshold: float | None) -> Policy:
        policy = match_policy(self._matcher, task, threshold)
        if threshold is not None or not self._max_error:
            return policy
        evidence = self._scores(policy.task.name), self._store.state().counts
        return policy._replace(threshold=error_rate.threshold_for(self._max_error, policy.threshold, *evidence))

    def _scores(self, task: str) -> str:
        """What feedback's scores were given by, since those of another model say nothing."""
        return f"{self._matcher.bundle.fingerprint[:8]} {task}"

    def _vectors(self, texts: list[str]) -> Vectors:
        return half_vectors(self._matcher.engine, texts)

    def _used(self) -> Store:
        if self._upkeep:
            self._upkeep.resume()
        return self._store

    def _attach(self, store: Store, location: Location) -> None:
        self._store, self._location, self._upkeep = store, location, Upkeep(store)
        weakref.finalize(self, self._upkeep.stop)

    def _renew(self, model: dict[str, Any]) -> None:
        """Mends what follows from the rows: their vectors, if a bundled encoder has changed, and the neighbours."""
        if (encoder := model.get("encoder")) and encoder != (today := self._matcher.bundle.encoder_fingerprint):
            logger.warning("this release's %s has another encoder, so the index is encoded anew", model["name"])
            self._store.reencode(self._vectors, model | {"encoder": today})
        self._store.repair()
