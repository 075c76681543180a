"""Why a pair has its score."""

from dataclasses import dataclass

from jaxgraph_sts.explain.attention import AttentionEdge, attention_lines
from jaxgraph_sts.explain.differences import Difference, Link, UncoveredWord
from jaxgraph_sts.explain.page import page_of
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.evidence import Evidence

MAX_EXPLAINED_WORDS = 512


@dataclass(frozen=True)
class Explanation:
    """Why a pair has its score: its parses, its aligned words, and the differences that lower the score.

    `print` shows it in a terminal.

    Attributes:
        task: The task that was scored.
        score: The pair's score, as `predict` gives it. For "nli", the probability of entailment.
        a: The first text's parse, with one root for each sentence.
        b: The second text's parse.
        alignment: The linked words, as (index in A, index in B, weight).
        differences: The differences that count against the pair, the largest effect first. No two share a word.
        evidence: For "nli" with a bundled model, each sentence of B with the part of A that it was judged against.
        uncovered: For "equivalent", the words that the other text does not account for, the costliest first.
        aligned_by: "attention" where the alignment is the network's own. A network that compares no words, such as
            HGAT-CP or a GCN, has none, and then it is the "cosine" of the word vectors that it reads.
        attention: For HGAT-CP, the weight of each edge in each step.
        verdict: What the score means at the matcher's threshold, such as "not duplicates".
    """

    task: str
    score: float
    a: Parse
    b: Parse
    alignment: tuple[Link, ...]
    differences: tuple[Difference, ...]
    evidence: tuple[Evidence, ...] = ()
    uncovered: tuple[UncoveredWord, ...] = ()
    aligned_by: str = "attention"
    attention: tuple[AttentionEdge, ...] = ()
    verdict: str = ""

    @property
    def heading(self) -> str:
        """The task and the score, such as "duplicate 0.931". For "nli" it says "entailment"."""
        return f"{'entailment' if self.task == 'nli' else self.task} {self.score:.3f}"

    def __str__(self) -> str:
        links = "  ".join(f"{self.a.words[a]}={self.b.words[b]}" for a, b, _ in self.alignment)
        how = "" if self.aligned_by == "attention" else " by their word vectors, not by the network"
        lines = [f"{self.heading}  ({self.verdict})", f"aligned{how}: {links or 'nothing'}"]
        lines += attention_lines(self.attention, self.a.words, self.b.words)
        for item in self.evidence:
            lines += [f"claim: {item.claim}", f"  evidence: {item.text}", f"  {item.verdict}"]
        lines += _uncovered_lines(self.uncovered)
        lines.append("if undone:" if self.differences else "no difference was found that moves the score")
        return "\n".join(lines + [f"  {item.effect:+.3f}  {item.description}" for item in self.differences])

    def to_html(self) -> str:
        """The explanation as one page, with both dependency trees and the links between them, and any `attention`.

        Returns:
            A whole HTML document, which has no script and loads nothing.
        """
        return page_of(
            self.verdict,
            self.heading,
            self.a,
            self.b,
            self.alignment,
            self.differences,
            self.evidence,
            _uncovered_lines(self.uncovered),
            self.aligned_by,
            self.attention,
        )


def _uncovered_lines(words: tuple[UncoveredWord, ...]) -> list[str]:
    listed = {side: ", ".join(f"{x.word} ({x.cost:.1f})" for x in words if x.side == side) for side in "ab"}
    return [f"not covered in {side.upper()}: {text}" for side, text in listed.items() if text]
