"""Scores and vectors for the rows of a Dask data frame. Each worker loads the matcher once."""

from collections.abc import Sequence

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default
from jaxgraph_sts.tasks import NLI_CLASSES

_VECTOR = "vector"


def score(
    frame: dd.DataFrame,
    a: str,
    b: str,
    *,
    matcher: Matcher | None = None,
    task: str = "similarity",
    truncate: bool = False,
) -> dd.DataFrame:
    """The frame with a column "score" or, for "nli", a column for each class. A missing text counts as empty.

    Args:
        frame: Such as `dask.dataframe.read_parquet` gives.
        a: The name of the first texts' column.
        b: That of the second.
        matcher: By default the bundled "fast".
        task: As for `Matcher.predict`.
        truncate: As for `Matcher.predict`.
    """
    matcher = matcher_or_default(matcher)
    names = NLI_CLASSES if matcher.engine.task(task).name == "nli" else ("score",)
    meta = _with_columns(frame, [a, b], names, np.float32)
    return frame.map_partitions(_scored, dask.delayed(matcher), [a, b], names, task, truncate, meta=meta)


def encode(frame: dd.DataFrame, column: str, *, matcher: Matcher | None = None, truncate: bool = False) -> dd.DataFrame:
    """The frame with a column "vector" of float32 arrays. A missing text counts as empty.

    Args:
        frame: Such as `dask.dataframe.read_parquet` gives.
        column: The name of the texts' column.
        matcher: By default the bundled "fast".
        truncate: As for `Matcher.encode`.
    """
    meta = _with_columns(frame, [column], [_VECTOR], object)
    return frame.map_partitions(_encoded, dask.delayed(matcher_or_default(matcher)), column, truncate, meta=meta)


def parquet_schema(frame: dd.DataFrame) -> pa.Schema:
    """The `schema` that `to_parquet` needs for a frame from `encode`, since Dask cannot infer that of arrays."""
    # With an Arrow type for the column itself, pandas could not read the files back.
    others = pa.Schema.from_pandas(dd.utils.meta_nonempty(dd.utils.make_meta(frame.drop(columns=_VECTOR))), False)
    return others.remove_metadata().append(pa.field(_VECTOR, pa.list_(pa.float32())))


def _with_columns(frame: dd.DataFrame, needed: Sequence[str], added: Sequence[str], dtype: object) -> pd.DataFrame:
    """An empty table with the result's columns."""
    if missing := [name for name in needed if name not in frame.columns]:
        raise InputError(f"the frame has no column {missing[0]!r}: it has {', '.join(map(repr, frame.columns))}")
    if taken := [name for name in added if name in frame.columns]:
        raise InputError(f"the frame already has a column {taken[0]!r}: rename it first")
    return dd.utils.make_meta(frame).assign(**{name: pd.array([], dtype) for name in added})


def _texts(column: pd.Series) -> list[str]:
    return column.astype(object).where(column.notna(), "").tolist()


def _scored(
    part: pd.DataFrame, matcher: Matcher, columns: list[str], names: Sequence[str], task: str, truncate: bool
) -> pd.DataFrame:
    scores = matcher.predict(zip(*(_texts(part[name]) for name in columns), strict=True), task=task, truncate=truncate)
    return part.assign(**dict(zip(names, scores.reshape(len(part), len(names)).T, strict=True)))


def _encoded(part: pd.DataFrame, matcher: Matcher, column: str, truncate: bool) -> pd.DataFrame:
    vectors = matcher.encode(_texts(part[column]), truncate=truncate)
    return part.assign(**{_VECTOR: np.fromiter(vectors, object, len(vectors))})
