"""Splits English text into words as the English Web Treebank does, cuts those into sentences, and joins them again.

Text that is already split stays as it is.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, pairwise, takewhile
from operator import eq

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.text.lazy import LazyPattern, memoized
from jaxgraph_sts.text.rules import any_of
from jaxgraph_sts.text.spelling import plain_spelling

Words = tuple[str, ...]
"""A text as its tokens."""
MAX_WORDS = 512
MAX_TEXT_WORDS = 3000
"""The most words that a text may have. Punctuation marks count as words."""
LONGEST_SENTENCE = 128
CHARACTERS_A_WORD = 40

_TITLES = "mr mrs ms dr prof sr jr st mt ft gen gov sen rep rev lt col sgt capt pres messrs".split()
_SHORT_FORMS = """inc corp ltd co bros dept univ ave blvd rd vs etc approx ext fig figs vol pp al cf ph.d
    jan feb apr aug sep sept oct nov dec""".split()
# The treebanks split at a hyphen, except after a prefix that is no word by itself.
_PREFIXES = """e x co re de un bi non pre pro post anti semi multi mid mis sub inter intra neo ex vice ultra mini
    micro macro counter over tri pan pseudo quasi""".split()
_FUSED = "can|not gon|na wan|na got|ta out|ta lem|me gim|me i|m i|ve you|re they|re that|s what|s there|s"
_NEGATED = "do does did is are was were has have had could would should ca wo ai".split()


_LETTER = r"[^\Wʼ\u200c\u200d]"
_END = rf"(?!{_LETTER})"
_APOSTROPHE = "['’´ʼ`]"
_CLITIC = rf"{_APOSTROPHE}(?:s|m|d|re|ve|ll){_END}"
_FUSED_STARTS = "|".join(f"{start}(?={rest}{_END})" for start, rest in (word.split("|") for word in _FUSED.split()))

_FUSED_WORDS = frozenset([*_FUSED.replace("|", "").split(), *(f"{verb}nt" for verb in _NEGATED)])

_TOKEN = LazyPattern(
    rf"""(?xi)[ ]?+(
      (?-i:[A-Za-z]++)(?=,?[ ]|[.?]?$)(?<!\b{any_of(_FUSED_WORDS)})  # most words need no rule
    | (?:https?://|ftp://|www\.)[^\s<>"“”]*(?:[^\s<>"“”.,;:!?'’)\]]|(?<=\(\w+)\))  # a URL
    | (?:mailto:)?\w[\w.+'-]{{0,63}}@\w[\w-]*(?:\.\w[\w-]*)*                    # an e-mail address
    | -[LR][RSC]B-                                                              # a Penn bracket
    | (?:\w[\w-]{{0,62}}\.){{1,4}}(?:com|org|net|edu|gov|io|js|py|pdf|docx?|xlsx?|txt|jpe?g|html?){_END}
    | (?:\p{{L}}\.){{2,63}}{_END}(?!\s*$) | \p{{L}}(?:\.\p{{L}}){{1,63}}{_END}  # U.S., whose last stop may end the text
    | (?-i:[BM])\.(?:tech|sc|com|ed|phil){_END}
    | (?:{any_of(_TITLES)}|{any_of(_SHORT_FORMS)}|(?:no|mar|jun|jul)(?=\.\s*\d)|(?-i:[A-HJ-Z]))\.(?!\.|\s*$)
    | (?:c\+\+|[cf]\#|w/o?|b/c|n/a){_END}
    | (?:(?<=\S)|(?!..['’])){_CLITIC} | n{_APOSTROPHE}t{_END} | (?<!\d)['’]\d\ds?{_END}(?!['’]) | ['’](?:em|til){_END}
    | \p{{L}}+?(?=n{_APOSTROPHE}t{_END}) | {any_of(_NEGATED)}(?=nt{_END}) | (?!(?-i:IM))(?:{_FUSED_STARTS})
    | (?:\d{{3}}[-.])?\d{{3}}-\d{{4}}{_END} | \d{{4}}-\d\d-\d\d{_END} | \d\d?-\d\d?-\d{{2,4}}{_END}
    | (?:\d+|(?<![\w.])(?=\.\d))(?:[.,:/]\d+)*+
      (?:{_END}|(?=(?:[ap]m|[kcm]?m|[km]?g|lbs?|oz|ml|mph|[kmgt]b|k|ft|hrs?|mins?){_END}))
    | (?:{any_of(_PREFIXES)}-(?=\p{{L}})(?!the-))?{_LETTER}+
      (?:(?:(?<=\d)[.,](?=\d)|(?<=(?-i:\p{{Lu}}))&(?=(?-i:\p{{Lu}}))|(?!{_CLITIC})['’](?=\p{{L}})){_LETTER}+)*
    | [:;=]-?[()DP](?!\w|\))                                                    # an emoticon
    | [.!?]+ | `` | '' | {"|".join(f"{re.escape(sign)}+" for sign in "-*=_+<>~#$/")}
    | \p{{RI}}{{2}}[\p{{GCB=Extend}}\p{{GCB=ZWJ}}\p{{GCB=SpacingMark}}]*+     # a flag, for which \X is quadratic
    | (?=\S)\X                                                                  # any other sign, emoji whole
    )"""
)
# Zero-width spaces and control characters separate words as spaces do; other format characters only decorate them.
_SEPARATORS = LazyPattern(r"[\p{Cc}\u200b\ufeff\s]+")
_DECORATIONS = LazyPattern(r"[\u00ad\u200e\u200f\u202a-\u202e\u2060]")
SURROGATES = LazyPattern(r"[\ud800-\udfff]")
_STOP_BEFORE_DIGIT = LazyPattern(r"(?i)(?:no|mar|jun|jul)\. \d")
_STOP = LazyPattern("[.!?]")
_PLAIN_WORD = "(?:[A-Z]?[a-z]++|[A-Z]++)"
_PLAIN_TEXT = LazyPattern(rf"(?:{_PLAIN_WORD},? )*+{_PLAIN_WORD}[.?]?")
_FUSED_FORMS = frozenset(form for word in _FUSED_WORDS for form in (word, word.title(), word.upper()))
NOT_PLAIN = _FUSED_FORMS | {"nt", "Nt", "NT"}
_PLAIN_CHUNK = LazyPattern(
    rf"""(?x)(["(])? ({_PLAIN_WORD}|[0-9]++) (?:(?<=[a-z]{{2}})(?:([-/])({_PLAIN_WORD})|(['’]s)))? ([")])? ([,?.:])?"""
)

_ATTACHES_LEFT = LazyPattern(r"(?i)[.!?]+|[,;:%)\]}”…]|n['’]t|['’](?:s|m|d|re|ve|ll)")
_ATTACHES_RIGHT = frozenset("([{“$£€#")
_JOINS = frozenset("-/")
# How many words on either side the tokenizer's rules could join or split differently.
_JOINING_REACH = 3


def tokenize(text: str, *, pretokenized: bool = False, limit: int = MAX_WORDS) -> Words:
    """The text's words. It refuses more than `limit`, and before any work, more characters than they could need."""
    if len(text) > CHARACTERS_A_WORD * limit:
        raise InputError(f"the text has {len(text):,} characters, and the limit is {CHARACTERS_A_WORD * limit:,}")
    words = split_words(text, pretokenized=pretokenized)
    check_length(words, limit)
    return words


def split_words(text: str, *, pretokenized: bool = False) -> Words:
    """The text's words, however many there are. A `pretokenized` text is split at white space alone."""
    if not (text.isascii() and text.isprintable()) or "  " in text:
        check_unicode(text)
        text = _SEPARATORS.sub(" ", _DECORATIONS.sub("", text))
    chunks = text.split()
    if pretokenized or not chunks:
        return tuple(chunks)
    if ". " in text and _STOP_BEFORE_DIGIT.search(text):
        return matched_words(text)
    last = _last_chunk(chunks.pop() + " " * text.endswith(" "))
    return (*chain.from_iterable(map(_inner_chunk, chunks)), *last)


def plain_words(text: str) -> Words | None:
    """The words of a text that needs no rule: only letters, commas and a last mark. Most texts are such."""
    if not _PLAIN_TEXT.fullmatch(text):
        return None
    words = (f"{text[:-1]} {text[-1]}" if text[-1] in ".?" else text).replace(",", " ,").split()
    return tuple(words) if _FUSED_FORMS.isdisjoint(words) else None


def matched_words(text: str) -> Words:
    """The words of a text with single spaces, by the tokenizer's pattern alone, with no cache or shortcut."""
    # Letting go of the interpreter's lock for each match would take longer than the match.
    return tuple(_TOKEN.findall(text, concurrent=False))


def plain_chunk_words(following: str, chunk: str) -> Words | None:
    """The words of a chunk that needs no rule: a word, two that a mark joins, or a number, with plain marks around."""
    if chunk.isalpha() and chunk.isascii() and (chunk.islower() or chunk.istitle()):
        return None if chunk in NOT_PLAIN else (chunk,)
    # Before more text, a stop may belong to a short form.
    if not (match := _PLAIN_CHUNK.fullmatch(chunk)) or (following and chunk[-1] == "."):
        return None
    words = tuple(filter(None, match.groups()))
    return words if NOT_PLAIN.isdisjoint(words) and (match[3] != "-" or match[2].lower() not in _PREFIXES) else None


def _chunk_words(following: str, chunk: str) -> Words:
    """The words between two spaces. The rules look past one only for the end of the text, or a digit after a stop."""
    return plain_chunk_words(following, chunk) or matched_words(chunk + following)[: -1 if following else None]


_inner_chunk, _last_chunk = memoized(partial(_chunk_words, " x")), memoized(partial(_chunk_words, ""))


def common_prefix(a: Iterable[str], b: Iterable[str]) -> int:
    """How many words, or letters, are the same at the start of both."""
    return sum(takewhile(bool, map(eq, a, b)))


def check_unicode(text: str) -> None:
    """Raises `InputError` if the text holds a lone surrogate."""
    if SURROGATES.search(text):
        raise InputError("the text holds a lone surrogate, so it is not valid Unicode")


def check_length(words: Words, limit: int = MAX_WORDS) -> None:
    """Raises `InputError` if there are more than `limit` words."""
    if len(words) > limit:
        raise InputError(f"the text has {len(words):,} words, and the limit is {limit:,}")


def words_of(text: str) -> Words:
    """The text's words, cut at `MAX_TEXT_WORDS`. A checked text is longer only if its user asked for the cut."""
    return split_words(text[: CHARACTERS_A_WORD * MAX_TEXT_WORDS])[:MAX_TEXT_WORDS]


def is_cut(text: str) -> bool:
    """Whether `words_of` leaves some of the text out."""
    if len(text) <= MAX_TEXT_WORDS:
        return False
    return len(text) > CHARACTERS_A_WORD * MAX_TEXT_WORDS or len(split_words(text)) > MAX_TEXT_WORDS


def split_sentences(words: Words) -> list[Words]:
    """The sentences of a text. Each ends at ".", "?" or "!", with any closing quote or bracket.

    Only the words decide, so text that arrives tokenised is cut as raw text is. A sentence of more than
    `LONGEST_SENTENCE` words is cut into equal parts.
    """
    if 0 < len(words) <= LONGEST_SENTENCE and not _STOP.search("".join(words[:-1])):
        return [words]
    cuts = [0]
    for place in (place for place, word in enumerate(words) if word[0] in ".!?"):
        if words[place].strip(".!?") or words[place].startswith(".."):
            continue
        end = place + 1
        while end < len(words) and _closes(words, end):
            end += 1
        if cuts[-1] < end < len(words):
            cuts.append(end)
    sentences = []
    for start, end in pairwise([*cuts, len(words)]):
        parts = -((start - end) // LONGEST_SENTENCE)
        edges = [start + (end - start) * part // parts for part in range(parts)]
        sentences += [words[first:last] for first, last in pairwise([*edges, end])]
    return sentences


def _closes(words: Words, place: int) -> bool:
    mark = plain_spelling(words[place])
    if mark in ('"', "'"):
        return sum(plain_spelling(word) == mark for word in words[max(0, place - LONGEST_SENTENCE) : place]) % 2 == 1
    return mark in (")", "]", ",", ".", "?", "!")


def detokenize(words: Sequence[str]) -> str:
    """The words with no space before a mark or a clitic, unless they would then be read as other words."""
    pieces, is_quoting, attaches = list[str](), False, True
    for place, word in enumerate(words):
        closes = word == '"' and is_quoting
        if place and (attaches or closes or word in _JOINS or _ATTACHES_LEFT.fullmatch(word)):
            first, following = max(0, place - _JOINING_REACH), words[place + 1 : place + _JOINING_REACH]
            joined = " ".join(["".join(pieces[first:]) + word, *following])
            attaches = split_words(joined) == (*words[first : place + 1], *following)
        pieces.append(word if attaches else f" {word}")
        is_quoting ^= word == '"'
        attaches = word in _ATTACHES_RIGHT or word in _JOINS or (word == '"' and is_quoting)
    return "".join(pieces)
