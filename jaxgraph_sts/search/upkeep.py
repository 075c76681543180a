"""The thread that tidies an open store while nobody writes to it."""

import atexit
import os
import threading
from contextlib import suppress

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search.store import Store, Usage

SECONDS_BETWEEN = 5.0
_running = set["Upkeep"]()


class Upkeep:
    """Runs `Store.tidy` every few seconds, and once more at the end."""

    def __init__(self, store: Store) -> None:
        self._store = store
        _running.add(self)
        self._prepare()
        self.resume()

    def stop(self) -> None:
        """Has the thread finish. The garbage collector may call this on any thread, so it waits for nothing."""
        self._stopped.set()

    def close(self) -> None:
        """Returns once the last counts are stored and the connections closed."""
        self.stop()
        if self._thread.ident is None:
            self._run()
        else:
            self._thread.join()

    def resume(self) -> None:
        """Starts the thread in a forked child, once that uses the store."""
        if self._thread.ident is None:
            with suppress(RuntimeError):  # Another thread has just done so.
                self._thread.start()

    def _prepare(self) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="jaxgraph-sts upkeep", daemon=True)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopped.wait(SECONDS_BETWEEN)
            if self._store.usage or not is_last:
                with suppress(OSError, InputError):  # The next call of the user's own meets it too.
                    self._store.tidy()
        self._store.database.close()
        _running.discard(self)


@atexit.register
def _close_all() -> None:
    for upkeep in [*_running]:
        upkeep.close()


def _in_child() -> None:
    for upkeep in _running:
        upkeep._store.usage = Usage()  # The parent stores its own.
        upkeep._prepare()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
