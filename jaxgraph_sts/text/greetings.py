"""The names in a message's greeting and signature, which say who writes to whom and not what is wanted."""

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.lexicon import lexicon

_NAME = r"(?P<name>[^\W\d_]++(?:[ '’-][^\W\d_]++){0,3})"
_GREETING = LazyPattern(rf"(?i)\s*+(?:hi|hello|hey|dear|good (?:morning|afternoon|evening)) {_NAME}[,!\r\n]\s*+(?=\S)")
_SIGNATURE = LazyPattern(
    rf"""(?xi)(?: (?<=[.?!\n])\s*+[-–—]{{1,2}}
    | \s(?:(?:many\ )?thanks|thank\ you|thx|cheers|(?:(?:best|kind|warm)\ )?regards|best(?:\ wishes|(?=,))
        |(?:yours\ )?(?:sincerely|faithfully)|yours\ truly)(?:\ (?:a\ lot|so\ much|very\ much|again|in\ advance))?\b
      [,.!]?\s*+[-–—]?
    )\s*+(?-x:{_NAME})[.!]?\s*+\Z"""
)
MAY_BE_SIGNED = (
    r"(?i)^[\pZ\pC]*(hi|hello|hey|dear|good) |[.?!\n][\pZ\pC]*[-–—]|thank|thx|cheers|regards|best(,| wishes)"
    "|sincerely|faithfully|yours truly"
)
"""A pattern for RE2, which finds every text that `unsigned` changes."""
_LONGEST_SIGNATURE = 100
_FEWEST_WORDS = 3


def unsigned(text: str) -> str:
    """The message without a greeting or a signature that names someone.

    >>> unsigned("Hi Tom, is it open? Thanks, Mia")
    'is it open?'
    """
    if (greeting := _GREETING.match(text)) and _is_name(greeting["name"]):
        text = text[greeting.end() :]
    signature = _SIGNATURE.search(text, max(len(text) - _LONGEST_SIGNATURE, 0))
    if signature and _is_name(signature["name"]) and len(text[: signature.start()].split()) >= _FEWEST_WORDS:
        return text[: signature.start()].rstrip()
    return text


def _is_name(words: str) -> bool:
    """Whether the first word is a name or rare, and any others have capitals."""
    first, *others = words.split()
    is_rare = first.lower() not in lexicon().common and first.istitle()
    return (is_rare or first.lower() in lexicon().names) and all(map(str.istitle, others))
