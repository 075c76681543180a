"""The tasks that a model can have, the values that each predicts, and the scores that those give."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

NLI_CLASSES = ("contradiction", "entailment", "neutral")
HIGHEST = 0.999
"""The highest score of two texts that are not identical, however long they are."""
# A cosine enters a task's logits centred and with a gain. Adam alone would move so few weights too slowly.
COSINE_GAIN, COSINE_MIDDLE = 8.0, 0.6


@dataclass(frozen=True)
class Task:
    """A kind of label, with its scale or its classes."""

    name: Literal["similarity", "duplicate", "nli", "conflict", "equivalent"]
    values: tuple[float, ...]
    """The scores of a similarity scale, in equal steps, or the class numbers."""

    @property
    def graded(self) -> bool:
        return self.name == "similarity"

    @property
    def classes(self) -> tuple[str, ...]:
        others = {"similarity": (), "nli": NLI_CLASSES, "conflict": ("compatible", "conflict")}
        return others.get(self.name, ("different", self.name))


ONE_TO_FIVE = Task("similarity", (1, 2, 3, 4, 5))
ZERO_TO_FIVE = Task("similarity", (0, 1, 2, 3, 4, 5))
DUPLICATE = Task("duplicate", (0, 1))
NLI = Task("nli", (0, 1, 2))
CONFLICT = Task("conflict", (0, 1))
EQUIVALENT = Task("equivalent", (0, 1))
MATCH_TASKS = ("equivalent", "duplicate")
"""The tasks whose yes makes two texts a match: one answer serves both, or they have one intent."""


@dataclass(frozen=True)
class Calibration:
    """What turns a model's logits into verdicts. The duplicate probability is sigmoid(slope * logit + shift)."""

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5
    """The score of `task` from which a pair is a match."""
    task: str = "duplicate"
    """Whose score decides by default."""
    search_thresholds: dict[str, float] = field(default_factory=dict)
    """By task, the higher score that the best of many texts must reach."""
    contradiction_veto: float = 0.0
    """The share of its duplicate score that a pair loses when the NLI head is sure of a contradiction."""
    cross_encoder: str = ""
    """The NLI model, if any, that has a say in "equivalent" where the network is unsure."""

    def threshold_of(self, task: str) -> float:
        return self.threshold if task == self.task else Calibration.threshold

    def search_threshold_of(self, task: str) -> float:
        return self.search_thresholds.get(task, self.threshold_of(task))

    def applied(self, task: Task, logits: Float[Any, "pairs values"]) -> Float[Any, "pairs values"]:
        return self.slope * logits + np.array([[0, self.shift]], np.float32) if task == DUPLICATE else logits


def expected_score(probabilities: Float[Any, "pairs values"], task: Task) -> Float[Any, " pairs"]:
    """The mean of the task's values: equation 10 of HGAT-CP."""
    return probabilities @ np.array(task.values, np.float32)


def task_scores(probabilities: Float[Any, "pairs values"], task: Task) -> Float[Any, "pairs ..."]:
    """Similarity from 0 to 1, the probability of a yes, or those of the three NLI classes."""
    if task.name == "nli":
        return probabilities
    lowest, highest = task.values[0], task.values[-1]
    return ((expected_score(probabilities, task) - lowest) / (highest - lowest)).clip(0, 1)
