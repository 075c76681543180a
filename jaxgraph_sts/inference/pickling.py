"""A bundle as something that pickle can carry to another process."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from jaxgraph_sts.inference.bundle import Bundle, load_bundle, save_bundle
from jaxgraph_sts.runtime.hardware import Precision


class BundledName(NamedTuple):
    """A model that every installation has, so that only its name need travel."""

    name: str
    precision: Precision | None


SavedFiles = tuple[tuple[str, bytes], ...]
"""The files of a saved bundle, by their paths in its folder."""
Portable = BundledName | SavedFiles


def saved_files(bundle: Bundle) -> SavedFiles:
    """The bundle in its one stored format."""
    with TemporaryDirectory() as scratch:
        save_bundle(bundle, Path(scratch))
        files = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        return tuple((path.relative_to(scratch).as_posix(), path.read_bytes()) for path in files)


def restored(portable: Portable) -> Bundle:
    """The bundle that a name or the saved files stand for."""
    if isinstance(portable, BundledName):
        return load_bundle(*portable)
    with TemporaryDirectory() as scratch:
        for name, content in portable:
            Path(scratch, name).parent.mkdir(exist_ok=True)
            Path(scratch, name).write_bytes(content)
        return load_bundle(Path(scratch))
