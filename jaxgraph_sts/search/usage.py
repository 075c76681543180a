"""What lookups leave behind. It waits in memory for the next write, so that a lookup never waits for the disk."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Usage:
    """When each row was last a hit, and the counts of lookups."""

    def __init__(self) -> None:
        self._used, self._counts, self._lock = dict[int, float](), Counter[str](), threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def note(self, keys: Iterable[int], counts: Iterable[str]) -> None:
        with self._lock:
            self._used |= dict.fromkeys(keys, time.time())
            self._counts.update(counts)

    @contextmanager
    def taken(self) -> Iterator[tuple[dict[int, float], Counter[str]]]:
        """All that has been noted, which is put back if the block fails."""
        with self._lock:
            used, counts, self._used, self._counts = self._used, self._counts, {}, Counter()
        try:
            yield used, counts
        except BaseException:
            with self._lock:
                self._used, self._counts = used | self._used, counts + self._counts
            raise
