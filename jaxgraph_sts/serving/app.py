"""The ASGI application: the routes behind the guard, and their errors."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from jaxgraph_sts.errors import InputError, StoreError
from jaxgraph_sts.serving import protocols, routes
from jaxgraph_sts.serving.guard import Guard
from jaxgraph_sts.serving.index_routes import add_index_routes
from jaxgraph_sts.serving.responses import error_response
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.serving.sites import Sites

if TYPE_CHECKING:
    from jaxgraph_sts.serving.proxy import Proxy

logger = logging.getLogger(__name__)

_LONGEST_PLACE = 100


def create_app(service: Service, key: str | None, sites: Sites | None = None, proxy: "Proxy | None" = None) -> FastAPI:
    """The application. With a `key`, all but the page and /health need it. A `proxy` takes all of /v1."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        if proxy:
            await proxy.upstream.close()

    # FastAPI's pages of docs would load their scripts from elsewhere.
    app = FastAPI(
        title="jaxgraph-sts",
        version=version("jaxgraph-sts"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    routes.add_matching_routes(app, service)
    add_index_routes(app, service, has_key=bool(key), is_proxy=bool(proxy))
    protocols.add_routes(app, service)
    routes.add_status_routes(app, service, needs_key=bool(key))
    app.add_middleware(Guard, service=service, key=key, sites=sites or Sites(), proxy=proxy)

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return error_response(request.scope["path"], error.status_code, error.detail, error.headers)

    @app.exception_handler(InputError)
    async def unusable(request: Request, error: InputError) -> Response:
        return error_response(request.scope["path"], 422, str(error))

    @app.exception_handler(StoreError)
    async def unavailable(request: Request, error: StoreError) -> Response:
        logger.error("error: %s", error)
        return error_response(
            request.scope["path"], 503, "the index's database failed: see the log", {"Retry-After": "5"}
        )

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return error_response(request.scope["path"], 422, f"the body is not JSON: {first['ctx']['error']}")
        name, *steps = first["loc"][1:] or ["the body"]
        place = (str(name) + "".join(f"[{step}]" for step in steps))[:_LONGEST_PLACE]
        return error_response(request.scope["path"], 422, f"{place}: {first['msg'].removeprefix('Value error, ')}")

    return app
