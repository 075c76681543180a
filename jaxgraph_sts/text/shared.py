"""Text that two texts share, such as a system prompt, a footer or a JSON wrapper. What differs decides."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.tokenizer import Words, common_prefix, split_sentences

# Less shared text than this is context, which the model should see.
FEWEST_SHARED = 8
# "Question:" stays with what follows it, and "Translate this into French:" is a whole instruction.
_LONGEST_LABEL = 3
# Beside a shared question, no more words than this are a greeting or a reference.
_LONGEST_ASIDE = 6
# A shared run inside a sentence is cut from this length: beside other shared text, and by itself.
_RUN_BESIDE, RUN_ALONE = 12, 36
_RUN_CONTEXT = 2
_BRACKETS = frozenset("{}[]")
_INNER_BREAK = LazyPattern(r"[.!?:#<](?:(?<=<)/|(?<!<)[^\w.!?:#]*+\w)")
# The key of an object or a list stays with its first member.
_JSON_MARK = LazyPattern(r"""(?:(?P<key> :)(?: [][{}])+|(?P<end> [][{}]| ,(?= [][{}"']))| ["'])(?= |$)""")
_TAG = LazyPattern(r"(?:^| )< (/ )?([A-Za-z]\w*) >(?= |$)")


def may_have_segments(text: str) -> bool:
    """Whether `segments` may split the text. It is a quick test that most single sentences fail."""
    return _INNER_BREAK.search(text) is not None or text.lstrip().startswith(("[", "{"))


def segments(words: Words) -> list[Words]:
    """A text's sentences, instructions and headed sections. JSON and tags give what they wrap."""
    if not may_have_segments("".join(words)):
        return [words]
    parts = _elements(words) if "<" in words or _is_json(words) else [words]
    return [section for part in parts for sentence in split_sentences(part) for section in _sections(sentence)]


def differing_parts(a: Words, b: Words) -> tuple[Words, Words]:
    """Both texts without the substantial text that they share. If there is none, they are returned themselves."""
    if min(len(a), len(b)) <= FEWEST_SHARED:
        return a, b
    first, second = segments(a), segments(b)
    left, run = (a, b), RUN_ALONE
    if len(first) > 1 or len(second) > 1 or _is_wrapped(a):
        shared = _dropped(first, second)
        if _is_substantial(shared.elements()) or (_is_wrapped(a) and _is_wrapped(b)):
            rest_a, rest_b = (_joined(_without(parts, shared) or parts) for parts in (first, second))
            left, run = (rest_a, rest_b), _RUN_BESIDE
    left = _without_runs(*left, run)
    return left if all(left) and left[0] != left[1] else (a, b)


def _key(segment: Words) -> Words:
    return tuple(map(str.lower, segment))


def _size(words: Iterable[str]) -> int:
    return sum(word[0].isalnum() for word in words)


def _is_json(words: Words) -> bool:
    return len(words) > 4 and words[0] in _BRACKETS and words[-1] in _BRACKETS and "{" in words and ":" in words


def _is_wrapped(words: Words) -> bool:
    return _is_json(words) or (len(words) > 4 and words[0] == "<" and words[-1] == ">")


def _elements(words: Words) -> list[Words]:
    """A JSON text's members, or the runs between tags. An opening tag becomes its run's label."""
    if _is_json(words):
        lines = _JSON_MARK.sub(lambda mark: "\n" if mark["end"] else mark["key"] or "", f" {' '.join(words)}")
    else:
        lines = _TAG.sub(lambda tag: "\n" if tag[1] else f"\n{tag[2]} :", " ".join(words))
    return [element for line in lines.split("\n") if (element := tuple(line.split()))] or [words]


def _sections(sentence: Words) -> list[Words]:
    if ":" not in sentence and "##" not in "".join(sentence):
        return [sentence]
    cuts = [0]
    for place, word in enumerate(sentence[:-1]):
        if word == ":" and place - cuts[-1] > _LONGEST_LABEL:
            cuts.append(place + 1)
        elif word.startswith("##") and place >= cuts[-1]:
            cuts += [place, place + 2]
    return [sentence[start:end] for start, end in pairwise([*cuts, len(sentence)]) if sentence[start:end]]


def _is_substantial(shared: Iterable[Words]) -> bool:
    sizes = (FEWEST_SHARED if part[-1] == ":" and len(part) > _LONGEST_LABEL + 1 else _size(part) for part in shared)
    return sum(sizes) >= FEWEST_SHARED


def _dropped(first: Sequence[Words], second: Sequence[Words]) -> Counter[Words]:
    """The segments to cut: those that both texts have, but for any that the rest needs."""
    keys = [*map(_key, first)], [*map(_key, second)]
    if set(keys[0]).isdisjoint(keys[1]):
        return Counter()
    shared = Counter(keys[0]) & Counter(keys[1])
    rests = [_joined(_without(parts, shared)) for parts in (first, second)]
    if max(map(_size, rests)) <= _LONGEST_ASIDE and "?" not in chain(*rests):
        shared = Counter({part: count for part, count in shared.items() if part[-1] != "?"})
    if shared and bool(rests[0]) != bool(rests[1]):
        # One text only adds to the other, so the addition is judged beside its neighbour.
        longer = keys[0] if rests[0] else keys[1]
        place = next((place for place, part in enumerate(longer) if part not in shared), len(longer))
        shared -= Counter([longer[place - 1] if place else next(part for part in longer if part in shared)])
    return shared


def _without(parts: Sequence[Words], shared: Counter[Words]) -> list[Words]:
    left, kept = shared.copy(), []
    for part in parts:
        left[key := _key(part)] -= 1
        if left[key] < 0:
            kept.append(part)
    return kept


def _joined(parts: Sequence[Words]) -> Words:
    closed = [part if not part[-1][-1].isalnum() else (*part, ",") for part in parts[:-1]]
    return tuple(chain(*closed, *parts[-1:]))


def _without_runs(a: Words, b: Words, shortest: int) -> tuple[Words, Words]:
    if min(len(a), len(b)) < shortest:
        return a, b
    if (opening := common_prefix(a, b)) >= shortest:
        a, b = a[opening - _RUN_CONTEXT :], b[opening - _RUN_CONTEXT :]
    if (closing := common_prefix(reversed(a), reversed(b))) >= shortest:
        a, b = a[: _RUN_CONTEXT - closing], b[: _RUN_CONTEXT - closing]
    return a, b
