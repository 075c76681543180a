"""What the generator knows about words: WordNet's relations, and the forms that real sentences have."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from jaxgraph_sts.syntax.parse import Parse

_PARTS_OF_SPEECH = {"NN": "n", "VB": "v", "JJ": "a", "RB": "r"}
_BASE_TAGS = ("NN", "VB", "VBP", "JJ", "RB")


def database() -> Any:
    from nltk.corpus import wordnet

    return wordnet


def _plain(lemmas: Iterable[Any], but: str) -> list[str]:
    return sorted({lemma.name() for lemma in lemmas if lemma.name().isalpha() and lemma.name().islower()} - {but})


@cache
def lemma_of(word: str, tag: str) -> str | None:
    part = _PARTS_OF_SPEECH.get(tag[:2])
    if part is None or tag.startswith("NNP"):
        return None
    # The public `morphy` stops at the first reading, and takes "saw" and "bigger" for base forms.
    readings = database()._morphy(word, part)
    return min(readings, key=lambda lemma: (lemma == word) != (tag in _BASE_TAGS), default=None)


@cache
def synonyms(lemma: str, part: str) -> list[str]:
    """Words that share this one's commonest sense, and often mean it."""
    senses = database().synsets(lemma, part)[:1]
    others = (other for sense in senses for other in sense.lemmas() if other.count())
    return _plain((other for other in others if senses[0] in database().synsets(other.name(), part)[:2]), lemma)


@cache
def antonyms(lemma: str, part: str) -> list[str]:
    """The opposites of its common senses or, failing those, of the adjective that it is a shade of."""
    senses = database().lemmas(lemma, part)
    found = [opposite for sense in senses[:3] for opposite in sense.antonyms()]
    if not found and senses and senses[0].synset().pos() == "s":
        found = [opposite for head in senses[0].synset().similar_tos() for opposite in head.lemmas()[0].antonyms()]
    return _plain(found, lemma)


class Lexicon:
    def __init__(self, parses: Iterable[Parse]) -> None:
        self.counts = Counter(
            (word if tag.startswith("NNP") else word.lower(), tag)
            for parse in parses
            for word, tag in zip(parse.words, parse.penn_tags, strict=True)
        )
        self.by_tag: dict[str, list[str]] = defaultdict(list)
        self._forms: dict[tuple[str | None, str], str] = {}
        for (word, tag), _ in self.counts.most_common():
            self.by_tag[tag].append(word)
            self._forms.setdefault((lemma_of(word, tag), tag), word)

    def inflected(self, word: str, tag: str, new_tag: str) -> str | None:
        lemma = lemma_of(word.lower(), tag)
        return lemma and self._form(lemma, new_tag)

    def related(self, word: str, tag: str, *, opposite: bool) -> list[str]:
        """Synonyms or antonyms, in the word's own form."""
        lemma = lemma_of(word.lower(), tag)
        others = (antonyms if opposite else synonyms)(lemma, _PARTS_OF_SPEECH[tag[:2]]) if lemma else []
        return [form for other in others if (form := self._form(other, tag))]

    def _form(self, lemma: str, tag: str) -> str | None:
        return lemma if tag in _BASE_TAGS else self._forms.get((lemma, tag))
