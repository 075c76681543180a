"""Edits that keep what a sentence means."""

from itertools import pairwise

from tools.matcher.changes import NUMBER_WORDS, add_not, form_of_be, replace_related, trade_places
from tools.matcher.symmetry import symmetric_pairs
from tools.matcher.trees import Edit, Tree, Word, require
from tools.matcher.wordnet import lemma_of

_CONTRACTIONS = {"is": "'s", "are": "'re", "am": "'m", "will": "'ll", "have": "'ve", "would": "'d", "not": "n't"}
_GIVING = {"give", "send", "sell", "lend", "show", "offer", "pay", "hand", "pass", "teach", "owe", "bring", "throw"}
_COMPARATIVES = """longer:shorter taller:shorter bigger:smaller larger:smaller older:younger faster:slower better:worse
    higher:lower heavier:lighter stronger:weaker richer:poorer earlier:later hotter:colder warmer:cooler easier:harder
    wider:narrower thicker:thinner louder:quieter darker:brighter wetter:drier deeper:shallower more:less"""
_CONVERSE = {a: b for pair in _COMPARATIVES.split() for a, b in (pair.split(":"), pair.split(":")[::-1])}
_QUANTIFIERS = {"no", "any", "every", "each", "all", "few", "most", "many", "only", "other", "else", "one", "both"}


def passive(tree: Tree) -> None:
    patient = tree.pick(word for word in tree.words if word.relation == "obj" and word.is_nominal)
    verb = patient.head
    agent = tree.child(verb, "nsubj")
    require(agent.is_nominal and tree.precedes(verb, patient) and not tree.children(verb, "conj", "iobj", "xcomp"))
    require(lemma_of(verb.text, verb.tag) not in ("be", "have", "get", "do"))
    require(participle := tree.lexicon.inflected(verb.text, verb.tag, "VBN"))
    tree.exchange(tree.under(agent), tree.under(patient))
    agent.relation, patient.relation = "obl:agent", "nsubj:pass"
    agent.put_in_case()
    patient.put_in_case()
    tree.insert([Word("by", "IN", "case", agent)], before=tree.under(agent)[0])
    helpers = tree.children(verb, "aux")
    for helper in helpers:
        if helper.text in ("do", "does", "did", "is", "are", "am", "was", "were"):
            helper.text = form_of_be(helper.tag, patient)
    if not helpers or helpers[-1].tag == "MD" or verb.tag != "VB":
        be = {"VB": "be", "VBG": "being", "VBN": "been"}.get(verb.tag) or form_of_be(verb.tag, patient)
        tree.insert([Word(be, verb.tag, "aux:pass", verb)], before=verb)
    verb.text, verb.tag = participle, "VBN"


def active(tree: Tree) -> None:
    agent = tree.pick(word for word in tree.words if word.relation == "obl:agent")
    verb = agent.head
    patient, be = tree.child(verb, "nsubj:pass"), tree.child(verb, "aux:pass")
    require(patient.is_nominal and tree.precedes(patient, be) and not tree.children(verb, "conj"))
    tag = be.tag if be.tag not in ("VBZ", "VBP") else "VBP" if agent.is_plural else "VBZ"
    require(form := tree.lexicon.inflected(verb.text, verb.tag, tag))
    tree.remove([be, *tree.children(agent, "case")])
    tree.exchange(tree.under(agent), tree.under(patient))
    verb.text, verb.tag, agent.relation, patient.relation = form, tag, "nsubj", "obj"
    agent.put_in_case()
    patient.put_in_case()


def shift_dative(tree: Tree) -> None:
    verb = tree.pick(word for word in tree.words if lemma_of(word.text, word.tag) in _GIVING)
    gift, receiver = tree.child(verb, "obj"), tree.child(verb, "iobj", "obl")
    require(tree.precedes(verb, gift))
    if receiver.relation == "iobj":
        tree.insert([Word("to", "IN", "case", receiver), *tree.under(receiver)], after=tree.under(gift)[-1])
        receiver.relation = "obl"
    else:
        require(tree.marker(receiver) == "to")
        tree.remove(tree.children(receiver, "case"))
        tree.insert(tree.under(receiver), after=verb)
        receiver.relation = "iobj"


