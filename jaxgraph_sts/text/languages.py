"""Prose that is not English. The model cannot read it, so it must match but for case, spacing and a closing mark."""

import math
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby, starmap
from typing import Any

from jaxgraph_sts.text.lazy import LazyPattern, memoized
from jaxgraph_sts.text.lexicon import lexicon

CLOSING_MARKS = ".?!…。؟۔।॥։።፧\u037e។။"
STOP_WORDS = frozenset(
    """a an the this that these those i me my we our you your it its he she they is are was were be do does did has have
    can could should would will what why how when where which who to of in on at by for from with without about and or
    but if so not than vs mean means please""".split()
)
"""Words that show English around them."""
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[\w--[{_UNSPACED}]]++"
# A number keeps its sign and its inner marks, so that "1, 5" is not "1,5".
_TOKEN = LazyPattern(rf"(?V1)(?:(?<!\w)[-.](?=\d))?{_WORD}(?:(?<=\d)[^\w\s](?=\d){_WORD})*+|[^\s¿¡\u200b\ufeff]")
_ASCII_TOKEN = LazyPattern(r"(?:(?<!\w)[-.](?=\d))?\w++(?:(?<=\d)[^\w\s](?=\d)\w++)*+|\S")
_PLAIN_MARKS = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans("‘’“”｡", "''\"\"。")
# Micro and ohm belong to units.
_OTHER_SCRIPT = LazyPattern(r"(?V1)(?![μΩ]\b|μ\p{Latin})(?:[\p{L}--\p{Latin}--\p{Common}][\p{M}ー]*+ *+)++")
# A stop after a word such as "Dr" or "Prof" ends nothing.
_CLAUSE_END = LazyPattern(
    rf"""(?x)[\n"“”„«»「」『』()？！：{CLOSING_MARKS[3:]}] | [?!:;](?!\S) | ['‘](?<!\w.) | ['’](?!\w)
    | \.(?!\S)(?<!\b\w\.)(?<!\b[A-Z][a-z]\.)(?<!\b[A-Z][a-z]{{2}}\.)(?<!\b[A-Z][a-z]{{3}}\.)"""
)
_ONE_CLAUSE = LazyPattern(r"[A-Za-z][A-Za-z0-9 ,-]*+[.?!]?")
_PROSE_WORD = LazyPattern(r"[^\w/-]*+(?![μµ])([^\W\d_]++(?:['’-][^\W\d_]++)*+)[^\w/]*+")
_LETTERS = LazyPattern(r"[^\W\d_]+")
# Evidence that a clause is foreign is in nats, and was rounded from a logistic regression. The words' evidence must
# reach `_SUSPECT` for the detector to be asked, and `_FOREIGN` with its -log P(English) added.
_ODD_WORD, _RARE_SHORT_WORD, _LONG_WORD, _FUNCTION_WORD, _NO_WORD = 2.0, 1.5, -0.5, -1.0, -0.5
_SUSPECT, _FOREIGN = 1.0, 6.0
_FUNCTION_LEVEL, _SHORTEST_RUN, _MOST_CHARACTERS = 12, 3, 400
_MOST_DOUBTS = 100  # Each costs a search of the whole text.


