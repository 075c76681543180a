"""HGAT-CP's attention weights for a pair, and their picture on its constituency trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

# In pixels.
_LETTER, _GAP, _MARGIN, _LEVEL, _BETWEEN, _BAR = 9.7, 26, 34, 74, 70, 34
_SIDES = ("a", "b")
_TO_SENTENCE = "word_to_sentence"
_NOT_DRAWN = ("sentence_to_phrase", "sentence_to_word", "phrase_to_sentence_again", "word_to_sentence_again")


@dataclass(frozen=True)
class GraphNode:
    """A sentence, a phrase or a word in HGAT-CP's graph of a pair.

    Attributes:
        side: "a" or "b".
        kind: "sentence", "phrase" or "word".
        label: A phrase's label, such as "NP", or a word's Penn tag. A sentence has "S".
        start: The index of its first word in that text.
        end: That of the word after its last.
        depth: A phrase's layer, from 1 under the sentence. Other nodes have 0.
    """

    side: str
    kind: str
    label: str
    start: int
    end: int
    depth: int = 0


@dataclass(frozen=True)
class AttentionEdge:
    """How much a node attends to a neighbour in one step of HGAT-CP: alpha of its equation 4.

    Attributes:
        step: Such as "word_to_phrase". In each step, a receiver's weights add up to 1.
        sender: The node that is attended to.
        receiver: The node that attends.
        heads: The weight in each head.
    """

    step: str
    sender: GraphNode
    receiver: GraphNode
    heads: tuple[float, ...]

    @property
    def weight(self) -> float:
        """The mean over the heads."""
        return sum(self.heads) / len(self.heads)


class Attention(NamedTuple):
    """What a model shows of how it reads a pair."""

    links: Float[np.ndarray, "a b"]
    """How strongly each two words are linked."""
    aligned_by: str = "attention"
    edges: tuple[AttentionEdge, ...] = ()


def attention_lines(edges: Sequence[AttentionEdge], a: Sequence[str], b: Sequence[str]) -> Iterator[str]:
    """For each text, its words with the weights that its sentence gives them."""
    for side, words in zip(_SIDES, (a, b), strict=True):
        if mine := [x for x in edges if x.step == _TO_SENTENCE and x.sender.side == side]:
            yield f"attention in {side.upper()}: " + "  ".join(f"{words[x.sender.start]} {x.weight:.2f}" for x in mine)


def attention_drawing(edges: Sequence[AttentionEdge], a: Sequence[str], b: Sequence[str]) -> str:
    """Both trees as SVG, with their sentences face to face. A line's width and a bar's height show a weight."""
    texts, edges = dict(zip(_SIDES, (a, b), strict=True)), [x for x in edges if x.step not in _NOT_DRAWN]
    lefts = {side: [*accumulate((_GAP + _LETTER * len(x) for x in texts[side]), initial=_MARGIN)] for side in _SIDES}
    nodes = dict.fromkeys(node for x in edges for node in (x.sender, x.receiver) if node.kind != "word")
    levels = 1 + max((node.depth for node in nodes), default=0)
    middle = _BAR + 20 + levels * _LEVEL + _BETWEEN / 2

    def place(node: GraphNode) -> tuple[int, int]:
        distance = _BETWEEN / 2 + _LEVEL * (levels if node.kind == "word" else node.depth)
        x = (lefts[node.side][node.start] + lefts[node.side][node.end]) / 2
        return round(x), round(middle + distance * (1 if node.side == "b" else -1))

    def shape(edge: AttentionEdge) -> str:
        (x, y), (to_x, to_y) = place(edge.sender), place(edge.receiver)
        title = f"<title>{edge.step.replace('_', ' ')}: {edge.weight:.2f}</title>"
        if edge.step == _TO_SENTENCE:
            height = round(_BAR * edge.weight / most, 1)
            top = y + 14 if edge.sender.side == "b" else y - 14 - height
            return f'<rect class="bar" x="{x - 7}" y="{top}" width="14" height="{height}">{title}</rect>'
        across = edge.sender.side != edge.receiver.side
        width = 1 if across else 0.5 + 6 * edge.weight
        line = f'style="stroke-width:{width:.1f}px" d="M{x} {y}L{to_x} {to_y}"'
        return f'<path class="{"across" if across else "weight"}" {line}>{title}</path>'

    most = max((x.weight for x in edges if x.step == _TO_SENTENCE), default=1)
    names = {node: node.label for node in nodes}
    names |= {GraphNode(side, "word", "", i, i + 1): x for side in _SIDES for i, x in enumerate(texts[side])}
    labels = ['<text class="node" x="{}" y="{}">{}</text>'.format(*place(x), escape(name)) for x, name in names.items()]
    size = f'width="{round(max(x[-1] for x in lefts.values()))}" height="{round(2 * middle)}"'
    shapes = "".join([*map(shape, edges), *labels])
    return f'<svg {size} role="img" aria-label="Both constituency trees, with the attention on them">{shapes}</svg>'
