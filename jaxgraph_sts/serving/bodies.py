"""The types of a request's fields, and JSON answers."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field
from pydantic_core import to_json
from starlette.responses import Response


class Strict(BaseModel, extra="forbid"):
    """A misspelt field is an error, and not a silent default."""


def _number(value: Any) -> Any:
    """Left to itself, pydantic reads `false` as 0 and "1_0" as 10."""
    if isinstance(value, bool | str):
        raise ValueError(f"give a number, not a {'string' if isinstance(value, str) else 'boolean'}")
    return value


# Pydantic's strict mode would also refuse 5.0, which JSON does not tell from 5.
Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(_number)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Threshold = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """The content, which may hold dataclasses, as JSON. FastAPI's own encoder is far slower on vectors."""
    return Response(to_json(content), status, headers, "application/json")


def hits_response(content: Any) -> Response:
    """As `json_response`, for hits. A payload may hold lone surrogates, which only escapes can carry."""
    return Response(json.dumps(content, default=vars), media_type="application/json")
