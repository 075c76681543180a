"""Finds a pair's explanation, by undoing its differences one at a time and scoring the results."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.features.reader import read_texts
from jaxgraph_sts.features.records import parse_of
from jaxgraph_sts.matching.differences import Edit, best_links, undoing_edits
from jaxgraph_sts.matching.engine import Engine, Words, one_number
from jaxgraph_sts.matching.explanation import Explanation, weighed
from jaxgraph_sts.matching.joint_edits import with_joint_edits
from jaxgraph_sts.syntax.arrays import to_parses


def explained(engine: Engine, task: Task, a: Words, b: Words) -> Explanation:
    (score,) = one_number(engine.word_scores(task, [(a, b)]))
    evidence = engine.evidence(a, b) if task.name == "nli" and a and b else ()
    records = read_texts([a, b], engine.parts.parser, None, engine.parts.spacy)
    first, second = (to_parses([words], parse_of(own[None]))[0] for words, own in zip((a, b), records, strict=True))
    links = best_links(engine.attention(a, b)) if a and b else ()

    def effects(edits: Sequence[Edit]) -> Float[np.ndarray, " edits"]:
        return one_number(engine.word_scores(task, [(a, edit.result) for edit in edits])) - score

    tried = with_joint_edits(b, undoing_edits(first, second, links), effects)
    return Explanation(task.name, float(score), first, second, links, weighed(tried), evidence)
