"""The ASGI application: the routes behind the guard, and their errors."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.serving import protocols, routes
from jaxgraph_sts.serving.guard import Guard
from jaxgraph_sts.serving.responses import error_response
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.serving.sites import Sites

_LONGEST_PLACE = 100


def create_app(service: Service, key: str | None, sites: Sites | None = None) -> FastAPI:
    """The application. With a `key`, all but the page and /health need it."""

    # FastAPI's pages of docs would load their scripts from elsewhere.
    app = FastAPI(
        title="jaxgraph-sts",
        version=version("jaxgraph-sts"),
        docs_url=None,
        redoc_url=None,
    )
    routes.add_matching_routes(app, service)
    routes.add_index_routes(app, service)
    protocols.add_routes(app, service)
    routes.add_status_routes(app, service, needs_key=bool(key))
    app.add_middleware(Guard, service=service, key=key, sites=sites or Sites())

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return error_response(request.scope["path"], error.status_code, error.detail, error.headers)

    @app.exception_handler(InputError)
    async def unusable(request: Request, error: InputError) -> Response:
        return error_response(request.scope["path"], 422, str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return error_response(request.scope["path"], 422, f"the body is not JSON: {first['ctx']['error']}")
        name, *steps = first["loc"][1:] or ["the body"]
        place = (str(name) + "".join(f"[{step}]" for step in steps))[:_LONGEST_PLACE]
        return error_response(request.scope["path"], 422, f"{place}: {first['msg'].removeprefix('Value error, ')}")

    return app
