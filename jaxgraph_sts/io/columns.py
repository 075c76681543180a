"""Which of a table's columns hold the texts and the labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import Row

_TEXT = "text question sentence query prompt utterance message".split()
_OTHER_TEXT = "content body title subject description".split()
_HEADINGS = ("title", "subject")
_UNDER_HEADINGS = "comment review feedback complaint detail summary abstract".split()
_WORD = re.compile(r"[^\W\d_]{2}\S*")
_PAIRS = [(f"{stem}{a}", f"{stem}{b}") for stem in (*_TEXT, "sent", "q", "s") for a, b in ("12", "ab")]
_PAIRS += [("a", "b"), ("premise", "hypothesis"), ("anchor", "positive"), ("1string", "2string")]
_PAIRS += [("first", "second"), ("left", "right"), ("query", "candidate"), ("source", "target")]
_LABELS = {
    "similarity": "score similarity relatednessscore relatedness".split(),
    "duplicate": "isduplicate duplicate paraphrase isparaphrase quality".split(),
    "equivalent": "equivalent isequivalent isduplicate duplicate paraphrase isparaphrase quality".split(),
    "nli": "goldlabel entailment entailmentjudgment entailmentlabel".split(),
    "conflict": "conflict isconflict".split(),
}


@dataclass(frozen=True)
class ColumnSpec:
    """A column that a command needs, or two that belong together, and the names that they may have."""

    what: str
    flag: str
    usual: tuple[tuple[tuple[str, ...], ...], ...]
    """Ranks of equally good choices of names. The first rank that the header has settles it."""
    chosen: tuple[str, ...] = ()
    may_be_absent: bool = False
    """Whether a JSON object without the key has an empty cell there, and is no error."""

    @property
    def count(self) -> int:
        return len(self.usual[0][0])

    def choices(self, names: Sequence[str]) -> list[tuple[int, ...]]:
        """The places at which a header could have these columns."""
        if self.chosen and all(names.count(name) == 1 for name in self.chosen):
            return [tuple(map(names.index, self.chosen))]
        keys = [column_key(name) or name for name in names]
        for rank in ((tuple(column_key(name) or name for name in self.chosen),),) if self.chosen else self.usual:
            if found := [choice for choice in rank if set(choice) <= set(keys)]:
                if twice := [key for choice in found for key in choice if keys.count(key) > 1]:
                    raise InputError(f"two columns are named {names[keys.index(twice[0])]!r}")
                return [tuple(map(keys.index, choice)) for choice in found]
        return []

    def is_named_in(self, names: Sequence[str]) -> bool:
        """Whether a header has such columns, be it more than once."""
        return bool(self.choices([*{column_key(name) or name: name for name in names}.values()]))

    def places(self, names: Sequence[str]) -> tuple[int, ...]:
        """The one place at which a header has these columns. None, or several, is an error."""
        choices = self.choices(names)
        if len(choices) == 1:
            return choices[0]
        if choices:
            options = " or ".join(" with ".join(repr(names[place]) for place in choice) for choice in choices)
            raise InputError(f"{self.what} could be in {options}: choose with {self.flag}")
        listed = ", ".join(repr(name[:30]) for name in names[:12]) + " and more" * (len(names) > 12)
        if self.chosen:
            raise InputError(f"{self.flag} names {' and '.join(map(repr, self.chosen))}, but the columns are {listed}")
        raise InputError(f"none of the columns {listed} has a usual name for {self.what}: choose with {self.flag}")


def column_key(name: str) -> str:
    """A name without its letter case, spaces and marks."""
    return "".join(filter(str.isalnum, name.lower()))


def alternative_columns(names: Sequence[str], place: int, others: Sequence[int], rows: Sequence[Row]) -> list[int]:
    """Those of the `others` that could as well hold the texts as the column at `place`, going by the first rows.

    A name such as `text` or `question` is doubted only if its cells are labels: single words that repeat.
    """

    def texts(column: int) -> list[str]:
        return [cell for row in rows if isinstance(cell := row.cells[column], str) and cell.strip()]

    def words(column: int) -> int:
        return sum(len(_WORD.findall(text)) for text in texts(column))

    filled, key = texts(place), column_key(names[place])
    are_labels = len(set(filled)) < len(filled) and all(len(text.split()) == 1 for text in filled)
    if key not in _OTHER_TEXT:
        return [other for other in others if (are_labels or not filled) and words(other) >= 3 * len(rows) > 0]
    most, named = 0 if are_labels else words(place), _UNDER_HEADINGS if key in _HEADINGS else ()
    return [x for x in others if words(x) > (0 if column_key(names[x]).removesuffix("s") in named else most)]


def _singly(names: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    return tuple((name,) for name in names)


def text_column(chosen: str | None = None) -> ColumnSpec:
    usual = _singly([name + ending for name in _TEXT for ending in ("", "s", "text")]), _singly(_OTHER_TEXT)
    return ColumnSpec("the texts", "--column", usual, (chosen,) if chosen else ())


def pair_columns(chosen: Sequence[str] | None = None) -> ColumnSpec:
    return ColumnSpec("the pairs", "--columns", (tuple(_PAIRS),), tuple(chosen or ()))


def label_column(chosen: str | None = None, task: str | None = None) -> ColumnSpec:
    # Labels of conflict look like those of duplicates and mean the opposite, so they are taken only when asked for.
    every = ["label", "labels", "gold", *(x for kind, names in _LABELS.items() if kind != "conflict" for x in names)]
    every = [*dict.fromkeys(every)]
    usual = ([_singly([*every[:3], *_LABELS[task]])] if task else []) + [_singly(every)]
    return ColumnSpec("the labels", "--label-column", tuple(usual), (chosen,) if chosen else ())


def named_columns(names: Sequence[str]) -> ColumnSpec:
    """Columns whose names a file's format fixes."""
    return ColumnSpec(f"the columns {', '.join(names)}", "", ((tuple(map(column_key, names)),),))


def text_columns(chosen: Sequence[str]) -> list[ColumnSpec]:
    """The chosen columns of texts, or else one with a usual name."""
    return [replace(text_column(name), may_be_absent=True) for name in dict.fromkeys(chosen) or [None]]


def chosen_column(flag: str, name: str) -> ColumnSpec:
    """A column that only a flag can name."""
    return ColumnSpec(f"the column of {flag}", flag, (((name,),),), (name,))
