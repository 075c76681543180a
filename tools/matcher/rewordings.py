"""Edits that keep what a sentence means."""

from itertools import pairwise

from tools.matcher.changes import NUMBER_WORDS, add_not, replace_related
from tools.matcher.trees import Edit, Tree, Word, require
from tools.matcher.wordnet import lemma_of

_CONTRACTIONS = {"is": "'s", "are": "'re", "am": "'m", "will": "'ll", "have": "'ve", "would": "'d", "not": "n't"}
_GIVING = {"give", "send", "sell", "lend", "show", "offer", "pay", "hand", "pass", "teach", "owe", "bring", "throw"}


def _be(tense: str, subject: Word) -> str:
    if tense == "VBD":
        return "were" if subject.is_plural else "was"
    return "am" if subject.text == "I" else "are" if subject.is_plural else "is"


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
            helper.text = _be(helper.tag, patient)
    if not helpers or helpers[-1].tag == "MD" or verb.tag != "VB":
        be = {"VB": "be", "VBG": "being", "VBN": "been"}.get(verb.tag) or _be(verb.tag, patient)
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


def reorder_conjuncts(tree: Tree) -> None:
    second = tree.pick(word for word in tree.words if word.relation == "conj" and word.tag[:2] in ("NN", "JJ", "CD"))
    first = second.head
    require(first.tag[:2] == second.tag[:2] and not tree.children(second, "case", "cop", "nsubj"))
    require(all(word.text in ("and", "or") for word in tree.children(second, "cc")))
    parts = ["compound", "flat", "amod", "nummod"] + ["det", "nmod:poss"] * bool(
        tree.children(second, "det", "nmod:poss")
    )
    own = {first, *(word for part in tree.children(first, *parts) for word in tree.under(part))}
    stretch = [word for word in tree.words if word in own]
    require(tree.words.index(stretch[-1]) - tree.words.index(stretch[0]) == len(stretch) - 1)
    tree.exchange(stretch, tree.unmarked(second))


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


def mistype(tree: Tree) -> None:
    word = tree.pick(word for word in tree.words if len(word.text) > 6 and word.text.islower() and word.text.isalpha())
    place = tree.rng.randrange(3, len(word.text) - 1)
    word.text = word.text[:place] + word.text[place + 1 :]


def retype(tree: Tree) -> None:
    """Nothing but the case and the final mark, which `Tree.typed` draws anew."""


REWORDINGS: dict[Edit, float] = {
    passive: 8,
    active: 20,
    shift_dative: 30,
    move_adverbial: 2.5,
    reorder_prepositions: 6,
    reorder_conjuncts: 6,
    turn_possessive: 5,
    contract: 0.5,
    use_synonym: 1.2,
    negate_antonym: 25,
    respell_number: 1.5,
    drop_article: 0.4,
    mistype: 0.15,
    retype: 0.15,
}
