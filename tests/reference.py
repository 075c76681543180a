"""HGAT-CP in plain NumPy, node by node, straight from an nltk tree."""

from dataclasses import dataclass, field

import numpy as np

from jaxgraph_sts.features.tags import EDGE_TAGS
from jaxgraph_sts.graphs.schema import EdgeType
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.treebanks import from_penn
from tests.builders import records


def under(weights, prefix):
    return {name.removeprefix(f"{prefix}."): value for name, value in weights.items() if name.startswith(f"{prefix}.")}


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def attention(w, h_i, neighbours):
    """Equations 3 to 5 for one node, whose neighbours are pairs (h_j, E_ij)."""
    heads = []
    for k, part in enumerate(np.split(np.arange(len(h_i)), len(w["a_i"]))):
        a = np.concatenate([w["a_i"][k], w["a_j"][k], w["a_e"][k]])
        f = np.array(
            [a @ np.concatenate([h_i @ w["w_i"][:, part], h_j @ w["w_j"][:, part], e]) for h_j, e in neighbours]
        )
        alpha = softmax(np.where(f > 0, f, 0.2 * f))
        total = sum(share * (h_j @ w["w_q.kernel"][:, part]) for share, (h_j, _) in zip(alpha, neighbours, strict=True))
        heads.append(np.where(total > 0, total, np.expm1(total)))
    return np.concatenate(heads)


def step(w, h_i, neighbours):
    if not neighbours:
        return h_i
    h = h_i + attention(under(w, "attention"), h_i, neighbours)
    f = under(w, "feed_forward")
    h = h + np.maximum(h @ f["expand.kernel"] + f["expand.bias"], 0) @ f["contract.kernel"] + f["contract.bias"]
    return (h - h.mean()) / np.sqrt(h.var() + 1e-6) * w["norm.scale"] + w["norm.bias"]


def head(w, h_l, h_r):
    """Equations 6 to 9, before the softmax."""
    inner = (h_l * h_r) @ w["w_times.kernel"] + np.abs(h_l - h_r) @ w["w_plus.kernel"] + w["w_times.bias"]
    if "w_order.kernel" in w:
        inner += (h_l - h_r) @ w["w_order.kernel"]
    cosine = h_l @ h_r / np.linalg.norm(h_l) / np.linalg.norm(h_r)
    return 1 / (1 + np.exp(-inner)) @ w["w_p.kernel"] + w["w_p.bias"] + 8 * (cosine - 0.6) * w.get("w_cosine", 0)


def compared(w, node, other):
    if "comparison.mix.kernel" not in w:
        return node
    features = np.concatenate([node.h * other.h, np.abs(node.h - other.h)])
    return Node(node.tag, node.h + (features @ w["comparison.mix.kernel"] + w["comparison.mix.bias"]) / 2)


@dataclass
class Node:
    tag: str
    h: np.ndarray
    words: list = field(default_factory=list)
    children: list = field(default_factory=list)


def sentence_nodes(brackets, project, layers, pruned_up_to):
    """The sentence's node, and its phrase nodes layer by layer."""
    tree = from_penn(brackets).constituency_tree()[0]
    vectors = records(brackets)["vectors"].astype(float)
    for index, (position, (_, tag)) in enumerate(zip(tree.treepositions("leaves"), tree.pos(), strict=True)):
        tree[position] = Node(tag, project(vectors[index]))
    by_layer = [[] for _ in range(layers + 1)]

    def visit(subtree, depth):
        node = Node(subtree.label(), np.mean([word.h for word in subtree.leaves()], axis=0), subtree.leaves())
        by_layer[depth].append(node)
        phrases = [child for child in subtree if depth < layers and child.height() > 2]
        kept = [x for x in phrases if len(x.leaves()) > pruned_up_to or (depth == 0 and x.label() in ("NP", "VP"))]
        node.children = [visit(child, depth + 1) for child in kept]
        return node

    return visit(tree, 0), by_layer[1:]


def logits(model, a, b):
    w = weights_of(model)

    def update(name, kind, node, senders):
        edges = [(s.h, w["edge_types"][kind] + w["edge_tags"][EDGE_TAGS.index(s.tag)]) for s in senders]
        return step(under(w, f"steps.{name}"), node.h, edges if kind in model.paths else [])

    both = [
        sentence_nodes(tree, lambda x: (x - w["projection.mean"]) @ w["projection.axes"], *model.config.phrase_nodes)
        for tree in (a, b)
    ]
    for _, by_layer in both:
        for phrase in (phrase for layer in by_layer for phrase in layer):
            phrase.h = update("word_to_phrase", EdgeType.WORD_PHRASE, phrase, phrase.words)
        for phrase in (phrase for layer in reversed(by_layer) for phrase in layer):
            phrase.h = update("phrase_to_phrase", EdgeType.PHRASE_PHRASE, phrase, phrase.children)
    for tag, kind in (("NP", EdgeType.NP_NP), ("VP", EdgeType.VP_VP)):
        left, right = (next((child for child in root.children if child.tag == tag), None) for root, _ in both)
        if left and right and kind in model.paths:
            sides = ((left, right), (right, left))
            left.h, right.h = [update("across_pair", kind, compared(w, node, other), [other]) for node, other in sides]
    for root, _ in both:
        root.h = update("phrase_to_sentence", EdgeType.PHRASE_SENTENCE, root, root.children)
        root.h = update("word_to_sentence", EdgeType.WORD_SENTENCE, root, root.words)
    for root, _ in both if model.config.feedback else ():
        for name, kind, nodes in (
            ("phrase", EdgeType.PHRASE_SENTENCE, root.children),
            ("word", EdgeType.WORD_SENTENCE, root.words),
        ):
            for node in nodes if kind in model.paths else ():
                node.h = step(under(w, f"steps.sentence_to_{name}"), node.h, [(root.h, w["edge_types"][kind])])
        root.h = update("phrase_to_sentence_again", EdgeType.PHRASE_SENTENCE, root, root.children)
        root.h = update("word_to_sentence_again", EdgeType.WORD_SENTENCE, root, root.words)
    return head(under(w, "head"), both[0][0].h, both[1][0].h)
