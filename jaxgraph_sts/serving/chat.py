"""OpenAI's chat completions as a cache sees them: what a request is looked up by, and replies, whole or streamed."""

import json
import re
import time
import uuid
from collections.abc import Iterator, Sequence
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
Completion = dict[str, Any]
LAST_EVENT = re.compile(rb"(?:^|[\r\n])data: ?\[DONE\]\s*$")
_EVENT_END, _LINE_END = re.compile(rb"\r\n\r\n|\n\n|\r\r"), re.compile(rb"\r\n|\n|\r")
_NOT_STORED = ("tool_calls", "function_call", "audio", "annotations")
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
# The first two describe the request that was answered, and the last only pads a chunk.
_OF_ONE_REQUEST = ("metadata", "service_tier", "obfuscation")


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
    contents = (message.get("content") for message in fields["messages"])
    blocks = (block for content in contents if isinstance(content, list) for block in content)
    is_heard = any(isinstance(block, dict) and "audio" in str(block.get("type")) for block in blocks)
    return is_heard or bool(fields.get("audio")) or "audio" in (fields.get("modalities") or ())


def _searches(fields: dict[str, Any]) -> bool:
    has_tool = any("search" in str(tool.get("type")) for tool in fields.get("tools") or ())
    is_search_model = re.search(r"\bsearch\b|:online$", str(fields.get("model")))
    return has_tool or bool(is_search_model) or fields.get("web_search_options") is not None


def completion_to_store(body: bytes, *, is_stream: bool, choices: int) -> Completion | None:
    """The reply in one piece, if it is whole and each of its choices is a text that ended with "stop"."""
    try:
        reply = _assembled(body) if is_stream else _parsed(body)
        texts = [x for x in reply["choices"] if x["finish_reason"] == "stop" and _is_text(x["message"])]
        if not len(texts) == len(reply["choices"]) == choices or reply.get("error") or reply.get("citations"):
            return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return {name: x for name, x in reply.items() if name not in _OF_ONE_REQUEST}


def renewed(stored: Completion) -> Completion:
    """The reply with an id of its own, since applications take two with one id for the same message."""
    usage = stored.get("usage") or _NO_USAGE
    return stored | {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "usage": usage}


def as_events(reply: Completion, *, with_usage: bool) -> bytes:
    """The reply as a whole stream."""
    head = {name: x for name, x in reply.items() if name != "usage"} | {"object": "chat.completion.chunk"}
    head |= {"usage": None} if with_usage else {}

    def chunks() -> Iterator[Completion]:
        for place, choice in enumerate(reply["choices"]):
            part = {"index": choice.get("index", place), "logprobs": None, "finish_reason": None}
            rest = {name: x for name, x in choice.items() if name not in ("message", "logprobs")}
            yield head | {"choices": [part | {"delta": choice["message"], "logprobs": choice.get("logprobs")}]}
            yield head | {"choices": [part | rest | {"delta": {}}]}
        if with_usage:
            yield head | {"choices": [], "usage": reply["usage"]}

    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks()), "[DONE]")).encode()


def _is_text(message: dict[str, Any]) -> bool:
    text = message.get("content") or message.get("refusal")
    return isinstance(text, str) and not any(map(message.get, _NOT_STORED))


def _parsed(data: bytes) -> Any:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    return json.loads(data, parse_constant=refuse)


def _assembled(body: bytes) -> Completion:
    events = (
        [line[5:].strip() for line in _LINE_END.split(event) if line.startswith(b"data:")]
        for event in _EVENT_END.split(body)
    )
    *chunks, last = (b"\n".join(lines) for lines in events if lines)
    if last != b"[DONE]":
        raise ValueError("the stream was cut")
    reply: Completion = {}
    choices: dict[int, dict[str, Any]] = {}
    for chunk in map(_parsed, chunks):
        reply |= {name: x for name, x in chunk.items() if x}
        for part in chunk.get("choices") or ():
            choice = choices.setdefault(part["index"], {"index": part["index"], "message": {}, "logprobs": None})
            choice["message"] = _joined(choice["message"], part.pop("delta", None)) | {"role": "assistant"}
            choice["logprobs"] = _joined(choice["logprobs"], part.pop("logprobs", None))
            choice |= {name: x for name, x in part.items() if x is not None}
    return reply | {"object": "chat.completion", "choices": [choices[index] for index in sorted(choices)]}


def _joined(earlier: Any, later: Any) -> Any:
    """Two parts of a streamed value: texts and lists follow each other."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {name: _joined(earlier.get(name), x) for name, x in later.items()}
    return earlier if later is None else earlier + later if isinstance(earlier, str | list) else later
