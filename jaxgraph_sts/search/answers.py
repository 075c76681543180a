"""A chat's request as an index's query: its question may be reworded, and all else names a namespace."""

import hashlib
import json
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_text
from jaxgraph_sts.search.ranking import Query
from jaxgraph_sts.text.tokenizer import MAX_TEXT_WORDS

PROXY = "chat:"
"""How the namespaces of the server's proxy start."""
SHADOW = f"{PROXY}shadow"
_NO_QUESTION = "(a request that must match exactly)"


def answer_id(query: Query) -> str:
    """The id under which a query's answer is stored. It also tells the namespace."""
    return f"{query.namespace}:{digest(query.text)[:16]}"


def question_in(context: Any, text: str | None, prefix: str, suffix: str = "", limit: int = MAX_TEXT_WORDS) -> Query:
    """The query for a question in a context. One that the matcher cannot take is part of the context."""
    try:
        lines = checked_text(text, "question", limit=limit).splitlines()
    except InputError:
        return Query(_NO_QUESTION, prefix + digest([context, "exact", text]) + suffix)
    # The matcher reads no layout, which in code or a table is meaning.
    indents = [line[: -len(line.lstrip())] for line in lines if line.strip()][1:]
    return Query(str(text), prefix + digest([context, indents]) + suffix)


def split_content(content: Any) -> tuple[Any, str | None]:
    """What must match exactly in a user's message, and its text. The content is a string or a list of blocks."""
    if isinstance(content, str):
        return None, content
    blocks = content if isinstance(content, list) else []
    texts = [block if isinstance(block, str) else _text_of(block) for block in blocks]
    if not (places := [place for place, text in enumerate(texts) if text is not None]):
        return content, None
    if None not in texts and all(isinstance(block, str) or len(block) == 2 for block in blocks):
        return None, "\n".join(map(str, texts))
    if not str(texts[place := places[-1]]).strip():
        return content, None
    without_text = None if isinstance(blocks[place], str) else blocks[place] | {"text": None}
    return [*blocks[:place], without_text, *blocks[place + 1 :]], texts[place]


def namespace_named_by(id: str) -> str:
    """The namespace of one of the proxy's ids. For any other id it is the default one."""
    return id.rpartition(":")[0] if id.startswith(PROXY) and id.count(":") == 2 else ""


def answer_text(reply: dict[str, Any]) -> str:
    """The text of a chat completion's first choice."""
    message = reply["choices"][0]["message"]
    return message.get("content") or message["refusal"]


def digest(value: Any) -> str:
    """A hash of JSON, in which the order of keys counts: a model writes a schema's fields in that order."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _text_of(block: Any) -> str | None:
    is_text = isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)
    return block["text"] if is_text else None
