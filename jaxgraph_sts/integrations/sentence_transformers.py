"""A matcher as a cross-encoder for one task. For similarity, the evaluators take a `Matcher` itself."""

from functools import partial

from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default
from jaxgraph_sts.tasks import NLI_CLASSES


class MatcherCrossEncoder:
    """`Matcher.predict` and `Matcher.rank` with their task fixed, since an evaluator cannot pass one.

    Args:
        matcher: By default the bundled "fast".
        task: For "nli", the labels 0, 1 and 2 are contradiction, entailment and neutral.
    """

    def __init__(self, matcher: Matcher | None = None, *, task: str = "duplicate") -> None:
        matcher = matcher_or_default(matcher)
        self.num_labels = len(NLI_CLASSES) if matcher.engine.task(task).name == "nli" else 1
        self.model_card_data = matcher.model_card_data
        self.predict, self.rank = partial(matcher.predict, task=task), partial(matcher.rank, task=task, top_k=None)
