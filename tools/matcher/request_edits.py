"""Edits after which a request needs another answer, and ways of typing one that make no difference."""

import random
import re
import string

from tools.matcher import changes, rewordings
from tools.matcher.trees import Edit, Tree, Word, require

_MODIFIERS = ("amod", "compound", "nummod", "nmod", "obl", "acl", "acl:relcl", "advcl", "conj")
# These seldom narrow a request.
_LIGHT = set(
    """good great nice different distinct various current specific particular possible own actual exact little quick
    whole entire total many much other same certain name names list kind kinds type types sort way ways thing things
    me us you it please today now world example examples lot bit""".split()
)
_QUESTION_WORDS = {
    "who": ["when", "why"],
    "when": ["where", "why", "how"],
    "where": ["when", "why"],
    "why": ["when", "where", "how often"],
    "how": ["when", "where", "how often", "how long"],
    "which": ["how many"],
}
_FUNCTION_WORDS = [
    words.split()
    for words in (
        "and or",
        "did will",
        "can must",
        "most least",
        "more less",
        "first last next",
        "all some",
        "today tomorrow yesterday",
        "since until",
        "if unless",
        "always sometimes never",
        "his my your their",
        "including except",
    )
]
_FORMS = """in French|in German|in Spanish|in Japanese|in Hindi|in Portuguese|in one word|in one sentence|in 50 words
|as a table|as JSON|in bullet points|as a poem|step by step|in great detail|for a child|with sources|with examples
|without jargon|in a formal tone|in capital letters|from oldest to newest|last week|next year|this month|since 2019
|before noon|at night|on weekends|in winter|for free|abroad|offline|by hand|for beginners|again|only|too"""
_REQUIREMENTS = """Answer in {language}.|Reply in {language} only.|Keep it short.|Use a table.|Explain why.
|Cite sources.|Give three options.|Do not use lists.|Make it rhyme.|Show your working.|And the opposite?|Then undo it.
|It is for a child.|Only the last one.|Not the usual one.|I am pregnant.|I use Linux.
|I live in Canada.|Continue.|Yes.|No.|Why?"""
_LANGUAGES = "French German Spanish Italian Polish Dutch Korean Arabic Turkish Swedish".split()
_OPENINGS = """Hi,|Hello!|Hey there.|Good morning.|Quick question:|Dear team,|Sorry to bother you.|Please help.
|ok so|um|Just wondering,|Excuse me,|Please|pls|Hey,|So,|Okay,|Well,|One more question:
|I have a question.|Can you help me?|Question:"""
_CLOSINGS = """Thanks!|Thank you.|Thanks in advance|Please advise.|Cheers|Kind regards|please|pls|thx|Many thanks.
|I would appreciate it.|Any help is welcome.|Thank you so much!|if you don't mind|lol"""


def _one_of(options: str, rng: random.Random) -> str:
    return rng.choice(options.split("|")).strip().format(language=rng.choice(_LANGUAGES))


def _narrowing(tree: Tree) -> list[Word]:
    words = (word for word in tree.words if word.relation in _MODIFIERS and word.text.lower() not in _LIGHT)
    return [word for word in words if word.tag[:2] in ("NN", "JJ", "VB", "CD") and word.head.tag[:3] != "NNP"]


def drop_modifier(tree: Tree) -> None:
    """A condition, a limit or one of several things goes."""
    words = tree.under(tree.pick(_narrowing(tree)))
    first, head = words[0], words[0].head
    require(len(words) <= len(tree.words) - 3 and not (first is tree.words[0] and first.tag[0] == "W"))
    require(not (head and head.text in _LIGHT and head.tag[:2] == "NN"))
    tree.remove(words)


def _owned(tree: Tree) -> tuple[list[Word], Word]:
    """The words "the X of" in "the X of Y", and the first word of Y."""
    owner = tree.pick(w for w in tree.words if w.relation == "nmod" and tree.marker(w) in ("of", "in", "for"))
    require(owner.head.tag in ("NN", "NNS") and owner.head.text not in _LIGHT and tree.precedes(owner.head, owner))
    first, start = tree.unmarked(owner)[0], tree.pick(tree.children(owner.head, "det")[:1])
    require(start.tag == "DT" and tree.precedes(start, first))
    return tree.words[tree.words.index(start) : tree.words.index(first)], first


def drop_attribute(tree: Tree) -> None:
    """The price of the ticket becomes the ticket."""
    tree.remove(_owned(tree)[0])


def nest_phrase(tree: Tree) -> None:
    """The owner of the firm becomes the owner of the owner of the firm."""
    words, first = _owned(tree)
    tree.insert([Word(word.text, word.tag, "dep") for word in words], before=first)


