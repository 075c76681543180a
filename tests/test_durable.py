"""The served index on the disk, and the command `serve` as a process that is stopped and killed."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from itertools import count

import pytest

from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.search.changes import Item
from jaxgraph_sts.search.durable import open_durable
from tests.servers import Client, wait_until
from tests.test_commands import COMMAND
from tests.test_released_formats import FIXTURES
from tests.test_storage import TINY


@pytest.fixture
def folder(tmp_path):
    """An index of format version 1."""
    return shutil.copytree(FIXTURES.with_name("v3") / "index", tmp_path / "index")


def stamps(folder):
    return {x: x.stat().st_mtime_ns for x in folder.rglob("*") if x.is_file() and x.name != "changes.sqlite"}


def test_writes_touch_one_file_and_every_reader_sees_them(folder):
    before = dict(Index.load(folder).texts())
    with open_durable(folder) as store:
        files = stamps(folder)
        changes = [("new", Item("A cat.", [1])), (1, None), ("1", Item("A dog.", None)), ("brief", Item("Go.", 0))]
        assert store.write([*changes, ("brief", None), ("none", None)]) == [False, True, False, False, True, False]
        assert stamps(folder) == files
        expected = {id: text for id, text in before.items() if id != 1} | {"new": "A cat.", "1": "A dog."}
        assert dict(store.index.texts()) == dict(Index.load(folder).texts()) == expected
    assert json.loads((folder / "index.json").read_text())["format_version"] == 2
    with open_durable(folder, Matcher.from_pretrained(TINY)) as store:
        assert dict(store.index.texts()) == expected and store.index.lookup("A cat.").payload == [1]
    with closing(sqlite3.connect(*folder.rglob("changes.sqlite"))) as database:
        assert database.execute("SELECT * FROM changes").fetchall() == []


def test_no_other_writer_can_lose_a_change(folder, capsys):
    with open_durable(folder) as store:
        stale = Index.load(folder)
        store.write([("new", Item("A cat.", None))])
        for write in (lambda: Index.load(folder).save(folder), open_durable(folder).__enter__):
            with pytest.raises(ValueError, match="a server is using"):
                write()
        assert main(["index", "--out", str(folder), "--remove", "new"]) == 1
        assert "a server is using" in capsys.readouterr().err
    with pytest.raises(ValueError, match="load it again"):
        stale.save(folder)
    assert main(["index", "--out", str(folder), "--remove", "0"]) == 0 and "new" in Index.load(folder)


def test_a_write_that_fails_changes_nothing(folder):
    with open_durable(folder) as store:
        with pytest.raises(ValueError, match="3,001 words"):
            store.write([(0, None), ("long", Item("a " * 3001, None))])
        store._writer._database.execute("PRAGMA max_page_count = 1")
        with pytest.raises(OSError, match="full"):
            store.write([(0, None), ("large", Item("a", "a" * 100_000))])
        assert store.index.texts() == Index.load(folder).texts() and 0 in store.index


@pytest.mark.parametrize(("damage", "cause"), [("PRAGMA user_version = 2", "upgrade"), ("DROP TABLE state", "be read")])
def test_unreadable_changes_are_never_passed_over(folder, damage, cause):
    with open_durable(folder), closing(sqlite3.connect(*folder.rglob("changes.sqlite"))) as database:
        database.execute(damage)
    with pytest.raises(ValueError, match=cause):
        Index.load(folder)


def test_mistakes_get_one_line(folder, capsys, monkeypatch):
    def error_of(*arguments):
        assert main(["serve", *["--port", "0"] * ("--port" not in arguments), *map(str, arguments)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in error_of("--port", taken.getsockname()[1])
    assert "cannot listen" in error_of("--port", 70_000)
    assert "at least 1" in error_of("--max-queue", 0)
    assert "one whole name" in error_of("--allow-host", "*")
    assert "one whole origin" in error_of("--allow-origin", "example.com")
    assert "holds other files" in error_of("--index", folder.parent)
    assert "has another model" in error_of("--index", folder, "--model", "fast")
    monkeypatch.setenv("JAXGRAPH_STS_API_KEY", "")
    assert "is empty" in error_of()


@contextmanager
def command(folder):
    """The process, once it listens, and a client of it."""
    arguments = ["serve", "--index", folder, "--port", "0", "--allow-origin", "https://a.example"]
    environment = os.environ | {"JAXGRAPH_STS_API_KEY": "key"}
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            (port,) = re.findall(r"listening on http://127\.0\.0\.1:(\d+)", process.stderr.readline())
            client = Client(int(port), "key")
            wait_until(lambda: client.send("GET", "/health")[0] == 200)
            yield process, client
        finally:
            process.kill()


def test_acknowledged_writes_survive_a_kill_and_sigterm_drains(folder):
    acknowledged, numbers = [], count()
    index = Index.load(folder)
    index.add(["A cat."], ids=[99])
    index.save(folder)

    def put_until_killed(client):
        with suppress(OSError, HTTPException):
            for n in numbers:
                assert client.send("PUT", f"/items/n{n}", {"text": f"secret {n}", "payload": n})[0] == 200
                acknowledged.append(n)

    with command(folder) as (process, client), ThreadPoolExecutor(4) as pool:
        replaced = pool.map(lambda n: client.send("PUT", "/items/99", {"text": f"Cat {n}"})[1], range(40))
        assert [*replaced] == [{"id": 99, "replaced": True}] * 40
        assert client.send("DELETE", "/items/99") == (200, {"id": 99})
        assert client.send("DELETE", "/items/n0", headers={})[0] == 401
        assert [client.send("GET", "/", headers={"Origin": f"https://{x}.example"})[0] for x in "ab"] == [200, 403]
        assert client.send("PUT", "/items/kept", {"text": "Kept.", "payload": [1]})[0] == 200
        writers = [pool.submit(put_until_killed, client) for _ in range(4)]
        wait_until(lambda: len(acknowledged) > 60)
        process.kill()
        assert [writer.result() for writer in writers] == [None] * 4
    stored = Index.load(folder)
    assert all(f"n{n}" in stored for n in acknowledged) and 99 not in stored

    with command(folder) as (process, client):
        assert client.post("/lookup", query="Kept.", threshold=1)["hit"]["payload"] == [1]
        head = b"PUT /items/secret HTTP/1.1\r\nhost: a\r\nauthorization: Bearer key\r\nexpect: 100-continue\r\n"
        with client.started(head + b"content-length: 13\r\n\r\n") as unfinished:
            assert b"100 Continue" in unfinished.recv(100)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: refuses(client))
            unfinished.sendall(b'{"text": "a"}')
            assert unfinished.recv(12).endswith(b"200")
        assert process.wait(60) == 0 and "secret" not in process.stderr.read()
    assert "secret" in Index.load(folder)


def refuses(client):
    try:
        client.started(b"").close()
    except ConnectionError:
        return True
    return False
