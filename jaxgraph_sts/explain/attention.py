"""A model's attention across a pair: between the words as typed, and for HGAT-CP on its constituency trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from html import escape
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.text.lexemes import identity_of
from jaxgraph_sts.text.tokenizer import Words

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


def typed_attention(
    attention: Float[np.ndarray, "read_a read_b"], read: tuple[Words, Words], typed: tuple[Words, Words]
) -> Float[np.ndarray, "typed_a typed_b"]:
    """The attention between typed words. Those that the model never saw are linked where both texts share them."""
    a, b = (_sources(*sides) for sides in zip(typed, read, strict=True))
    found = np.zeros((len(a), len(b)))
    found[np.ix_(a >= 0, b >= 0)] = attention[np.ix_(a[a >= 0], b[b >= 0])]
    left_a, left_b = np.flatnonzero(a < 0), np.flatnonzero(b < 0)
    shared = _word_matcher(tuple(typed[0][place] for place in left_a), tuple(typed[1][place] for place in left_b))
    for start_a, start_b, size in shared.get_matching_blocks():
        found[left_a[start_a : start_a + size], left_b[start_b : start_b + size]] = 1
    return found


def _word_matcher(a: Words, b: Words) -> SequenceMatcher[int]:
    return SequenceMatcher(None, [*map(identity_of, a)], [*map(identity_of, b)], autojunk=False)


def _sources(typed: Words, read: Words) -> np.ndarray:
    """For each typed word, the place of the word that it was read as, or -1."""
    sources = np.full(len(typed), -1)
    for kind, start, end, first, last in _word_matcher(typed, read).get_opcodes():
        if kind in ("equal", "replace"):
            size = min(end - start, last - first)
            # What was cut from the front of a text stands before a respelt first word.
            start = end - size if start == 0 and first == 0 else start
            sources[start : start + size] = np.arange(first, first + size)
    return sources