def move_adverbial(tree: Tree) -> None:
    """From the end of the sentence to its start, or back."""
    adverbials = tree.children(tree.root, "obl", "advcl", "advmod")
    words = tree.under(tree.pick(word for word in adverbials if word.tag != "WRB" and word.text != "not"))
    require(not any(word.tag.startswith("W") for word in words[1:]) and len(words) < len(tree.words) - 1)
    if words[0] is tree.words[0]:
        tree.remove([word for word in tree.words[len(words) - 1 : len(words) + 1] if word.tag == ","])
        tree.insert([word for word in words if word in tree.words])
    else:
        require(words[-1] is tree.words[-1])
        comma = [Word(",", ",", "punct", tree.root)] * (tree.rng.random() < 0.6)
        tree.insert([*words[words[0].tag == "," :], *comma], before=tree.words[0])


def reorder_prepositions(tree: Tree) -> None:
    """From X to Y becomes to Y from X."""
    marked = [word for word in tree.words if word.relation in ("obl", "nmod") and tree.marker(word) not in ("", "of")]
    first, second = tree.pick(
        (a, b)
        for a, b in pairwise(marked)
        if (a.head is b.head or (b.head is a and {tree.marker(a), tree.marker(b)} == {"from", "to"}))
    )
    second.head = first.head
    tree.exchange(tree.under(first), tree.under(second))


def _stretch(tree: Tree, head: Word, parts: list[Word]) -> list[Word]:
    """The word with these of its children and all that is under them, which has to be one stretch."""
    members = {head, *(word for part in parts for word in tree.under(part))}
    words = [word for word in tree.words if word in members]
    require(tree.words.index(words[-1]) - tree.words.index(words[0]) == len(words) - 1)
    return words


def reorder_conjuncts(tree: Tree) -> None:
    second = tree.pick(word for word in tree.words if word.relation == "conj" and word.tag[:2] in ("NN", "JJ", "CD"))
    first = second.head
    require(first.tag[:2] == second.tag[:2] and not tree.children(second, "case", "cop", "nsubj"))
    require(all(word.text in ("and", "or") for word in tree.children(second, "cc")))
    relations = ["compound", "flat", "amod", "nummod"]
    if tree.children(second, "det", "nmod:poss"):
        relations += ["det", "nmod:poss"]
    tree.exchange(_stretch(tree, first, tree.children(first, *relations)), tree.unmarked(second))


def _require_plain(words: list[Word]) -> None:
    """A quantifier, a question word or a pronoun that points back reads differently in another place."""
    for word in words:
        require(word.text not in _QUANTIFIERS and word.tag[0] != "W")
        require(not word.text.endswith(("self", "selves", "body", "thing", "yone", "meone")))
        require(word.tag != "PRP$" or word.text in ("my", "your", "our"))


def _bare_phrase(tree: Tree, noun: Word) -> list[Word]:
    """The noun with its determiners and modifiers, without the clause or the list that it heads."""
    parts = tree.children(noun, "compound", "flat", "amod", "nummod", "det", "nmod:poss")
    parts += [word for word in tree.children(noun, "nmod") if tree.marker(word) == "of"]
    return _stretch(tree, noun, parts)


def swap_symmetric(tree: Tree) -> None:
    """X borders Y becomes Y borders X, and likewise for similar to, mix with, between and versus."""
    first, second = tree.pick(symmetric_pairs(tree))
    if first.head and lemma_of(first.head.text, first.head.tag) in ("agree", "disagree"):
        require(first.tag.startswith("NN") == second.tag.startswith("NN"))  # One agrees with a plan, not it with one.
    if first.head is second or second.head is first:
        phrases = _bare_phrase(tree, first), _bare_phrase(tree, second)
        if second.head is first:  # An article or a modifier on one side only may belong to both.
            require(len(tree.children(first, "det", "nmod:poss")) == len(tree.children(second, "det", "nmod:poss")))
            require(tree.children(first, "nummod") or not tree.children(second, "nummod"))
        _require_plain(phrases[0] + phrases[1])
        tree.exchange(*phrases)
        # The two words keep their places in the tree, so that each stays the head of one stretch.
        for word in tree.words:
            if word not in phrases[0] + phrases[1]:
                word.head = {first: second, second: first}.get(word.head, word.head)
        upper, lower = (first, second) if second.head is first else (second, first)
        lower.head, upper.head = upper.head, lower
        first.relation, second.relation = second.relation, first.relation
        tree.root = lower if tree.root is upper else tree.root
        first.put_in_case()
        second.put_in_case()
    else:
        _trade_arguments(tree, first, second)


