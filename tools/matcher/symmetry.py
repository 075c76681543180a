"""Predicates whose two arguments can trade places without a change of meaning."""

from collections.abc import Iterator

from tools.matcher import wordnet
from tools.matcher.trees import Tree, Word


def _table(words_by_marker: dict[str, str]) -> set[tuple[str, str]]:
    return {(word, marker) for marker, words in words_by_marker.items() for word in words.split()}


# The subject and another argument, by that argument's preposition: X borders Y, X agrees with Y.
_VERBS = _table(
    {
        "": """abut adjoin befriend border contradict date divorce encounter equal intersect marry match meet neighbor
            neighbour overlap parallel resemble wed""",
        "with": """agree align ally alternate argue bargain bicker blend bond chat clash coexist coincide collaborate
            collide combine communicate compare compete concur confer conflict conspire contrast converse cooperate
            correlate correspond dance debate dine disagree duel feud fight fuse gossip haggle harmonize integrate
            interact interbreed intersect mate meet merge mingle mix negotiate overlap pair partner quarrel react
            reconcile reunite rhyme socialize spar speak squabble sync talk team unite wrestle""",
        "against": "compete play race",
        "from": "differ diverge",
        "on": "border",
        "to": "compare correspond equate",
    }
)
# The object and another argument: mix X with Y, X is mixed with Y.
_JOINING_VERBS = _table(
    {
        "with": """alternate associate blend combine compare confuse connect contrast correlate equate exchange fuse
            integrate interchange link match merge mix pair reconcile reunite swap sync synchronize unite""",
        "to": "compare connect engage join link marry relate",
        "from": "differentiate distinguish divorce separate",
    }
)
# Adjectives and nouns after "be", as they are spelt: X is similar to Y, X is friends with Y.
_STATES = _table(
    {
        "to": """adjacent akin analogous close comparable connected engaged equal equivalent identical linked married
            next opposite parallel perpendicular proportional related similar unrelated""",
        "with": """acquainted associated comparable compatible concurrent consistent contemporary correlated friends
            identical incompatible inconsistent interchangeable level neighbors neighbours partners simultaneous
            synonymous""",
        "from": "different distant distinct distinguishable divorced far indistinguishable separate separated",
        "as": "same",
        "than": "different",
        "of": """ally classmate colleague competitor contemporary cousin enemy equivalent friend neighbor neighbour
            opposite relative rival sibling synonym""",
    }
)
# A noun and two that follow it: the comparison of X with Y.
_JOINING_NOUNS = _table(
    {
        "with": "collision combination comparison compatibility correlation interaction merger mixture",
        "to": "comparison proximity similarity",
    }
)
_PLACES = {"near", "beside", "next to", "opposite", "alongside", "across from"}
_VERSUS = {"vs", "vs.", "v.", "versus", "compared to", "compared with"}
# To meet or match one of these is to satisfy it.
_DEMANDS = set(
    """condition cost criterion criteria deadline death demand description end expectation expense goal need
    obligation quota requirement standard target""".split()  # noqa: SIM905
)


def _arguments(tree: Tree, head: Word) -> Iterator[tuple[Word, Word]]:
    lemma = wordnet.lemma_of(head.text, head.tag) if head.tag.startswith("VB") else None
    subjects = tree.children(head, "nsubj", "nsubj:pass")
    objects = tree.children(head, "obj", "nsubj:pass")
    is_state = tree.children(head, "cop", "aux:pass")
    for other in tree.children(head, "obj", "obl", "nmod", "conj"):
        marker = tree.marker(other)
        if marker in _VERSUS or any(word.text in _VERSUS for word in tree.children(other, "cc")):
            yield head, other
        elif other.relation == "conj":
            if tree.marker(head) == "between":
                yield head, other
        elif (lemma, marker) in _JOINING_VERBS and objects:
            yield objects[0], other
        elif is_state and (head.text, marker) in _STATES:
            yield from ((subject, other) for subject in subjects)
        elif (lemma, marker) in _VERBS and objects == [other] * (not marker):
            if other.text.removesuffix("s") not in _DEMANDS:
                yield from ((subject, other) for subject in subjects)
        elif (head.text, marker) in _JOINING_NOUNS:
            yield from ((first, other) for first in tree.children(head, "nmod") if tree.marker(first) == "of")
    if is_state and tree.marker(head) in _PLACES:
        yield from ((subject, head) for subject in subjects)


def symmetric_pairs(tree: Tree) -> list[tuple[Word, Word]]:
    """The pairs of nouns or pronouns that may trade places."""
    return [(a, b) for head in tree.words for a, b in _arguments(tree, head) if a.is_nominal and b.is_nominal]


def may_be_symmetric(tree: Tree, first: Word, second: Word) -> bool:
    """Whether a swap of the two is unsafe to call a change. It is broader than `symmetric_pairs`."""
    for word in (first, second):
        if head := word.head:
            lemma = wordnet.lemma_of(head.text, head.tag) if head.tag.startswith("VB") else head.text
            marker = tree.marker(word)
            if not word.relation.startswith("nsubj") and (lemma, marker) in _VERBS:
                return True
            if (lemma, marker) in _JOINING_VERBS or (head.tag[:2] != "NN" and (head.text, marker) in _STATES):
                return True
    return any({first, second} == set(pair) for pair in symmetric_pairs(tree))
