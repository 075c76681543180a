"""Why a pair has its score."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxgraph_sts.matching.differences import Edit, Link
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.evidence import Evidence

MAX_EXPLAINED_WORDS = 512
# Scores themselves move this much with the batch's shape.
_NOISE = 1e-5


@dataclass(frozen=True)
class Difference:
    """One way in which the texts differ, or two that matter only together.

    Attributes:
        description: Such as "tenant: object in A, subject in B".
        effect: How much the score rises when this difference alone is undone.
        in_a: The places of its words in `Explanation.a.words`.
        in_b: The same for text B.
        undone: Text B without this difference, as the model scored it.
    """

    description: str
    effect: float
    in_a: tuple[int, ...]
    in_b: tuple[int, ...]
    undone: str


@dataclass(frozen=True)
class Explanation:
    """`print` shows it in a terminal.

    Attributes:
        task: The task that was scored.
        score: As `predict` gives it. For "nli", the probability of entailment.
        a: The first text's parse, with one root for each sentence.
        b: The second text's.
        alignment: The linked words, as (place in A, place in B, weight).
        differences: The largest effect first. No two share a word.
        evidence: For "nli" with a bundled model, each sentence of B with the part of A that it was judged against.
    """

    task: str
    score: float
    a: Parse
    b: Parse
    alignment: tuple[Link, ...]
    differences: tuple[Difference, ...]
    evidence: tuple[Evidence, ...] = ()

    @property
    def heading(self) -> str:
        return f"{'entailment' if self.task == 'nli' else self.task} {self.score:.3f}"

    def __str__(self) -> str:
        links = "  ".join(f"{self.a.words[a]}={self.b.words[b]}" for a, b, _ in self.alignment)
        lines = [self.heading, f"aligned: {links or 'nothing'}"]
        for item in self.evidence:
            lines += [f"claim: {item.claim}", f"  evidence: {item.text}", f"  {item.verdict}"]
        lines.append("if undone:" if self.differences else "no difference was found that lowers the score")
        return "\n".join(lines + [f"  {item.effect:+.3f}  {item.description}" for item in self.differences])

    def to_html(self) -> str:
        """One page with both dependency trees and the links between them. It has no script and loads nothing."""
        from jaxgraph_sts.matching.page import page_of

        return page_of(self)


def weighed(tried: Sequence[tuple[Edit, float]]) -> tuple[Difference, ...]:
    """Of the edits that raise the score, the strongest for each word."""
    chosen: list[tuple[Edit, float]] = []
    for edit, effect in sorted(tried, key=lambda item: -item[1]):
        if effect > _NOISE and not any(edit.overlaps(other) for other, _ in chosen):
            chosen.append((edit, effect))
    return tuple(
        Difference(edit.description, effect, edit.in_a, edit.in_b, " ".join(edit.result)) for edit, effect in chosen
    )
