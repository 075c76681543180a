"""Where an index lives: a folder with an SQLite file, or a PostgreSQL database."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.locks import contents, folder_lock
from jaxgraph_sts.io.storage import PARTIAL, atomic_write, read_description, write_json
from jaxgraph_sts.search import migration
from jaxgraph_sts.search.database import Database, Mode
from jaxgraph_sts.search.migration import DESCRIPTION
from jaxgraph_sts.search.store import FORMAT_VERSION, Store

Location = Path | str
"""A folder, or a `postgresql://` URL."""
FILE = "index.sqlite"
_KEYWORDS = re.compile(r"(?:^|\s)(?:host|dbname|password) ?=")
_SCHEME = re.compile(r"([A-Za-z][\w+]+):/")


def location_of(given: Any) -> Location:
    """A user's folder or URL in one spelling."""
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InputError(f"an index's location must be a folder or a postgresql:// URL, not {given!r}")
    if _KEYWORDS.search(os.fspath(given)):
        raise InputError("give PostgreSQL's settings as a postgresql:// URL")
    if not (scheme := _SCHEME.match(name := os.fspath(given))):
        return Path(name).resolve()
    if not name.startswith(("postgresql://", "postgres://")):
        raise InputError(f"an index cannot be kept at {scheme[0]}: give a folder, or a postgresql:// URL as a string")
    return f"postgresql://{name.partition('://')[2]}"


def store_at(location: Location, mode: Mode = "shared") -> Store:
    return Store(Database(location / FILE if isinstance(location, Path) else location, mode))


def is_earlier_format(location: Location) -> bool:
    """Whether it is a folder of format version 1 or 2."""
    if isinstance(location, str) or not (location / DESCRIPTION).exists():
        return False
    return "generation" in read_description(location / DESCRIPTION, FORMAT_VERSION) and not (location / FILE).exists()


def holds_index(location: Location) -> bool:
    """Whether an index of any format is there. A folder with other files is refused."""
    if isinstance(location, str):
        with closing((store := store_at(location)).database):
            return store.exists()
    if is_earlier_format(location) or (location / FILE).exists():
        return True
    if (location / DESCRIPTION).exists():
        raise InputError(f"{location / FILE} is missing")
    if location.is_file() or not all(map(migration.is_generation, contents(location))):
        raise InputError(f"{location} holds other files: give a new or empty folder")
    return False


@contextmanager
def claimed(location: Location) -> Iterator[None]:
    """Holds a folder while its file is made, migrated or replaced. PostgreSQL's own transactions need no more."""
    if isinstance(location, str):
        yield
        return
    if location.is_file() or not (location / ".lock").exists():
        holds_index(location)  # A user's own folder must not even get a lock file.
    with folder_lock(location):
        holds_index(location)
        yield
        # The description only has earlier releases say that they are too old.
        description = {"format_version": FORMAT_VERSION}
        if not (location / DESCRIPTION).exists() or read_description(location / DESCRIPTION, FORMAT_VERSION):
            earlier = (location / DESCRIPTION).exists() and migration.generation_of(location)
            write_json(location / DESCRIPTION, description)
            if earlier:
                shutil.rmtree(earlier, ignore_errors=True)
        for path in location.iterdir():
            if migration.is_generation(path):
                shutil.rmtree(path, ignore_errors=True)
            elif path.name.startswith(PARTIAL) and FILE in path.name:
                path.unlink()


@contextmanager
def store_to_fill(location: Location) -> Iterator[Store]:
    """The store at a `claimed` location. A new file gets its name only once it is whole."""
    if isinstance(location, str) or (location / FILE).exists():
        with closing((store := store_at(location, "alone")).database):
            yield store
        return
    with atomic_write(location / FILE) as draft:
        if is_earlier_format(location):
            migration.pass_on_permissions(location, draft)
        with closing(database := Database(draft, "alone")):
            yield Store(database)
