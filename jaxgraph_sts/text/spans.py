"""Cuts a raw text into prose, which may be reworded, and spans, which may not: code, links, versions and JSON."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from jaxgraph_sts.text.languages import STOP_WORDS
from jaxgraph_sts.text.lazy import LazyPattern, memoized
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.units import WORDS_OF_UNITS


class Part(NamedTuple):
    """A stretch of a text. A block is whole lines of code, or JSON in its canonical form. A name is in any case."""

    kind: Literal["prose", "block", "code", "name", "formula"]
    text: str


# Ordinary text, which has no spans.
_TOOLS = """sudo git npm npx yarn pip pip3 conda apt apt-get brew docker kubectl systemctl cargo ssh scp curl wget ls cd
    rm mv cp mkdir chmod chown grep sed awk""".split()
_CUES = frozenset([*_TOOLS, "import", "select", "FROM", "INTO", "SET", "TABLE", "INDEX", "VIEW", "DATABASE"])
_ORDINARY = LazyPattern(
    r"""["'(]?(?:(?:[A-Z]?[a-z]++|[A-Z]++|\$?\d++(?::\d\d)?[a-z%]{0,2})(?:['’-][A-Za-z][a-z]*+)*+)?["'),.?!]*+"""
)

# Blocks.
_FENCE = LazyPattern(r"(?s)```++(?:([\w+#-]*+)[ \t]*+\n)?(.*?)(?:```++|\Z)")
_JSON_START = LazyPattern(r"""(?<![^\s:`])(?:\{\s*+["}]|\[\s*+(?:["\[{]|[-\w.]++\s*+,))""")
_MOST_BAD_JSON = 20
_MEMBER = LazyPattern(r"\w[\w.-]*+(?: \w++){0,2}: ++(\S.*+)")
_TABLE_ROW = LazyPattern(r"[^\t]++\t++\S|[^\s,]*+,(?!\d{3}\b)\S++$")
_STATEMENT = LazyPattern(
    r"""(?x)\s*+(?:
      (?:\$|>>>)\ [A-Za-z.] | \#include\b | \#!/ | [)\]}{]++[,;]?$ | (?=.*[(=]).*[;{]$
    | (?:def|class)\ \w++[(:] | (?:from\ [\w.]++\ )?import\ [\w.*]++(?:,\ [\w.]++)*+(?:\ as\ \w++)?;?$
    | (?:for\ [\w, ]{1,40}\ in|if|elif|while|with|except)\ (?=.*[(\[=<>_]|\S++$).*:$
    | for\ \w++\ in\ \S++(?<=:) | (?:else|try|finally):$
    | Traceback\ \( | File\ ".*",\ line\ \d | at\ [\w.$<>]++\ ?\(.*\)$ | [\w.]++(?:(?<=Error)|(?<=Exception)):[ ])"""
)
_CALL = r"[\w\]]\((?!e?s\)|[A-Za-z]++\ [A-Za-z]++[ )])"  # But for "file(s)", and an aside that lacks its space.
_SYNTAX = LazyPattern(rf"{_CALL}|\w\[|^\s*+(?:\w++ )?[A-Za-z_$][\w.]*+ ?[-+*/:]?=(?!=)|</")
_SHELL_SYNTAX = LazyPattern(r"(?<!\d)\s--?[A-Za-z]|\s(?:\||&&|>>?)\s[a-z/]")
_QUOTED_OR_COMMENT = LazyPattern(r"""(?<=[\s(\[=,])(?:"[^"]*+"|'[^']*+')|\s(?:\#|//)\s.*""")
_KEYWORDS = LazyPattern(r"(?:[\w']++ ){3,}+[\w']++\??|.*\w\?")  # A search about a tool may start with its name.
_TWO_WORDS = LazyPattern(r"\s[a-z]{3,}+ [a-z]{3,}+(?:[\s,?]|$)")
_SENTENCE = LazyPattern(r"\s*+(?:[A-Z][a-z']*+|I)(?:[,.!]|$| [A-Za-z])")
_LIST_ITEM = LazyPattern(r"\s*+(?:[-*•]|\d++[.)])\s")

