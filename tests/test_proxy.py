"""The caching proxy through the real clients, in front of an upstream that the tests start."""

import asyncio
import csv
import json
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import openai
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from jaxgraph_sts import Index
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.serving.chat import as_events, chat_request, completion_to_store
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.proxy import Proxy, Upstream
from jaxgraph_sts.serving.service import Service
from tests.servers import running, serving, wait_until
from tests.test_durable import command

ASKED, REWORDED = "Show me flights from Paris to Rome", "show me the flights from Paris to Rome, please"
SWAPPED, KEY = "Show me flights from Rome to Paris", {"X-Jaxgraph-Key": "ours"}
USAGE = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
CALL = {"tool_calls": [{"index": 0, "id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]}


class Model:
    """An upstream whose every answer is new. The model's name says how it misbehaves."""

    def __init__(self):
        self.requests, self.release = [], threading.Event()
        self.release.set()

    async def answer(self, request):
        self.requests.append(SimpleNamespace(url=request.url, headers=request.headers, body=await request.body()))
        number, headers = len(self.requests), {"x-request-id": "r1", "set-cookie": "session=1"}
        if request.url.path != "/base/chat/completions":
            return JSONResponse({"object": "list", "data": [{"id": "theirs", "embedding": [0.5]}]})
        body = await request.json()
        if body["model"] == "busy":
            return JSONResponse({"error": {"message": "slow down"}}, 429, headers | {"retry-after": "7"})
        head = {"id": f"c{number}", "created": 1, "model": body["model"]}
        end, more = "length" if body["model"] == "long" else "stop", CALL if body["model"] == "tool" else {}
        places = range(body.get("n", 1))
        if not body.get("stream"):
            await asyncio.to_thread(self.release.wait)
            message = {"role": "assistant", "content": f"answer {number}"} | more
            choices = [{"index": x, "message": message, "finish_reason": end} for x in places]
            return JSONResponse(head | {"object": "chat.completion", "choices": choices, "usage": USAGE}, 200, headers)

        async def events():
            for delta, reason in (
                ({"role": "assistant", "content": "answer"}, None),
                ({"content": f" {number}"} | more, end),
            ):
                for x in places:
                    choice = {"index": x, "delta": delta, "finish_reason": reason}
                    yield f"data: {json.dumps(head | {'choices': [choice]})}\n\n"
                await asyncio.to_thread(self.release.wait)
            if body["model"] == "broken":
                raise ConnectionError
            if body.get("stream_options"):
                yield f"data: {json.dumps(head | {'choices': [], 'usage': USAGE})}\n\n"
            yield "data: [DONE]\n\n"

        return StreamingResponse(events(), 200, headers, "text/event-stream")


@contextmanager
def proxying(fast, folder, key=None, shadow=False):
    app = Starlette(routes=[Route("/{path:path}", (model := Model()).answer, methods=["GET", "POST"])])
    with running(app) as upstream, Index.open(folder, fast) as index:
        (service := Service("fast", fast, Limits(max_body=50_000), index)).ready = True
        proxy = Proxy(service, Upstream(f"{upstream.url}/base"), None, shadow=shadow, near_misses=False)
        with serving(service, key, proxy) as server, httpx.Client(base_url=server.url, timeout=60) as http:
            client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="sk-secret", max_retries=0, default_headers=KEY)

            def ask(text=ASKED, headers=(), before=(), **fields):
                body = {"model": "m", "messages": [*before, {"role": "user", "content": text}]} | fields
                return http.post("/v1/chat/completions", json=body, headers=KEY | dict(headers))

            try:
                yield SimpleNamespace(**locals())
            finally:
                model.release.set()


@pytest.fixture(scope="module")
def shared(fast, tmp_path_factory):
    with proxying(fast, tmp_path_factory.mktemp("index"), "ours") as found:
        yield found


@pytest.fixture
def x(shared):
    shared.index.clear()
    shared.model.requests.clear()
    yield shared
    shared.model.release.set()


def results(*responses):
    return " ".join(response.headers["x-cache"] for response in responses)


def text_of(response):
    return response.json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize("first_streams", [False, True])
def test_the_openai_client_gets_a_hit_whole_or_streamed(x, first_streams):
    def create(text, **more):
        return x.client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}], n=2, **more)

    list(create(ASKED, **{"stream": True, "stream_options": {"include_usage": True}} if first_streams else {}))
    whole = create(REWORDED)
    assert [(c.index, c.message.content, c.finish_reason) for c in whole.choices] == [
        (n, "answer 1", "stop") for n in (0, 1)
    ]
    *chunks, last = create(REWORDED, stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage.total_tokens, whole.usage.total_tokens) == ([], 5, 5)
    assert {chunk.id for chunk in chunks} == {last.id} != {whole.id}
    assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices[0].index) == "answer 1"
    plain = x.ask(REWORDED, {"Authorization": "Bearer sk-secret"}, n=2, stream=True)
    assert results(plain) == "hit" and plain.text.endswith("data: [DONE]\n\n") and "usage" not in plain.text
    assert create(SWAPPED).choices[0].message.content == "answer 2"
    sent = x.model.requests[-1].headers
    assert sent["authorization"] == "Bearer sk-secret" and not {"x-jaxgraph-key", "cookie"} & {*sent}
    assert not any(b"sk-secret" in path.read_bytes() for path in x.folder.glob("*-wal"))
    assert "sk-secret" not in str([*x.index.items()])


