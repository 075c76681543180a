"""The analysis of one text."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from nltk import Tree


class Phrase(NamedTuple):
    """A constituent over `words[start:end]`."""

    label: str
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class Parse:
    """Words with their tags and two trees. A treebank that lacks a layer leaves its fields empty.

    Attributes:
        words: The tokens, spelt as in the text.
        tags: A universal part-of-speech tag for each word.
        penn_tags: A Penn Treebank tag for each word.
        heads: Each word's head, counted from 1 as in CoNLL-U. The one root has head 0.
        relations: Each word's Universal Dependencies relation to its head.
        phrases: The constituents, parents before their children. The first covers the whole text.
    """

    words: tuple[str, ...]
    tags: tuple[str, ...] = ()
    penn_tags: tuple[str, ...] = ()
    heads: tuple[int, ...] = ()
    relations: tuple[str, ...] = ()
    phrases: tuple[Phrase, ...] = ()

    def constituency_tree(self) -> "Tree":
        """The constituency tree, with the Penn tags over the words.

        Returns:
            An `nltk.Tree` under a ROOT node.
        """
        from nltk import Tree

        # Each subtree stands under the place of its first word, until its parent takes it.
        nodes = dict(enumerate(Tree(tag, [word]) for tag, word in zip(self.penn_tags, self.words, strict=True)))
        for label, start, end in reversed(self.phrases):
            nodes[start] = Tree(label, [nodes.pop(place) for place in range(start, end) if place in nodes])
        return Tree("ROOT", [nodes[place] for place in sorted(nodes)])

    def dependency_tree(self) -> "Tree":
        """The dependency tree, in which each word is a node over its dependents.

        Returns:
            An `nltk.Tree` under a ROOT node.
        """
        from nltk import Tree

        nodes = [Tree(label, []) for label in ("ROOT", *self.words)]
        for node, head in zip(nodes[1:], self.heads, strict=True):
            nodes[head].append(node)
        return nodes[0]
