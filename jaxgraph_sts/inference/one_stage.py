"""The engine of the papers' models and `align`, which parse every text and run one network on every pair."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from jaxgraph_sts.explain.attention import Attention, AttentionEdge, GraphNode
from jaxgraph_sts.features.records import Records
from jaxgraph_sts.features.tags import EDGE_TAGS
from jaxgraph_sts.features.texts import featurize_texts
from jaxgraph_sts.graphs.schema import NodeType
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.inference.conventions import cosines
from jaxgraph_sts.inference.engine import PIECES_A_WORD, Engine, WordPairs, default_scores, unreadable_vector
from jaxgraph_sts.inference.scoring import Scorer
from jaxgraph_sts.models.hgat import ALL_STEPS
from jaxgraph_sts.syntax.parser import Parser
from jaxgraph_sts.tasks import HIGHEST, Task, task_scores
from jaxgraph_sts.text.lexemes import is_readable
from jaxgraph_sts.text.reconciling import in_one_order
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import LONGEST_SENTENCE, Words, words_of

_KINDS = {NodeType.SENTENCE: "sentence", NodeType.WORD: "word"}


class OneStageEngine(Engine):
    """The engine of a model that judges each pair in one pass."""

    least_cosine = 0.6
    always_jitted = True

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.scorer = Scorer(bundle.model, bundle.precision)
        self._parser = Parser(bundle.parser.params, bundle.parser.tokenizer, bundle.precision, always_jit=True)

    def words(self, text: str) -> Words:
        return words_of(text)

    def read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        distinct, bundle = list(dict.fromkeys(texts)), self.bundle
        return dict(zip(distinct, featurize_texts(distinct, self._parser, bundle.encoder, bundle.spacy), strict=True))

    def word_vectors(self, texts: Sequence[Words]) -> Float[np.ndarray, "texts width"]:
        records = self._readable(texts)
        found = dict(zip(records, self.scorer.vectors([*records.values()]), strict=True))
        return np.array([found[x] if x in found else unreadable_vector(x, self.width) for x in texts], np.float32)

    def _readable(self, texts: Iterable[Words]) -> dict[Words, Records]:
        return {text: records for text, records in self.read(texts).items() if is_readable(text, records["pieces"])}

    def word_scores(self, task: Task, pairs: WordPairs) -> Float[np.ndarray, "pairs ..."]:
        pairs = pairs if task.name == "nli" else in_one_order(pairs)
        identical = np.array([len(a) == len(b) > 0 and spelt_out(a) == spelt_out(b) for a, b in pairs], bool)
        scores, rows = default_scores(task, identical), np.flatnonzero(~identical).tolist()
        records = self._readable(chain.from_iterable(pairs[row] for row in rows)) if rows else {}
        rows = [row for row in rows if all(text in records for text in pairs[row])]
        logits = self.scorer.logits([(records[pairs[row][0]], records[pairs[row][1]]) for row in rows])
        found = task_scores(softmax(self.bundle.calibration.applied(task, logits[task.name]), axis=1), task)
        scores[rows] = found if task.name == "nli" else np.minimum(found, HIGHEST)
        return scores

    def attention(self, a: Words, b: Words) -> Attention:
        records = self.read([a, b])
        outputs, nodes = self.scorer.outputs(records[a], records[b])
        edges = _attention_edges(outputs.attention, nodes) if outputs.attention and nodes else ()
        if outputs.alignment is None:
            return Attention(cosines(records[a]["vectors"], records[b]["vectors"]), "cosine", edges)
        forward, backward = outputs.alignment[0]
        return Attention(((forward + backward.T) / 2)[: len(a), : len(b)], "attention", edges)

    def warmup(self, longest: int, *, vectors: bool) -> None:
        self._parser.warmup(min(longest, LONGEST_SENTENCE))
        if self.bundle.encoder:
            self.bundle.encoder.warmup(PIECES_A_WORD * min(longest, LONGEST_SENTENCE))
        self.scorer.warmup(longest, vectors=vectors)


def _attention_edges(steps: Mapping[str, Any], nodes: Any) -> tuple[AttentionEdge, ...]:
    """The edges of a batch's first pair, from HGAT-CP's `Outputs.attention` and `Nodes`."""

    def node(slot: int) -> GraphNode:
        side, kind = "ab"[nodes.sides[0, slot]], _KINDS.get(nodes.types[0, slot], "phrase")
        label = "S" if kind == "sentence" else EDGE_TAGS[nodes.tags[0, slot]]
        start, end = nodes.spans[0, slot].tolist()
        return GraphNode(side, kind, label, start, end, int(nodes.depths[0, slot]))

    return tuple(
        AttentionEdge(step, node(starts[1] + j), node(starts[0] + i), tuple(weights[0, :, i, j].tolist()))
        for step, (weights, starts) in sorted(steps.items(), key=lambda item: [*ALL_STEPS].index(item[0]))
        for i, j in np.argwhere(weights[0].any(0)).tolist()
    )
