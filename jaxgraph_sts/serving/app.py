"""The ASGI application: the server's own routes and all others, behind the guard."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field
from starlette.exceptions import HTTPException

from jaxgraph_sts.errors import InputError, StoreError
from jaxgraph_sts.explain.explanation import verdicts
from jaxgraph_sts.io.pages import filled_page
from jaxgraph_sts.serving.bodies import Strict, json_response
from jaxgraph_sts.serving.guard import Guard, error_response
from jaxgraph_sts.serving.index_routes import add_index_routes
from jaxgraph_sts.serving.protocols import add_protocol_routes
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.serving.sites import Sites
from jaxgraph_sts.tasks import NLI_CLASSES

if TYPE_CHECKING:
    from jaxgraph_sts.serving.proxy import Proxy


class Score(Strict):
    pairs: Annotated[list[tuple[str, str]], Field(fail_fast=True)]
    task: str | None = None


class Explain(Strict):
    a: str
    b: str
    task: str | None = None


def create_app(service: Service, key: str | None, sites: Sites | None = None, proxy: "Proxy | None" = None) -> FastAPI:
    """The application. With a `key`, all but the page and /health need it. A `proxy` takes all of /v1."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        if proxy:
            await proxy.upstream.close()

    name = "jaxgraph-sts"
    # FastAPI's pages of docs would load their scripts from elsewhere.
    app = FastAPI(title=name, version=version(name), docs_url=None, redoc_url=None, lifespan=lifespan)
    _add_own_routes(app, service, needs_key=bool(key))
    add_index_routes(app, service, has_key=bool(key), is_proxy=bool(proxy))
    add_protocol_routes(app, service)
    app.add_middleware(Guard, service=service, key=key, sites=sites or Sites(), proxy=proxy)

    async def refused(request: Request, error: Exception) -> Response:
        return error_response(request.scope["path"], error)

    for kind in (HTTPException, RequestValidationError, InputError, StoreError):
        app.add_exception_handler(kind, refused)
    return app


def _add_own_routes(app: FastAPI, service: Service, *, needs_key: bool) -> None:
    scraper = ThreadPoolExecutor(1, "metrics")  # A scrape reads the index's database.

    @app.post("/score")
    async def score(body: Score) -> Response:
        """Each pair's score. For "nli" it is three: contradiction, entailment and neutral."""
        return json_response({"scores": await service.score(body.pairs, body.task)})

    @app.post("/explain")
    async def explain(body: Explain) -> Response:
        """Why a pair has its score, as data and as a page."""
        found = await service.explain(body.a, body.b, body.task)
        return json_response(vars(found) | {"a": found.a.words, "b": found.b.words, "html": found.to_html()})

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
        matcher, calibration = service.matcher, service.matcher.bundle.calibration
        model = {"model_id": service.name, "tasks": matcher.tasks, "dimensions": matcher.engine.width}
        thresholds = {
            "default_task": service.task,
            "threshold": calibration.threshold_of(service.task),
            "search_threshold": calibration.search_threshold_of(service.task),
        }
        return json_response(model | thresholds | asdict(service.limits))

    @app.get("/metrics")
    async def metrics() -> Response:
        """Prometheus metrics."""
        text = await asyncio.wrap_future(scraper.submit(generate_latest, service.metrics.registry))
        return Response(text, media_type=CONTENT_TYPE_LATEST)
