"""Where the users' own bytes lie: in slots that are overwritten and used again, and never deleted.

Even with `secure_delete`, SQLite leaves stray copies of the rows that it moves between pages. It moves none in a table
that is only appended to, and whose rows keep their size. So what is erased here is gone from the file.
"""

from collections import defaultdict
from collections.abc import Sequence

from jaxgraph_sts.search.database import Sql

SCHEMA = (
    "CREATE TABLE sts_slots (slot {key}, content {blob} NOT NULL)",
    "CREATE TABLE sts_free_slots (size INTEGER, slot BIGINT, PRIMARY KEY (size, slot)) {clustered}",
)
TABLES = ("sts_slots", "sts_free_slots")


def put(sql: Sql, contents: Sequence[bytes]) -> list[int]:
    """Stores each, padded with spaces, and returns their slots."""
    slots, by_size = [-1] * len(contents), defaultdict(list)
    for place, content in enumerate(contents):
        by_size[_size(content)].append(place)
    for size, places in by_size.items():
        free = sql("SELECT slot FROM sts_free_slots WHERE size = ? ORDER BY slot LIMIT ?", size, len(places))
        for place, (slot,) in zip(places, free, strict=False):
            slots[place] = slot
            sql("UPDATE sts_slots SET content = ? WHERE slot = ?", contents[place].ljust(size), slot)
        if free:
            sql("DELETE FROM sts_free_slots WHERE size = ? AND slot <= ?", size, *free[-1])
    new = [place for place, slot in enumerate(slots) if slot < 0]
    for slot, place in enumerate(new, sql("SELECT COALESCE(MAX(slot) + 1, 0) FROM sts_slots")[0][0]):
        slots[place] = slot
    sql.many("INSERT INTO sts_slots VALUES (?, ?)", ((slots[x], contents[x].ljust(_size(contents[x]))) for x in new))
    return slots


def erase(sql: Sql, slots: Sequence[int]) -> None:
    """Fills the slots with zeros, and frees them."""
    sized = sql.among("SELECT LENGTH(content), slot FROM sts_slots WHERE slot IN ({})", slots)
    sql.many("UPDATE sts_slots SET content = ? WHERE slot = ?", ((bytes(size), slot) for size, slot in sized))
    sql.many("INSERT INTO sts_free_slots VALUES (?, ?)", sized)


def _size(content: bytes) -> int:
    """The least of 64, 96, 128, 192 and so on that holds it."""
    power = max(64, 1 << (len(content) - 1).bit_length())
    return power * 3 // 4 if 64 < len(content) <= power * 3 // 4 else power
