"""Labelled sentence pairs."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Sentence:
    """One text of a labelled pair."""

    text: str
    tree: str | None = None
    """The publisher's Penn brackets, where there are any."""


@dataclass(frozen=True, slots=True)
class Pair:
    """Two sentences with their gold label."""

    a: Sentence
    b: Sentence
    label: float
    """A score on the task's scale, or a class number."""
    source: str
    """The file and line, for messages."""
    entailment: int | None = None
    """An index into `NLI_CLASSES`, where the set gives one."""
