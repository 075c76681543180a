"""The server's own routes."""

from dataclasses import asdict
from functools import cache
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from jaxgraph_sts.io.pages import filled_page
from jaxgraph_sts.search.changes import Item
from jaxgraph_sts.serving.numbers import Count, Threshold
from jaxgraph_sts.serving.responses import hits_response, json_response
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.tasks import NLI_CLASSES

ItemId = Annotated[str, Path(min_length=1, max_length=512)]


class _Strict(BaseModel, extra="forbid"):
    """A misspelt field is an error, and not a silent default."""


class Score(_Strict):
    pairs: Annotated[list[tuple[str, str]], Field(fail_fast=True)]
    task: str | None = None


class Explain(_Strict):
    a: str
    b: str
    task: str | None = None


class Lookup(_Strict):
    query: str
    threshold: Threshold | None = None
    task: str | None = None


class Search(_Strict):
    query: str
    top_k: Count = 10
    task: str | None = None


class Put(_Strict):
    text: str
    payload: Any = None


def add_matching_routes(app: FastAPI, service: Service) -> None:
    """Adds the routes that compare texts."""

    @app.post("/score")
    async def score(body: Score) -> Response:
        """Each pair's score. For "nli" it is three: contradiction, entailment and neutral."""
        return json_response({"scores": await service.score(body.pairs, body.task)})

    @app.post("/explain")
    async def explain(body: Explain) -> Response:
        """Why a pair has its score, as data and as a page."""
        found = await service.explain(body.a, body.b, body.task)
        return json_response(vars(found) | {"a": found.a.words, "b": found.b.words, "html": found.to_html()})


def add_index_routes(app: FastAPI, service: Service) -> None:
    """Adds the routes of the semantic cache."""

    @app.post("/lookup")
    async def lookup(body: Lookup) -> Response:
        """The stored text that is confirmed as a match for the query, or null."""
        return hits_response({"hit": await service.lookup(body.query, body.threshold, body.task)})

    @app.post("/search")
    async def search(body: Search) -> Response:
        """The stored texts that score best against the query."""
        return hits_response({"hits": await service.search(body.query, body.top_k, body.task)})

    @app.put("/items/{id:path}")
    async def put(id: ItemId, body: Put) -> Response:
        """Stores a text with its payload, in place of any that has this id."""
        stored, existed = await service.write(id, Item(body.text, body.payload))
        return json_response({"id": stored, "replaced": existed})

    @app.delete("/items/{id:path}")
    async def delete(id: ItemId) -> Response:
        """Removes a stored text."""
        stored, existed = await service.write(id, None)
        if not existed:
            raise HTTPException(404, "the index has no such id")
        return json_response({"id": stored})


def add_status_routes(app: FastAPI, service: Service, *, needs_key: bool) -> None:
    """Adds the routes that describe the server, and its page."""

    @cache
    def page() -> str:
        calibration, tasks = service.matcher.bundle.calibration, service.matcher.tasks
        verdict = {"verdictTask": service.task, "threshold": calibration.threshold_of(service.task)}
        return filled_page("try", {"tasks": tasks, "classes": NLI_CLASSES, "needsKey": needs_key, **verdict})

    @app.get("/", include_in_schema=False)
    async def try_two_texts() -> Response:
        return HTMLResponse(page())

    @app.get("/health")
    @app.head("/health", include_in_schema=False)
    async def health() -> Response:
        """200 once everything is compiled, and 503 until then."""
        return json_response({"status": "ready"}) if service.ready else json_response({"status": "compiling"}, 503)

    @app.get("/info")
    async def info() -> Response:
        """The model, its tasks and thresholds, and the limits."""
        matcher = service.matcher
        calibration, task = matcher.bundle.calibration, service.task
        thresholds = {
            "default_task": task,
            "threshold": calibration.threshold_of(task),
            "search_threshold": calibration.search_threshold_of(task),
        }
        model = {"model_id": service.name, "tasks": matcher.tasks, "dimensions": matcher.engine.width}
        return json_response(model | thresholds | asdict(service.limits))

    @app.get("/metrics")
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
