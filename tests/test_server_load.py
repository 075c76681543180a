"""The server's queues, with a model whose calls the tests hold up and fail."""

import json
import select
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from jaxgraph_sts.serving import guard
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.text.tokenizer import MAX_TEXT_WORDS
from tests.servers import serving, wait_until

LARGE = [["x" * 2000, "1"]] * 2


class Model:
    """A pair's score is the number that is its second text. A first text of "hold" waits until it is released."""

    tasks, default_task, engine = ("similarity",), "similarity", SimpleNamespace(words=str.split)

    def __init__(self):
        self.batches, self.release = [], threading.Event()

    def predict(self, pairs, task):
        self.batches.append(pairs)
        if any(a == "hold" for a, _ in pairs):
            assert self.release.wait(60)
        return np.array([float(b) for _, b in pairs])


@pytest.fixture
def server():
    service = Service("stub", model := Model(), Limits(max_queue=16, max_body=85_000))
    service.ready = True
    with serving(service) as client, ThreadPoolExecutor(20) as pool:

        def submit(*pairs):
            return pool.submit(client.send, "POST", "/score", {"pairs": pairs})

        def queued(queue):
            return service.metrics.registry.get_sample_value("jaxgraph_sts_queued_requests", {"queue": queue})

        yield SimpleNamespace(service=service, model=model, client=client, submit=submit, queued=queued)
        model.release.set()


def test_waiting_requests_share_a_batch_and_a_full_queue_answers_429(server):
    first = server.submit(["hold", "0"])
    wait_until(lambda: server.model.batches)
    waiting = [server.submit(["a", str(n)]) for n in range(15)]
    wait_until(lambda: server.queued("small") == 16)
    assert server.submit(["a", "1"]).result()[0] == 429
    server.model.release.set()
    assert [x.result() for x in (first, *waiting)] == [(200, {"scores": [n]}) for n in (0, *range(15))]
    assert [len(batch) for batch in server.model.batches] == [1, 15]


def test_a_failure_harms_no_other_request_and_its_text_is_not_logged(server, caplog):
    server.submit(["hold", "0"])
    wait_until(lambda: server.model.batches)
    waiting = [server.submit(["a", b]) for b in ("1", "secret", "2")]
    wait_until(lambda: server.queued("small") == 4)
    server.model.release.set()
    assert [x.result()[0] for x in waiting] == [200, 500, 200]
    assert "ValueError" in caplog.text and "secret" not in caplog.text


def test_large_requests_neither_hold_up_small_ones_nor_fill_their_queue(server):
    large = server.submit(["hold", "5"], *LARGE * 20)
    wait_until(lambda: server.model.batches)
    assert [server.submit(*pairs).result()[0] for pairs in (LARGE, [["a", "1"]])] == [429, 200]
    server.model.release.set()
    assert large.result() == (200, {"scores": [5] + [1] * 40})
    assert max(map(len, server.model.batches)) < 10


def test_the_work_of_a_client_that_has_left_is_dropped(server):
    body = json.dumps({"pairs": [["hold", "5"], *LARGE * 20]}).encode()
    with server.client.started(b"POST /score HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)):
        wait_until(lambda: server.model.batches)
    wait_until(lambda: server.queued("large") == 0)
    server.model.release.set()
    assert server.submit(*LARGE).result()[0] == 200 and len(server.model.batches) == 2


def test_a_slow_body_holds_no_place_and_a_huge_one_is_refused_unread(server, monkeypatch):
    monkeypatch.setattr(guard, "BODY_SECONDS", 0.5)
    head = b"POST /score HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n{"
    slow = [server.client.started(head % size) for size in [10] * 20 + [10**12]]
    assert server.submit(["a", "1"]).result()[0] == 200
    assert [connection.recv(12)[-3:] for connection in slow] == [b"408"] * 20 + [b"413"]


def test_unfinished_bodies_cannot_fill_the_memory(server, monkeypatch):
    monkeypatch.setattr(guard, "_MOST_ARRIVING", 0.35)
    request = b"POST /score HTTP/1.1\r\nhost: a\r\ncontent-length: 80000\r\n\r\n" + b" " * 20_000
    with server.client.started(request) as first, server.client.started(request) as second:
        (refused, *_), _, _ = select.select([first, second], [], [], 60)
        assert refused.recv(12).endswith(b"429") and server.submit(["a", "1"]).result()[0] == 200


def test_until_it_is_ready_it_says_so_and_without_an_index_too(server):
    status, answer = server.client.send("POST", "/lookup", {"query": "a"})
    assert status == 404 and "--index" in answer["error"]
    server.service.ready = False
    assert server.client.send("GET", "/health")[0] == server.submit(["a", "1"]).result()[0] == 503


def test_the_limit_on_words_is_the_models_own():
    assert Limits().max_words == MAX_TEXT_WORDS
