"""The server with the bundled model, through the protocols' real clients and a real browser."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import InferenceClient
from prometheus_client.parser import text_string_to_metric_families

from jaxgraph_sts import Index
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.service import Service
from tests.servers import serving

KEY = "a key"
QUERY = "Flights from Paris to Rome"
TEXTS = ["Dogs bark.", "Flights from Rome to Paris", "Show me flights from Paris to Rome"]
LIMITS = Limits(max_body=20_000, max_batch=40, max_words=16)
LONG = "one big red dog " * 4 + "and a cat"


@pytest.fixture(scope="module")
def server(fast, tmp_path_factory):
    with Index.open(tmp_path_factory.mktemp("index"), fast) as index:
        (service := Service("fast", fast, LIMITS, index)).warmup()
        with serving(service, KEY) as client:
            yield client


def test_no_request_waits_for_the_compiler(server, compilations):
    rng, words = random.Random(0), "the dog cat chased a big red ball not 5km $3 .".split()

    def texts(count, longest):
        return [" ".join(rng.choices(words, k=rng.randint(0, longest))) for _ in range(count)]

    for count in (1, 2, 7, 40):
        for longest in (3, 8):
            for task in ("similarity", "duplicate", "nli", "conflict"):
                server.post("/score", pairs=[texts(2, longest) for _ in range(count)], task=task)
            server.post("/embed", inputs=texts(count, 60), truncate=True)
            server.post("/rerank", query=texts(1, 8)[0], texts=texts(count, 60), truncate=True)
            server.post("/explain", a=texts(1, 4)[0], b=texts(1, 4)[0], task=rng.choice(["nli", "duplicate"]))
            assert server.send("PUT", f"/items/{count}", {"text": texts(1, longest)[0]})[0] == 200
            server.post("/lookup", query=texts(1, longest)[0])
            server.post("/search", query=texts(1, longest)[0])
        assert server.send("DELETE", f"/items/{count}")[0] == 200
    assert compilations == []


def test_concurrent_requests_get_their_own_answers(server, fast):
    asked = [([QUERY, f"{text} {n}"], task) for n in range(10) for text in TEXTS for task in ("duplicate", "nli")]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda x: server.post("/score", pairs=[x[0]], task=x[1])["scores"], asked)
    for (pair, task), scores in zip(asked, answers, strict=True):
        np.testing.assert_allclose(scores, fast.predict([pair], task=task), atol=1e-4)


def test_the_openai_client(server, fast):
    import openai

    embeddings = openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY).embeddings
    for more in ({}, {"encoding_format": "float", "dimensions": 256, "user": "u"}):  # By default it asks for base64.
        found = embeddings.create(model="text-embedding-3-small", input=TEXTS, **more)
        np.testing.assert_allclose([x.embedding for x in found.data], fast.encode(TEXTS), atol=1e-6)
        assert ([x.index for x in found.data], found.model, found.usage.total_tokens) == ([0, 1, 2], "fast", 14)
    assert len(embeddings.create(model="fast", input=QUERY).data) == 1
    assert (
        [x.id for x in embeddings._client.models.list()] == [embeddings._client.models.retrieve("fast").id] == ["fast"]
    )
    for more, cause in (({"input": [[1, 2]]}, "not token ids"), ({"input": "a", "dimensions": 8}, "have 256")):
        with pytest.raises(openai.BadRequestError) as caught:
            embeddings.create(model="fast", **more)
        assert cause in caught.value.body["message"] and caught.value.type == "invalid_request_error"
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="wrong").embeddings.create(model="fast", input="a")


def test_the_cohere_client(server, fast):
    import cohere

    client = cohere.ClientV2(KEY, base_url=server.url)
    found = client.rerank(model="rerank-v3.5", query=QUERY, documents=TEXTS, top_n=2)
    expected = [(x["corpus_id"], pytest.approx(x["score"], abs=1e-4)) for x in fast.rank(QUERY, TEXTS, top_k=2)]
    assert [(x.index, x.relevance_score) for x in found.results] == expected and not found.meta.warnings
    cut = client.rerank(model="fast", query=QUERY, documents=["Dogs", QUERY + " or not" * 99], max_tokens_per_doc=5)
    assert (cut.results[0].relevance_score, cut.meta.warnings) == (1, ["documents[1] was cut to 5 words"])
    with pytest.raises(cohere.UnprocessableEntityError, match="top_n"):
        client.rerank(model="fast", query=QUERY, documents=TEXTS, top_n=0)


@pytest.mark.parametrize("path", ["", "/embed"])
def test_hugging_faces_client(server, fast, path):
    embed = InferenceClient(server.url + path, token=KEY).feature_extraction
    np.testing.assert_allclose(embed(TEXTS, normalize=True), fast.encode(TEXTS), atol=1e-6)
    for side, kept in (("left", LONG.split()[-16:]), ("right", LONG.split()[:16])):
        found = embed(" ".join([LONG] * 20), truncate=True, truncation_direction=side)
        # Vectors are rounded to 16 bits, and the batch can tip a last one.
        np.testing.assert_allclose(found, fast.encode([" ".join(kept)]), rtol=2**-10, atol=1e-6)


def test_a_tei_client_reranks(server, fast):
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.postprocessor.tei_rerank import TextEmbeddingInference

    client = TextEmbeddingInference(base_url=server.url, auth_token=f"Bearer {KEY}", top_n=2)
    nodes = client.postprocess_nodes([NodeWithScore(node=TextNode(text=x)) for x in TEXTS], query_str=QUERY)
    assert [node.text for node in nodes] == [TEXTS[2], TEXTS[1]]
    best, *_ = server.post("/rerank", query=QUERY, texts=TEXTS, return_text=True, raw_scores=True)
    assert best["text"] == TEXTS[2] and 1 / (1 + np.exp(-best["score"])) == pytest.approx(nodes[0].score, abs=1e-4)


def test_teis_routes_cut_by_default_and_say_so(server):
    import httpx

    def cut(route, **body):
        return (
            httpx.post(server.url + route, json=body, headers=server.headers)
            .raise_for_status()
            .headers.get("x-truncated")
        )

    assert [cut("/embed", inputs=["a", LONG]), cut("/embed", inputs="a")] == ["inputs[1]", None]
    assert cut("/rerank", query=LONG, texts=[LONG, "a"]) == "query, texts[0]"


def test_llamaindexs_async_ingestion_is_never_turned_away(fast):
    from llama_index.embeddings.text_embeddings_inference import TextEmbeddingsInference

    (service := Service("fast", fast, Limits())).ready = True
    with serving(service) as client:
        model, texts = TextEmbeddingsInference("fast", client.url), ["Dogs bark. " * 40] * 500
        assert np.shape(asyncio.run(model.aget_text_embedding_batch(texts))) == (500, 256)


def test_namespaces_expiry_feedback_and_listing(server):
    server.send("DELETE", "/items?all=true")
    before = server.send("GET", "/stats")[1]
    for id, more in (("1", {"namespace": "a"}), ("1", {"namespace": "b", "ttl": 99}), ("2", {"namespace": "b"})):
        assert not server.send("PUT", f"/items/{id}", {"text": QUERY, "payload": more} | more)[1]["replaced"]
    hits = [server.post("/lookup", query=QUERY, namespace=x)["hit"] for x in ("a", "b", "c", None)]
    assert [hit and hit["payload"]["namespace"] for hit in hits] == ["a", "b", None, None]
    assert [len(server.post("/search", query=QUERY, namespace=x)["hits"]) for x in "abc"] == [1, 2, 0]
    assert server.post("/lookup", query=QUERY, namespace="a", near_miss=True) == {"hit": hits[0], "near_miss": None}
    server.post("/feedback", query=QUERY, id="1", namespace="a", correct=False)
    assert server.post("/lookup", query=QUERY, namespace="a") == {"hit": None}

    first = server.send("GET", "/items?namespace=b&limit=1")[1]
    second = server.send("GET", f"/items?namespace=b&limit=1&after={first['next']}")[1]
    assert [(x["id"], x["expires"] is None) for x in first["items"] + second["items"]] == [("1", False), ("2", True)]
    assert second["next"] is None and server.send("GET", "/items/2?namespace=b")[1] == second["items"][0]
    assert [len(server.send("GET", f"/items{x}")[1]["items"]) for x in ("", "?all=true")] == [0, 3]
    stats = server.send("GET", "/stats")[1]
    assert [stats[x] - before[x] for x in ("items", "namespaces", "hits", "misses", "wrong")] == [3, 2, 3, 3, 1]
    assert "jaxgraph_sts_index_items 3.0" in server.send("GET", "/metrics")[1]
    assert server.send("DELETE", "/items?namespace=b") == (200, {"removed": 2})
    assert [server.send("DELETE", f"/items/1{x}")[0] for x in ("", "?namespace=a")] == [404, 200]


def test_the_cache(server):
    def found(query, **more):
        return server.post("/lookup", query=query, **more)["hit"]

    item = {"text": QUERY, "payload": {"answer": ["é", 1]}}
    assert server.send("PUT", "/items/a%2F%C3%A9", item) == (200, {"id": "a/é", "replaced": False})
    assert found(QUERY.lower()).items() >= {"id": "a/é", **item}.items()
    assert found(TEXTS[1]) is None and found(TEXTS[1], threshold=0)["id"] == "a/é"
    narrower = {"query": f"{QUERY} tonight", "threshold": 0.5}
    assert found(**narrower) is None and found(**narrower, task="duplicate")["id"] == "a/é"
    assert [hit["id"] for hit in server.post("/search", query="Rome", top_k=5)["hits"]] == ["a/é"]
    assert server.send("PUT", "/items/a/%C3%A9", {"text": TEXTS[1]})[1]["replaced"]
    assert (found(QUERY), found(TEXTS[1])["payload"]) == (None, None)
    assert [server.send("DELETE", "/items/a/%C3%A9")[0] for _ in range(2)] == [200, 404]
    assert found(TEXTS[1]) is None


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("POST /score", "{", 422, "not JSON"),
        ("POST /score", "", 422, "the body"),
        ("POST /score", b"\xff\xfe\xfd", 400, "parsing"),
        ("POST /score", "[" * 10_000, 400, "parsing"),
        ("POST /score", {"pairs": [["a"]]}, 422, "pairs[0][1]"),
        ("POST /score", {"pairs": [["a", None]]}, 422, "pairs[0][1]"),
        ("POST /score", {"pairs": [["a", "b"], ["\ud800", "b"]]}, 422, "pairs[1][0]"),
        ("POST /score", {"pairs": [["a", LONG]]}, 422, "pairs[0][1]: the text has 19 words, and the limit is 16"),
        ("POST /score", {"pairs": [["a", "b"]] * 41}, 422, "41 items, and the limit is 40"),
        ("POST /score", {"pairs": [], "task": "x"}, 422, "no 'x' task"),
        ("POST /score", {"pairs": [], "taks": "nli"}, 422, "taks"),
        ("POST /score", {"pairs": [["a" * 20_000, "b"]]}, 413, "20,000 bytes"),
        ("POST /score", iter([b" " * 15_000] * 2), 413, "20,000 bytes"),
        ("POST /embed", {"inputs": LONG, "truncate": False}, 422, "inputs[0]"),
        ("POST /embed", {"inputs": []}, 422, "inputs"),
        ("POST /embed", {"inputs": "a", "prompt_name": "query"}, 422, "prompt_name"),
        ("POST /explain", {"a": "a", "b": "a " * 9}, 422, "b: the text has 9 words, and the limit is 8"),
        ("POST /lookup", '{"query": "a", "threshold": NaN}', 422, "threshold"),
        ("POST /search", {"query": "a", "top_k": 41}, 422, "top_k"),
        ("PUT /items/x", '{"text": "a", "payload": NaN}', 422, "payload"),
        ("PUT /items/x", '{"text": "a", "payload": %s}' % ("[" * 600 + "]" * 600), 422, "payload"),
        ("PUT /items/x", {"text": "a", "payload": {"a": "\ud800"}}, 422, "payload"),
        ("PUT /items/%FF", {"text": "a"}, 422, "UTF-8"),
        ("PUT /items/a%0A", {"text": "a"}, 422, "one line"),
        ("POST /rerank", {"query": "a", "texts": ["a", "\ud83d"]}, 422, "texts[1]"),
        ("POST /score", dict.fromkeys(map(str, range(99))), 422, "99 fields"),
        ("PUT /items/x", {"text": LONG}, 422, "text: the text has 19 words"),
        ("PUT /items/", {"text": "a"}, 422, "id"),
        ("PUT /items/x?namespace=a", {"text": "a", "namespace": "b"}, 422, "different namespaces"),
        ("PUT /items/x", {"text": "a", "ttl": 0}, 422, "ttl"),
        ("DELETE /items", None, 422, "say what to clear"),
        ("DELETE /items?namespce=a&all=true", None, 422, "namespce"),
        ("POST /feedback", {"query": "a", "id": "none", "correct": True}, 404, "no such id"),
        ("POST /feedback", {"query": "a", "id": 1, "correct": "no"}, 422, "correct"),
        ("GET /score", None, 405, "Not Allowed"),
        ("GET /docs", None, 404, "Not Found"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_its_cause(server, route, body, status, cause):
    found, answer = server.send(*route.split(), body)
    assert found == status and cause in answer["error"], answer


def test_only_the_page_and_health_need_no_key(server):
    routes = [
        (method.upper(), path)
        for path, methods in server.send("GET", "/openapi.json")[1]["paths"].items()
        for method in methods
    ]
    for header in ({}, {"Authorization": "Bearer é"}, {"Authorization": f"Basic {KEY}"}):
        statuses = {x: server.send(*x, headers=header)[0] for x in [*routes, ("GET", "/"), ("POST", "/")]}
        assert {x: status for x, status in statuses.items() if status != 401} == {
            ("GET", "/health"): 200,
            ("GET", "/"): 200,
        }


def test_metrics_count_routes_and_hold_no_text(server):
    server.send("DELETE", "/items/secret")
    server.send("GET", "/secret")
    text = server.send("GET", "/metrics")[1]
    labels = [x.labels for family in text_string_to_metric_families(text) for x in family.samples]
    assert {"route": "/items/{id:path}", "status": "404"} in labels and "secret" not in text
    assert server.send("GET", "/info")[1].items() >= {"model_id": "fast", "dimensions": 256, "max_words": 16}.items()


def test_no_field_reads_a_boolean_or_a_string_as_a_number(server):
    described, checked = server.send("GET", "/openapi.json")[1], set()
    for path, methods in described["paths"].items():
        if "post" not in methods or path == "/feedback":  # Its id may be a string.
            continue
        model = methods["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        schema = described["components"]["schemas"][model]
        body = {name: ["a"] if name in ("texts", "documents") else "a" for name in schema["required"]}
        for name, field in schema["properties"].items():
            if {x.get("type") for x in field.get("anyOf", [field])} & {"integer", "number"}:
                for value in (False, True, "1"):
                    status, answer = server.send("POST", path, body | {name: value})
                    assert status == (400 if path.startswith("/v1/") else 422) and f"{name}: give a number" in str(
                        answer
                    )
                for value in (256, 256.0) if name == "dimensions" else (1, 1.0):
                    server.post(path, **body, **{name: value})
                checked.add(name)
    assert checked >= {"threshold", "top_k", "top_n", "max_tokens_per_doc", "dimensions"}


@pytest.mark.parametrize("threshold", [False, True, np.True_, "0.5"])
def test_nor_does_a_threshold_in_python(fast, threshold):
    with pytest.raises(ValueError, match="from 0 to 1"):
        Index(fast).lookup("a", threshold=threshold)


def test_the_page_in_a_browser(server, fast, browser_page):
    from playwright.sync_api import expect

    page, problems, requests = browser_page, [], []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)

    def compare(a, b):
        page.get_by_label("Text A").fill(a)
        page.get_by_label("Text B").fill(b)
        page.get_by_role("button", name="Compare").click()

    compare(*(pair := ("The dog chased the cat.", "The cat chased the dog.")))
    expect(page.get_by_role("alert")).to_contain_text("key")
    page.get_by_label("Key").fill(KEY)
    compare(*pair)
    frame = page.frame_locator("iframe")
    expect(frame.locator("td").last).to_have_text(pair[0], timeout=60_000)
    expect(page.locator("tr", has_text="duplicate")).to_contain_text(f"{fast.predict([pair], task='duplicate')[0]:.3f}")
    lines = "x => { const range = new Range(); range.selectNodeContents(x); return range.getClientRects().length }"
    assert frame.get_by_text("If undone").evaluate(lines) == 1
    expect(frame.locator("h1")).to_have_text("they need different answers")
    expect(page.locator("tr", has_text="conflict").locator(".against")).to_be_visible()
    expect(page.locator("tr", has_text="duplicate")).to_contain_text("not duplicates")
    page.get_by_label("Text B").press("a")
    expect(page.locator("tr")).to_have_count(0)
    expect(page.locator("iframe")).to_be_hidden()
    for texts, message in (
        ((" ", " "), "Enter both texts"),
        (("a", LONG), "Text B has 19 words, and the limit is 16."),
    ):
        compare(*texts)
        expect(page.get_by_role("alert")).to_contain_text(message)
    waiting = []
    page.route("**/explain", lambda route: waiting.append(route), times=1)
    with page.expect_request("**/explain"):
        compare(*pair)
    expect(page.get_by_role("status")).to_have_text("Comparing…")
    waiting[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.get_by_role("status")).to_be_hidden()
    compare("<img src=x>", "</script>")
    expect(frame.locator("text.word").first).to_have_text("<")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert problems == [] and all(url.startswith(server.url) for url in requests)
