"""The server's own routes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache
from typing import Annotated

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from jaxgraph_sts.explain.explanation import verdicts
from jaxgraph_sts.io.pages import filled_page
from jaxgraph_sts.serving.responses import json_response
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.tasks import NLI_CLASSES


class Strict(BaseModel, extra="forbid"):
    """A misspelt field is an error, and not a silent default."""


class Score(Strict):
    pairs: Annotated[list[tuple[str, str]], Field(fail_fast=True)]
    task: str | None = None


class Explain(Strict):
    a: str
    b: str
    task: str | None = None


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


def add_status_routes(app: FastAPI, service: Service, *, needs_key: bool) -> None:
    """Adds the routes that describe the server, and its page."""

    scraper = ThreadPoolExecutor(1, "metrics")  # A scrape reads the index's database.

    @cache
    def page() -> str:
        calibration, tasks = service.matcher.bundle.calibration, service.matcher.tasks
        words = {task: verdicts(task, calibration.threshold_of(task)) for task in tasks if task != "nli"}
        data = {"tasks": tasks, "task": service.task, "classes": NLI_CLASSES, "verdicts": words, "needsKey": needs_key}
        return filled_page("try", data, ("elements",))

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
        return Response(
            await asyncio.wrap_future(scraper.submit(generate_latest, service.metrics.registry)),
            media_type=CONTENT_TYPE_LATEST,
        )
