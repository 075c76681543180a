"""What a trainable model returns, and what it declares: how it is built, its options, and how it is trained."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.records import Records
from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.runtime.weights import with_weights
from jaxgraph_sts.tasks import Task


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


def flag(name: str) -> str:
    """The command-line flag of a setting."""
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Option:
    """A setting, which becomes a flag of `experiments/train.py`. It has the type of its default.

    Attributes:
        default: A string, a number or a truth value.
        help: Its line in `--help`.
        least: The lowest value that a number may have.
        below: A number must stay under this.
        choices: The only values that it may have, if there are any.
        pair_of: The type of its items, if it is a tuple of two. Its default is then the empty tuple.
    """

    default: Any
    help: str
    least: float = -math.inf
    below: float = math.inf
    choices: Sequence[str] = ()
    pair_of: type | None = None

    def check(self, name: str, value: Any) -> None:
        """Checks a value against the option's type, choices and bounds.

        Args:
            name: The setting's name, for the message.
            value: The value to check.

        Raises:
            ValueError: If the setting cannot have that value.
        """
        kind = type(self.default)
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise InputError(f"{flag(name)} must be of type {kind.__name__}, not {value!r}")
        if self.pair_of and value:
            if len(value) != 2:
                raise InputError(f"{flag(name)} must have two values, not {len(value)}")
            for item in value:
                Option(self.pair_of(), self.help).check(name, item)
        if self.choices and value not in self.choices:
            raise InputError(f"{flag(name)} must be one of {', '.join(self.choices)}, not {value!r}")
        if kind is float and not math.isfinite(value):
            raise InputError(f"{flag(name)} must be a number, not {value}")
        if kind in (int, float) and not self.least <= value < self.below:
            upper = f" and below {self.below}" if self.below < math.inf else ""
            raise InputError(f"{flag(name)} must be at least {self.least}{upper}, not {value}")


class Range(NamedTuple):
    """The values that tuning tries for a setting.

    Attributes:
        low: The lowest value.
        high: The highest value.
        step: The distance between values. With one, they are whole numbers.
        log: Whether values are drawn on a log scale. It is ignored with a `step`.
    """

    low: float
    high: float
    step: int | None = None
    log: bool = False


SHARED_OPTIONS = {
    "width": Option(300, "of the word, phrase and sentence nodes", 1),
    "dropout": Option(0.0, "on the node features and on both branches of each step", 0, 1),
    "extended_head": Option(True, "give the head the cosine or, for NLI, the order of the two sentences"),
}


@dataclass(frozen=True)
class Variant:
    """A model that `--variant` can name.

    Attributes:
        build: Makes the `nnx.Module`, as `build(config, rngs=rngs)`.
        config: A frozen dataclass. It is given `tasks`, `encoder_width`, and each setting that it has a field for.
        settings: The defaults in which the variant departs from the usual ones.
        options: The settings that it adds, by name.
        paper: The settings of `--preset paper`.
        search: What tuning searches, beside the learning rate and dropout.
        needs_phrases: Whether it reads constituents, which spaCy's parser does not give.
        check: Raises `ValueError` for settings that do not go together. It gets them all, by name.
        fit_weights: Gives initial weights by name, from the config and the records of some training sentences.
        strict_prefixes: `--init-from` refuses a run that has weights under these names which this model lacks.
    """

    build: Callable[..., Any]
    config: type
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Option] = field(default_factory=dict)
    paper: Mapping[str, Any] = field(default_factory=dict)
    search: Mapping[str, Range] = field(default_factory=dict)
    needs_phrases: bool = True
    check: Callable[[Mapping[str, Any]], None] | None = None
    fit_weights: Callable[[Any, Sequence[Records]], Weights] | None = None
    strict_prefixes: tuple[str, ...] = ()

    def stored_config(self, stored: dict[str, Any]) -> Any:
        """The variant's config, rebuilt from a saved model.

        Args:
            stored: The config's fields, as JSON holds them.

        Returns:
            An instance of `config`.
        """
        tasks = tuple(Task(task["name"], tuple(task["values"])) for task in stored["tasks"])
        return self.config(**stored | {"tasks": tasks})

    def restore(self, config: Any, weights: Weights) -> Any:
        """The variant's model, holding saved weights.

        Args:
            config: The model's config.
            weights: Its arrays, by name.

        Returns:
            The module that `build` makes.

        Raises:
            ValueError: If a weight is missing or has the wrong shape.
        """
        return with_weights(lambda: self.build(config, rngs=nnx.Rngs(0)), weights)
