"""Where an index lives: a folder with an SQLite file, or a PostgreSQL database.

Its model is recorded there too: a bundled one by name, and any other with its files.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.bundle import BUNDLED_MATCHERS, successor_name
from jaxgraph_sts.inference.matcher import Matcher, matcher_from, portable_of
from jaxgraph_sts.inference.pickling import BundledName, SavedFiles
from jaxgraph_sts.io.locks import contents, folder_lock
from jaxgraph_sts.io.storage import PARTIAL, atomic_write, read_description, write_json
from jaxgraph_sts.search import migration
from jaxgraph_sts.search.database import Database, Mode
from jaxgraph_sts.search.migration import DESCRIPTION
from jaxgraph_sts.search.store import FORMAT_VERSION, State, Store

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
        if not (location / DESCRIPTION).exists() or read_description(location / DESCRIPTION, FORMAT_VERSION):
            earlier = (location / DESCRIPTION).exists() and migration.generation_of(location)
            write_json(location / DESCRIPTION, {"format_version": FORMAT_VERSION})
            if earlier:
                shutil.rmtree(earlier, ignore_errors=True)
        for path in location.iterdir():
            if migration.is_generation(path):
                shutil.rmtree(path, ignore_errors=True)
            elif path.name.startswith(PARTIAL) and FILE in path.name:
                path.unlink()


def write(source: Store, matcher: Matcher, place: Location, expected: str | None, *, only_if_new: bool = False) -> str:
    """Copies a store to a `claimed` location, whose revision must be any that is `expected`. It returns the new one."""

    def may_replace(state: State) -> bool:
        """Refuses to save over changes that the source lacks. A database may be in use, which only a folder shows."""
        if only_if_new:
            return False
        if expected is None and isinstance(place, str) and state.items:
            raise InputError("that database already holds an index: change it with Index.open")
        if expected not in (None, state.revision):
            raise InputError(
                f"{place if isinstance(place, Path) else 'the database'} has been saved to since this index was read "
                "from it, and those changes would be lost: load it again and repeat yours, or save to another folder"
            )
        return True

    model, files = _described(matcher)
    if is_earlier_format(place):
        may_replace(State(revision=migration.revision_to_replace(Path(place))))
    with _store_to_fill(place) as target, source.dump() as (state, tables):
        copy = replace(state, model=model, revision=os.urandom(8).hex())
        target.fill(copy, tables | {"sts_model": files}, may_replace)
    return copy.revision


def matcher_of(store: Store, given: Matcher | None) -> Matcher:
    """The store's model, which a `given` one must be."""
    model = store.state().model
    if "files" in model:
        return same_model(matcher_from(store.model_files()), given, store.database.name)
    if model["name"] not in BUNDLED_MATCHERS:
        raise InputError(f"{store.database.name} needs the model {model['name']!r}: upgrade jaxgraph-sts")
    if given and given.bundled_name == model["name"]:
        return given
    return same_model(Matcher.from_pretrained(model["name"], precision=model["precision"]), given, store.database.name)


def same_model(own: Matcher, given: Matcher | None, where: object) -> Matcher:
    """An index's own model, once a `given` one is known to be it, or the bundled one that it has replaced."""
    if given and given.bundle.fingerprint != own.bundle.fingerprint:
        name = successor_name(given.bundle)
        if not name or name != own.bundled_name:
            raise InputError(
                f"the index in {where} has another model: name none, or first move it to yours, with "
                "jaxgraph-sts index --out LOCATION --model NAME"
            )
    return own


def _described(matcher: Matcher) -> tuple[dict[str, Any], SavedFiles]:
    """The model's entry in the state, and its files."""
    if isinstance(portable := portable_of(matcher), BundledName):
        return portable._asdict() | {"encoder": matcher.bundle.encoder_fingerprint}, ()
    digest = hashlib.sha256()
    for _, content in portable:
        digest.update(content)
    return {"files": digest.hexdigest()}, portable


@contextmanager
def _store_to_fill(location: Location) -> Iterator[Store]:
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
