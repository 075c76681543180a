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

    def counts(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()

    @contextmanager
    def taken(self) -> Iterator[tuple[dict[int, float], Counter[str]]]:
        """All that has been noted so far, which is forgotten if the block succeeds."""
        with self._lock:
            used, counts = self._used.copy(), self._counts.copy()
        yield used, counts
        with self._lock:
            self._used = {key: moment for key, moment in self._used.items() if moment != used.get(key)}
            self._counts -= counts
