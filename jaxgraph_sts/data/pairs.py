"""Labelled sentence pairs, and what their labels mean."""

from dataclasses import dataclass
from typing import Literal

NLI_CLASSES = ("contradiction", "entailment", "neutral")


@dataclass(frozen=True)
class Task:
    name: Literal["similarity", "duplicate", "nli", "conflict"]
    values: tuple[int, ...]
    """The whole scores of a similarity scale, or the class numbers."""

    @property
    def graded(self) -> bool:
        return self.name == "similarity"

    @property
    def classes(self) -> tuple[str, ...]:
        binary = {"duplicate": ("different", "duplicate"), "conflict": ("compatible", "conflict")}
        return {"similarity": (), "nli": NLI_CLASSES, **binary}[self.name]


ONE_TO_FIVE = Task("similarity", (1, 2, 3, 4, 5))
ZERO_TO_FIVE = Task("similarity", (0, 1, 2, 3, 4, 5))
DUPLICATE = Task("duplicate", (0, 1))
NLI = Task("nli", (0, 1, 2))
CONFLICT = Task("conflict", (0, 1))


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    tree: str | None = None
    """The publisher's Penn brackets, where there are any."""


@dataclass(frozen=True, slots=True)
class Pair:
    a: Sentence
    b: Sentence
    label: float
    """A score on the task's scale, or a class number."""
    source: str
    """The file and line, for messages."""
    entailment: int | None = None
    """An index into `NLI_CLASSES`, where the set gives one."""
