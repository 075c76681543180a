"""What one request may ask of the server. Importing this loads no heavy library."""

from dataclasses import dataclass, field

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.text.tokenizer import MAX_TEXT_WORDS

_MOST_EXPLAINED_WORDS = 128


@dataclass(frozen=True)
class Limits:
    """The server's limits. Each is a flag of `serve`."""

    max_body: int = field(default=2_000_000, metadata={"help": "bytes in a request's body, past which comes 413"})
    max_batch: int = field(default=2048, metadata={"help": "texts or pairs in a request, past which comes 422"})
    max_words: int = field(default=MAX_TEXT_WORDS, metadata={"help": "words in a text; with fewer it is ready sooner"})
    max_queue: int = field(default=512, metadata={"help": "small requests in progress, past which comes 429"})

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise InputError(f"--{name.replace('_', '-')} must be at least 1, not {value}")
        if self.max_words > MAX_TEXT_WORDS:
            raise InputError(f"--max-words must be at most {MAX_TEXT_WORDS:,}, the models' own limit")

    @property
    def max_explained_words(self) -> int:
        """The words in each text of an explanation. An edited text can be as long as both together."""
        return min(self.max_words // 2, _MOST_EXPLAINED_WORDS)
