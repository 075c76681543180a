"""LlamaIndex's embeddings and reranker."""

import asyncio
from typing import Any

from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import MetadataMode, NodeWithScore, QueryBundle
from pydantic import Field

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.matcher import Matcher


class MatcherEmbedding(BaseEmbedding):
    """`Matcher.encode` as LlamaIndex's embedding model.

    Attributes:
        matcher: By default the bundled "fast".
        truncate: Cut a text that is past the limit, with a warning, where it would be an error.
    """

    matcher: Matcher = Field(default_factory=Matcher.from_pretrained, exclude=True)
    truncate: bool = False
    model_name: str = "jaxgraph-sts"
    embed_batch_size: int = Field(default=1024, gt=0)

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        # LlamaIndex's ingestion cache tells two models apart by their fields alone.
        self.model_name = f"{self.model_name.partition('@')[0]}@{self.matcher.bundle.encoder_fingerprint[:16]}"

    @classmethod
    def class_name(cls) -> str:
        return "MatcherEmbedding"

    def _get_text_embeddings(self, texts: list[str]) -> list[list[float]]:
        return self.matcher.encode(texts, truncate=self.truncate).tolist()

    def _get_text_embedding(self, text: str) -> list[float]:
        return self._get_text_embeddings([text])[0]

    async def _aget_text_embeddings(self, texts: list[str]) -> list[list[float]]:
        return await asyncio.to_thread(self._get_text_embeddings, texts)

    async def _aget_text_embedding(self, text: str) -> list[float]:
        return await asyncio.to_thread(self._get_text_embedding, text)

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return await self._aget_text_embedding(query)


class MatcherRerank(BaseNodePostprocessor):
    """`Matcher.rank` as a node postprocessor. It reads each node's text without its metadata.

    Attributes:
        matcher: By default the bundled "fast".
        top_n: How many nodes to keep. None keeps all.
        task: Whose score ranks them.
        truncate: As for `MatcherEmbedding`.
    """

    matcher: Matcher = Field(default_factory=Matcher.from_pretrained, exclude=True)
    top_n: int | None = 3
    task: str = "similarity"
    truncate: bool = False

    @classmethod
    def class_name(cls) -> str:
        return "MatcherRerank"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise InputError("reranking needs a query: give query_str or query_bundle")
        query = query_bundle.query_str
        texts = [node.node.get_content(MetadataMode.NONE) for node in nodes]
        ranked = self.matcher.rank(query, texts, top_k=self.top_n, task=self.task, truncate=self.truncate)
        return [NodeWithScore(node=nodes[found["corpus_id"]].node, score=found["score"]) for found in ranked]
