"""Acknowledged writes that are lost when the writers, or their database, are killed."""

import itertools
import multiprocessing
import os
import random
import time
from contextlib import suppress
from pathlib import Path

from jaxgraph_sts import Index, Matcher
from tools.cache.postgres import Postgres, has_postgres

_ROUNDS, _WRITERS = 50, 2


def _write(location: Path | str, matcher: Matcher, name: str, log: Path) -> None:
    index, acknowledged = Index.open(location, matcher), os.open(log, os.O_WRONLY | os.O_APPEND)
    for number in itertools.count():
        with suppress(OSError):  # The database is away.
            index.add([f"Where is order {number} of {name}?"], ids=[id := f"{name}-{number}"])
            os.write(acknowledged, f"{id}\n".encode())


def _after_kills(location: Path | str, log: Path, server: Postgres | None = None) -> dict[str, int]:
    """Two writers at a time are killed. Every tenth time, PostgreSQL crashes under them first."""
    rng, matcher, fork = random.Random(0), Matcher.from_pretrained(), multiprocessing.get_context("fork")
    matcher.encode("This loads what is read on first use.")
    log.touch()
    for turn in range(_ROUNDS):
        writers = [fork.Process(target=_write, args=(location, matcher, f"{turn}.{x}", log)) for x in range(_WRITERS)]
        for writer in writers:
            writer.start()
        time.sleep(rng.uniform(0.1, 0.4))
        if server and turn % 10 == 9:
            server.crash_and_restart()
            time.sleep(0.2)
        for writer in writers:
            writer.kill()
            writer.join()
    ids, stored = log.read_text().split(), dict(Index.load(location).texts())
    return {"kills": _ROUNDS * _WRITERS, "acknowledged": len(ids), "lost": sum(id not in stored for id in ids)}


def lost_writes(work: Path) -> dict[str, dict[str, int]]:
    figures = {"SQLite": _after_kills(work / "index", work / "sqlite.log")}
    if has_postgres():
        with Postgres() as server:
            figures["PostgreSQL"] = _after_kills(server.new_database(), work / "postgres.log", server)
    return figures
