"""The tasks that a model can have, and the values that each predicts."""

from dataclasses import dataclass
from typing import Literal

NLI_CLASSES = ("contradiction", "entailment", "neutral")


@dataclass(frozen=True)
class Task:
    """A kind of label, with its scale or its classes."""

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