# Spans in a line of prose. A chunk lies between spaces, but for those in a quotation of code, a query or brackets.
_CHUNK = LazyPattern(
    r"""(?x)(?<!\w)`(?P<quoted>[^`]++)`
    | \b(?P<query>
      (?:SELECT\ (?=.{1,300}?\bFROM\ ) | INSERT\ INTO\  | DELETE\ FROM\  | UPDATE\ \w++\ SET[ ]
      | (?:CREATE|ALTER|DROP)\ (?:TABLE|INDEX|VIEW|DATABASE)[ ]
      | select\ (?:\*|\w++(?:,\ ?\w++)*+)\ from\ \w++\ (?:where|join|order\ by|group\ by)\ )
      (?:'[^']*+'|"[^"]*+"|(?![.?`;]|,?\ (?:do|does|mean|the|this|what|why|how|please)\b).|\.\w)*+;?)
    | (?:(?<=\w)\((?:[^()]|\([^()]*+\))*+\) | (?<=\w)\[[^\[\]]*+\] | \{[^{}]*+\}
      | (?<=\d)\ -(?=[a-z]{4}) | [!-_a-~\u00c0-\u024f−√²³])++              # "3 -star" has no flag
    | \S"""
)
# Each chunk has a sign: one of these, or c for code, t for a tool, w for a word, s for a stop word, "." for a mark.
_SIGNS = LazyPattern(
    r"""(?x)(?P<f>--?[A-Za-z][\w-]*+(?:=.*)?)                              # a flag
    | (?P<o>[-+*/:!=<>]?==?|\|\|?|&&|>>|<<|=>)                             # an operator of code
    | (?P<m>[-+*/^<>×÷−≤≥≠%])                                              # one that prose has too
    | (?P<n>-?\d++(?:,\d++)*+(?:\.\d++)?[a-z]?|[A-Za-z])                   # an operand"""
)
# A command, an expression, a tool with a directory (d), or one chunk of code.
_SPAN = LazyPattern(r"(?:t[twnc]{0,3}|[wnc])?f(?:[fcnd]|(?<=f)w)*+|[cnwt](?:o[cnwt]|(?<=[cn])m[cn])++|tw?d|c")
_CODE = LazyPattern(
    rf"(?x){_CALL}"
    r"""| :// | \w@\w | \\. | ^[~.*]*+/[\w.] | \w/[\w-]++\.[A-Za-z]        # links and paths
    | ^\*?\.[A-Za-z]{2} | [A-Za-z][\w-]\.[A-Za-z_]\w | \w\.(?:[ch]|[a-z][a-z\d]{1,3})$
    | [^\W_]_++[^\W_] | ^_++[A-Za-z] | ^\$[A-Za-z(] | ^[a-z]{2,}+[A-Z][a-z] | ^(?:[A-Z][a-z]++){3}
    | [\w)\]]\[ | [{}] | \w[-+*/<>!]?=. | \w(?:::|->|\|)\w | \w(?:\+\+|--)$ | </?[A-Za-z!]
    | \][-+*?{$(] | ^\^. | \.[*+]                                          # regular expressions"""
)
_NAME = LazyPattern(
    r"""(?xi)[cf](?:\+\+|\#)\d*+ | \.net | (?:node|vue|next|react)\.js | (?-i:[A-Z]\w*(?:Error|Exception))
    | (?:[a-z\d-]++\.)+(?:com|org|net|edu|gov|io|co\.uk)"""
)
_ABBREVIATION = LazyPattern(
    r"(?i)(?:[a-z]{1,2}\.)++[a-z]|[bm]\.(?:tech|sc|com|ed|phil)|(?:mr|mrs|ms|dr|st|prof)\.[a-z]++"
)
_RUN_ON = LazyPattern(r"[A-Za-z\d]*+\.([A-Za-z]++)")
_BRACKETED = LazyPattern(r"\([^()]*+\)")
# Three numbers with stops are a version, unless they are a date or a telephone number. Two need a "v" or a name.
_VERSION = LazyPattern(
    r"(?!\d\d?\.\d\d?\.\d{4}$|\d{3}\.\d{3}\.\d{4}$)(?:[vV](?=\d++\.\d)|(?=\d++\.\d++\.[\dx]))(\d\S*+)"
)
_NAMED_VERSION = LazyPattern(r"(?:(?<=\w )[A-Z]\w++|\b[Vv]ersion) (\d++\.\d++)(?![\w%]|\.\d)(?= ?(\w*+))")
_FORMULA = LazyPattern(r"(?:[-+*/^=<>!×÷−≤≥≠%√²³()\d.,\s]|[A-Za-z](?![A-Za-z.])|sqrt|sin|cos|tan|log|ln|exp)++")
# A lone "-" or "/" between numbers is more often a range or a date.
_ARITHMETIC = LazyPattern(r"[\w)²³][+*^=<>×÷−≤≥≠%!]++[-\w(√]|[\d)][-/]\(|\)[-/]\w|\d[a-z][-/]\d")


