"""A training pair, with a label for each head that it trains."""

from dataclasses import dataclass

from jaxgraph_sts.tasks import NLI_CLASSES

CONTRADICTION, ENTAILMENT, NEUTRAL = range(len(NLI_CLASSES))
# The similarity of a pair that says the same, and of one that looks the same and does not: 3 on STS's scale of 5.
SAME, LOOK_ALIKE = 0.96, 0.56


@dataclass(frozen=True, slots=True)
class Example:
    a: str
    b: str
    source: str
    """The set that the texts come from, whose terms they keep."""
    kind: str = "labelled"
    """How the pair was made."""
    similarity: float | None = None
    """From 0 to 1."""
    duplicate: int | None = None
    entailment: int | None = None
    conflict: int | None = None
