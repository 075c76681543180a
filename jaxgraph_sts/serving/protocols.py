"""The routes that speak others' protocols: OpenAI's, Text Embeddings Inference's (TEI) and Cohere's.

Their clients send further fields, such as `user` or `priority`, which change no result and are passed over.
"""

import base64
import uuid
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import FastAPI, HTTPException, Response
from pydantic import BaseModel, BeforeValidator, Field
from scipy.special import logit

from jaxgraph_sts.serving.bodies import PositiveCount, json_response
from jaxgraph_sts.serving.service import Service, Side

_COHERE_TOKENS = 4096
_SUREST = 1e-7
_MOST_NAMED = 100


def _listed(value: Any) -> Any:
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first[0] if isinstance(first, list) and first else first, int):
        raise ValueError("send text, not token ids (in LangChain's OpenAIEmbeddings: check_embedding_ctx_length=False)")
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[str], Field(min_length=1, fail_fast=True)]
TextOrTexts = Annotated[Texts, BeforeValidator(_listed, json_schema_input_type=str | list[str])]


class OpenAiEmbeddings(BaseModel):
    input: TextOrTexts
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: PositiveCount | None = None


class _TeiRequest(BaseModel):
    truncate: bool | None = None
    """As in TEI, a long text is cut unless this is false."""
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = None

    @property
    def cut(self) -> Side | None:
        return None if self.truncate is False else "left" if self.truncation_direction in ("left", "Left") else "right"


class TeiEmbed(_TeiRequest):
    inputs: TextOrTexts
    normalize: bool | None = None
    prompt_name: None = None
    dimensions: PositiveCount | None = None


class TeiRerank(_TeiRequest):
    query: str
    texts: Texts
    raw_scores: bool = False
    return_text: bool = False
    task: str | None = None


class CohereRerank(BaseModel):
    query: str
    documents: Texts
    model: str | None = None
    top_n: PositiveCount | None = None
    max_tokens_per_doc: PositiveCount | None = None
    task: str | None = None


def _described(model: str) -> dict[str, Any]:
    return {"id": model, "object": "model", "created": 0, "owned_by": "jaxgraph-sts"}


def _truncation_header(cut: Sequence[str]) -> dict[str, str]:
    return {"X-Truncated": ", ".join([*cut[:_MOST_NAMED], *["..."] * (len(cut) > _MOST_NAMED)])} if cut else {}


def add_protocol_routes(app: FastAPI, service: Service) -> None:
    """Adds the three protocols' routes."""

    @app.post("/v1/embeddings")
    async def openai_embeddings(body: OpenAiEmbeddings) -> Response:
        """OpenAI's embeddings. The usage counts words between spaces."""
        vectors, _ = await service.encode(body.input, "input", body.dimensions)
        packed = body.encoding_format == "base64"
        shown = (base64.b64encode(x.astype("<f4").tobytes()).decode() if packed else x.tolist() for x in vectors)
        data = [{"object": "embedding", "index": place, "embedding": x} for place, x in enumerate(shown)]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(len(text.split()) for text in body.input))
        return json_response({"object": "list", "data": data, "model": service.name, "usage": usage})

    @app.get("/v1/models")
    async def openai_models() -> Response:
        """OpenAI's list of models, which has this server's one."""
        return json_response({"object": "list", "data": [_described(service.name)]})

    @app.get("/v1/models/{name:path}")
    async def openai_model(name: str) -> Response:
        """OpenAI's description of a model."""
        if name != service.name:
            raise HTTPException(404, f"this server's one model is {service.name!r}")
        return json_response(_described(name))

    @app.post("/embed")
    @app.post("/", include_in_schema=False)  # Hugging Face's client posts to the address that it is given.
    async def tei_embed(body: TeiEmbed) -> Response:
        """TEI's embeddings. They always have unit length."""
        vectors, cut = await service.encode(body.inputs, "inputs", body.dimensions, body.cut)
        return json_response([x.tolist() for x in vectors], headers=_truncation_header(cut))

    @app.post("/rerank")
    async def tei_rerank(body: TeiRerank) -> Response:
        """TEI's reranking. Raw scores are the scores' logits."""
        ranked, cut = await service.rank(body.query, body.texts, "texts", body.task, body.cut, None)
        results: list[dict[str, Any]] = []
        for place, score in ranked:
            shown = float(logit(np.clip(score, _SUREST, 1 - _SUREST))) if body.raw_scores else score
            results.append({"index": place, "score": shown} | ({"text": body.texts[place]} if body.return_text else {}))
        return json_response(results, headers=_truncation_header(cut))

    @app.post("/v2/rerank")
    async def cohere_rerank(body: CohereRerank) -> Response:
        """Cohere's reranking. As there, a long document is cut; a warning names it."""
        longest = body.max_tokens_per_doc or _COHERE_TOKENS
        ranked, cut = await service.rank(body.query, body.documents, "documents", body.task, "right", longest)
        results = [{"index": place, "relevance_score": score} for place, score in ranked[: body.top_n]]
        warnings = [f"{name} was cut to {min(longest, service.limits.max_words):,} words" for name in cut]
        meta = {"api_version": {"version": "2"}, "warnings": warnings}
        return json_response({"id": str(uuid.uuid4()), "results": results, "meta": meta})
