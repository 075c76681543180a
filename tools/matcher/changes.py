"""Edits that change what a sentence means."""

import random
from collections.abc import Callable
from itertools import combinations, pairwise

from tools.matcher import neighbours
from tools.matcher.symmetry import may_be_symmetric
from tools.matcher.trees import Edit, NotApplicable, Tree, Word, require
from tools.matcher.wordnet import lemma_of

_SYMMETRIC_MARKERS = {"with", "between", "vs", "vs.", "versus", "as", "like", "near", "beside", "next to", "and"}
# To take a walk is to walk, so the object's verb would say the same.
_LIGHT_VERBS = {"be", "have", "do", "get", "give", "go", "make", "take"}
# WordNet has no prepositions or particles.
_OPPOSITES = "before:after above:below over:under on:off in:out up:down with:without inside:outside from:to for:against"
_OPPOSITE = {a: b for pair in _OPPOSITES.split() for a, b in (pair.split(":"), pair.split(":")[::-1])}
NUMBER_WORDS = "two three four five six seven eight nine ten eleven twelve".split()


def form_of_be(tense: str, subject: Word) -> str:
    if tense == "VBD":
        return "were" if subject.is_plural else "was"
    return "am" if subject.text == "I" else "are" if subject.is_plural else "is"


def _swap_nominals(tree: Tree, first: Word, second: Word) -> None:
    require(not {tree.marker(first), tree.marker(second)} & _SYMMETRIC_MARKERS)
    require(not may_be_symmetric(tree, first, second))
    if tree.rng.random() < 0.3 and first.tag == second.tag != "PRP":
        require(first.text.lower() != second.text.lower())
        first.text, second.text = second.text, first.text
    else:
        trade_places(tree, first, second)


def trade_places(tree: Tree, first: Word, second: Word) -> None:
    """Swaps two whole noun phrases, and leaves their prepositions where they are."""
    markers = tree.children(first, "case"), tree.children(second, "case")
    tree.exchange(tree.unmarked(first), tree.unmarked(second))
    first.relation, second.relation, first.head, second.head = second.relation, first.relation, second.head, first.head
    for word, prepositions in zip((second, first), markers, strict=True):
        word.put_in_case()
        for marker in prepositions:
            marker.head = word
        if word.relation.startswith("nsubj"):
            for helper in tree.children(word.head, "cop", "aux", "aux:pass"):
                if helper.text in ("am", "is", "are", "'m", "'re", "was", "were"):
                    helper.text = form_of_be(helper.tag, word)


def swap_roles(tree: Tree) -> None:
    subject = tree.pick(word for word in tree.words if word.relation.startswith("nsubj") and word.is_nominal)
    verb = subject.head
    require(verb.tag[:2] in ("VB", "JJ") and lemma_of(verb.text, verb.tag) not in ("be", "fight"))
    others = tree.children(verb, "obj", "iobj", "obl:agent") or filter(tree.marker, tree.children(verb, "obl"))
    _swap_nominals(tree, subject, tree.pick(word for word in others if word.is_nominal))


def swap_direction(tree: Tree) -> None:
    """From X to Y, X into Y, X than Y."""
    goal = tree.pick(w for w in tree.words if w.is_nominal and tree.marker(w) in ("to", "into", "than", "from", "over"))
    sources = [word for word in tree.words if word.is_nominal and word is not goal]
    marked = [word for word in sources if {tree.marker(word), tree.marker(goal)} == {"from", "to"}]
    attached = [w for w in sources if w is goal.head or (w.head is goal.head and w.relation == "obj")]
    source = tree.pick(marked or attached)
    require(not may_be_symmetric(tree, source, goal))
    if source is goal.head or goal is source.head:
        _swap_cores(tree, source, goal)
    else:
        _swap_nominals(tree, source, goal)


def _swap_cores(tree: Tree, first: Word, second: Word) -> None:
    """Swaps two nouns with their compounds, and leaves the rest of the tree as it is."""
    cores = [
        [w for part in tree.children(noun, "compound", "flat") for w in tree.under(part)] for noun in (first, second)
    ]
    cores = [sorted([*core, noun], key=tree.words.index) for core, noun in zip(cores, (first, second), strict=True)]
    texts = [" ".join(word.text for word in core) for core in cores]
    require(texts[0].lower() != texts[1].lower() and not set(cores[0]) & set(cores[1]))
    first.text, second.text = texts[::-1]
    tree.remove([word for core in cores for word in core if word not in (first, second)])


