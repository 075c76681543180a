"""The served index on the disk, and the command `serve` as a process that is stopped and killed."""

import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from itertools import count, islice

import pytest
from filelock import FileLock

from jaxgraph_sts import Index
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.io.locks import draft_folder
from tests.servers import Client, wait_until
from tests.test_commands import COMMAND
from tests.test_released_formats import FIXTURES


@pytest.fixture
def folder(tmp_path):
    """An index of format version 1."""
    return shutil.copytree(FIXTURES.with_name("v3") / "index", tmp_path / "index")


def test_no_other_writer_can_lose_a_change(folder, capsys, monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.search.database._CLOSING_SECONDS", 0)
    stale = Index.load(folder)
    with Index.open(folder) as index:
        index.add(["A cat."], ids=["new"])
        with pytest.raises(ValueError, match="has .* open"):
            Index.load(folder).save(folder)
        assert main(["index", "--out", str(folder), "--remove", "0"]) == 0 and 0 not in index
        index.save(folder)
    with pytest.raises(ValueError, match="load it again"):
        stale.save(folder)
    assert "new" in Index.load(folder)


def test_an_index_that_an_earlier_release_serves_is_left_alone(folder):
    with FileLock(next(folder.glob("generation-*")) / "changes.lock"), pytest.raises(ValueError, match="stop it first"):
        Index.open(folder)
    assert not (folder / "index.sqlite").exists()


@pytest.mark.parametrize(("damage", "cause"), [("PRAGMA user_version = 2", "upgrade"), ("DROP TABLE state", "be read")])
def test_unreadable_changes_are_never_passed_over(folder, damage, cause):
    shutil.copytree(FIXTURES.with_name("served"), folder, dirs_exist_ok=True)
    with closing(sqlite3.connect(*folder.rglob("changes.sqlite"))) as database:
        database.execute(damage)
    with pytest.raises(ValueError, match=cause):
        Index.open(folder)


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
    assert "needs --index" in error_of("--ttl", 5) and "ttl must be" in error_of("--index", folder, "--ttl", 0)
    assert "needs --upstream" in error_of("--shadow") and "base URL" in error_of("--upstream", "localhost:1")
    assert "task 'equivalent'" in error_of("--index", folder, "--upstream", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("JAXGRAPH_STS_API_KEY", "")
    assert "is empty" in error_of()


@contextmanager
def command(folder, *more):
    """The process, once it listens, and a client of it."""
    arguments = ["serve", "--index", folder, "--port", "0", "--allow-origin", "https://a.example", *more]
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


def test_two_servers_share_a_postgresql_through_its_restart(postgres):
    url, acknowledged, numbers = postgres.new_database(), [], count()

    def put(client, total):
        for n in islice(numbers, total):
            status = client.send("PUT", f"/items/n{n}", {"text": f"Where is order {n}?", "payload": n})[0]
            assert status in (200, 503)
            acknowledged.extend([n] * (status == 200))

    with command(url) as (_, first), command(url) as (_, second), ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(put, client, 60) for client in (first, second) * 2]
        wait_until(lambda: len(acknowledged) > 40)
        postgres.crash_and_restart()
        assert [writer.result() for writer in writers] == [None] * 4
        before = len(acknowledged)
        put(first, 2), put(second, 2)
        assert len(acknowledged) == before + 4
        for client in (first, second):
            assert {*acknowledged} <= {x["payload"] for x in client.send("GET", "/items?limit=999")[1]["items"]}
            for n in acknowledged[-4:]:
                assert client.post("/lookup", query=f"where is order {n}")["hit"]["payload"] == n


def refuses(client):
    try:
        client.started(b"").close()
    except ConnectionError:
        return True
    return False


def test_the_next_save_removes_a_killed_ones_draft_and_spares_one_in_use(fast, tmp_path):
    code = """
import os, sys
from jaxgraph_sts import Matcher
from jaxgraph_sts.inference import bundle
bundle.write_bundle = lambda *_, **__: os._exit(9)
Matcher.from_pretrained().save_pretrained(sys.argv[1])"""
    with draft_folder(tmp_path) as in_use:
        assert subprocess.run([sys.executable, "-c", code, tmp_path / "killed"]).returncode == 9
        assert len([*tmp_path.iterdir()]) == 2
        fast.save_pretrained(tmp_path / "whole")
        assert {*tmp_path.iterdir()} == {in_use.parent, tmp_path / "whole"}
