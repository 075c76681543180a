"""Fetches a publisher's files into a data folder."""

import tarfile
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from jaxgraph_sts.errors import InputError


@dataclass(frozen=True)
class Download:
    url: str
    files: tuple[str, ...]
    """The names of the files to keep, wherever they lie in an archive."""


def fetch(download: Download, folder: Path) -> None:
    import pooch

    name = PurePosixPath(download.url).name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            fetched = Path(scratch) / name
            pooch.HTTPDownloader(progressbar=True, timeout=30)(download.url, str(fetched), None)
            if name.endswith((".zip", ".tar.gz")):
                _unpack(fetched, download.files)
            found = {path.name: path for path in Path(scratch).rglob("*")}
            for path in [found[file] for file in download.files]:
                path.replace(folder / path.name)
    except (OSError, EOFError, KeyError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as error:
        raise InputError(
            f"could not download {download.url} ({type(error).__name__}). Put {', '.join(download.files)} "
            f"in {folder}, or give --data-dir a folder that holds them under {folder.name}/"
        ) from None


def _unpack(archive: Path, files: tuple[str, ...]) -> None:
    """Takes out the wanted members alone: SNLI's archive also holds names that Windows cannot create."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(archive.parent, [name for name in zipped.namelist() if PurePosixPath(name).name in files])
    else:
        with tarfile.open(archive) as tar:
            tar.extractall(
                archive.parent, [item for item in tar if PurePosixPath(item.name).name in files], filter="data"
            )
