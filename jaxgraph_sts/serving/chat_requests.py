"""What a cache may do with a request for a chat completion, and what it is looked up by."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxgraph_sts.search.answers import PROXY, question_in, split_content
from jaxgraph_sts.search.ranking import Query

Headers = Sequence[tuple[str, str]]
"""With their names in lower case."""
_FIELDS_LEFT_OUT = re.compile("stream|stream_options|metadata|store|service_tier|prompt_cache_.*")
# Any other header may be a credential or choose a model, so it is part of the key.
_HEADERS_LEFT_OUT = re.compile(
    r"accept|content-(type|length)|user-agent|cache-control|pragma|date|via|forwarded|priority|referer|baggage|b3"
    r"|trace(parent|state)|idempotency-key|x-real-ip|x-forwarded-(for|host|port|proto|scheme|server)"
    r"|(x-stainless|x-b3|x-datadog|x-envoy|sec|langsmith)-.*|.*-(request|correlation|trace)-id|request-id"
    r"|sentry-trace|x-cloud-trace-context|cf-(ray|connecting-ip)"
)


class ChatRequest(NamedTuple):
    """A request whose reply may be cached."""

    query: Query
    choices: int
    streams: bool
    wants_usage: bool
    reads: bool
    """Whether it may be answered from the cache."""
    stores: bool


def chat_request(body: bytes, headers: Headers, url: str, max_words: int) -> ChatRequest | None:
    """None for a request that passes the cache by: one with audio or a web search, or one that is malformed."""
    try:
        fields = json.loads(body)
        messages = [dict(sorted(message.items())) for message in fields["messages"]]
        last, streams, choices = messages[-1], fields.get("stream") or False, fields.get("n") or 1
        wants_usage = bool((fields.get("stream_options") or {}).get("include_usage"))
        if _has_audio(fields) or _searches(fields) or not isinstance(streams, bool):
            return None
        text = None
        if last.get("role") == "user":
            last["content"], text = split_content(last["content"])
        if text is not None and not text.strip():
            return None
        exact = {name: x for name, x in sorted(fields.items()) if not _FIELDS_LEFT_OUT.fullmatch(name)}
        caller = sorted(header for header in headers if not _HEADERS_LEFT_OUT.fullmatch(header[0]))
        query = question_in([url, caller, exact | {"messages": messages}], text, PROXY, limit=max_words)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    directives = {x.strip() for name, value in headers if name == "cache-control" for x in value.lower().split(",")}
    return ChatRequest(query, choices, streams, wants_usage, "no-cache" not in directives, "no-store" not in directives)


def _has_audio(fields: dict[str, Any]) -> bool:
    blocks = (
        x for message in fields["messages"] if isinstance(message.get("content"), list) for x in message["content"]
    )
    is_heard = any(isinstance(block, dict) and "audio" in str(block.get("type")) for block in blocks)
    return is_heard or bool(fields.get("audio")) or "audio" in (fields.get("modalities") or ())


def _searches(fields: dict[str, Any]) -> bool:
    has_tool = any("search" in str(tool.get("type")) for tool in fields.get("tools") or ())
    is_search_model = re.search(r"\bsearch\b|:online$", str(fields.get("model")))
    return has_tool or bool(is_search_model) or fields.get("web_search_options") is not None
