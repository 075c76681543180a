"""The types of a request's numeric fields. Left to itself, pydantic reads `false` as 0 and "1_0" as 10."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def _number(value: Any) -> Any:
    if isinstance(value, bool | str):
        raise ValueError(f"give a number, not a {'string' if isinstance(value, str) else 'boolean'}")
    return value


# Pydantic's strict mode would also refuse 5.0, which JSON does not tell from 5.
Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(_number)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Threshold = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
