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

        root = Tree("ROOT", [])
        open_nodes = [(root, len(self.words))]
        waiting = list(reversed(self.phrases))
        for position, (word, tag) in enumerate(zip(self.words, self.penn_tags, strict=True)):
            while open_nodes[-1][1] <= position:
                open_nodes.pop()
            while waiting and waiting[-1].start == position:
                phrase = waiting.pop()
                node = Tree(phrase.label, [])
                open_nodes[-1][0].append(node)
                open_nodes.append((node, phrase.end))
            open_nodes[-1][0].append(Tree(tag, [word]))
        return root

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
