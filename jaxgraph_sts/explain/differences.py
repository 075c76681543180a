"""From the model's alignment to the edits that would bring text B closer to text A.

Two differences may hide each other: while either stays, the score stays low. So two edits are also tried as one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations, groupby, islice, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.lexemes import identity_of
from jaxgraph_sts.text.tokenizer import Words, detokenize

# Scores themselves move this much with the batch's shape.
_NOISE = 1e-5
_WEAKEST_LINK = 0.25
_SWAP_PARTNERS = 3
_MARKERS = ("case", "mark")
_FUNCTION_WORDS = (*_MARKERS, "aux", "aux:pass", "cc", "cop", "det", "punct")
_NOMINALS = ("NOUN", "PROPN", "PRON", "NUM")
_ROLE_NAMES = {
    "nsubj": "subject",
    "nsubj:pass": "passive subject",
    "obl:agent": "agent",
    "obj": "object",
    "iobj": "indirect object",
    "nmod:poss": "owner",
    "root": "head",
    "ccomp": "complement",
    "xcomp": "complement",
}
_MOST_JOINED = 10
_LEAST_EFFECT = 0.1


@dataclass(frozen=True)
class Difference:
    """One way in which the texts differ, or two that matter only together.

    Attributes:
        description: The difference in words, such as "tenant: object in A, subject in B".
        effect: How much the score rises when this difference alone is undone. For "conflict" it falls, and this
            is negative.
        in_a: The indices of its words in `Explanation.a.words`.
        in_b: The indices of its words in `Explanation.b.words`.
        undone: Text B without this difference, as the model scored it.
        rewritten: The same in the texts' own spelling, or "" where the edit leaves no proper sentence.
    """

    description: str
    effect: float
    in_a: tuple[int, ...]
    in_b: tuple[int, ...]
    undone: str
    rewritten: str = ""


@dataclass(frozen=True)
class UncoveredWord:
    """A word that the other text does not account for.

    Attributes:
        side: "a" or "b", for the text that has it.
        index: Its index in that text's `words`.
        word: The word.
        cost: How much it lowers the log-odds that one answer serves both texts.
    """

    side: str
    index: int
    word: str
    cost: float


class Link(NamedTuple):
    """Two aligned words, by their places from 0, and how strongly they attend to each other, from 0 to 1."""

    a: int
    b: int
    weight: float


class Edit(NamedTuple):
    """A change to text B that undoes one difference, with the places of the words that it concerns in each text."""

    description: str
    in_a: tuple[int, ...]
    in_b: tuple[int, ...]
    result: tuple[str, ...]
    """The words of B after the edit."""
    reads_well: bool = True
    """False where words were put into a place that they do not have in A."""

    def overlaps(self, other: "Edit") -> bool:
        return bool({*self.in_a} & {*other.in_a} or {*self.in_b} & {*other.in_b})


Effects = Callable[[Sequence[Edit]], Float[np.ndarray, " edits"]]


def best_links(attention: Float[np.ndarray, "a b"]) -> tuple[Link, ...]:
    """One-to-one links between the texts' words, chosen strongest first and returned in the order of A."""
    links, taken_a, taken_b = [], set(), set()
    for a, b in sorted(np.argwhere(attention >= _WEAKEST_LINK).tolist(), key=lambda ends: -attention[*ends]):
        if a not in taken_a and b not in taken_b:
            links.append(Link(a, b, min(float(attention[a, b]), 1.0)))
            taken_a.add(a)
            taken_b.add(b)
    return tuple(sorted(links))


def undoing_edits(a: Parse, b: Parse, links: Sequence[Link]) -> list[Edit]:
    """Edits of B that each undo one difference. They may overlap, as a difference often has several readings."""
    pair = _AlignedPair(a, b, links)
    edits = [*pair.rearrangements(), *pair.substitutions(), *pair.gaps()]
    return list({edit.result: edit for edit in reversed(edits) if edit.result != b.words}.values())[::-1]


def strongest_edits(words: Words, edits: Sequence[Edit], effects_of: Effects, most: int) -> list[tuple[Edit, float]]:
    """The single or joint edits that have an effect, strongest first, less any that overlaps a stronger one."""
    chosen: list[tuple[Edit, float]] = []
    for edit, effect in sorted(_with_joint_edits(words, edits, effects_of, most), key=lambda item: -item[1]):
        if effect > _NOISE and not any(edit.overlaps(other) for other, _ in chosen):
            chosen.append((edit, effect))
    return chosen


