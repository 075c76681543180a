"""Saves survive a power cut. No kill can show that, so these tests read the order of the calls."""

import errno
import os
import shutil
import stat
import sys
from pathlib import Path
from tempfile import gettempdir
from types import SimpleNamespace

import numpy as np
import pytest

from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.io import storage
from jaxgraph_sts.io.storage import PARTIAL, atomic_file, write_json
from jaxgraph_sts.training.checkpoints import Checkpoints, Progress
from jaxgraph_sts.training.run import keep_parser
from tests.test_storage import TINY

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="no folder can be flushed there")


class Disk:
    """Knows what each file and folder held when it was last flushed, which is all that a power cut would leave."""

    def __init__(self, monkeypatch):
        self.flushed, self.steps = {}, []
        monkeypatch.setattr(os, "fsync", self.fsync)
        for module, name, step in (
            (Path, "replace", self.rename),
            (Path, "rename", self.rename),
            (shutil, "rmtree", self.delete),
        ):
            monkeypatch.setattr(module, name, self.before(getattr(module, name), step))

    def fsync(self, descriptor):
        self.flushed[os.fstat(descriptor).st_ino] = self.state(descriptor)

    def state(self, place):
        if stat.S_ISDIR((found := os.stat(place)).st_mode):  # noqa: PTH116 (it may be a descriptor)
            return {x.name: x.inode() for x in os.scandir(place) if not x.name.startswith((PARTIAL, ".lock"))}
        return found.st_size, found.st_mtime_ns

    def unflushed(self, top):
        paths = (
            x
            for x in (top, *top.rglob("*"))
            if not any(part.startswith((PARTIAL, ".lock")) for part in x.relative_to(top).parts)
        )
        return [x for x in paths if self.flushed.get(x.stat().st_ino, {}) != self.state(x)]

    def before(self, real, step):
        def call(path, *arguments, **options):
            step(Path(path), *arguments)
            return real(path, *arguments, **options)

        return call

    def rename(self, source, target):
        if ".orbax" in source.name:  # Orbax renames only within our draft.
            return
        assert self.unflushed(source) == []
        if target.name in ("index.json", "matcher.json") and PARTIAL not in str(target):
            assert self.unflushed(target.parent) == []  # A description vouches for all that lies beside it.
        self.steps.append(("rename", target.name))

    def delete(self, path):
        if not (path.name.startswith(PARTIAL) or path.parent == Path(gettempdir())):
            assert self.unflushed(path.parent) == []
            self.steps.append(("delete", path.name))


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@pytest.fixture(scope="module")
def index():
    (index := Index(Matcher.from_pretrained(TINY))).add(["The dog chased a cat."])
    return index


@pytest.mark.parametrize("nameless", [True, False])
def test_a_file(disk, tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    for content in (b"new", b"replaced"):
        with atomic_file(tmp_path / "out") as file:
            file.write(content)
        assert disk.unflushed(tmp_path) == []
    assert disk.steps == [("rename", "out")] * 2


def test_an_index_and_the_migration_of_an_earlier_one(index, disk, tmp_path):
    index.save(tmp_path / "new" / "index")
    assert disk.unflushed(tmp_path) == []
    storage.sync_tree(folder := shutil.copytree(TINY.parents[1], tmp_path / "earlier"))
    index.save(folder)
    assert disk.steps[-3:] == [("rename", "index.sqlite"), ("rename", "index.json"), ("delete", TINY.parent.name)]


def test_a_model_in_a_new_folder_and_in_an_empty_one(index, disk, tmp_path):
    storage.make_folder(tmp_path / "empty")
    for folder, last in ((tmp_path / "new" / "model", "model"), (tmp_path / "empty", "matcher.json")):
        index.matcher.save_pretrained(folder)
        assert disk.steps[-1] == ("rename", last) and disk.unflushed(tmp_path) == []


def test_a_runs_parser_and_checkpoints(disk, tmp_path):
    keep_parser(tmp_path)
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    for step in (9, 10):
        checkpoints.save({"x": np.full(2, step)}, Progress(step))
    assert disk.steps[-2:] == [("rename", "10"), ("delete", "9")]
    assert disk.unflushed(tmp_path) == [tmp_path / "checkpoints"]  # Only the deletion may be undone.
    (tmp_path / "checkpoints" / f"{PARTIAL}checkpoint" / "11").mkdir(parents=True)
    assert checkpoints.restore({"x": np.zeros(2, int)})[1].step == 10
    checkpoints.save({"x": np.zeros(2, int)}, Progress(11))
    checkpoints.close()
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["11"]


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP])
def test_a_file_system_without_fsync_still_saves(index, tmp_path, monkeypatch, number):
    monkeypatch.setattr(os, "fsync", failing(number))
    index.save(tmp_path / "index")
    assert len(Index.load(tmp_path / "index")) == 1


def test_a_failed_fsync_keeps_what_was_saved(index, tmp_path, monkeypatch):
    shutil.copytree(TINY.parents[1], tmp_path, dirs_exist_ok=True)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    for save in (lambda: index.save(tmp_path), lambda: write_json(tmp_path / "index.json", {})):
        with pytest.raises(OSError, match="Input/output"):
            save()
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_windows_opens_no_folder_and_flushes_only_a_writable_file(disk, tmp_path, monkeypatch):
    def open_as_windows(path, flags, *more, real=os.open):
        assert flags != os.O_RDONLY
        return (failing(errno.EACCES) if path.is_dir() else real)(path, flags, *more)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "sys", SimpleNamespace(platform="win32"))
        patch.setattr(os, "open", open_as_windows)
        write_json(tmp_path / "out", {})
    assert disk.unflushed(tmp_path) == [tmp_path]


def test_macos_flushes_the_drives_cache(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(storage, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, x: calls.append(x)))
    write_json(tmp_path / "out", {})
    assert calls == [51, 51]
