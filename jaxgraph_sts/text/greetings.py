"""The names in a message's greeting and signature, which say who writes to whom and not what is asked."""

from jaxgraph_sts.text.lazy import LazyPattern

_NAME = r"[A-Z][\w'’-]*+\.?(?: [A-Z][\w'’-]*+\.?){0,2}"
_HELLO = "(?i:hi|hello|hey|dear|good (?:morning|afternoon|evening))"
_GREETING = LazyPattern(rf"\s*+{_HELLO},? {_NAME}(?:[,!]\s|\r?\n)\s*+(?=\S)")
_SIGNATURE = LazyPattern(
    rf"""(?x)(?:(?<=[.?!])\s++|\n\s*+)
    (?i:(?:(?:many\ )?thanks|thank\ you)(?:\ (?:a\ lot|so\ much|very\ much|again|in\ advance))?|thx|cheers|best
      |(?:(?:best|kind|warm)\ )?(?:regards|wishes)|(?:yours\ )?(?:sincerely|faithfully)|yours(?:\ truly)?)
    (?:[,.!]\s++|\s*\n\s*+)[-–—]?\ ?(?-x:{_NAME})!?\s*+\Z"""
)
_INTRODUCTION = LazyPattern(r"\w \w++:\s")
_LONGEST_SIGNATURE = 100


def unsigned(text: str) -> str:
    """The message without a greeting or a signature that names someone.

    >>> unsigned("Hi Tom, is it open? Thanks, Mia")
    'is it open?'
    """
    if greeting := _GREETING.match(text):
        text = text[greeting.end() :]
    signature = _SIGNATURE.search(text, max(len(text) - _LONGEST_SIGNATURE, 0))
    # What an instruction introduces may be a letter to work on, and then its signature counts.
    return text[: signature.start()] if signature and not _INTRODUCTION.search(text) else text
