"""A semantic cache in memory, whose answers hold only within their own context."""

import hashlib
from collections import OrderedDict
from numbers import Integral
from threading import Lock
from typing import Generic, TypeGuard, TypeVar

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_text
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.search.index import Index
from jaxgraph_sts.search.thresholds import match_policy

Answer = TypeVar("Answer")


class AnswerCache(Generic[Answer]):
    """Answers by context and question. Each context, such as a model with its system prompt, has an index of its own.

    A question that the matcher cannot take, such as one past its limit, is found only word for word. Without a
    question, the context alone decides.
    """

    def __init__(self, matcher: Matcher, task: str | None, threshold: float | None, maxsize: int | None) -> None:
        if maxsize is not None and not (isinstance(maxsize, Integral) and maxsize > 0):
            raise InputError(f"maxsize must be a whole number from 1, or None, not {maxsize!r}")
        self._matcher, self._maxsize = matcher, maxsize
        match_policy(matcher, task, threshold)  # A bad one is refused now, and not at the first hit.
        self._task, self._threshold = task, threshold
        self._answers = OrderedDict[tuple[bytes, str | None], Answer]()
        self._indexes: dict[bytes, Index] = {}
        self._lock = Lock()

    def get(self, context: str, question: str | None) -> Answer | None:
        """The answer to that question, or to one that is confirmed as a match for it, or None."""
        key = (scope := _digest(context)), question
        if key not in self._answers and (index := self._indexes.get(scope)) and _is_usable(question):
            hit = index.lookup(question, threshold=self._threshold, task=self._task)
            key = (scope, hit.text) if hit else key
        with self._lock:
            if key in self._answers:
                self._answers.move_to_end(key)
            return self._answers.get(key)

    def put(self, context: str, question: str | None, answer: Answer) -> None:
        """Stores an answer, and drops the least recently used one if there are then too many."""
        if question is not None and not question.strip():
            return
        key = (scope := _digest(context)), question
        with self._lock:
            if key not in self._answers and _is_usable(question):
                index = self._indexes.get(scope) or Index(self._matcher)
                index.add([question], ids=[question])
                self._indexes[scope] = index
            self._answers[key] = answer
            self._answers.move_to_end(key)
            if self._maxsize and len(self._answers) > self._maxsize:
                self._forget(*self._answers.popitem(last=False)[0])

    def clear(self) -> None:
        """Drops every answer."""
        with self._lock:
            self._answers.clear()
            self._indexes.clear()

    def _forget(self, scope: bytes, question: str | None) -> None:
        if question is not None and question in (index := self._indexes.get(scope) or ()):
            self._indexes[scope].remove([question])
            if not index:
                del self._indexes[scope]


def _digest(context: str) -> bytes:
    return hashlib.sha256(context.encode(errors="surrogatepass")).digest()


def _is_usable(question: str | None) -> TypeGuard[str]:
    try:
        return bool(checked_text(question, "question").strip())
    except InputError:
        return False