def swap_owner(tree: Tree) -> None:
    owner = tree.pick(
        word
        for word in tree.words
        if word.tag.startswith("NN") and word.relation.startswith("nmod") and tree.marker(word) in ("'s", "of", "for")
    )
    require(owner.head.tag.startswith("NN"))
    _swap_cores(tree, owner, owner.head)


def swap_compound(tree: Tree) -> None:
    """A dog house becomes a house dog."""
    first = tree.pick(
        a
        for a, b in pairwise(tree.words)
        if a.relation == "compound" and a.head is b and a.tag == "NN" and b.tag in ("NN", "NNS")
    )
    second = first.head
    require(tree.children(second, "compound") == [first] and not tree.children(first, "compound"))
    require(second.relation != "compound" and first.text.isalpha())
    modifier, head = lemma_of(second.text, second.tag), tree.lexicon.inflected(first.text, "NN", second.tag)
    require(modifier and head and modifier != first.text)
    first.text, second.text = modifier, head


def swap_noun_and_verb(tree: Tree) -> None:
    """They booked the film becomes they filmed the book."""
    noun = tree.pick(w for w in tree.words if w.relation == "obj" and w.tag in ("NN", "NNS") and w.head.tag[:2] == "VB")
    verb = noun.head
    action, thing = lemma_of(verb.text, verb.tag), lemma_of(noun.text, noun.tag)
    require(action and thing and action != thing and action not in _LIGHT_VERBS)
    require(neighbours.is_common_as(action, "n") and neighbours.is_common_as(thing, "v"))
    forms = tree.lexicon.inflected(thing, "VB", verb.tag), tree.lexicon.inflected(action, "NN", noun.tag)
    require(all(forms))
    verb.text, noun.text = forms


def swap_modifiers(tree: Tree) -> None:
    modifiers = [word for word in tree.words if word.relation in ("amod", "nummod")]
    first, second = tree.pick(
        (a, b) for a, b in combinations(modifiers, 2) if a.relation == b.relation and a.head.text != b.head.text
    )
    require(first.text != second.text)
    first.text, second.text = second.text, first.text


def swap_clauses(tree: Tree) -> None:
    clause = tree.child(tree.root, "advcl")
    require(tree.marker(clause) in ("because", "before", "after", "if", "since", "until", "so"))
    require(tree.children(clause, "nsubj") and tree.children(tree.root, "nsubj") and tree.mark != "?")
    whole = tree.under(clause)
    require(tree.words[0] is whole[0] or tree.words[-1] is whole[-1])
    main = [word for word in tree.words if word not in whole]
    tree.exchange(main[main[0].tag == "," :], tree.unmarked(clause))


def add_not(tree: Tree, predicate: Word) -> None:
    require(not any(word.text in ("not", "never", "no") for word in tree.words))
    negation = Word("not", "RB", "advmod", predicate)
    subjects = tree.children(predicate, "nsubj", "nsubj:pass")
    if helpers := tree.children(predicate, "aux", "aux:pass", "cop"):
        inverted = subjects and tree.precedes(helpers[0], subjects[0]) and tree.rng.random() < 0.5
        tree.insert([negation], after=tree.under(subjects[0])[-1] if inverted else helpers[0])
    elif lemma_of(predicate.text, predicate.tag) == "be":
        tree.insert([negation], after=predicate)
    elif predicate.tag in ("VBZ", "VBP", "VBD") and tree.rng.random() < 0.2:
        tree.insert([Word("never", "RB", "advmod", predicate)], before=predicate)
    elif predicate.tag in ("VBZ", "VBP", "VBD"):
        helper = Word({"VBZ": "does", "VBP": "do", "VBD": "did"}[predicate.tag], predicate.tag, "aux", predicate)
        require(base := lemma_of(predicate.text, predicate.tag))
        predicate.text, predicate.tag = base, "VB"
        tree.insert([helper, negation], before=predicate)
    else:
        require(predicate.tag in ("VB", "VBG"))
        tree.insert([negation], before=predicate)


def negate(tree: Tree) -> None:
    """Adds a negation, or takes one away."""
    if negations := [word for word in tree.words if word.text in ("not", "never") and word is not tree.root]:
        tree.remove([tree.pick(negations)])
    elif tree.rng.random() < 0.2:
        article = tree.pick(word for word in tree.words if word.text in ("a", "an", "any", "some", "no"))
        article.text = "a" if article.text == "no" else "no"
    else:
        add_not(tree, tree.pick([tree.root] * 3 + tree.children(tree.root, "ccomp", "advcl", "conj")))