def test_langchains_client(x):
    from langchain_openai import ChatOpenAI

    llm = ChatOpenAI(model="m", base_url=f"{x.server.url}/v1", api_key="k", default_headers=KEY)
    assert llm.invoke(ASKED).content == "".join(chunk.content for chunk in llm.stream(REWORDED)) == "answer 1"
    assert llm.invoke([("human", [{"type": "text", "text": REWORDED}])]).content == "answer 1"


def image(url, text=ASKED):
    return [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]


def test_all_but_the_last_question_is_an_exact_key(x):
    schemas = [{"type": "json_schema", "json_schema": dict.fromkeys(order)} for order in ("ab", "ba")]
    headers = ("Authorization", "OpenAI-Organization", "OpenAI-Project", "api-key", "Cookie", "X-Unknown")
    contexts = [
        {},
        *({"headers": {name: value}} for name in headers for value in "ab"),
        *({name: value} for name in ("model", "user", "safety_identifier", "unknown") for value in "ab"),
        *({"before": [{"role": role, "content": text}]} for role in ("system", "user") for text in ("Hi.", "hi")),
        *({"response_format": schema} for schema in schemas),
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
    ]
    answers, rng = {}, random.Random(0)
    for place in [*range(len(contexts)), *rng.choices(range(len(contexts)), k=60)]:
        response = x.ask(rng.choice([ASKED, REWORDED]), **contexts[place])
        assert results(response) == ("hit" if place in answers else "miss")
        assert answers.setdefault(place, text_of(response)) == text_of(response)
    assert len({*answers.values()}) == len(contexts)
    left_out = {"metadata": {"a": "b"}, "store": True, "service_tier": "flex", "prompt_cache_key": "k", "stream": False}
    assert text_of(x.ask(REWORDED, {"traceparent": "1", "X-Request-Id": "2"}, **left_out)) == answers[0]
    assert results(x.ask(image("a")), x.ask(image("b")), x.ask(image("a", REWORDED))) == "miss miss hit"


def test_what_the_matcher_cannot_take_must_be_the_same(x):
    for text, other in (
        ("word " * 3001, "Word " * 3001),
        (image("a", ""), image("b", "")),
        ("Count:\na\nb", "Count:\na b"),
    ):
        assert results(x.ask(text), x.ask(other), x.ask(text)) == "miss miss hit"
    turns = [[{"role": "user", "content": text}, {"role": "tool", "content": "5"}] for text in (ASKED, REWORDED, ASKED)]
    assert results(*(x.ask(messages=messages) for messages in turns)) == "miss miss hit"


@pytest.mark.parametrize("stream", [False, True])
def test_only_a_whole_text_that_ended_with_stop_is_stored(x, stream):
    assert results(*(x.ask(model=name, stream=stream) for name in ("long", "tool"))) == "miss miss"
    sound = [{"type": "input_audio", "input_audio": {}}]
    for fields in ({"modalities": ["text", "audio"]}, {"web_search_options": {}}, {"text": sound}, {"text": " "}):
        assert results(x.ask(stream=stream, **fields)) == "bypass"
    with pytest.raises(httpx.RemoteProtocolError):
        x.ask(model="broken", stream=True)
    busy = x.ask(model="busy", stream=stream)
    assert (busy.status_code, busy.json()) == (429, {"error": {"message": "slow down"}})
    assert (busy.headers["retry-after"], busy.headers["x-request-id"], len(x.index)) == ("7", "r1", 0)