def _trade_arguments(tree: Tree, first: Word, second: Word) -> None:
    require(not tree.children(first.head, "conj", "xcomp") and not tree.children(second, "nmod", "acl"))
    _require_plain(tree.unmarked(first) + tree.unmarked(second))
    trade_places(tree, first, second)


def flip_comparison(tree: Tree) -> None:
    """X is taller than Y becomes Y is shorter than X."""
    other = tree.pick(word for word in tree.words if word.is_nominal and tree.marker(word) == "than")
    require(other.head and not tree.children(other, "nummod") and other.text not in ("usual", "yesterday", "today"))
    predicate = other.head.head if other.head.relation == "advmod" else other.head
    require(predicate.tag[:2] in ("JJ", "VB") and not tree.children(predicate, "obj", "advcl", "csubj"))
    require(tree.children(predicate, "obl") in ([], [other]))
    require(predicate.text not in ("more", "less") and not any(word.text == "no" for word in tree.words))
    subject = tree.child(predicate, "nsubj")
    require(subject.is_nominal and subject.text != "it")
    degree = tree.pick(w for w in (predicate, *tree.children(predicate, "advmod")) if w.text in _CONVERSE)
    require(predicate.tag[:2] == "JJ" or other.tag in ("PRP", "NNP"))
    degree.text = _CONVERSE[degree.text]
    _trade_arguments(tree, subject, other)


def turn_possessive(tree: Tree) -> None:
    """The firm's owner becomes the owner of the firm."""
    owner = tree.pick(word for word in tree.words if word.relation == "nmod:poss" and tree.marker(word) == "'s")
    owned, words = owner.head, tree.unmarked(owner)
    tree.remove(tree.children(owner, "case"))
    tree.insert([Word("the", "DT", "det", owned)], before=words[0])
    tree.insert([Word("of", "IN", "case", owner), *words], after=owned)
    owner.relation = "nmod"


def contract(tree: Tree) -> None:
    word = tree.pick(word for word in tree.words[1:] if word.text in _CONTRACTIONS and word.relation != "root")
    word.text = _CONTRACTIONS[word.text]


def use_synonym(tree: Tree) -> None:
    replace_related(tree, tree.words, opposite=False)


def negate_antonym(tree: Tree) -> None:
    """Is dirty becomes is not clean, and is not clean becomes is dirty."""
    predicates = [word for word in tree.words if word.tag == "JJ" and tree.children(word, "cop")]
    adjective = replace_related(tree, predicates, opposite=True)
    modifiers = tree.children(adjective, "advmod", "conj")
    require(all(word.text in ("not", "why") for word in modifiers))
    if negations := [word for word in modifiers if word.text == "not"]:
        tree.remove(negations)
    else:
        add_not(tree, adjective)


def respell_number(tree: Tree) -> None:
    digits = {word: str(number) for number, word in enumerate(NUMBER_WORDS, 2)}
    spellings = digits | {number: word for word, number in digits.items()}
    word = tree.pick(word for word in tree.words if word.text in spellings)
    word.text = spellings[word.text]


def drop_article(tree: Tree) -> None:
    tree.remove([tree.pick(word for word in tree.words if word.text in ("a", "an", "the") and word.relation == "det")])


def retype(tree: Tree) -> None:
    """Nothing but the case and the final mark, which `Tree.typed` draws anew."""


REWORDINGS: dict[Edit, float] = {
    passive: 8,
    active: 20,
    shift_dative: 30,
    move_adverbial: 2.5,
    reorder_prepositions: 6,
    reorder_conjuncts: 6,
    swap_symmetric: 40,
    flip_comparison: 30,
    turn_possessive: 5,
    contract: 0.5,
    use_synonym: 1.2,
    negate_antonym: 25,
    respell_number: 1.5,
    drop_article: 0.4,
    retype: 0.15,
}
