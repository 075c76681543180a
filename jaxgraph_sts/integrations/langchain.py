"""LangChain's embeddings, reranker and LLM cache."""

import json
import re
import warnings
from collections.abc import Sequence
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings
from langchain_core.load import dumpd
from langchain_core.messages import HumanMessage, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from pydantic import ConfigDict, Field
from pydantic_core import to_json

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default
from jaxgraph_sts.search.answers import answer_id, digest, question_in, split_content
from jaxgraph_sts.search.index import Index
from jaxgraph_sts.search.items import checked_count, checked_namespace
from jaxgraph_sts.search.ranking import Query
from jaxgraph_sts.search.thresholds import match_policy

_MAXSIZE = 100_000
_RANDOM_ID = re.compile("lc_[0-9a-f-]{36}")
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
            metadata = document.metadata | {"relevance_score": found["score"]}
            kept.append(document.model_copy(update={"metadata": metadata}))
        return kept


class MatcherCache(BaseCache):
    """An LLM cache, which answers only if the matcher confirms that one answer serves both questions.

    The question is the last human message. The model, its settings and all other messages must be exactly the same.
    It can be pickled. LangChain's `stream` passes every cache by.

    Args:
        matcher: By default the bundled "fast".
        threshold: As for `Index.lookup`.
        task: As for `Index.lookup`.
        maxsize: How many answers to keep in memory; the least recently used go first. None keeps all.
        index: Where to keep them instead, such as `Index.open("cache", ttl=3600)`. It has its own matcher and limits.
        namespace: Caches with different ones share no answers, though they share an index.
    """

    def __init__(
        self,
        matcher: Matcher | None = None,
        *,
        threshold: float | None = None,
        task: str | None = None,
        maxsize: int | None = _MAXSIZE,
        index: Index | None = None,
        namespace: str | None = None,
    ) -> None:
        if index is not None and (matcher or maxsize != _MAXSIZE or not isinstance(index, Index)):
            raise InputError(
                "index must be an Index, which has its own matcher and max_items: give no others beside it"
            )
        maxsize = None if maxsize is None else checked_count(maxsize, "maxsize", 1)
        self.index = Index(matcher, max_items=maxsize) if index is None else index
        match_policy(self.index.matcher, task, threshold)  # A bad one is refused now, and not at the first hit.
        self._options: dict[str, Any] = {"task": task, "threshold": threshold}
        self._prefix = f"langchain:{digest(checked_namespace(namespace))}:"

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        text, namespace = self._query(prompt, llm_string)
        hit = self.index.lookup(text, namespace=namespace, **self._options)
        return [*map(_generation, hit.payload)] if hit else None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        try:
            payload = json.loads(to_json([*map(_fields, return_val)], inf_nan_mode="null"))
        except ValueError:
            warnings.warn("an answer is not cached, since JSON cannot hold it", stacklevel=2)
            return
        if (query := self._query(prompt, llm_string)).text.strip():
            ids = [answer_id(query)]
            self.index.add([query.text], ids=ids, payloads=[payload], replace=True, namespace=query.namespace)

    def clear(self, *, prompt: str | None = None, llm_string: str | None = None) -> None:
        """Removes this cache's answers: all, a model's, or those that a prompt would get.

        Args:
            prompt: As LangChain gives it to `lookup`. For a chat model, a plain text stands for one human message.
            llm_string: As LangChain gives it to `lookup`.
        """
        ending = "" if llm_string is None else digest(llm_string)
        ours = [name for name in self.index.namespaces() if name.startswith(self._prefix) and name.endswith(ending)]
        if prompt is None:
            self.index.clear(namespace=ours)
            return
        (message := dumpd(HumanMessage(prompt)))["kwargs"].pop("id", None)
        for text, start in {self._query(x, None) for x in (prompt, json.dumps([message]))}:
            for name in (name for name in ours if name.startswith(start)):
                while hit := self.index.lookup(text, namespace=name, **self._options):
                    self.index.remove([hit.id], namespace=name)

    def _query(self, prompt: str, llm_string: str | None) -> Query:
        context, question = _split_chat(prompt) or _split_text(prompt)
        return question_in(context, question, self._prefix, "" if llm_string is None else digest(llm_string))


def _fields(generation: Generation) -> dict[str, Any]:
    message = message_to_dict(generation.message) if isinstance(generation, ChatGeneration) else None
    return {"text": generation.text, "generation_info": generation.generation_info, "message": message}


def _generation(fields: dict[str, Any]) -> Generation:
    if (message := fields.pop("message")) is None:
        return Generation(**fields)
    return ChatGeneration(message=messages_from_dict([message])[0], generation_info=fields["generation_info"])


def _without_random_id(fields: dict[str, Any]) -> dict[str, Any]:
    """LangChain gives each content block that it makes a new one."""
    return {name: x for name, x in fields.items() if name != "id" or not _RANDOM_ID.fullmatch(str(x))}


def _split_chat(prompt: str) -> tuple[Any, str | None] | None:
    """A chat's prompt is its messages as JSON."""
    try:
        last, question = (messages := json.loads(prompt, object_hook=_without_random_id))[-1]["kwargs"], None
        if last["type"] == "human" or (last["type"] == "chat" and last["role"] in ("user", "human")):
            last["content"], question = split_content(last["content"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return messages, question


def _split_text(prompt: str) -> tuple[Any, str | None]:
    """For a model that completes text, LangChain starts each message's line with its role."""
    *earlier, last = _ROLE.split(prompt)
    return (earlier, last) if not earlier or earlier[-1] == "Human" else ([*earlier, last], None)