@lru_cache(1 << 8)
def parts_of(text: str) -> tuple[Part, ...]:
    """The text's prose and spans in their order, without the backticks that mark code."""
    if is_ordinary(text):
        return (Part("prose", text),)
    text = "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")
    if whole := _whole_json(text) or (_is_form(text) and text):
        return (Part("block", whole),)
    *fenced, last = _FENCE.split(text)
    parts: list[Part] = []
    for before, language, code in zip(fenced[::3], fenced[1::3], fenced[2::3], strict=True):
        parts += [*_around_json(before), Part("prose", f"{language or ''}\n")]
        parts += [Part("block", _whole_json(code) or code.strip("\n"))]
    return (*parts, *_around_json(last))


def is_ordinary(text: str) -> bool:
    """Whether the text is one line of words that cannot be code. Most texts are such."""
    return "\n" not in text and all(map(is_ordinary_chunk, text.split()))


def _is_form(text: str) -> bool:
    """Whether a text is all `key: value` lines, none of whose values is a sentence or a question."""
    values = [match[1] if (match := _MEMBER.fullmatch(line)) else "." for line in text.split("\n")]
    return len(values) > 1 and not any(x[-1] in ".?!" or (x.count(" ") > 2 and _has_stop_word(x)) for x in values)


def _around_json(text: str) -> Iterator[Part]:
    """The parts of a text without fences. What looks like JSON inside code stays as it was typed."""
    done = failures = 0
    for match in _JSON_START.finditer(text):
        if (start := match.start()) < done or failures > _MOST_BAD_JSON:  # Each failure may read the whole text.
            continue
        before = text[done:start]
        line = before.rpartition("\n")[2].rstrip()
        is_in_code = before.rstrip().endswith((*"=([{", '":')) or line.startswith(("  ", "\t")) or _is_code(f"{line} 0")
        if is_in_code or not (found := _json_at(text, start)):
            failures += 1
            continue
        yield from (*_lines(before), Part("block", found[0]))
        done = found[1]
    yield from _lines(text[done:])


def _has_stop_word(text: str) -> bool:
    return any(len(word) > 1 and word.lower().rstrip(",?") in STOP_WORDS for word in text.split())


def _is_code(line: str) -> bool:
    """Whether a line is code by its own look."""
    if _STATEMENT.match(line):
        return True
    first, _, rest = line.lstrip().partition(" ")
    if "`" in line or (first.rstrip(":,").isalpha() and first[0].isupper() and not rest.startswith("=")):
        return False  # It starts as a sentence does.
    is_command = (first in _TOOLS and rest and not _KEYWORDS.fullmatch(rest)) or _SHELL_SYNTAX.search(line)
    if not (is_command or _SYNTAX.search(line)) or _FORMULA.fullmatch(line.rstrip("?")):
        return False
    bare = _QUOTED_OR_COMMENT.sub("", line)
    return not (_has_stop_word(bare) or (not is_command and _TWO_WORDS.search(bare)))


def _lines(text: str) -> Iterator[Part]:
    """The parts of a text without fences or JSON."""
    in_code = False
    lines = text.split("\n")
    has_code = len(lines) > 1 and any(map(_is_code, lines))
    for line in lines:
        is_indented = len(lines) > 1 and line.startswith(("  ", "\t"))
        is_sentence = _SENTENCE.match(line) or (_LIST_ITEM.match(line) and (not is_indented or _has_stop_word(line)))
        is_comment = has_code and line.startswith(("# ", "//"))
        goes_on = is_indented or is_comment or (in_code and line and not _has_stop_word(line))
        is_row = len(lines) > 1 and _TABLE_ROW.match(line) and not _LIST_ITEM.match(line)
        intro, _, rest = line.partition(": ")
        if in_code := bool(_is_code(line) or is_row or (goes_on and not is_sentence)):
            yield Part("block", line)
        elif in_code := _is_code(rest):
            yield from (*_inline(f"{intro}: "), Part("block", rest.lstrip()))
        else:
            yield from _inline(line)
        yield Part("prose", "\n")


