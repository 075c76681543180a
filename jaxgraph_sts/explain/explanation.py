"""Why a pair has its score, and how that is shown: as a verdict, in a terminal, and as one HTML page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate
from unicodedata import east_asian_width

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.explain.attention import AttentionEdge, attention_drawing, attention_lines
from jaxgraph_sts.explain.differences import Difference, Link, UncoveredWord
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.evidence import Evidence

MAX_EXPLAINED_WORDS = 512

_NO_AND_YES = {
    "equivalent": ("they need different answers", "one answer serves both"),
    "duplicate": ("not duplicates", "duplicates"),
    "conflict": ("no conflict", "they conflict"),
}
_OF_NLI = ("A contradicts B", "B follows from A", "B does not follow from A")
_SIMILARITY = [(0.0, "not similar"), (0.5, "somewhat similar"), (0.8, "very similar")]

# In pixels. The words are monospaced, so their widths are known without a browser.
_LETTER, _LABEL_LETTER, _GAP, _MARGIN, _LEVEL, _BETWEEN = 9.7, 6.7, 22, 34, 26, 110
_STYLE = """
:root { color-scheme: light dark; --ink: light-dark(#1c2430, #e4e8ee); --soft: light-dark(#5d6878, #9aa5b5);
  --paper: light-dark(#fff, #14181e); --link: light-dark(#2f74c0, #6aa9ee); --differs: light-dark(#c2381c, #ff8a6b) }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); margin: 0; padding: 1.5rem }
h1 { font-size: 1.4rem; margin: 0 } h1::first-letter { text-transform: uppercase }
figure { margin: 1rem 0; overflow-x: auto } p, th { color: var(--soft); font-size: .9rem; font-weight: normal }
th, td { text-align: left; padding: .2rem 1.5rem .2rem 0; vertical-align: top }
th:first-child { white-space: nowrap } td { overflow-wrap: break-word } table { width: 100%; table-layout: fixed }
th:first-child { width: 6rem }
td:first-child { font-variant-numeric: tabular-nums; white-space: nowrap }
text { font: 16px monospace; text-anchor: middle; dominant-baseline: central; fill: var(--ink) }
path { fill: none; stroke: var(--soft) } .tip { fill: var(--soft) } .side { fill: var(--soft) }
.relation { font-size: 11px; fill: var(--soft); stroke: var(--paper); stroke-width: 6px; paint-order: stroke }
.link { stroke: var(--link); stroke-width: 2px } .link.differs { stroke: var(--differs) }
text.differs { fill: var(--differs); font-weight: bold }
.weight { stroke: var(--link); opacity: .55 } .across { stroke-dasharray: 4 } .bar { fill: var(--link) }
.node { stroke: var(--paper); stroke-width: 10px; stroke-linejoin: round; paint-order: stroke }
"""
_ATTENTION = """The network's attention, as the mean of its heads. The wider a line, the more a phrase or the sentence
attends to what is under it. A bar shows how much the sentence attends to a word. Dashes link the two texts."""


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
        return _page(self)


def _uncovered_lines(words: tuple[UncoveredWord, ...]) -> list[str]:
    listed = {side: ", ".join(f"{x.word} ({x.cost:.1f})" for x in words if x.side == side) for side in "ab"}
    return [f"not covered in {side.upper()}: {text}" for side, text in listed.items() if text]


def verdicts(task: str, threshold: float) -> list[tuple[float, str]]:
    """A task's verdicts in rising order, each after the score from which it holds."""
    return _SIMILARITY if task == "similarity" else [*zip((0.0, threshold), _NO_AND_YES[task], strict=True)]


def verdict_of(task: str, score: Float[np.ndarray, "..."], threshold: float) -> str:
    """The verdict on one pair's score, or on its three probabilities."""
    if task == "nli":
        return _OF_NLI[int(score.argmax())]
    return [words for least, words in verdicts(task, threshold) if score >= least][-1]


def _page(found: Explanation) -> str:
    a, b, differences, attention = found.a, found.b, found.differences, found.attention
    rows = "".join(
        f"<tr><td>{item.effect:+.3f}<td>{escape(item.description)}<td>{escape(item.rewritten)}" for item in differences
    )
    table = f"<table><tr><th>If undone<th>Difference<th>Text B, with it undone{rows}</table>"
    claims = "".join(f"<tr><td>{x.verdict}<td>{escape(x.claim)}<td>{escape(x.text)}" for x in found.evidence)
    judged = f"<table><tr><th>Verdict<th>Claim in B<th>Evidence in A{claims}</table>" if claims else ""
    joined = "that the model aligns" if found.aligned_by == "attention" else "whose vectors are nearest"
    trees = f"<p>{_ATTENTION}</p><figure>{attention_drawing(attention, a.words, b.words)}</figure>" if attention else ""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{escape(found.verdict)}</title><link rel="icon" href="data:,"><style>{_STYLE}</style>
<h1>{escape(found.verdict)}</h1><p>Score, from 0 to 1: {escape(found.heading)}</p>
{judged}{"".join(f"<div>{escape(note)}</div>" for note in _uncovered_lines(found.uncovered))}{trees}
<p>Arcs are each text's dependencies, and lines join the words {joined}. The top difference is in red.</p>
<figure>{_drawing(a, b, found.alignment, differences)}</figure>
{table if rows else "<p>No difference was found that moves the score.</p>"}
</html>
"""


def _drawing(a: Parse, b: Parse, alignment: Sequence[Link], differences: Sequence[Difference]) -> str:
    (xs_a, width_a), (xs_b, width_b) = _centres(a), _centres(b)
    y_a = _LEVEL * (max(_levels(a), default=0) + 1)
    y_b = y_a + _BETWEEN
    width, height = max(width_a, width_b), y_b + _LEVEL * (max(_levels(b), default=0) + 1)
    top = differences[:1]
    marked_a, marked_b = {i for item in top for i in item.in_a}, {j for item in top for j in item.in_b}
    middle = (y_a + y_b) / 2
    shapes = [
        f'<path class="link{" differs" * (i in marked_a)}" opacity="{0.2 + 0.8 * weight:.2f}" '
        f'd="M{xs_a[i]} {y_a + 13}C{xs_a[i]} {middle} {xs_b[j]} {middle} {xs_b[j]} {y_b - 13}">'
        f"<title>{weight:.2f}</title></path>"
        for i, j, weight in alignment
    ]
    shapes += [*_tree("A", a, xs_a, y_a, -1, marked_a), *_tree("B", b, xs_b, y_b, 1, marked_b)]
    label = "Both dependency trees, and the links between their words"
    return f'<svg width="{width}" height="{height}" role="img" aria-label="{label}">{"".join(shapes)}</svg>'


def _centres(parse: Parse) -> tuple[list[int], int]:
    """Where each word stands, and the width of them all."""
    widths = [
        _GAP + max(_LETTER * sum(1 + (east_asian_width(c) in "WF") for c in word), _LABEL_LETTER * len(relation))
        for word, relation in zip(parse.words, parse.relations, strict=True)
    ]
    edges = list(accumulate(widths, initial=_MARGIN))
    return [round(edge + width / 2) for edge, width in zip(edges, widths, strict=False)], round(edges[-1])


def _levels(parse: Parse) -> list[int]:
    """The height of each word's arc, which clears the arcs inside it. A root has none."""
    spans = {word: sorted((word, head - 1)) for word, head in enumerate(parse.heads) if head}
    levels = [0] * len(parse.words)
    for word, (first, last) in sorted(spans.items(), key=lambda item: item[1][1] - item[1][0]):
        levels[word] = 1 + max(levels[other] for other, (start, end) in spans.items() if first <= start < end <= last)
    return levels


def _tree(name: str, parse: Parse, xs: list[int], y: int, outward: int, marked: set[int]) -> Iterator[str]:
    base, labels = y + 13 * outward, []
    yield f'<text class="side" x="10" y="{y}">{name}</text>'
    for word, (x, head, level) in enumerate(zip(xs, parse.heads, _levels(parse), strict=True)):
        yield f'<text class="word{" differs" * (word in marked)}" x="{x}" y="{y}">{escape(parse.words[word])}</text>'
        if head:
            start, peak = xs[head - 1] + (6 if xs[head - 1] < x else -6), base + outward * level * _LEVEL
            yield f'<path class="arc" d="M{start} {base}V{peak}H{x}V{base}"/>'
            yield f'<path class="tip" d="M{x} {base}l-3 {6 * outward}h6z"/>'
            labels.append(f'<text class="relation" x="{(start + x) / 2}" y="{peak}">{parse.relations[word]}</text>')
    yield from labels
