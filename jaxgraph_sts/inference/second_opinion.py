"""A large NLI model's say in whether two texts are equivalent. It is asked only where the network is unsure."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.features.deberta import CrossEncoder
from jaxgraph_sts.tasks import NLI_CLASSES
from jaxgraph_sts.text.tokenizer import Words, detokenize

# Between these log-odds, the network is unsure.
_UNSURE = -5.0, 4.0
LEAST, MOST = -3.0, 2.5
"""The bounds of what the NLI model adds to the network's log-odds."""
_WEIGHT = 0.5
_LONGEST = 128
_ENTAILMENT = NLI_CLASSES.index("entailment")


def corrections(
    model: CrossEncoder, pairs: Sequence[tuple[Words, Words]], odds: Float[np.ndarray, " pairs"]
) -> Float[np.ndarray, " pairs"]:
    """What to add to each pair's log-odds: part of the model's log-odds of entailment, in the less likely direction."""
    added = np.where(odds < _UNSURE[1], LEAST, MOST)
    is_short = np.array([max(map(len, x)) <= _LONGEST for x in pairs], bool)
    asked = np.flatnonzero((odds > _UNSURE[0]) & (odds < _UNSURE[1]) & is_short)
    added[asked] = MOST
    for step in (1, -1):
        if len(asked):
            # The shorter text is the likelier to fail as the premise, which saves asking the other way.
            texts = (sorted(map(detokenize, pairs[row]), key=len)[::step] for row in asked.tolist())
            logits = model([(premise, hypothesis) for premise, hypothesis in texts])
            found = logits[:, _ENTAILMENT] - np.logaddexp(*np.delete(logits, _ENTAILMENT, 1).T)
            added[asked] = (_WEIGHT * found).clip(LEAST, added[asked])
            asked = asked[added[asked] > LEAST]
    return added
