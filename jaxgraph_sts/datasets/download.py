"""Fetches a publisher's files into a data folder."""

import csv
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.files import BinaryFile
from jaxgraph_sts.io.parquet import parquet_rows
from jaxgraph_sts.io.storage import publish


@dataclass(frozen=True)
class Download:
    """A file or a zip archive at a public address."""

    url: str
    files: tuple[str, ...]
    """The names under which its files are kept. A Parquet file is kept as TSV."""
    sha256: str | None = None
    """The SHA-256 of what is at the address, where a trusted source publishes it."""
    members: Mapping[str, str] = field(default_factory=dict)
    """The archive's own names for those of `files` that it calls otherwise. Its folders do not count."""


def fetch(download: Download, folder: Path) -> None:
    """Puts the download's files into the folder, once their checksum is right."""
    import pooch

    advice = (
        f"Put {', '.join(download.files)} in {folder}, or give --data-dir a folder that holds them under {folder.name}/"
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            fetched = Path(scratch, f"fetched-{PurePosixPath(download.url).name}")
            pooch.HTTPDownloader(progressbar=True, timeout=30)(download.url, str(fetched), None)
            if download.sha256 and (found := pooch.file_hash(str(fetched))) != download.sha256:
                raise InputError(f"{download.url} has the SHA-256 {found}, and should have {download.sha256}. {advice}")
            for name in download.files:
                _extract(fetched, download.members.get(name, name), Path(scratch, name))
            for name in download.files:
                publish(Path(scratch, name), folder / name)
    except (OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"could not download {download.url} ({type(error).__name__}). {advice}") from None


def _extract(fetched: Path, member: str, target: Path) -> None:
    if fetched.suffix == ".zip":
        with zipfile.ZipFile(fetched) as archive, target.open("wb") as file:
            shutil.copyfileobj(archive.open({PurePosixPath(x).name: x for x in archive.namelist()}[member]), file)
    elif fetched.suffix == ".parquet":
        with target.open("w", encoding="utf-8", newline="") as text:
            csv.writer(text, delimiter="\t", quoting=csv.QUOTE_ALL).writerows(parquet_rows(BinaryFile(fetched)))
    else:
        fetched.replace(target)
