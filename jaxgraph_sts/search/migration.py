"""Reads the index folders of format versions 1 and 2, and changes no file.

`index.json` names a subfolder, the generation, with the rows, their vectors and a copy of the model. In version 2,
`changes.sqlite` there holds what a server has written since.
"""

import json
import re
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.bundle import load_bundle, successor_name
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.inference.migrations import LAST_WITHOUT_EQUIVALENCE
from jaxgraph_sts.io.storage import read_description, verify_checksums
from jaxgraph_sts.io.weights import load_weights
from jaxgraph_sts.search.items import Id
from jaxgraph_sts.search.rows import NewRow, Vectors
from jaxgraph_sts.text.shared import may_have_segments

DESCRIPTION = "index.json"
_LAST_VERSION, _CHANGES_VERSION = 2, 1
_GENERATION, _ROWS = re.compile("generation-[0-9a-f]{12}"), "rows.jsonl"


class EarlierIndex(NamedTuple):
    """All that such a folder holds."""

    matcher: Matcher
    rows: list[NewRow]
    vectors: Vectors
    next_id: int
    revision: str


def read_earlier(folder: Path) -> EarlierIndex:
    """The index with its server's changes. An untouched bundled model gives way to today's."""
    described, generation = read_description(folder / DESCRIPTION, _LAST_VERSION), _existing_generation(folder)
    try:
        verify_checksums(generation, described["crc32"])
        next_id = int(described["next_id"])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None
    matcher, (revision, changes) = _matcher(generation / "matcher"), _changes(generation)
    stored = load_weights(generation / "vectors.safetensors")["vectors"]
    with (generation / _ROWS).open(encoding="utf-8") as file:
        saved = [(place, *row[1:]) for place, row in enumerate(map(json.loads, file)) if row[1] not in changes]
    every = saved + [(-1, id, *item) for id, item in changes.items() if item]
    # A text of several parts had the vector of those that few other rows shared.
    strips = matcher.bundle.word_table is not None
    places = np.array([-1 if strips and may_have_segments(text) else place for place, _, text, _ in every], int)
    vectors = np.zeros((len(every), matcher.engine.width), np.float16)
    vectors[places >= 0] = stored[places[places >= 0]]
    vectors[places < 0] = matcher.engine.unit_vectors([every[row][2] for row in np.flatnonzero(places < 0)])
    rows = [NewRow("", id, text, json.dumps(payload)) for _, id, text, payload in every]
    return EarlierIndex(matcher, rows, vectors, next_id, revision)


def revision_to_replace(folder: Path) -> str:
    """The revision that `read_earlier` would give. It refuses a folder that an earlier release is serving."""
    if (lock := (generation := _existing_generation(folder)) / "changes.lock").exists():
        try:
            FileLock(lock).acquire(timeout=0).lock.release()
        except Timeout:
            raise InputError(f"a server of an earlier release is using {folder}: stop it first") from None
    return _changes(generation)[0]


def generation_of(folder: Path) -> Path | None:
    """The subfolder that the description names, if it names one."""
    name = str(read_description(folder / DESCRIPTION, _LAST_VERSION + 1).get("generation"))
    return folder / name if _GENERATION.fullmatch(name) else None


def is_generation(path: Path) -> bool:
    """Whether it is a subfolder of ours, whole or not. Each got an empty file as its mark."""
    named = _GENERATION.fullmatch(path.name) and path.is_dir()
    return bool(named and ((path / ".jaxgraph-sts").exists() or not any(path.iterdir())))


def pass_on_permissions(folder: Path, path: Path) -> None:
    """Makes an empty file that only those can read who could read the rows."""
    generation, mode = _existing_generation(folder), 0o666
    if (generation / _ROWS).exists():
        entered = generation.stat().st_mode & 0o111
        mode = stat.S_IMODE((generation / _ROWS).stat().st_mode) & (entered * 0o6) | 0o600
    path.touch(mode)


def _existing_generation(folder: Path) -> Path:
    if not (generation := generation_of(folder)):
        raise InputError(f"{folder / DESCRIPTION} is damaged: it names no generation")
    return generation


def _matcher(folder: Path) -> Matcher:
    bundle, version = load_bundle(folder), json.loads((folder / "matcher.json").read_bytes())["format_version"]
    name = successor_name(bundle) if version <= LAST_WITHOUT_EQUIVALENCE else None
    return Matcher.from_pretrained(name, precision=bundle.precision) if name else Matcher(bundle)


def _changes(generation: Path) -> tuple[str, dict[Id, list | None]]:
    """The revision, and each changed id's text and payload, or None for one that was deleted."""
    count, found = 0, []
    if (path := generation / "changes.sqlite").exists():
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", 60, uri=True)) as database:
                database.execute("BEGIN")
                if (version := database.execute("PRAGMA user_version").fetchone()[0]) > _CHANGES_VERSION:
                    raise InputError(f"{path} has format version {version}: upgrade jaxgraph-sts")
                if version:  # Else a server was stopped before it had made the tables.
                    (count,) = database.execute("SELECT revision FROM state").fetchone()
                    found = database.execute("SELECT id, item FROM changes ORDER BY rowid").fetchall()
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot be read: {error}") from None
    return f"{generation.name}/{count}", {json.loads(id): item and json.loads(item) for id, item in found}