def _inline(line: str) -> Iterator[Part]:
    """The parts of a line of prose."""
    versions = {x.start(1) for x in _NAMED_VERSION.finditer(line) if x[2].lower() not in WORDS_OF_UNITS}
    signs: list[str] = []
    bounds: list[tuple[int, int]] = []
    for match in _CHUNK.finditer(line):
        if match.lastgroup:
            sign, (left, right) = "c", match.span(match.lastgroup)
        else:
            sign, left, right = _read_chunk(match[0])
            left, right = match.start() + left, match.start() + right
        marks = "." * (left > match.start()) + ("c" if left in versions else sign) + "." * (right < match.end())
        signs += marks
        bounds += [(left, right)] * len(marks)
    done = 0
    for match in _SPAN.finditer("".join(signs)):
        span = line[(start := bounds[match.start()][0]) : (end := bounds[match.end() - 1][1])]
        yield Part("prose", line[done:start].replace("`", ""))
        done = end
        if _NAME.fullmatch(span):
            yield Part("name", span)
        elif version := _VERSION.fullmatch(span):
            yield from (Part("prose", f"{span[: version.start(1)]} "), Part("code", version[1]))
        else:
            is_formula = _is_formula(span) or ("f" not in match[0] and len(match[0]) > 1 and _FORMULA.fullmatch(span))
            yield Part("formula" if is_formula else "code", span)
    yield Part("prose", line[done:].replace("`", ""))


def _is_formula(chunk: str) -> bool:
    return bool(_FORMULA.fullmatch(chunk) and _ARITHMETIC.search(chunk))


@memoized
def _read_chunk(chunk: str) -> tuple[str, int, int]:
    """A chunk's sign, and its bounds without the quotes, brackets and marks of the prose around it."""
    if (dots := chunk.rstrip("?!")) in (".", ".."):
        return "d", 0, len(dots)
    core = chunk.lstrip("\"'")
    left = len(chunk) - len(core)
    core = _without_closing(core)
    if core.startswith("(") and (core.count("(") > core.count(")") or _BRACKETED.fullmatch(core)):
        core, left = _without_closing(core[1:]), left + 1
    if not core:
        return ".", 0, len(chunk)
    if match := _SIGNS.fullmatch(core):
        sign = str(match.lastgroup)
    elif _is_code_word(core):
        sign = "c"
    else:
        sign = "t" if core in _TOOLS else "s" if core.lower() in STOP_WORDS else "w" if core[0].isalnum() else "."
    return sign, left, left + len(core)


def _without_closing(chunk: str) -> str:
    core = chunk.rstrip("\"'.,;:?!").removesuffix("'s")
    if core.endswith(")") and core.count(")") > core.count("("):
        core = core[:-1].rstrip("\"'.,;:?!")
    # In a regular expression, a question mark after a quantifier or a backslash belongs to it.
    return f"{core}?" if core.endswith((*"*\\", "]+", ".+")) and chunk.startswith(f"{core}?") else core


def _is_code_word(word: str) -> bool:
    if _ABBREVIATION.fullmatch(word) or (word.isalpha() and word.lower() in lexicon().common):
        return False
    if (match := _RUN_ON.fullmatch(word)) and match[1].lower() in STOP_WORDS:  # A stop that lacks its space.
        return False
    return bool(_CODE.search(word) or _NAME.fullmatch(word) or _VERSION.fullmatch(word) or _is_formula(word))


@memoized
def is_ordinary_chunk(chunk: str) -> bool:
    """Whether what stands between two spaces is a word with its marks, and no cue for code."""
    return bool(_ORDINARY.fullmatch(chunk)) and chunk not in _CUES


# JSON in one spelling, in which the order of keys and the spacing are gone, and nothing else is.
class _Canonical(str):
    """A JSON value that is already written out. A number stays as it was typed, since 1 and 1.0 may differ."""


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return value if isinstance(value, _Canonical) else json.dumps(value)


def _written_object(members: list[tuple[str, Any]]) -> _Canonical:
    members = sorted(members, key=lambda member: member[0])  # Repeated keys keep their order.
    return _Canonical("{" + ",".join(f"{json.dumps(key)}:{_written(value)}" for key, value in members) + "}")


_DECODER = json.JSONDecoder(object_pairs_hook=_written_object, parse_int=_Canonical, parse_float=_Canonical)


def _json_at(text: str, start: int) -> tuple[str, int] | None:
    """The canonical form of the JSON that starts here, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        return _written(value), end
    except (ValueError, RecursionError):
        return None


def _whole_json(text: str) -> str | None:
    """The canonical form of a text that is all JSON, or None."""
    found = _json_at(text, 0) if (text := text.strip()).startswith(("{", "[")) else None
    return found[0] if found and found[1] == len(text) else None
