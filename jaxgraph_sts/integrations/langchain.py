"""LangChain's embeddings, reranker and LLM cache."""

import copy
import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings
from langchain_core.outputs import Generation
from pydantic import ConfigDict, Field

from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default
from jaxgraph_sts.search.answers import AnswerCache

_ROLE = re.compile("^(System|Human|AI|Tool|Function): ", re.MULTILINE)


class MatcherEmbeddings(Embeddings):
    """`Matcher.encode` as LangChain's embeddings.

    Args:
        matcher: By default the bundled "fast".
        truncate: Cut a text that is past the limit, with a warning, where it would be an error.
    """

    def __init__(self, matcher: Matcher | None = None, *, truncate: bool = False) -> None:
        self.matcher, self.truncate = matcher_or_default(matcher), truncate

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.matcher.encode(texts, truncate=self.truncate).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


class MatcherReranker(BaseDocumentCompressor):
    """`Matcher.rank` as a document compressor. It gives copies, with a "relevance_score" in their metadata.

    Attributes:
        matcher: By default the bundled "fast".
        top_n: How many documents to keep. None keeps all.
        task: Whose score ranks them.
        truncate: As for `MatcherEmbeddings`.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")
    matcher: Matcher = Field(default_factory=Matcher.from_pretrained)
    top_n: int | None = 3
    task: str = "similarity"
    truncate: bool = False

    def compress_documents(self, documents: Sequence[Document], query: str, callbacks: Any = None) -> list[Document]:
        texts, kept = [document.page_content for document in documents], []
        for found in self.matcher.rank(query, texts, top_k=self.top_n, task=self.task, truncate=self.truncate):
            document = documents[found["corpus_id"]]
            kept.append(
                document.model_copy(update={"metadata": document.metadata | {"relevance_score": found["score"]}})
            )
        return kept


class MatcherCache(BaseCache):
    """An LLM cache in memory, which answers only if the matcher confirms that one answer serves both questions.

    The question is the last human message. The model, its settings and all other messages must be exactly the same.

    Args:
        matcher: By default the bundled "fast".
        threshold: As for `Index.lookup`.
        task: As for `Index.lookup`.
        maxsize: How many answers to keep; the least recently used go first. None keeps all.
    """

    def __init__(
        self,
        matcher: Matcher | None = None,
        *,
        threshold: float | None = None,
        task: str | None = None,
        maxsize: int | None = 100_000,
    ) -> None:
        self._answers = AnswerCache[Sequence[Generation]](matcher_or_default(matcher), task, threshold, maxsize)

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        # LangChain writes into the generations that it is given.
        return copy.deepcopy(self._answers.get(*_context_and_question(prompt, llm_string)))

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        self._answers.put(*_context_and_question(prompt, llm_string), copy.deepcopy(list(return_val)))

    def clear(self, **kwargs: Any) -> None:
        self._answers.clear()


def _context_and_question(prompt: str, llm_string: str) -> tuple[str, str | None]:
    """What must match exactly, and what may be reworded."""
    context, question = _split_chat(prompt) or _split_text(prompt)
    # The matcher reads no layout, which in code or a table is meaning.
    indents = [line[: -len(line.lstrip())] for line in (question or "").splitlines() if line.strip()]
    return json.dumps([llm_string, context, indents[1:]]), question


def _split_chat(prompt: str) -> tuple[Any, str | None] | None:
    """A chat's prompt is its messages as JSON."""
    try:
        last = (messages := json.loads(prompt))[-1]["kwargs"]
        is_question = last["type"] == "human" and isinstance(last["content"], str)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return messages, last.pop("content") if is_question else None


def _split_text(prompt: str) -> tuple[Any, str | None]:
    """For a model that completes text, LangChain starts each message's line with its role."""
    *earlier, last = _ROLE.split(prompt)
    return (earlier, last) if not earlier or earlier[-1] == "Human" else ([*earlier, last], None)
