"""A sentence as linked words, which edits can move and relabel one after another."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.spelling import spelt_out
from tools.matcher.wordnet import Lexicon

_OBJECTIVE = {"I": "me", "he": "him", "she": "her", "we": "us", "they": "them"}
_NOMINATIVE = {objective: nominative for nominative, objective in _OBJECTIVE.items()}


class NotApplicable(Exception):
    """The sentence lacks what an edit needs."""


@dataclass(eq=False)
class Word:
    text: str
    tag: str
    relation: str
    head: "Word | None" = None

    @property
    def is_nominal(self) -> bool:
        return self.tag.startswith("NN") or self.tag == "PRP"

    @property
    def is_plural(self) -> bool:
        return self.tag in ("NNS", "NNPS") or self.text in ("we", "us", "they", "them", "you")

    def put_in_case(self) -> None:
        if self.tag == "PRP":
            self.text = (_NOMINATIVE if self.relation.startswith("nsubj") else _OBJECTIVE).get(self.text, self.text)


class Tree:
    """Its words are in lower case, names aside. The final mark is kept apart."""

    def __init__(self, parse: Parse, lexicon: Lexicon, rng: random.Random) -> None:
        self.lexicon, self.rng = lexicon, rng
        self.words = [
            Word(text if tag.startswith("NNP") else "I" if text in "iI" else text.lower(), tag, relation)
            for text, tag, relation in zip(spelt_out(parse.words), parse.penn_tags, parse.relations, strict=True)
        ]
        for word, head in zip(self.words, parse.heads, strict=True):
            word.head = self.words[head - 1] if head else None
        self.root = self.words[parse.heads.index(0)]
        self.mark = self.words.pop().text if self.words[-1].tag == "." and self.words[-1].head else ""

    def pick(self, candidates: Iterable) -> Word:
        if not (candidates := list(candidates)):
            raise NotApplicable
        return self.rng.choice(candidates)

    def children(self, head: Word, *relations: str) -> list[Word]:
        return [word for word in self.words if word.head is head and word.relation in relations]

    def child(self, head: Word, *relations: str) -> Word:
        return self.pick(self.children(head, *relations)[:1])

    def marker(self, head: Word) -> str:
        return " ".join(word.text for word in self.children(head, "case", "mark"))

    def under(self, head: Word) -> list[Word]:
        """The word with all that depends on it, which has to be one stretch."""
        places = [place for place, word in enumerate(self.words) if _descends(word, head)]
        require(places and places[-1] - places[0] == len(places) - 1)
        return self.words[places[0] : places[-1] + 1]

    def unmarked(self, head: Word) -> list[Word]:
        """`under`, less the preposition, conjunction or comma in front and a possessive ending."""
        words = self.under(head)
        while words[0].head is head and words[0].relation in ("case", "cc", "mark", "punct"):
            words = words[1:]
        return words[:-1] if words[-1].tag in ("POS", ",") and len(words) > 1 else words

    def precedes(self, first: Word, second: Word) -> bool:
        return self.words.index(first) < self.words.index(second)

    def insert(self, words: list[Word], *, before: Word | None = None, after: Word | None = None) -> None:
        """Moves those of `words` that are in the sentence already. With no place given, they go last."""
        require(before not in words and after not in words)
        self.remove(words)
        place = self.words.index(before) if before else self.words.index(after) + 1 if after else len(self.words)
        self.words[place:place] = words

    def remove(self, words: list[Word]) -> None:
        self.words = [word for word in self.words if word not in words]

    def exchange(self, first: list[Word], second: list[Word]) -> None:
        require(not set(first) & set(second) and text_of(first).lower() != text_of(second).lower())
        for start, old, new in sorted(
            [(self.words.index(first[0]), first, second), (self.words.index(second[0]), second, first)],
            key=lambda move: -move[0],
        ):
            self.words[start : start + len(old)] = new

    def typed(self) -> str:
        """With one of the ways in which people use capitals and final marks."""
        text, style = text_of(self.words), self.rng.random()
        text = text.lower() if style < 0.2 else text[:1].upper() + text[1:]
        return text if self.rng.random() < 0.25 else f"{text} {self.mark or '.'}"


Edit = Callable[[Tree], None]


def require(condition: object) -> None:
    if not condition:
        raise NotApplicable


def text_of(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)


def _descends(word: Word | None, head: Word) -> bool:
    while word is not None and word is not head:
        word = word.head
    return word is head