def prose_tokens(text: str) -> list[str]:
    """The words, numbers and marks of prose, however it is spaced. In Chinese or Thai, each character is one."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text)
    return _TOKEN.findall(unicodedata.normalize("NFC", text).translate(_PLAIN_MARKS))


def lower_case(text: str) -> str:
    """The text in lower case. `casefold` would make one word of "Maße" and "Masse"."""
    return text.replace("İ", "i").lower()


def foreign_parts_differ(a: str, b: str) -> bool:
    """Whether either text has foreign words or clauses that the other lacks, or has in another order."""
    return _lacks_foreign_part(a, b) or _lacks_foreign_part(b, a)


def _lacks_foreign_part(text: str, other: str) -> bool:
    if text.isascii() and not any(map(_is_odd, text.lower().split())):
        return False
    text = unicodedata.normalize("NFC", lower_case(text) if text.isupper() else text)
    clauses = [text] if _ONE_CLAUSE.fullmatch(text) else [x for x in _CLAUSE_END.split(text) if x.strip()]
    suspects = [suspect for clause in clauses for suspect in _suspects(clause)]
    if not suspects:
        return False
    whole, place, doubts = _folded(other), 0, 0
    for part, evidence in suspects:
        if (found := whole.find(folded := _folded(part), place)) >= 0:
            place = found + len(folded) - 1
        elif _is_foreign(part, evidence) or (doubts := doubts + 1) > _MOST_DOUBTS:
            return True
    # Beside a foreign clause, one that is too short to tell, such as "Ja" or "42", is foreign too.
    unclear = [x for x in clauses if len(clauses) > 1 and not any(map(_is_english, x.split()))][:_MOST_DOUBTS]
    return any(_folded(x) not in whole for x in unclear) and any(starmap(_is_foreign, suspects))


def _suspects(clause: str) -> Iterator[tuple[str, float]]:
    """The parts of a clause that may be foreign, each with its words' evidence for that."""
    words = clause.split()
    if not clause.isascii() and (runs := _OTHER_SCRIPT.findall(clause)):
        is_english = any(_evidence(word.lower()) == _FUNCTION_WORD for word in words) or _starts_in_english(words)
        yield from ((run, math.inf) for run in (runs if is_english else [clause]))
        return
    weights = [_evidence(words[0].lower() if words[0][1:].islower() else words[0]), *map(_evidence, words[1:])]
    if max(weights) < (_RARE_SHORT_WORD if len(words) > 1 else _ODD_WORD):
        return
    if weights.count(_FUNCTION_WORD) <= max(2, len(words) // 4) and sum(weights) >= _SUSPECT:
        yield clause, sum(weights)
        return
    if clause.isascii() and sum(sorted(weights)[-_SHORTEST_RUN:]) < _ODD_WORD + _RARE_SHORT_WORD:
        return
    for _, run in groupby(zip(words, weights, strict=True), lambda x: x[1] == _FUNCTION_WORD):
        some, their_weights = zip(*run, strict=True)
        if len(some) >= _SHORTEST_RUN and sum(their_weights) >= 2 * _ODD_WORD:
            yield " ".join(some), sum(their_weights) - _ODD_WORD
    yield from ((x, math.inf) for word in words if not word.isascii() and (x := _accented(word)))


def _starts_in_english(words: list[str]) -> bool:
    return len(words) > 1 and _is_english(words[0]) and words[0].lower() not in lexicon().names


@memoized
def _evidence(chunk: str) -> float:
    """How much more a word suggests another language than English. A name suggests nothing."""
    if not (match := _PROSE_WORD.fullmatch(chunk)):
        return _NO_WORD
    word = max(_LETTERS.findall(lower_case(match[1])), key=len)
    level = lexicon().levels.get(word, -1)
    if level >= _FUNCTION_LEVEL:
        return _FUNCTION_WORD
    if not chunk.islower() or word in lexicon().names:
        return 0.0
    if level < 0 or not word.isascii():
        return _ODD_WORD
    if len(word) == 2 or (len(word) <= 4 and word not in lexicon().common):
        return _RARE_SHORT_WORD
    return _LONG_WORD if len(word) > 6 else 0.0


@memoized
def _is_odd(chunk: str) -> bool:
    word = chunk.rstrip(",.?!")  # A plain sentence should not wait for the whole lexicon.
    return not (word in STOP_WORDS or (len(word) > 2 and word in lexicon().common)) and _evidence(chunk) > 0


@memoized
def _is_english(chunk: str) -> bool:
    return any(len(word) > 2 and word in lexicon().common for word in _LETTERS.findall(chunk.lower()))


def _accented(chunk: str) -> str | None:
    """The word, if it has accents, and is neither a name nor a loan word such as "café"."""
    if not (match := _PROSE_WORD.fullmatch(chunk)) or not chunk.islower():
        return None
    words = [x for x in _LETTERS.findall(match[1]) if not x.isascii()]
    bare = ("".join(_LETTERS.findall(unicodedata.normalize("NFKD", word))) for word in words)
    return None if all(map(lexicon().knows, bare)) else match[1]


def _folded(text: str) -> str:
    """The text's tokens in lower case, with a space on both sides of each."""
    return f" {' '.join(prose_tokens(lower_case(text))).strip(CLOSING_MARKS + ', ')} ".replace("  ", " ")


@lru_cache(1 << 10)
def _is_foreign(part: str, evidence: float) -> bool:
    if evidence == math.inf:
        return True
    english = dict(_detector().rank(part[:_MOST_CHARACTERS].lower()))["en"]
    return english < math.exp(min(evidence, 2 * _ODD_WORD) - _FOREIGN)


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # Ordinary English never waits for it.

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