def test_a_stream_is_put_together_with_its_logprobs_and_reasoning():
    deltas = [
        {"role": "assistant", "reasoning": "h", "content": None},
        {"reasoning": "m", "content": "a"},
        {"content": "b"},
    ]
    chunks = [{"choices": [{"index": 0, "delta": x, "logprobs": {"content": [n]}}]} for n, x in enumerate(deltas)]
    chunks.append({"choices": [{"index": 0, "finish_reason": "stop"}]})
    body = b": ping\r\n\r\n" + b"".join(b"data:%s\r\n\r\n" % json.dumps(x).encode() for x in chunks)
    assert completion_to_store(body, is_stream=True, choices=1) is None
    reply = completion_to_store(body + b"data: [DONE]\n\n", is_stream=True, choices=1)
    message = {"role": "assistant", "reasoning": "hm", "content": "ab"}
    assert reply["choices"] == [
        {"index": 0, "message": message, "logprobs": {"content": [0, 1, 2]}, "finish_reason": "stop"}
    ]
    assert completion_to_store(as_events(reply, with_usage=False), is_stream=True, choices=1) == reply


def test_a_miss_streams_as_it_arrives_and_a_caller_that_leaves_hands_over(x):
    x.model.release.clear()
    body = {"model": "m", "messages": [{"role": "user", "content": ASKED}], "stream": True}
    with ThreadPoolExecutor(5) as pool:
        with x.http.stream("POST", "/v1/chat/completions", json=body, headers=KEY) as response:
            assert '"answer"' in next(lines := response.iter_lines()) and lines
            others = [pool.submit(x.ask) for _ in range(5)]
        wait_until(lambda: len(x.model.requests) == 2)
        x.model.release.set()
    assert sorted(results(other.result()) for other in others) == ["hit"] * 4 + ["miss"]
    assert {text_of(other.result()) for other in others} == {"answer 2"} and len(x.model.requests) == 2


def test_cache_control_expiry_and_removing_one_answer(x):
    assert results(x.ask(headers={"Cache-Control": "no-store"}), x.ask()) == "miss miss"
    assert results(x.ask(headers={"Cache-Control": "max-age=9, No-Cache"})) == "bypass"
    hit, (item,) = x.ask(REWORDED), x.index.items()
    assert (text_of(hit), hit.headers["x-cache-item"]) == ("answer 3", item.id)
    assert 0.85 < float(hit.headers["x-cache-score"]) < 1 and 3500 < item.expires - hit.json()["created"] < 3601
    assert x.http.post("/feedback", json={"query": REWORDED, "id": item.id, "correct": False}, headers=KEY).is_success
    assert results(x.ask(REWORDED, {"Cache-Control": "no-store"}), x.ask()) == "miss hit"
    assert x.http.delete(f"/items/{item.id}", headers=KEY).is_success and results(x.ask()) == "miss"
    assert main(["index", "--out", str(x.folder), "--remove", item.id]) == 0 and results(x.ask()) == "miss"


def test_other_routes_uploads_and_large_images_go_upstream(x):
    assert x.client.embeddings.create(model="m", input="a").data[0].embedding == [0.5]
    assert [model.id for model in x.client.models.list(extra_query={"a": "b c"})] == ["theirs"]
    assert (x.model.requests[-1].url.path, x.model.requests[-1].url.query) == ("/base/models", "a=b+c")
    x.client.files.create(file=("a.bin", content := bytes(range(256)) * 12_000), purpose="batch")
    assert content in x.model.requests[-1].body and "multipart" in x.model.requests[-1].headers["content-type"]
    assert results(large := x.ask(image("a" * 3_000_000))) == "bypass" and text_of(large) == "answer 4"
    assert x.server.send("GET", "/v1/%2e%2e/admin", headers=KEY)[0] == 400 and len(x.model.requests) == 4


