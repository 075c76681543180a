"""JSON answers, and errors in the shape that each protocol's clients read."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

_ERROR_TYPES = {
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    429: "overloaded",
    500: "backend",
    503: "unhealthy",
}
_OPENAI_TYPES = {429: "rate_limit_error", 500: "server_error", 502: "server_error", 503: "server_error"}


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """The content, which may hold dataclasses, as JSON. FastAPI's own encoder is far slower on vectors."""
    return Response(to_json(content), status, headers, "application/json")


def hits_response(content: Any) -> Response:
    """As `json_response`, for hits. A payload may hold lone surrogates, which only escapes can carry."""
    return Response(json.dumps(content, default=vars), media_type="application/json")


def error_response(path: str, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """An error as OpenAI's clients or Cohere's expect it on their paths, and elsewhere as TEI's do."""
    content: dict[str, Any]
    if path.startswith("/v1/"):
        status = 400 if status == 422 else status
        kind = _OPENAI_TYPES.get(status, "invalid_request_error")
        content = {"error": {"message": message, "type": kind, "param": None, "code": None}}
    elif path.startswith("/v2/"):
        content = {"message": message}
    else:
        content = {"error": message, "error_type": _ERROR_TYPES.get(status, "validation")}
    return json_response(content, status, headers)