def _place(parse: Parse, word: int) -> tuple[str, str]:
    """The word's role, and what it has that role in. A conjunct has the place of the first."""
    if parse.relations[word] == "conj":
        word = parse.heads[word] - 1
    relation, head = parse.relations[word], parse.heads[word]
    markers = [
        text.lower()
        for text, word_head, word_relation in zip(parse.words, parse.heads, parse.relations, strict=True)
        if word_head == word + 1 and word_relation in _MARKERS
    ]
    marked = f'after "{" ".join(markers)}"' if markers else "modifier"
    return _ROLE_NAMES.get(relation, marked), f' of "{parse.words[head - 1]}"' if head else ""


def _runs(places: Sequence[int]) -> list[list[int]]:
    return [[place for _, place in run] for _, run in groupby(enumerate(places), lambda item: item[1] - item[0])]


def _text(parse: Parse, places: Sequence[int]) -> str:
    return detokenize([parse.words[place] for place in places])


class _AlignedPair:
    """Two parses with the links between their words, from which the edits are made."""

    def __init__(self, a: Parse, b: Parse, links: Sequence[Link]) -> None:
        self.a, self.b = a, b
        self.in_a = {link.b: link.a for link in links}
        self.in_b = {link.a: link.b for link in links}

    def substitutions(self) -> Iterator[Edit]:
        """Edits for linked words that are not the same word."""
        for i, j in self.in_b.items():
            if identity_of(self.a.words[i]) != identity_of(self.b.words[j]):
                yield self._replacement([i], [j], j)

    def gaps(self) -> Iterator[Edit]:
        """Edits for runs of words without a link. Two such runs beside linked words stand for each other."""
        runs_a = _runs([i for i in range(len(self.a.words)) if i not in self.in_b])
        runs_b = _runs([j for j in range(len(self.b.words)) if j not in self.in_a])
        partners = self.in_b | {-1: -1, len(self.a.words): len(self.b.words)}
        for run in runs_a:
            before, after = partners[run[0] - 1], partners[run[-1] + 1]
            facing = next((other for other in runs_b if other[0] - 1 == before or other[-1] + 1 == after), [])
            if facing:
                runs_b.remove(facing)
            yield self._replacement(run, facing, facing[0] if facing else before + 1)
        yield from (self._replacement([], run, run[0]) for run in runs_b)

    def rearrangements(self) -> Iterator[Edit]:
        """Edits for linked words that stand in another place: each is swapped with its like, or moved back alone."""
        displaced, moves = self._displaced(), []
        for j in displaced:
            phrase = self._moved_with(j)
            alike = [k for k in displaced if k > j and self._can_swap(j, k)]
            for k in alike[:_SWAP_PARTNERS]:
                other = self._moved_with(k)
                first, second = (phrase, other) if phrase[-1] < other[0] else ([j], [k])
                order = [*range(first[0]), *second, *range(first[-1] + 1, second[0]), *first]
                yield self._reordering([j, k], [*order, *range(second[-1] + 1, len(self.b.words))])
            rest = [k for k in range(len(self.b.words)) if k not in phrase]
            earlier = [self.in_b[i] for i in range(self.in_a[j]) if self.in_b.get(i) in rest]
            cut = rest.index(earlier[-1]) + 1 if earlier else 0
            moves.append(self._judged(self._reordering([j], rest[:cut] + phrase + rest[cut:])))
        yield from moves

    def _displaced(self) -> list[int]:
        """The words of B that have a new role or have changed order, but not those that such words merely passed."""
        words = [j for j in sorted(self.in_a) if self.b.relations[j] not in _FUNCTION_WORDS]
        recast = {j for j in words if _place(self.a, self.in_a[j])[0] != _place(self.b, j)[0]}
        others = {*words}.difference(*map(self._moved_with, recast))
        crossing = {j for j in others for k in others if (self.in_a[k] < self.in_a[j]) != (k < j)}
        return sorted(recast | crossing)

    def _can_swap(self, j: int, k: int) -> bool:
        """Whether the words are of one class, or have traded their markers, as in "from X to Y"."""
        first, second = ("NOUN" if self.b.tags[x] in _NOMINALS else self.b.tags[x] for x in (j, k))
        role, other = (_place(self.b, x)[0] for x in (j, k))
        have_traded = role != other and role.startswith("after") and other == _place(self.a, self.in_a[j])[0]
        return first == second or have_traded

    def _moved_with(self, j: int) -> list[int]:
        """The stretch of B around the word whose words hang from it in both texts, less its own marker."""

        def follows(k: int) -> bool:
            head = self.b.heads[k] - 1
            if k == j or head < 0 or k not in self.in_a:
                return k == j
            is_marker = head == j and self.b.relations[k] in (*_MARKERS, "cc", "punct")
            return not is_marker and self.a.heads[self.in_a[k]] - 1 == self.in_a.get(head) and follows(head)

        return next(run for run in _runs(list(filter(follows, range(len(self.b.words))))) if j in run)

    def _reordering(self, moved: list[int], order: list[int]) -> Edit:
        moved = sorted(moved, key=self.in_a.__getitem__)
        words = tuple(self.b.words[j] for j in order)
        return Edit("; ".join(map(self._shift, moved)), tuple(self.in_a[j] for j in moved), tuple(moved), words)

    def _shift(self, j: int) -> str:
        (role_a, of_a), (role_b, of_b) = _place(self.a, self.in_a[j]), _place(self.b, j)
        word = self.a.words[self.in_a[j]]
        if role_a != role_b:
            return f"{word}: {role_a} in A, {role_b} in B"
        if of_a.lower() != of_b.lower():
            return f"{word}: {role_a}{of_a} in A,{of_b} in B"
        return f"{word}: word {self.in_a[j] + 1} in A, word {j + 1} in B"

    def _replacement(self, in_a: list[int], in_b: list[int], start: int) -> Edit:
        old, new = _text(self.b, in_b), _text(self.a, in_a)
        description = f'"{new}" in A, "{old}" in B' if old and new else f'"{new or old}": only in {"A" if new else "B"}'
        words = (*self.b.words[:start], *(self.a.words[i] for i in in_a), *self.b.words[start + len(in_b) :])
        edit = Edit(description, tuple(in_a), tuple(in_b), words)
        return edit if in_b else self._judged(edit)

    def _judged(self, edit: Edit) -> Edit:
        """A move or an insertion, which reads well if all the neighbours that it makes are neighbours in A."""
        a, b, result = ({*pairwise(["", *map(str.lower, x), ""])} for x in (self.a.words, self.b.words, edit.result))
        return edit._replace(reads_well=result - b <= a)


