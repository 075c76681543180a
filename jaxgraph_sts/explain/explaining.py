"""Finds a pair's explanation, by undoing its differences one at a time and scoring the results."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.explain.differences import Edit, best_links, strongest_differences, undoing_edits
from jaxgraph_sts.explain.explanation import Explanation
from jaxgraph_sts.explain.joint_edits import with_joint_edits
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.evidence import Evidence
from jaxgraph_sts.text.tokenizer import Words


def explain(
    task: str,
    a: Parse,
    b: Parse,
    attention: Float[np.ndarray, "a b"],
    scores_against_a: Callable[[Sequence[Words]], Float[np.ndarray, " texts"]],
    evidence: tuple[Evidence, ...],
) -> Explanation:
    """The explanation of a pair, from a model's attention across it and its scores for edited versions of `b`."""
    (score,), links = scores_against_a([b.words]), best_links(attention)

    def effects(edits: Sequence[Edit]) -> Float[np.ndarray, " edits"]:
        return scores_against_a([edit.result for edit in edits]) - score

    tried = with_joint_edits(b.words, undoing_edits(a, b, links), effects)
    return Explanation(task, float(score), a, b, links, strongest_differences(tried), evidence)