def repeat_clause(tree: Tree) -> None:
    """Papers that cite it become papers that cite papers that cite it."""
    verb = tree.pick(word for word in tree.words if word.relation in ("acl", "acl:relcl") and word.head.tag[:2] == "NN")
    first = tree.unmarked(tree.child(verb, "obj", "obl"))[0]
    require(tree.precedes(verb.head, verb) and tree.precedes(verb, first))
    words = tree.words[tree.words.index(verb.head) : tree.words.index(first)]
    tree.insert([Word(word.text, word.tag, "dep") for word in words], before=first)


def change_question(tree: Tree) -> None:
    word, following = tree.words[0], tree.words[1]
    if (word.text, following.text) == ("how", "many"):
        word.text = tree.pick(["which", "what"])
        tree.remove([following])
    elif (
        following.relation in ("aux", "aux:pass") and word.text in ("why", "when", "where") and tree.rng.random() < 0.3
    ):
        tree.remove([word])
    else:
        require(following.tag[:2] in (("NN", "JJ") if word.text == "which" else ("VB", "MD")))
        word.text = tree.pick(_QUESTION_WORDS.get(word.text, ()))


def change_function_word(tree: Tree) -> None:
    word, words = tree.pick((word, words) for word in tree.words for words in _FUNCTION_WORDS if word.text in words)
    require(word.text != "can" or word is not tree.words[0])
    word.text = tree.pick(other for other in words if other != word.text)


def change_any_word(tree: Tree) -> None:
    """A verb, an adjective or a noun becomes another of its form."""
    words = (word for word in tree.words if word.tag[:2] in ("NN", "JJ", "VB") and word.text not in _LIGHT)
    word = tree.pick(word for word in words if word.relation not in ("aux", "aux:pass", "cop"))
    other = tree.pick(tree.lexicon.by_tag[word.tag][20:3000])
    require(other.lower() != word.text.lower())
    word.text = other


def add_condition(tree: Tree) -> None:
    tree.insert([Word(_one_of(_FORMS, tree.rng), "RB", "advmod", tree.root)])


def add_requirement(tree: Tree) -> None:
    """A sentence about the answer, or a further turn."""
    tree.insert([Word(f"{tree.mark or '.'} {_one_of(_REQUIREMENTS, tree.rng)[:-1]}", "XX", "parataxis", tree.root)])


def _with_slip(word: str, rng: random.Random) -> str:
    place = rng.randrange(1, len(word) - 1)
    start, letter, rest = word[:place], word[place], word[place + 1 :]
    return rng.choice([start + rest, start + 2 * letter + rest, start + rest[0] + letter + rest[1:]])


def retyped(text: str, rng: random.Random) -> str:
    """The text with a greeting, thanks, a slip, or another case and closing mark."""
    choice = rng.random()
    if choice < 0.22:
        return f"{_one_of(_OPENINGS, rng)} {text}"
    if choice < 0.44:
        closing = _one_of(_CLOSINGS, rng)
        return f"{text.rstrip('.?')} {closing}" if closing.islower() else f"{text}{'.' * text[-1].isalnum()} {closing}"
    if choice < 0.6 and (words := re.findall(r"\b[a-z]{6,}\b", text)):
        return text.replace(word := rng.choice(words), _with_slip(word, rng), 1)
    return text.lower().rstrip(".?") if choice < 0.9 else text[0].upper() + text[1:]


def look_alike_names(rng: random.Random, rare: list[str]) -> tuple[str, str]:
    """A rare word, and a name that is one letter from it."""
    word, letter = rng.choice(rare), rng.choice(string.ascii_lowercase)
    place = rng.choice([0, rng.randrange(len(word)), len(word)])
    return word, (word[:place] + letter + word[place + rng.randint(0, 1) :]).capitalize()


OTHER_ANSWER: dict[Edit, float] = {edit: weight / 3 for edit, weight in changes.CHANGES.items()} | {
    drop_modifier: 6,
    drop_attribute: 4,
    nest_phrase: 1,
    repeat_clause: 4,
    change_question: 3,
    change_function_word: 3,
    add_condition: 0.6,
    add_requirement: 0.5,
    changes.change_name: 1.5,
    changes.use_sibling: 1,
    changes.use_look_alike: 0.4,
    changes.change_noun: 0.4,
}
# In a long sentence, one other word is the hardest change to notice.
OTHER_STATEMENT = OTHER_ANSWER | {
    change_any_word: 8,
    changes.use_sibling: 6,
    changes.change_name: 4,
    changes.swap_roles: 4,
}
# WordNet's synonyms, and "not clean" for "dirty", too often change what is asked.
SAME_ANSWER = rewordings.REWORDINGS | {rewordings.use_synonym: 0.3, rewordings.negate_antonym: 2}
