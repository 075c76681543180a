"""What every variant gives for a batch of pairs."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float


class Outputs(NamedTuple):
    logits: dict[str, Float[Array, "pairs _"]]
    """By the task's name."""
    sentences: Float[Array, "pairs 2 width"]
    phrase_logits: Float[Array, "pairs 2 classes"] | None = None
    """Entailment classes for the NP pair and the VP pair."""
    phrase_links: Bool[Array, "pairs 2"] | None = None
    """Whether the pair has the NP link and the VP link."""
    alignment: Float[Array, "pairs 2 words words"] | None = None
    """The attention of each text's words to the other's."""
