"""What is saved survives other writers, damage, kills and full disks, and leaves others' files alone."""

import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.io.locks import contents, folder_lock
from jaxgraph_sts.io.storage import atomic_file
from jaxgraph_sts.search import database, neighbours, store
from tests.test_released_formats import FIXTURES

TINY = next(FIXTURES.with_name("v3").glob("index/*/matcher"))


@pytest.fixture(scope="module")
def tiny():
    return Matcher.from_pretrained(TINY)


@pytest.fixture
def saved(tiny, tmp_path):
    (index := Index(tiny)).add(["The dog chased a cat."], ids=["dog"])
    index.save(tmp_path / "index")
    return tmp_path / "index"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_stale_save_is_refused_and_loses_nothing(saved, tiny):
    first, second = Index.load(saved), Index.load(saved)
    first.add(["The shop is open."], ids=["first"])
    first.save(saved)
    first.save(saved)
    for stale in (second, second.reencoded(tiny)):
        with pytest.raises(ValueError, match="load it again"):
            stale.save(saved / ".." / "index")
    second.save(saved.with_name("other"))
    assert "first" in Index.load(saved)


@pytest.mark.parametrize("name", ["model.safetensors", "parser/weights.safetensors", "tokenizer.json"])
def test_a_half_zeroed_file_is_refused(tiny, tmp_path, name):
    tiny.save_pretrained(tmp_path / "model")
    earlier = shutil.copytree(TINY.parents[1], tmp_path / "earlier")
    for folder, load in ((tmp_path / "model", Matcher.from_pretrained), (earlier, Index.load)):
        path = next(folder.rglob(f"matcher/{name}"), folder / name)
        path.write_bytes(path.read_bytes()[: (size := path.stat().st_size) // 2].ljust(size, b"\0"))
        with pytest.raises(ValueError, match=f"{name} is missing or damaged"):
            load(folder)


@pytest.mark.parametrize("name", ["generation-1", "generation-202401011200"])
def test_a_folder_that_is_not_ours_is_never_removed(saved, tmp_path, name):
    for folder in (saved, tmp_path / "theirs"):
        (folder / name).mkdir(parents=True)
        (folder / name / "notes.txt").write_text("mine")
    (index := Index.load(saved)).save(saved)
    with pytest.raises(ValueError, match="holds other files"):
        index.save(tmp_path / "theirs")
    assert len(list(tmp_path.glob(f"*/{name}/notes.txt"))) == 2


@pytest.mark.parametrize("nameless", [True, False])
def test_what_is_replaced_keeps_its_permissions(saved, tiny, tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.setattr(os, "O_TMPFILE", 0, raising=False)
    (tmp_path / "model").mkdir(0o700)
    (path := tmp_path / "out.csv").touch(0o600)
    (saved / "index.sqlite").chmod(0o600)
    with atomic_file(path) as file:
        file.write(b"new")
    monkeypatch.undo()
    Index.load(saved).save(saved)
    inode = (tmp_path / "model").stat().st_ino
    tiny.save_pretrained(tmp_path / "model")
    assert (path.read_bytes(), mode(path), mode(saved / "index.sqlite")) == (b"new", 0o600, 0o600)
    assert (mode(tmp_path / "model"), (tmp_path / "model").stat().st_ino) == (0o700, inode)  # Windows needs the latter.


@pytest.mark.skipif(sys.platform != "linux", reason="needs files without a name")
def test_a_kill_while_the_output_is_written_leaves_only_the_old_file(tmp_path):
    code = """
import codecs, os, sys
from pathlib import Path
from jaxgraph_sts.io import output, tables
codecs.iterencode = lambda *_: (os.kill(os.getpid(), 9) if late else b"x" * 99_999 for late in (False, True))
output.write_table(tables.Table(Path(), ["a"], (0,), iter(())), [], [], "csv", Path(sys.argv[1]))"""
    (tmp_path / "out.csv").write_text("old")
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "out.csv"]).returncode == -9
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old"}


def test_a_failed_index_leaves_nothing_and_its_lock_can_be_taken_twice(tmp_path):
    (tmp_path / "in.csv").write_text("text\n" + "word " * 3001)
    assert main(["index", str(tmp_path / "in.csv"), "--model", str(TINY), "--out", str(tmp_path / "index")]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    with (
        folder_lock(tmp_path),
        folder_lock(tmp_path),
        ThreadPoolExecutor() as pool,
        pytest.raises(ValueError, match="busy"),
    ):
        pool.submit(folder_lock(tmp_path, if_busy="busy").__enter__).result()


@pytest.mark.parametrize("command", ["train", "calibrate", "index"])
def test_a_place_that_cannot_be_written_is_named_before_any_work(tmp_path, capsys, monkeypatch, command):
    monkeypatch.delattr(Matcher, "from_pretrained")
    (path := tmp_path / "in.csv").write_text("a,b,label\nx,y,1\n")
    assert main([command, str(path), "--out", str(path / "below" / "model")]) == 1
    assert "cannot write to" in capsys.readouterr().err


def test_a_full_disk_is_a_plain_error(saved, monkeypatch, capsys):
    monkeypatch.setitem(database._DURABLE, "max_page_count", 1)
    (path := saved.with_name("in.csv")).write_text("text,more\nThe shop is open.," + "a" * 99_999)
    assert main(["index", str(path), "--add", "--remove", "dog", "--out", str(saved)]) == 1
    assert capsys.readouterr().err.endswith("disk is full\n") and [*dict(Index.load(saved).texts())] == ["dog"]


def test_readers_are_answered_while_a_writer_encodes_or_has_not_committed(saved, monkeypatch):
    index, found = Index.open(saved), []

    def with_a_search(real):
        return lambda *given: found.append(pool.submit(index.search, "A dog.").result(60)) or real(*given)

    monkeypatch.setattr(index, "_vectors", with_a_search(index._vectors))
    monkeypatch.setattr(store, "_state_json", with_a_search(store._state_json))
    with ThreadPoolExecutor(1) as pool:
        index.add(["The shop is open."])
    assert [[hit.id for hit in hits] for hits in found] == [["dog"]] * 2


def test_an_index_under_several_threads(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "LARGEST_CELL", 10)
    index = Index(tiny)

    def work(thread):
        for number in range(8):
            (id,) = index.add([text := f"The dog {thread} chased {number} cats."])
            assert index.lookup(text).id == id
            if number % 2:
                index.remove([id])
                assert id not in [hit.id for hit in index.search(text)]
        index.save(tmp_path)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    kept = {f"The dog {thread} chased {number} cats." for thread in range(4) for number in range(0, 8, 2)}
    assert {hit.text for hit in Index.load(tmp_path).search("The dog", top_k=99)} == kept


@pytest.mark.parametrize("victim", ["training.loop.train_steps", "inference.bundle.write_json"])
def test_a_kill_during_fine_tuning_leaves_no_model_and_harms_none(tmp_path, victim):
    """It strikes inside the training loop or, with no training, when all is saved but the description."""
    source = shutil.copytree(FIXTURES / "matcher", tmp_path / "source")
    (path := tmp_path / "in.csv").write_text("a,b,label\n" + "".join(f"dog {n},cat {n},{n % 2}\n" for n in range(20)))
    code = f"""
import os, sys
from unittest.mock import patch
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.training import finetuning
patch("jaxgraph_sts.{victim}", lambda *_: os.kill(os.getpid(), 9)).start()
if {victim.endswith("json")}:
    finetuning.finetune_on_pairs = lambda matcher, *more: matcher.save_pretrained(more[-1])
main(sys.argv[1:])"""
    command = ["train", path, "--model", source, "--out", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", code, *command]).returncode == -9
    assert not contents(tmp_path / "out")  # Only hidden work in progress may be there, from which it would go on.
    Matcher.from_pretrained(source).save_pretrained(tmp_path / "out")
    assert (source / "model.safetensors").read_bytes() == (FIXTURES / "matcher/model.safetensors").read_bytes()


def test_one_who_waits_for_a_lock_goes_on_when_its_holder_fails(tmp_path):
    def write():
        with folder_lock(tmp_path / "new"):
            (tmp_path / "new" / "file").touch()

    with ThreadPoolExecutor() as pool:
        with pytest.raises(TimeoutError), folder_lock(tmp_path / "new"):
            (waiting := pool.submit(write)).result(0.2)
        waiting.result(60)
    assert (tmp_path / "new" / "file").exists()
