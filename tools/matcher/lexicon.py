"""Builds the bundled lexicon from WordNet, the parser's vocabulary and the word counts of the broad training sets.

python -m tools.matcher.lexicon --data-dir DATA
"""

import argparse
import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from rapidfuzz.distance import OSA
from rapidfuzz.process import extract

from jaxgraph_sts.text.lexicon import LEXICON_PATH
from tools.matcher.broad import Row, rows_of

VOCABULARY = LEXICON_PATH.parent / "parser" / "tokenizer.json"
# Not bitext, whose typos are made on purpose, nor typos_toefl, which is kept for measuring.
COUNTED = {
    "unlabelled/*": ("text",),
    "hwu64/*": ("text",),
    "nlupp/*": ("text",),
    "dstc11_intents/*": ("text",),
    "snips/*": ("text",),
    "coco_val2017/*": ("text",),
    "mqr/*": ("rewrite",),
    "wikisplit/*": ("source",),
    "argkp/*": ("argument",),
    "mnli_more/*": ("premise", "hypothesis"),
    "nli_new_protocols/*": ("premise",),
    "fever_dev_binary/*": ("premise",),
    "fool_me_twice/*": ("premise",),
    "scitail_devtest/*": ("premise",),
    "wordnet/*": ("gloss", "examples"),
}
FEWEST_USES = 3
"""Of a word that only the counted text vouches for."""
TYPO_RATIO = 4
"""Such a word is taken for a misspelling if a similar one is this many times as common."""
NAME_RATIO = 4
LONG_WORD = 8
_WORD = re.compile(r"\b[A-Za-z]{1,24}\b")
_SHORT_WORD = re.compile(r"\b[a-z]{1,6}\b")
_CAPITALISED_INSIDE = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]{0,23}\b")
_DOUBLES = re.compile(r"(?:^|[^aeiou]|qu)[aeiou][^aeiouwxy]$")
_ONE_SYLLABLE = re.compile(r"(?:[^aeiou]|qu)*[aeiouy]+[^aeiouy]*e?")


def word_counts(data: Path) -> tuple[Counter[str], set[str]]:
    """How often each word occurs in any case, and the words that are mostly capitalised inside a sentence."""
    text = "\n".join(
        text
        for pattern, columns in COUNTED.items()
        for text in dict.fromkeys(row[column] for row in rows_of(data, pattern) for column in columns)
    )
    cased, counts = Counter(_WORD.findall(text)), Counter()
    for word, count in cased.items():
        counts[word.lower()] += count
    capitalised = Counter(map(str.lower, _CAPITALISED_INSIDE.findall(text)))
    return counts, {word for word, count in capitalised.items() if count > NAME_RATIO * cased[word]}


def with_s(word: str) -> str:
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


def with_ending(word: str, ending: str, counts: Counter[str]) -> str:
    """The word with an ending that starts with a vowel. Stress decides doubling, so the counts stand in for it."""
    if ending == "ing" and word.endswith(("ie", "ee", "oe", "ye")):
        return word[:-2] + "ying" if word.endswith("ie") else word + ending
    if word.endswith("e"):
        return word[:-1] + ending
    if ending != "ing" and re.search("[^aeiou]y$", word):
        return word[:-1] + "i" + ending
    if _DOUBLES.search(word):
        doubled, single = (counts[stem + "ed"] + counts[stem + "ing"] for stem in (word + word[-1], word))
        if _ONE_SYLLABLE.fullmatch(word) or doubled > single:
            return word + word[-1] + ending
    return word + ending


def forms_of(lemma: str, part: str, counts: Counter[str]) -> Iterator[str]:
    """The regular inflections, and the derivations that occur or whose lemma is common."""
    derived = []
    if part == "n" and not re.search("[^su]s$", lemma):
        yield with_s(lemma)
    elif part == "v":
        past, participle, agent = (with_ending(lemma, ending, counts) for ending in ("ed", "ing", "er"))
        yield from (with_s(lemma), participle)
        # An irregular verb shows itself by a common participle beside a regular past that hardly occurs.
        if counts[participle] < 30 or counts[past] * 30 > counts[participle]:
            yield past
        derived = [agent, agent + "s", with_ending(lemma, "able", counts)]
        derived += [prefix + form for prefix in ("re", "un") for form in (lemma, past, participle) if len(lemma) > 3]
    elif part in "as":
        derived = ["un" + lemma, "non" + lemma]
        if not lemma.endswith(("y", "le", "ic", "ll", "ue")):
            derived += [lemma + "ly", lemma + "ness"]
        if _ONE_SYLLABLE.fullmatch(lemma.removesuffix("y")):
            derived += [with_ending(lemma, ending, counts) for ending in ("er", "est")]
    yield from (word for word in derived if counts[word] or counts[lemma] >= 200)


def wordnet_words(synsets: list[Row], counts: Counter[str]) -> tuple[set[str], set[str]]:
    """WordNet's words with their forms, and its names. Most irregular forms come from its glosses and examples."""
    words, names, lemmas = set(), set(), set()
    for row in synsets:
        for word in _WORD.findall(row["lemmas"].replace("_", " ")):
            (words if word.islower() else names).add(word.lower())
        # The glosses have typos of their own, nearly all in long words, which must pass as any counted word does.
        words.update(_SHORT_WORD.findall(f"{row['gloss']} {row['examples']}"))
        lemmas.update((lemma, row["synset"][0]) for lemma in row["lemmas"].split("|"))
    for lemma, part in lemmas:
        if _WORD.fullmatch(lemma) and lemma.islower() and len(lemma) > 2:
            words.update(forms_of(lemma, part, counts))
    return words, names - words


def attested_words(counts: Counter[str], trusted: set[str], names: set[str]) -> Iterator[str]:
    """The other words of the counted text, less those that look like misspellings of a commoner word."""
    common = [word for word in trusted if counts[word] >= TYPO_RATIO * FEWEST_USES]
    for word, count in counts.items():
        if count < FEWEST_USES or word in trusted:
            continue
        near = extract(word, common, scorer=OSA.distance, score_cutoff=1 + (len(word) >= LONG_WORD), limit=None)
        similar = {other for other, edits, _ in near if edits == 1 or other[:2] == word[:2]}
        if word in names and len(word) < LONG_WORD - 1:
            similar &= names
        # No misspelling is as common as this, but new short words such as "app" are.
        if count >= 100 or all(counts[other] < TYPO_RATIO * count for other in similar):
            yield word


def lexicon_text(data: Path) -> str:
    counts, capitalised = word_counts(data)
    words, wordnet_names = wordnet_words(rows_of(data, "wordnet/*"), counts)
    pieces = {piece for piece in json.loads(VOCABULARY.read_text("utf-8"))["model"]["vocab"] if _WORD.fullmatch(piece)}
    trusted = words | wordnet_names | pieces
    names = capitalised | {name for name in wordnet_names if counts[name] < 100}
    lines = defaultdict(list)
    for word in sorted(trusted.union(attested_words(counts, trusted, names))):
        lines[counts[word].bit_length(), "name" if word in names else "word"].append(word)
    return "".join(f"{level} {kind} {' '.join(members)}\n" for (level, kind), members in sorted(lines.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    arguments = parser.parse_args()
    LEXICON_PATH.write_bytes(gzip.compress(lexicon_text(arguments.data_dir).encode(), mtime=0))


if __name__ == "__main__":
    main()
