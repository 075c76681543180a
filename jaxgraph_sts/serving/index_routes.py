"""The routes of the semantic cache."""

from dataclasses import asdict
from itertools import islice
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Response
from fastapi import Query as Parameter
from pydantic import StrictBool

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search.answers import PROXY, namespace_named_by
from jaxgraph_sts.search.items import Item, checked_namespace
from jaxgraph_sts.search.ranking import Query
from jaxgraph_sts.serving.bodies import Count, Seconds, Strict, Threshold, hits_response, json_response
from jaxgraph_sts.serving.service import Put, Service

ItemId = Annotated[str, Path(min_length=1, max_length=512)]
_NEEDS_KEY = "the proxy's entries are closed to a server without a key: start it with JAXGRAPH_STS_API_KEY"


class InNamespace(Strict):
    namespace: str | None = None


class Question(InNamespace):
    query: str
    task: str | None = None


class Lookup(Question):
    threshold: Threshold | None = None
    near_miss: StrictBool = False


class Search(Question):
    top_k: Count = 10


class Feedback(Question):
    id: str | Count
    correct: StrictBool


class NewItem(InNamespace):
    text: str
    payload: Any = None
    ttl: Seconds | None = None


class InNamespaces(InNamespace):
    all: bool = False


class Page(InNamespaces):
    after: int = -1
    limit: Annotated[int, Parameter(ge=1)] = 100


def add_index_routes(app: FastAPI, service: Service, *, has_key: bool, is_proxy: bool) -> None:
    """Adds them. Without a key, none reaches the proxy's entries, be they this server's or another's."""

    def opened(namespace: str | None, id: str = "") -> str:
        name = namespace_named_by(id) if namespace is None else checked_namespace(namespace)
        # Beside the proxy, any write could evict its entries, and any feedback move its threshold.
        if not has_key and (is_proxy or name.startswith(PROXY)):
            raise HTTPException(403, _NEEDS_KEY)
        return name

    async def chosen(given: InNamespaces) -> dict[str, str]:
        name, cache = opened(given.namespace), service.cache
        if given.all and given.namespace is not None:
            raise InputError("give either namespace or all")
        if given.all and not has_key and any(x.startswith(PROXY) for x in await cache.call(cache.index.namespaces)):
            raise HTTPException(403, _NEEDS_KEY)
        return {} if given.all else {"namespace": name}

    async def query_of(body: Question, id: str = "") -> Query:
        return Query(await service.checked(body.query, "query"), opened(body.namespace, id))

    def stored(name: str, namespace: str) -> Item:
        if item := service.cache.index.get(service.cache.id_named(name, namespace), namespace=namespace):
            return item
        raise HTTPException(404, "the index has no such id")

    @app.post("/lookup")
    async def lookup(body: Lookup) -> Response:
        """The stored text that is confirmed as a match for the query, or null. With `near_miss`, a miss's best too."""
        if body.near_miss and body.threshold is not None:
            raise InputError("near_miss is for the default threshold")
        cache, task = service.cache, service.task if body.task is None else body.task
        hit, is_served = await cache.match(await query_of(body), task, body.near_miss, body.threshold)
        near = {"near_miss": None if is_served else hit} if body.near_miss else {}
        return hits_response({"hit": hit if is_served else None} | near)

    @app.post("/search")
    async def search(body: Search) -> Response:
        """The stored texts that score best against the query."""
        if body.top_k > service.limits.max_batch:
            raise InputError(f"top_k is {body.top_k:,}, and the limit is {service.limits.max_batch:,}")
        cache, task = service.cache, service.task_named(body.task)
        return hits_response({"hits": await cache.search(await query_of(body), body.top_k, task)})

    @app.post("/feedback")
    async def feedback(body: Feedback) -> Response:
        """Records whether an item answered a query. If not, that query never gets it again."""
        cache, query = service.cache, await query_of(body, str(body.id))
        item, task = await cache.call(stored, str(body.id), query.namespace), body.task or service.task
        await cache.call(cache.index.feedback, query.text, item, correct=body.correct, task=task)
        return json_response({"id": item.id, "correct": body.correct})

    @app.get("/stats")
    async def stats() -> Response:
        """The index's size, its counts and its present threshold."""
        return json_response(asdict(await service.cache.call(service.cache.stats)))

    @app.get("/items")
    async def page(given: Annotated[Page, Parameter()]) -> Response:
        """A namespace's items, or all, in the order of adding. `after` takes the `next` of the page before."""
        cache, limit = service.cache, min(given.limit, service.limits.max_batch)
        found = await cache.call(list, islice(cache.index.items(after=given.after, **await chosen(given)), limit + 1))
        return hits_response({"items": found[:limit], "next": found[limit - 1].number if found[limit:] else None})

    @app.delete("/items")
    async def clear(given: Annotated[InNamespaces, Parameter()]) -> Response:
        """Removes a namespace's items, or all."""
        cache, where = service.cache, await chosen(given)
        if given.namespace is None and not given.all:
            raise InputError("say what to clear: namespace=NAME, namespace= for the default one, or all=true")
        return json_response({"removed": await cache.call(cache.index.clear, **where)})

    @app.get("/items/{id:path}")
    async def get(id: ItemId, given: Annotated[InNamespace, Parameter()]) -> Response:
        """One item."""
        return hits_response(await service.cache.call(stored, id, opened(given.namespace, id)))

    @app.put("/items/{id:path}")
    async def put(id: ItemId, body: NewItem, given: Annotated[InNamespace, Parameter()]) -> Response:
        """Stores a text with its payload, in place of any that has this id in its namespace."""
        if len(names := {body.namespace, given.namespace} - {None}) > 1:
            raise InputError("the body and the URL name different namespaces")
        cache, namespace = service.cache, opened(next(iter(names), None), id)
        item = Put(namespace, id, await service.checked(body.text, "text"), body.payload, body.ttl)
        return json_response(dict(zip(("id", "replaced"), await cache.put(item), strict=True)))

    @app.delete("/items/{id:path}")
    async def delete(id: ItemId, given: Annotated[InNamespace, Parameter()]) -> Response:
        """Removes a stored text."""
        cache = service.cache
        item = await cache.call(stored, id, opened(given.namespace, id))
        try:
            await cache.call(cache.index.remove, [item.id], namespace=item.namespace)
        except InputError:
            await cache.call(stored, id, item.namespace)  # If another request has just removed it, this is a 404.
            raise
        return json_response({"id": item.id})
