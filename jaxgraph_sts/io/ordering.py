"""The order of a column's values: as numbers, as dates, or as names."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import cell_text, is_nan

_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?|[+-]?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_THOUSANDS = re.compile(r"[+-]?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}"
    rf"|\d{{4}}([-/.])\d\d?\2\d|{_MONTH}\.? \d|\d\d?\w*[ /-]{_MONTH})"
)
_DAY_OR_MONTH = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)[-/.](\d\d?)[-/.]")
# A second number is allowed only where the first counts for more: in "INC-2024-12" and "v1.2", but not in "Q1-2024".
_NAME = re.compile(r"(?!\d)[\w#]\D*(?:\d*\D*|\d{4}(?:-\d+)+)|v\d+(?:\.\d+)+")
_LARGEST_FIRST = re.compile(r"\d{4}-\d\d|\d\d:\d\d(?::\d\d(?:\.\d{6})?)?")
_DIGITS = re.compile(r"(\d{1,999})")


def ranks_of(cells: Sequence[Any], name: str, where: Callable[[int], str]) -> list[float]:
    """Each cell's rank among the distinct values, or NaN for an empty one. `where` names a row for an error."""
    texts = [*map(_text, cells)]
    values = [*dict.fromkeys(filter(None, texts))]
    keys: list[Any]
    for kind, matches, read in (("number", _NUMBER.fullmatch, _numbers), ("date", _DATE.match, _dates)):
        if 2 * sum(map(bool, map(matches, values))) >= len(values):
            if odd := next((text for text in values if not matches(text)), None):
                raise InputError(
                    f"{where(texts.index(odd))}: {name!r} has {odd[:40]!r}, which is no {kind} as others are"
                )
            keys = read(values, name)
            break
    else:
        odd = next((text for text in values if not _NAME.fullmatch(text)), None)
        if odd and not all(map(_LARGEST_FIRST.fullmatch, values)):
            cause = "which is no plain number, whole date or name, so its order is unknown"
            raise InputError(f"{where(texts.index(odd))}: {name!r} has {odd[:40]!r}, {cause}")
        # So "T-9" comes before "T-10".
        keys = [tuple(int(x) if k % 2 else x for k, x in enumerate(_DIGITS.split(y.casefold()))) for y in values]
    places = {key: place for place, key in enumerate(sorted({*keys}))}
    ranks = {text: float(places[key]) for text, key in zip(values, keys, strict=True)}
    return [ranks.get(text, math.nan) for text in texts]


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        return str(cell.total_seconds())
    return cell.isoformat() if isinstance(cell, date | time) else "" if is_nan(cell) else cell_text(cell).strip()


def _numbers(values: Sequence[str], _: str) -> list[Decimal]:
    """A comma marks thousands only if every one could."""
    comma = "" if all(_THOUSANDS.fullmatch(text) for text in values if "," in text) else "."
    return [Decimal(text.replace(",", "" if text.count(",") + ("." in text) > 1 else comma)) for text in values]


def _dates(values: Sequence[str], name: str) -> list[datetime]:
    """Where the day could be first or second, both readings must give one order."""
    parts = [(int(found[1]), int(found[2])) for text in values if (found := _DAY_OR_MONTH.match(text))]
    readings = [first for first in (False, True) if all(pair[first] <= 12 for pair in parts)][: 2 if parts else 1]
    every = [[_date(text, name, day_first) for text in values] for day_first in readings]
    orders = [sorted(range(len(values)), key=dates.__getitem__) for dates in every]
    if not every or orders[0] != orders[-1]:
        raise InputError(
            f"in the dates of {name!r}, either the day or the month may be first: write them as 2024-12-31"
        )
    return every[0]


def _date(text: str, name: str, day_first: bool) -> datetime:
    from dateutil.parser import parse

    try:
        found = datetime.fromisoformat(text) if text[4:5] == "-" == text[7:8] and len(text) == 10 else None
        day_first = day_first and bool(_DAY_OR_MONTH.match(text))
        found = found or parse(text, default=datetime(2000, 1, 1), dayfirst=day_first, tzinfos=_offset)
    except (ValueError, OverflowError):
        raise InputError(f"{name!r} has {text[:40]!r}, which is no date, or has a zone that is no offset") from None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def _offset(zone: str | None, seconds: int | None) -> int | None:
    """Refuses a zone that has only a name, since "CST" or "IST" may be any of several."""
    if zone and seconds is None:
        raise ValueError(zone)
    return seconds