def test_our_key_has_its_own_header(x):
    for path in ("/items?all=true", "/v1/models"):
        assert x.http.get(path, headers={"Authorization": "Bearer ours"}).status_code == 401
    assert not x.model.requests and "proxied_total" in x.http.get("/metrics", headers=KEY).text


def test_without_a_key_no_route_reaches_the_entries(fast, tmp_path):
    with proxying(fast, tmp_path) as x:
        assert results(x.ask(), x.ask()) == "miss hit"
        ((_, _, _, namespace, *_),), id = [vars(item).values() for item in x.index.items()], x.index.texts()[0][0]
        (service := Service("fast", fast, Limits(), x.index)).ready = True
        with serving(service) as plain:
            for client in (x.server, plain):
                for method, path, body in (
                    *(("POST", path, {"query": ASKED, "namespace": namespace}) for path in ("/lookup", "/search")),
                    *(
                        (method, f"/items?{where}", None)
                        for method in ("GET", "DELETE")
                        for where in ("all=1", f"namespace={namespace}")
                    ),
                    *(
                        (method, f"/items/{id}", {"text": ASKED} if method == "PUT" else None)
                        for method in ("GET", "PUT", "DELETE")
                    ),
                    ("POST", "/feedback", {"query": ASKED, "id": id, "correct": False}),
                ):
                    assert client.send(method, path, body)[0] == 403, path
            assert [client.send("PUT", "/items/1", {"text": "a"})[0] for client in (x.server, plain)] == [403, 200]


@pytest.mark.parametrize("victim", ["lookup_many", "add"])
def test_when_the_cache_fails_the_request_goes_upstream(x, victim, monkeypatch, caplog):
    monkeypatch.setattr(Index, victim, lambda *given, **_: float(given[1][0]))
    assert [text_of(x.ask()) for _ in range(2)] == ["answer 1", "answer 2"] and "Paris" not in caplog.text


def test_a_store_that_stalls_holds_up_no_request(fast, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.serving.proxy.PATIENCE_SECONDS", 0.3)
    with proxying(fast, tmp_path) as x, x.index._store.database.writing:
        assert text_of(x.ask("word " * 1000)) == "answer 1" and "index_up 1" in x.http.get("/metrics").text


def test_shadow_serves_nothing_and_its_records_become_feedback(fast, tmp_path):
    with proxying(fast, tmp_path / "index", shadow=True) as x:
        assert [text_of(x.ask(text)) for text in (ASKED, REWORDED, SWAPPED)] == ["answer 1", "answer 2", "answer 3"]
        assert main(["shadow", str(x.folder), "--output", str(path := tmp_path / "review.csv")]) == 0
        (row,) = csv.DictReader(path.read_text().splitlines())
        expected = {"served": "yes", "question": REWORDED, "cached_answer": "answer 1", "fresh_answer": "answer 2"}
        assert row.items() >= expected.items()
        path.write_text(f"Record;Correct\n{row['record']};No\n")
        assert main(["shadow", str(x.folder), "--labels", str(path)]) == 0 and x.index.stats().wrong == 1
        assert "x-cache-nearest" not in x.ask(REWORDED).headers


def test_the_command_answers_502_without_its_upstream(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with command(tmp_path, "--upstream", f"http://127.0.0.1:{closed.getsockname()[1]}/v1") as (process, client):
            status, answer = client.send("POST", "/v1/chat/completions", {}, {"X-Jaxgraph-Key": "key"})
            assert (status, answer["error"]["type"]) == (502, "server_error")
            process.terminate()
            assert process.wait(60) == 0 and "Unclosed" not in process.stderr.read()


def test_two_upstreams_never_share_an_answer():
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Is it open?"}]}).encode()
    namespaces = [chat_request(body, [], f"https://{host}.example/v1", 100).query.namespace for host in "aab"]
    assert namespaces[0] == namespaces[1] != namespaces[2]


def test_a_stream_that_is_cut_after_its_stop_is_not_stored():
    choice = {"index": 0, "message": {"role": "assistant", "content": "Yes."}, "finish_reason": "stop"}
    whole = as_events({"choices": [choice], "usage": {"total_tokens": 3}}, with_usage=True)
    assert completion_to_store(whole, is_stream=True, choices=1)
    assert completion_to_store(whole.removesuffix(b"data: [DONE]\n\n"), is_stream=True, choices=1) is None
