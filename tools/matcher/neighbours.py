"""Words that are near one another and yet mean other things: siblings in WordNet, and look-alikes."""

from collections.abc import Iterable
from functools import cache
from os.path import commonprefix
from string import ascii_lowercase
from typing import Any

from tools.matcher import wordnet

# Elsewhere in WordNet, and among its verbs and adjectives, siblings are too often near synonyms.
_CONCRETE = {f"noun.{field}" for field in ("animal", "artifact", "body", "food", "person", "plant", "substance")}
_CONTRASTS = [
    words.split()
    for words in (
        "red blue green yellow black white brown pink purple orange",
        "wooden plastic metal woollen ceramic leather",
        "round square triangular oval",
        "sweet salty sour bitter spicy",
        "hourly daily weekly monthly yearly",
        "northern southern eastern western",
        "first second third fourth fifth",
        "french german spanish chinese japanese italian russian",
        "hungry thirsty sleepy angry",
        "medical legal financial political religious",
        "breakfast lunch dinner",
        "spring summer autumn winter",
        "morning afternoon night",
        "minute hour day week month year",
        "apple banana pear peach lemon grape cherry",
        "dog cat horse cow sheep rabbit",
        "doctor lawyer teacher farmer pilot plumber",
        "tennis golf football baseball hockey",
        "physics chemistry biology history geography",
    )
]
_VERB_CONTRASTS = [
    words.split()
    for words in (
        "walk swim fly drive crawl",
        "boil fry bake freeze",
        "sing dance read paint",
        "buy borrow steal sell",
        "eat cook throw",
        "wash repair paint break",
        "laugh cry cough sneeze",
        "copy delete rename print",
        "sleep work eat",
    )
]


def _senses(word: str) -> set[Any]:
    return set(wordnet.database().synsets(word))


@cache
def unrelated(first: str, second: str) -> bool:
    """Whether both are in WordNet, with no sense in common and none just above one of the other's."""
    a, b = _senses(first), _senses(second)
    above_a, above_b = ({up for sense in side for up in sense.hypernyms() + sense.similar_tos()} for side in (a, b))
    return bool(a and b) and not (a & b or a & above_b or b & above_a)


@cache
def siblings(lemma: str, part: str) -> list[str]:
    """Other things of the kind that this word's commonest sense is of."""
    groups = _VERB_CONTRASTS if part == "v" else _CONTRASTS
    if listed := [other for group in groups if lemma in group for other in group if other != lemma]:
        return listed
    senses = wordnet.database().synsets(lemma, "n")[: part == "n"]
    found = {
        other.lemmas()[0].name(): other
        for sense in senses
        if sense.lexname() in _CONCRETE
        for kind in sense.hypernyms()
        for other in kind.hyponyms()
        if other.lemmas()[0].count()
    }
    return sorted(
        name
        for name, sense in found.items()
        if name.isalpha() and name.islower() and sense in wordnet.database().synsets(name, "n")[:1]
        if unrelated(lemma, name)
    )


@cache
def is_common_as(lemma: str, part: str) -> bool:
    """Whether WordNet's tagged texts have the word in this part of speech."""
    return any(sense.count() for sense in wordnet.database().lemmas(lemma, part))


def one_letter_apart(word: str) -> Iterable[str]:
    """The spellings with a letter added, dropped or changed, or with two neighbours exchanged."""
    for place in range(len(word) + 1):
        start, end = word[:place], word[place:]
        yield start + end[1:]
        yield start + end[1:2] + end[:1] + end[2:]
        for letter in ascii_lowercase:
            yield start + letter + end
            yield start + letter + end[1:]


def look_alikes(word: str, tag: str, lexicon: wordnet.Lexicon) -> list[str]:
    """Unrelated words with this tag that are a letter away, or long ones that differ in a few inner letters."""
    near = {other for other in one_letter_apart(word) if len(other) > 2 and lexicon.counts[other, tag]}
    if len(word) > 5:
        near |= {
            other
            for other in lexicon.by_tag[tag][:3000]
            if other[:3] == word[:3] and other[-2:] == word[-2:] and abs(len(other) - len(word)) < 2
            if len(commonprefix([word, other])) + len(commonprefix([word[::-1], other[::-1]])) >= len(word) - 2
        }
    return sorted(other for other in near - {word} if unrelated(word, other))
