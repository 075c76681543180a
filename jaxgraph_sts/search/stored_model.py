"""How an index records its model: a bundled one by name, and any other with its files."""

import hashlib
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.bundle import BUNDLED_MATCHERS, successor_name
from jaxgraph_sts.inference.matcher import Matcher, matcher_from, portable_of
from jaxgraph_sts.inference.pickling import BundledName, SavedFiles
from jaxgraph_sts.search.store import Store


def described(matcher: Matcher) -> tuple[dict[str, Any], SavedFiles]:
    """The model's entry in the state, and its files."""
    if isinstance(portable := portable_of(matcher), BundledName):
        return portable._asdict() | {"encoder": matcher.bundle.encoder_fingerprint}, ()
    digest = hashlib.sha256()
    for _, content in portable:
        digest.update(content)
    return {"files": digest.hexdigest()}, portable


def matcher_of(store: Store, given: Matcher | None) -> Matcher:
    """The store's model, which a `given` one must be."""
    model = store.state().model
    if "files" in model:
        return same_model(matcher_from(store.model_files()), given, store.database.name)
    if model["name"] not in BUNDLED_MATCHERS:
        raise InputError(f"{store.database.name} needs the model {model['name']!r}: upgrade jaxgraph-sts")
    if given and given.bundled_name == model["name"]:
        return given
    return same_model(Matcher.from_pretrained(model["name"], precision=model["precision"]), given, store.database.name)


def same_model(own: Matcher, given: Matcher | None, where: object) -> Matcher:
    """An index's own model, once a `given` one is known to be it, or the bundled one that it has replaced."""
    if given and given.bundle.fingerprint != own.bundle.fingerprint:
        name = successor_name(given.bundle)
        if not name or name != own.bundled_name:
            raise InputError(
                f"the index in {where} has another model: name none, or first move it to yours, with "
                "jaxgraph-sts index --out LOCATION --model NAME"
            )
    return own
