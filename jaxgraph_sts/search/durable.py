"""An index whose every change is on the disk before the call returns."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.bundle import successor
from jaxgraph_sts.inference.inputs import checked_texts
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.io.generations import current_generation
from jaxgraph_sts.io.locks import folder_lock
from jaxgraph_sts.io.storage import read_description, write_json
from jaxgraph_sts.search.changes import ChangeWriter, Item, change_writer, read_changes, refuse_if_served
from jaxgraph_sts.search.index import Index, apply_changes
from jaxgraph_sts.search.index_files import DESCRIPTION, FORMAT_VERSION
from jaxgraph_sts.search.items import Id, checked_payloads


class DurableIndex:
    """An `Index` to read from, and the one way to change it. Get one from `open_durable`."""

    def __init__(self, index: Index, writer: ChangeWriter) -> None:
        self.index, self._writer = index, writer

    def write(self, changes: Sequence[tuple[Id, Item | None]]) -> list[bool]:
        """Puts each item, or deletes the id for None, in one transaction. It returns whether each id was there."""
        puts = [item for _, item in changes if item]
        # Once committed, an item that cannot be added would keep the index from opening.
        checked_texts([item.text for item in puts], "texts", truncate=False)
        checked_payloads([item.payload for item in puts], len(puts))
        latest, existed = dict[Id, Item | None](), []
        for id, item in changes:
            existed.append(latest[id] is not None if id in latest else id in self.index)
            if item or existed[-1]:
                latest[id] = item
        if latest:
            self._writer.commit(latest)
            apply_changes(self.index, latest)
        return existed


def refuse_unless_free(folder: Path) -> Path | None:
    """The current generation of an index that may be saved over, or None for a new or empty folder."""
    if generation := current_generation(folder / DESCRIPTION, FORMAT_VERSION):
        refuse_if_served(generation)
    return generation


def _is_model_of(index: Index, matcher: Matcher) -> bool:
    own = index.matcher.bundle.fingerprint
    return own == matcher.bundle.fingerprint or own == successor(matcher.bundle).fingerprint


@contextmanager
def open_durable(folder: Path, matcher: Matcher | None = None) -> Iterator[DurableIndex]:
    """Opens the index in a folder as its only writer, or starts one there.

    Earlier changes are saved into a new generation first. `matcher` is for a new index; an old one must have the same.
    """
    refuse_unless_free(folder)
    with ExitStack() as stack:
        with folder_lock(folder):
            generation = refuse_unless_free(folder)
            index = Index.load(folder) if generation else Index(matcher)
            if generation and matcher and not _is_model_of(index, matcher):
                raise InputError(
                    f"the index in {folder} has another model: leave out --model, "
                    f"or first run jaxgraph-sts index --out {folder} --model NAME"
                )
            if not generation or read_changes(generation).revision:
                index.save(folder)
            stored = read_description(folder / DESCRIPTION, FORMAT_VERSION)
            write_json(folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **stored})
            ids = [id for id, _ in index.texts()]
            writer = stack.enter_context(change_writer(folder / Path(stored["generation"]).name, ids))
        yield DurableIndex(index, writer)
