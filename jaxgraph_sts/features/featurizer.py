"""From labelled pairs to the cached parse and word vectors of their sentences."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.features.cache import SentenceCache
from jaxgraph_sts.features.encoder import Encoder, WordVectors
from jaxgraph_sts.features.records import SPAN_FIELDS, Records, put_parse
from jaxgraph_sts.features.texts import featurize_texts
from jaxgraph_sts.io.storage import cache_folder
from jaxgraph_sts.syntax.arrays import to_arrays
from jaxgraph_sts.syntax.conllu import spacing_key
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import Parser, parser_fingerprint
from jaxgraph_sts.syntax.penn import from_penn
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.text.sentences import split_sentences
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import check_length, tokenize

logger = logging.getLogger(__name__)

CACHE_VERSION = 1
"""The cache's version. It goes up when the same text and models would give other records, as with a new tokenizer."""
_SHARD = 4096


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
