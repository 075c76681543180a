"""An edited text in its writer's own spelling, where the model reads "two" as "2" and "can't" as "can not"."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.detokenizer import detokenize
from jaxgraph_sts.text.tokenizer import Words

Spellings = dict[Words, str]


def spellings_of(texts: Sequence[str], parses: Sequence[Parse]) -> Spellings:
    """What was typed for each run that is read otherwise. A later text's spelling wins."""
    found: Spellings = {}
    for text, parse in zip(texts, parses, strict=True):
        read, typed = detokenize(parse.words).split(), text.split()
        for kind, start, end, first, last in SequenceMatcher(None, read, typed, autojunk=False).get_opcodes():
            if kind == "replace":
                found[tuple(read[start:end])] = " ".join(typed[first:last])
    return found


def as_typed(edited: Words, original: Parse, spellings: Spellings) -> str:
    """The edited words as a text. If its first word has moved, the capital stays in front."""
    words, first = [*edited], original.words[0]
    if words and words[0] != first and first.istitle():
        if first in words and first != "I" and original.tags[0] != "PROPN":
            words[words.index(first)] = first.lower()
        words[0] = words[0].capitalize() if words[0].islower() else words[0]
    chunks, typed = detokenize(words).split(), []
    while chunks:
        run = max((x for x in spellings if tuple(chunks[: len(x)]) == x), key=len, default=(chunks[0],))
        typed.append(spellings.get(run, run[0]))
        del chunks[: len(run)]
    return " ".join(typed)
