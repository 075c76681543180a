"""Pairs made by editing the parses of real sentences.

Both sides may be reworded whatever the label, so that an edit alone is no sign of a difference.
"""

import copy
import random
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jaxgraph_sts.syntax.parse import Parse
from tools.matcher.changes import CHANGES, change_noun, made_up_word, use_look_alike, use_unknown_word
from tools.matcher.corpus import CONTRADICTION, ENTAILMENT, NEUTRAL, Example, judged
from tools.matcher.rewordings import REWORDINGS
from tools.matcher.trees import Edit, NotApplicable, Tree, require
from tools.matcher.wordnet import Lexicon

_OPENINGS = (
    *"Hi,|Hello!|Hey there.|Good morning.|Quick question:|Dear team,|Sorry to bother you.|Please help.".split("|"),
    *"Urgent:|Re:|Just wondering,|Ticket {number}:|Case #{number}.|ok so|Excuse me,".split("|"),
)
_CLOSINGS = (
    *"Thanks!|Thank you.|Thanks in advance|Any ideas?|Please advise.|Cheers|Kind regards|Sent from my phone".split("|"),
    *"Ref {number}|Account no. {number}|Ticket #{number}|Booking {number}".split("|"),
    *"Customer ID: {number}|Invoice #{number}".split("|"),
)
_OPTIONAL = ("obl", "advcl", "acl", "acl:relcl", "appos", "amod", "parataxis", "conj", "nmod")
# Under these, leaving a detail out says more, not less.
_DOWNWARD = {"not", "no", "never", "if", "unless", "or", "every", "all", "only", "without", "few", "nor"}
_UNSUPPORTED = {edit.__name__ for edit in (change_noun, use_look_alike, use_unknown_word)}


def copied(tree: Tree) -> Tree:
    clone = copy.copy(tree)
    words = {word: copy.copy(word) for word in (*tree.words, tree.root)}
    for word in words.values():
        word.head = words.get(word.head)
    clone.words, clone.root = [words[word] for word in tree.words], words[tree.root]
    return clone


def edited(tree: Tree, edits: dict[Edit, float]) -> tuple[Tree, str] | None:
    """The result and the name of the first edit that applies, in an order drawn by their weights."""
    for edit in sorted(edits, key=lambda edit: tree.rng.expovariate(edits[edit])):
        try:
            edit(result := copied(tree))
        except NotApplicable:
            continue
        return result, edit.__name__
    return None


def edited_if_possible(tree: Tree, edits: dict[Edit, float]) -> Tree:
    result = edited(tree, edits)
    return result[0] if result else tree


def _reworded(tree: Tree, chance: float) -> Tree:
    return edited_if_possible(tree, REWORDINGS) if tree.rng.random() < chance else tree


def from_sentence(parse: Parse, source: str, lexicon: Lexicon, rng: random.Random) -> Iterator[Example]:
    """One pair that says the same and one that does not, out of four sentences at most."""
    original = Tree(parse, lexicon, rng)
    if not (change := edited(original, CHANGES)):
        return
    changed, change_name = change
    if rng.random() < 0.35:  # So that odd or negated sentences are among the duplicates too.
        original, changed = changed, original
    if not (rewording := edited(original, REWORDINGS)):
        return
    plain, reworded = original.typed(), _reworded(rewording[0], 0.3).typed()
    yield judged(plain, reworded, source, rewording[1], True)
    crossed = rng.random() < 0.55
    other = _reworded(changed, 0.2).typed()
    yield judged(reworded if crossed else plain, other, source, change_name, False)


def from_paraphrase(pair: Example, parse: Parse, lexicon: Lexicon, rng: random.Random) -> Iterator[Example]:
    """A real paraphrase, with `pair.a`, whose parse this is, changed or reworded."""
    same = rng.random() < 0.4
    if result := edited(Tree(parse, lexicon, rng), REWORDINGS if same else CHANGES):
        made = judged(result[0].typed(), pair.b, pair.source, result[1], same)
        yield replace(made, similarity=None, entailment=None)


def nonsense(rng: random.Random) -> Example:
    """Two texts of made-up words, which may be spelt almost alike."""
    a, b = ([made_up_word(rng) for _ in range(rng.randint(1, 4))] for _ in range(2))
    if rng.random() < 0.4:
        b = [_one_sign_apart(word, rng) for word in a]
    return Example(" ".join(a), " ".join(b), "made up", "nonsense", 0.05, 0, NEUTRAL)


def _one_sign_apart(word: str, rng: random.Random) -> str:
    place = rng.randrange(len(word))
    signs = string.digits if word[place].isdecimal() else string.ascii_lowercase
    return word[:place] + rng.choice(signs.replace(word[place].lower(), "")) + word[place + 1 :]


def with_aside(pair: Example, rng: random.Random) -> Example:
    """One side gains a greeting, a thank-you or a reference, which changes nothing about the pair."""
    aside = rng.choice(_OPENINGS + _CLOSINGS)
    filled = aside.format(number=rng.randrange(100, 10 ** rng.randint(4, 8)))
    text = f"{filled} {pair.b}" if aside in _OPENINGS else f"{pair.b.rstrip(' .')} . {filled}"
    return replace(pair, b=text, kind="aside", entailment=None)


def joined(pairs: Sequence[Example], rng: random.Random) -> Example:
    """Several sentences a side, which say the same only if each of them does."""
    sides = [[pair.a for pair in pairs], [pair.b for pair in pairs]]
    if rng.random() < 0.2:
        sides[1].reverse()
    a, b = (" ".join(text if text[-1] in ".?!" else f"{text} ." for text in side) for side in sides)
    same = all(pair.duplicate for pair in pairs)
    similarity = sum(pair.similarity for pair in pairs) / len(pairs)
    return replace(judged(a, b, pairs[0].source, "joined", same), similarity=similarity)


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
    """By pruning a long sentence: a claim that it supports, and one that is changed, misattributed, or says more."""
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