def _with_joint_edits(words: Words, edits: Sequence[Edit], effects_of: Effects, most: int) -> list[tuple[Edit, float]]:
    """Each edit of `words` with its effect, and any two whose effect together is over twice the sum of their own.

    At most `most` pairs of edits are tried, those of the strongest first.
    """
    singles = list(zip(edits, effects_of(edits).tolist(), strict=True))
    strongest = sorted(singles, key=lambda single: -single[1])[:_MOST_JOINED]
    joined = (
        (edit, max(2 * (max(first_effect, 0) + max(second_effect, 0)), _LEAST_EFFECT))
        for (first, first_effect), (second, second_effect) in combinations(strongest, 2)
        if (edit := joint_edit(words, first, second))
    )
    least = dict(islice(joined, most))
    found = zip(least, effects_of([*least]).tolist(), strict=True)
    return singles + [(edit, effect) for edit, effect in found if effect > least[edit]]


def joint_edit(words: Words, first: Edit, second: Edit) -> Edit | None:
    """Both edits of `words` as one, or None if they touch the same words."""
    if first.overlaps(second):
        return None
    changes = sorted(_changes(words, first.result) + _changes(words, second.result))
    if any(end > start for (_, end, _), (start, _, _) in pairwise(changes)):
        return None
    result = list(words)
    for start, end, new in reversed(changes):
        result[start:end] = new
    first, second = sorted((first, second), key=lambda edit: edit.in_b)
    description = f"{first.description}; together with {second.description}"
    reads_well = first.reads_well and second.reads_well
    return Edit(description, first.in_a + second.in_a, first.in_b + second.in_b, tuple(result), reads_well)


def _changes(old: Words, new: Words) -> list[tuple[int, int, Words]]:
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(start, end, new[first:last]) for kind, start, end, first, last in steps if kind != "equal"]
