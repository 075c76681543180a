"""Claims that a long sentence supports or does not, made by pruning its parse."""

import random
from collections.abc import Iterator

from jaxgraph_sts.syntax.parse import Parse
from tools.matcher.changes import CHANGES, change_noun, use_look_alike, use_unknown_word
from tools.matcher.examples import CONTRADICTION, ENTAILMENT, NEUTRAL, Example
from tools.matcher.generation import _reworded, copied, edited, edited_if_possible
from tools.matcher.trees import NotApplicable, Tree, require
from tools.matcher.wordnet import Lexicon

_OPTIONAL = ("obl", "advcl", "acl", "acl:relcl", "appos", "amod", "parataxis", "conj", "nmod")
# Under these, leaving a detail out says more, not less.
_DOWNWARD = {"not", "no", "never", "if", "unless", "or", "every", "all", "only", "without", "few", "nor"}
_UNSUPPORTED = {edit.__name__ for edit in (change_noun, use_look_alike, use_unknown_word)}


def drop_detail(tree: Tree) -> None:
    require(not any(word.text in _DOWNWARD for word in tree.words))
    detail = tree.pick(word for word in tree.words if word.relation in _OPTIONAL and tree.marker(word) != "of")
    tree.remove(tree.under(detail))
    require(len(tree.words) >= 4)


def keep_clause(tree: Tree) -> None:
    """One of two coordinated clauses, or what was said, alone."""
    require(not any(word.text in ("or", "if") for word in tree.words))
    reports = tree.root.text in ("said", "says", "reported", "announced", "confirmed")
    clauses = tree.children(tree.root, "conj", "parataxis", *["ccomp"] * reports)
    tree.root = tree.pick(word for word in clauses if tree.children(word, "nsubj", "nsubj:pass"))
    tree.words = tree.unmarked(tree.root)
    tree.root.relation, tree.root.head = "root", None


def misattribute(tree: Tree) -> None:
    """The subject gives way to another of the sentence's noun phrases."""
    subject = tree.child(tree.root, "nsubj", "nsubj:pass")
    subject_words = tree.under(subject)
    others = (word for word in tree.words if word.tag.startswith("NN") and word not in subject_words)
    other = tree.pick(word for word in others if word.relation in ("nsubj", "nsubj:pass", "obj", "obl", "nmod"))
    tree.exchange(subject_words, tree.unmarked(other))
    subject.relation, other.relation, subject.head, other.head = other.relation, subject.relation, other.head, tree.root
    if tree.rng.random() < 0.7:
        clause = subject.head if subject.relation.startswith("nsubj") else subject
        require(clause is not tree.root and not _has_cycle(tree))
        tree.remove([*tree.under(clause), *tree.children(other, "case")])
    require(not _has_cycle(tree))


def _has_cycle(tree: Tree) -> bool:
    ancestors = tree.words
    for _ in tree.words:
        ancestors = [word.head for word in ancestors if word.head]
    return bool(ancestors)


def _pruned(tree: Tree) -> Tree:
    for _ in range(tree.rng.randint(1, 4)):
        tree = edited_if_possible(tree, {drop_detail: 1, keep_clause: 2})
    return tree


def claims_of(parse: Parse, source: str, lexicon: Lexicon, rng: random.Random) -> Iterator[Example]:
    """A supported claim, and one that is changed, misattributed, or says more than its evidence."""
    whole = Tree(parse, lexicon, rng)
    premise, claim = whole.typed(), _pruned(whole)
    if len(claim.words) == len(whole.words):
        return
    yield Example(premise, _reworded(claim, 0.3).typed(), source, "claim", entailment=ENTAILMENT)
    if (draw := rng.random()) < 0.2:
        yield Example(claim.typed(), premise, source, "claim", entailment=NEUTRAL)
    elif draw < 0.45:
        try:
            misattribute(wrong := copied(whole))
        except NotApplicable:
            return
        yield Example(premise, _pruned(wrong).typed(), source, "claim", entailment=CONTRADICTION)
    elif change := edited(claim, CHANGES):
        label = NEUTRAL if change[1] in _UNSUPPORTED else CONTRADICTION
        yield Example(premise, change[0].typed(), source, "claim", entailment=label)
