"""CoNLL-U, in and out."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from jaxgraph_sts.syntax.parse import Parse


def read_conllu(lines: Iterable[str]) -> Iterator[tuple[str, Parse]]:
    """Each sentence's text and parse. Multiword tokens and empty nodes are not words, and are passed over."""
    for filled, group in groupby((line.rstrip("\r\n") for line in lines), key=bool):
        block = list(group)
        rows = [line.split("\t") for line in block if line.partition("\t")[0].isdigit()]
        if not filled or not rows:
            continue
        _, words, _, tags, penn_tags, _, heads, relations, _, _ = zip(*rows, strict=True)
        texts = [line.removeprefix("# text = ") for line in block if line.startswith("# text = ")]
        yield (
            texts[0] if texts else " ".join(words),
            Parse(
                words=words,
                tags=tags,
                penn_tags=() if "_" in penn_tags else penn_tags,
                heads=tuple(map(int, heads)),
                relations=relations,
            ),
        )


def to_conllu(text: str, parse: Parse) -> str:
    """One sentence, without the blank line that follows it."""
    columns = zip(parse.words, parse.tags, parse.penn_tags, parse.heads, parse.relations, strict=True)
    rows = [
        f"{number}\t{word}\t_\t{tag}\t{penn_tag}\t_\t{head}\t{relation}\t_\t_"
        for number, (word, tag, penn_tag, head, relation) in enumerate(columns, 1)
    ]
    return "".join(f"{line}\n" for line in [f"# text = {' '.join(text.split())}", *rows])
