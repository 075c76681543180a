"""Why a pair has its score."""

from dataclasses import dataclass

from jaxgraph_sts.explain.differences import Difference, Link
from jaxgraph_sts.explain.page import page_of
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.evidence import Evidence

MAX_EXPLAINED_WORDS = 512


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
        return page_of(self.heading, self.a, self.b, self.alignment, self.differences, self.evidence)
