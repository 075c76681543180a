"""From labelled pairs to the cached parse and word vectors of their sentences."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, astuple, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.features.encoder import Encoder, WordVectors
from jaxgraph_sts.features.records import SPAN_FIELDS, Records, put_parse
from jaxgraph_sts.features.texts import featurize_texts
from jaxgraph_sts.io.storage import atomic_write, cache_folder
from jaxgraph_sts.syntax.arrays import to_arrays
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import Parser, parser_fingerprint
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.syntax.treebanks import from_penn, spacing_key
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import check_length, split_sentences, tokenize

logger = logging.getLogger(__name__)

CACHE_VERSION = 1
"""The cache's version. It goes up when the same text and models would give other records, as with a new tokenizer."""
_SHARD = 4096
_DAMAGE = (FileNotFoundError, ValueError, EOFError)
_INDEX = np.dtype([("key", "V16"), ("start", "<i8"), ("end", "<i8")])


class SentenceCache:
    """Sentences' records on disk, memory-mapped, by 16-byte key. Several processes may add to one folder at once.

    A shard is two files: one record for each word of its sentences, and an index that is written last, so that a shard
    which was cut short is never seen.
    """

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


@dataclass(eq=False)
class Featurizer:
    """Parses and encodes the sentences of labelled pairs, through a cache on disk.

    With `given_trees`, a sentence that has Penn brackets keeps their words, tags and phrases. One whose text is in
    `dependencies` keeps the words, tags and dependencies there.
    """

    parser_folder: Path
    encoder: WordVectors | None
    _: KW_ONLY
    given_trees: bool = False
    spacy: SpacyParser | None = None
    dependencies: Mapping[str, Parse] | None = None

    def __post_init__(self) -> None:
        encoder = self.encoder and (self.encoder.fingerprint, self.encoder.precision)
        fingerprints = f"{parser_fingerprint(self.parser_folder)} {encoder}"
        fingerprints += f" spaCy {self.spacy.version}" if self.spacy else ""
        models = hashlib.sha256(fingerprints.encode()).hexdigest()
        self.cache = SentenceCache(cache_folder() / "features" / f"v{CACHE_VERSION}-{models[:24]}")

    @cached_property
    def parser(self) -> Parser:
        return Parser.load(self.parser_folder, always_jit=True)

    def __call__(self, pairs: Sequence[Pair]) -> list[tuple[Records, Records]]:
        """The records of each pair's two sentences. They stay on disk until they are read."""
        keys = [(self._key(pair.a), self._key(pair.b)) for pair in pairs]
        # Every new sentence is checked before the slow part starts.
        missing: dict[bytes, Parse] = {}
        for pair, both in zip(pairs, keys, strict=True):
            for sentence, key in zip((pair.a, pair.b), both, strict=True):
                if key not in self.cache and key not in missing:
                    with error_location(pair.source):
                        missing[key] = self._given(sentence)
        distinct = {key for both in keys for key in both}
        logger.info("%d distinct sentences, %d of them cached", len(distinct), len(distinct) - len(missing))
        # Like lengths side by side fill the batches best.
        order = sorted(missing, key=lambda key: len(missing[key].words))
        with tqdm(total=len(order), desc="parsing and encoding", unit=" sentences", disable=not order) as progress:
            for start in range(0, len(order), _SHARD):
                shard = order[start : start + _SHARD]
                self.cache.add(shard, self._records([missing.pop(key) for key in shard]))
                progress.update(len(shard))
        records = {key: self.cache[key] for key in distinct}
        return [(records[a], records[b]) for a, b in keys]

    def piece_records(self, pairs: Sequence[Pair]) -> list[tuple[Records, Records]]:
        """The word pieces of each pair's two sentences, from which a trained encoder makes their vectors anew."""
        assert isinstance(self.encoder, Encoder)
        distinct = list(dict.fromkeys(sentence for pair in pairs for sentence in (pair.a, pair.b)))
        texts = [[*map(spelt_out, split_sentences(self._given(sentence).words))] for sentence in distinct]
        pieces = dict(zip(distinct, self.encoder.piece_records(texts), strict=True))
        return [(pieces[pair.a], pieces[pair.b]) for pair in pairs]

    def _tree(self, sentence: Sentence) -> str | None:
        return sentence.tree if self.given_trees else None

    def dependency_parse(self, sentence: Sentence) -> Parse | None:
        return self.dependencies.get(spacing_key(sentence.text)) if self.dependencies else None

    def _key(self, sentence: Sentence) -> bytes:
        parse = self.dependency_parse(sentence)
        given = astuple(parse) if parse else self._tree(sentence)
        return hashlib.sha256(json.dumps([sentence.text, given]).encode()).digest()[:16]

    def _given(self, sentence: Sentence) -> Parse:
        tree = self._tree(sentence)
        given = self.dependency_parse(sentence) or (from_penn(tree) if tree else Parse(words=tokenize(sentence.text)))
        if not given.words:
            raise InputError("a sentence has no words")
        check_length(given.words)
        return given

    def _records(self, sentences: list[Parse]) -> list[Records]:
        texts = featurize_texts([sentence.words for sentence in sentences], self.parser, self.encoder, self.spacy)
        for records, given in zip(texts, sentences, strict=True):
            if given.phrases:
                put_parse(records, to_arrays(given), ("penn_tags", *SPAN_FIELDS))
            elif given.heads:
                put_parse(records, to_arrays(given), ("tags", "heads", "relations"))
        return texts
