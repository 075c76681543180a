"""Parses and word vectors on disk, memory-mapped.

A shard is two files: one record for each word of its sentences, and an index that is written last, so that a shard
which was cut short is never seen.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from jaxgraph_sts.features.records import Records
from jaxgraph_sts.io.storage import atomic_write

_DAMAGE = (FileNotFoundError, ValueError, EOFError)
_INDEX = np.dtype([("key", "V16"), ("start", "<i8"), ("end", "<i8")])


class SentenceCache:
    """Sentences' records on disk, by 16-byte key. Several processes may add to one folder at once."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._places: dict[bytes, tuple[str, int, int]] = {}
        self._shards: dict[str, Records] = {}
        for index in sorted(folder.glob("[!.]*.index.npy")):
            with suppress(*_DAMAGE):
                self._read_index(index.name.partition(".")[0])

    def __contains__(self, key: bytes) -> bool:
        """Whether the key's records can be read. Those of a damaged shard cannot, and so are computed again."""
        with suppress(KeyError, *_DAMAGE):
            return self[key] is not None
        return False

    def __getitem__(self, key: bytes) -> Records:
        name, start, end = self._places[key]
        if name not in self._shards:
            # Mapped on first use, since a map holds a file open. A plain view slices faster than np.memmap.
            self._shards[name] = np.asarray(np.load(self.folder / f"{name}.words.npy", mmap_mode="r"))
        return self._shards[name][start:end]

    def add(self, keys: Sequence[bytes], sentences: Sequence[Records]) -> None:
        name = hashlib.sha256(b"".join(keys)).hexdigest()[:24]
        ends = np.cumsum([len(records) for records in sentences])
        index = np.array(list(zip(keys, [0, *ends[:-1]], ends, strict=True)), _INDEX)
        for part, content in (("words", np.concatenate(sentences)), ("index", index)):
            with atomic_write(self.folder / f"{name}.{part}.npy") as partial:
                np.save(partial, content)
        self._read_index(name)

    def _read_index(self, name: str) -> None:
        for key, start, end in np.load(self.folder / f"{name}.index.npy").tolist():
            self._places[key] = (name, start, end)
