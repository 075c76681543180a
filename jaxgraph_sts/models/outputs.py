"""What every variant gives for a batch of pairs."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int


class StepAttention(NamedTuple):
    """One step's attention weights, and the node slots of its first receiver and its first sender."""

    weights: Float[Array, "pairs heads receivers senders"]
    starts: Int[Array, " 2"]


class Outputs(NamedTuple):
    """What a model returns for a batch of pairs.

    Attributes:
        logits: Each task's logits, of shape [pairs, values], by the task's name.
        sentences: Each text's vector, of shape [pairs, 2, width].
        phrase_logits: The entailment logits of the NP pair and of the VP pair, if the model has them.
        phrase_links: Whether the pair has the NP link and the VP link.
        alignment: The attention of each text's words to the other's, if the model has any.
        attention: HGAT-CP's weights in each step.
    """

    logits: dict[str, Float[Array, "pairs _"]]
    sentences: Float[Array, "pairs 2 width"]
    phrase_logits: Float[Array, "pairs 2 classes"] | None = None
    phrase_links: Bool[Array, "pairs 2"] | None = None
    alignment: Float[Array, "pairs 2 words words"] | None = None
    attention: dict[str, StepAttention] | None = None