def replace_related(tree: Tree, words: list[Word], *, opposite: bool) -> Word:
    options = {word: tree.lexicon.related(word.text, word.tag, opposite=opposite) for word in words}
    word = tree.pick(word for word in words if options[word] and word.relation not in ("aux", "aux:pass", "cop"))
    word.text = tree.pick(options[word])
    return word


def use_antonym(tree: Tree) -> None:
    replace_related(tree, [word for word in tree.words if word.text not in ("have", "has", "had")], opposite=True)


def _content_words(tree: Tree) -> list[Word]:
    words = (word for word in tree.words if word.tag[:2] in ("NN", "VB", "JJ") and not word.tag.startswith("NNP"))
    return [word for word in words if word.relation not in ("aux", "aux:pass", "cop", "fixed")]


def _replace_with_one_of(tree: Tree, options: Callable[[Word], list[str]]) -> None:
    words = _content_words(tree)
    for word in tree.rng.sample(words, len(words)):
        if others := options(word):
            word.text = tree.pick(others)
            return
    raise NotApplicable


def use_sibling(tree: Tree) -> None:
    """Another colour, animal, organ or profession."""

    def options(word: Word) -> list[str]:
        lemma = lemma_of(word.text, word.tag)
        others = neighbours.siblings(lemma, {"N": "n", "V": "v", "J": "a"}[word.tag[0]]) if lemma else []
        forms = (tree.lexicon.inflected(other, word.tag[:2], word.tag) for other in others)
        return [form for form in forms if form and tree.lexicon.counts[form, word.tag]]

    _replace_with_one_of(tree, options)


def use_look_alike(tree: Tree) -> None:
    """A real word that is spelt almost the same: desert for dessert."""
    _replace_with_one_of(
        tree, lambda word: neighbours.look_alikes(word.text, word.tag, tree.lexicon) if len(word.text) > 3 else []
    )


def use_opposite_preposition(tree: Tree) -> None:
    words = (
        word for word in tree.words if word.text in _OPPOSITE and word.relation in ("case", "compound:prt", "mark")
    )
    word = tree.pick(w for w in words if w.tag == "RP" or (w.text not in ("in", "on", "for") and w.tag != "TO"))
    word.text = _OPPOSITE[word.text]


def change_number(tree: Tree) -> None:
    word = tree.pick(word for word in tree.words if word.text in NUMBER_WORDS or word.text.isdecimal())
    old = NUMBER_WORDS.index(word.text) + 2 if word.text in NUMBER_WORDS else int(word.text)
    new = tree.pick({old + 1, old + 2, abs(old - 1), old * 2, old * 10, old + 10, tree.rng.randint(2, 12)} - {old})
    word.text = NUMBER_WORDS[new - 2] if 2 <= new <= 12 and tree.rng.random() < 0.4 else str(new)


def _replace_with_any(tree: Tree, tags: tuple[str, ...]) -> None:
    word = tree.pick(word for word in tree.words if word.tag in tags)
    other = tree.pick(tree.lexicon.by_tag[word.tag][: tree.rng.choice((300, 5000))])
    require(other.lower() != word.text.lower())
    word.text = other


def change_name(tree: Tree) -> None:
    _replace_with_any(tree, ("NNP",))


def change_noun(tree: Tree) -> None:
    _replace_with_any(tree, ("NN", "NNS"))


def made_up_word(rng: random.Random) -> str:
    alphabets = ("aeioubcdfghklmnprstvwxyz",) * 3 + ("abcdefxz0123456789", "абвгдеклмнопрст", "水火山人日本")
    return "".join(rng.choices(rng.choice(alphabets), k=rng.randint(3, 9)))


def use_unknown_word(tree: Tree) -> None:
    """Done to both sides, this teaches that two unknown words differ unless they are spelt alike."""
    nouns = [word for word in tree.words if word.tag.startswith("NN")]
    tree.pick(nouns[-1:]).text = made_up_word(tree.rng)


# Each with how often it is tried first. Rare constructions get more tries, as most sentences lack them.
CHANGES: dict[Edit, float] = {
    swap_roles: 4,
    swap_direction: 12,
    swap_owner: 1.5,
    swap_compound: 2,
    swap_noun_and_verb: 6,
    swap_modifiers: 3,
    swap_clauses: 20,
    negate: 1.5,
    use_antonym: 2.5,
    use_sibling: 1.2,
    use_look_alike: 0.5,
    use_opposite_preposition: 2,
    change_number: 3,
    change_name: 1.5,
    change_noun: 0.3,
    use_unknown_word: 0.2,
}
