"""An index that lasts, on SQLite and on PostgreSQL."""

import multiprocessing
import pickle
import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.search import neighbours, upkeep
from jaxgraph_sts.search.rows import NewRow
from tests.servers import wait_until
from tests.test_storage import TINY

TEXTS = ["Is the shop open?", "Where is my parcel?", "Cancel my card.", "How do I reset my password?", "你好", "a\0b"]


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    return tmp_path / "index" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1e9)
    monkeypatch.setattr("jaxgraph_sts.search.store.time", SimpleNamespace(time=lambda: clock.now))
    return clock


def test_two_that_share_a_store_do_what_a_dictionary_does(fast, place, clock, monkeypatch):
    """Seeded steps over namespaces, expiry, eviction and refusals. Each payload is new, so no answer can stray."""
    monkeypatch.setattr(neighbours, "LARGEST_CELL", 2)
    rng, indexes = random.Random(0), [Index.open(place, fast, max_items=9) for _ in range(2)]
    model, refused, hits = {}, set(), 0  # From the least recently used on.
    for step in range(400):
        clock.now += 1
        model = {name: item for name, item in model.items() if item.expires > clock.now}
        index, namespace, id, text = map(rng.choice, (indexes, ["", "a", "A", "a "], [0, "0", 1, 2], TEXTS))
        action = rng.choices(["add", "lookup", "search", "remove", "clear"], [9, 9, 3, 2, 0.3])[0]
        own = {
            x.step: name
            for name, x in model.items()
            if name[0] == namespace and (namespace, text, x.step) not in refused
        }
        if action == "add":
            index.add(
                [text], ids=[id], payloads=[step], namespace=namespace, ttl=(ttl := rng.choice([20, 999])), replace=True
            )
            model.pop((namespace, id), None)
            model[namespace, id] = SimpleNamespace(text=text, step=step, expires=clock.now + ttl)
            model = dict([*model.items()][-9:])
        elif action == "lookup":
            hit = index.lookup(rng.choice([text, f"{text} "]), namespace=namespace)
            assert (hit and hit.payload) == min(
                (x for x, name in own.items() if model[name].text == text), default=None
            )
            index._store.tidy()  # This hands the hit over to the other.
            if hit:
                model[own[hit.payload]], hits = model.pop(own[hit.payload]), hits + 1
            if hit and rng.random() < 0.3:
                index.feedback(text, hit, correct=False)
                refused.add((namespace, text, hit.payload))
        elif action == "search":
            assert {hit.payload for hit in index.search(text, namespace=namespace)} == own.keys()
        elif action == "remove" and model.pop((namespace, id), None):
            index.remove([id], namespace=namespace)
        elif action == "clear":
            kept = {name: item for name, item in model.items() if name[0] != namespace}
            assert index.clear(namespace=namespace) == len(model) - len(kept)
            model = kept
        assert {(x.namespace, x.id): x.payload for x in indexes[0].items()} == {k: x.step for k, x in model.items()}
    stats = indexes[1].stats()
    assert (len(indexes[0]), stats.items, stats.hits, stats.wrong) == (len(model), len(model), hits, len(refused))
    assert min(stats.hits, stats.expired, stats.evicted, stats.wrong) > 5
    assert indexes[0].namespaces() == sorted({namespace for namespace, _ in model})


def test_the_cells_find_what_an_exact_search_does_as_they_split_and_empty(fast, place, monkeypatch):
    monkeypatch.setattr(neighbours, "LARGEST_CELL", 16)
    monkeypatch.setattr(neighbours, "PROBES", 6)
    rng, store = np.random.default_rng(0), (index := Index.open(place, fast))._store
    vectors = rng.normal(size=(30, 256))[rng.integers(30, size=600)] + 0.7 * rng.normal(size=(600, 256))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f2")
    for rows in np.split(np.arange(600), [1, 300, *range(310, 600, 10)]):
        store.add([NewRow("", n, f"t{n}", "0") for n in rows.tolist()], vectors[rows], replace=False, max_items=None)
    index.remove(range(0, 600, 3))
    kept = np.delete(np.arange(600), np.s_[::3])
    with store.database.transaction() as sql:
        ids = dict(sql("SELECT point, key FROM sts_items"))
        sizes = dict(sql("SELECT cell, COUNT(*) FROM sts_points GROUP BY cell"))
        assert dict(sql("SELECT cell, size FROM sts_cells")) == sizes and sum(sizes.values()) == 400
        assert len(sizes) > 30 and max(sizes.values()) <= 16
        for query in vectors[::15].astype("f"):
            ((point, cosine),), cosines = store.neighbours.nearest(sql, "", query, 1), vectors[kept].astype("f") @ query
            assert cosines[kept == ids[point]] == pytest.approx(cosine, abs=2e-3) == cosines.max()


def test_a_copy_moves_between_memory_a_folder_and_a_database_with_its_model(place, tmp_path):
    (index := Index(Matcher.from_pretrained(TINY))).add(
        TEXTS, ids=[2**70, "x" * 9999, 1, 2, 3, 4], namespace="a", ttl=999
    )
    index.save(place)
    with Index.open(place) as opened:
        opened.add(["More."], payloads=["\ud83d"])
        opened.save(tmp_path / "copy")
        for other in (Index.load(place), Index.load(tmp_path / "copy"), pickle.loads(pickle.dumps(opened))):
            assert [*other.items()] == [*opened.items()] and [*other.items(namespace="a")] == [*index.items()]
            assert other.search("A shop.", namespace="a") == index.search("A shop.", namespace="a")
            other.close()
    with pytest.raises(ValueError, match="load it again"):
        index.save(place)
    with pytest.raises(ValueError, match="has another model"):
        Index.open(place, Matcher.from_pretrained())


def test_a_database_is_not_overwritten_and_its_users_notice_another_model(fast, postgres):
    (index := Index.open(url := postgres.new_database(), fast)).add(TEXTS)
    with pytest.raises(ValueError, match="already holds an index"):
        Index(fast).save(url)
    Index.load(url).reencoded(Matcher.from_pretrained(TINY)).save(url)
    for call in (lambda: index.add(["More."]), lambda: index.lookup("More.")):
        with pytest.raises(ValueError, match="another model: open it again"):
            call()


@pytest.mark.parametrize(
    "rest",
    [":s3cret@/d?host={}", "@/d?host={}&password=s3cret", ":s3cret%zz@/d?host={}", "@/d?host={}&password=a@s3cret"],
)
def test_an_error_never_shows_the_password(rest, tmp_path):
    with pytest.raises(OSError, match="cannot be used") as caught:
        Index.open(f"postgresql://user{rest.format(tmp_path)}")
    assert "s3cret" not in str(caught.value)


def test_what_is_deleted_leaves_the_disk(fast, tmp_path, clock):
    rng, index, gone = random.Random(0), Index.open(tmp_path, fast, max_items=40), set()
    for step in range(30):
        clock.now += 1
        marks = [f"mark{step}x{n}x" for n in range(rng.choice([1, 3, 20]))]
        payloads = [f"{mark} " * rng.choice([1, 1, 30, 300, 2000]) for mark in marks]
        index.add(
            [f"Who is {x}?" for x in marks], ids=marks, payloads=payloads, ttl=[rng.choice([5, 99]) for _ in marks]
        )
        index.feedback(marks[0], index.get(marks[0]), correct=True)
        index.remove(rng.sample([id for id, _ in index.texts()], len(marks) // 2))
        gone |= {*marks}
        content = b"".join(path.read_bytes() for path in tmp_path.iterdir() if not path.name.endswith("-shm"))
        assert {mark for mark in gone if mark.encode() in content} == {id for id, _ in index.texts()}


def test_a_long_reader_holds_up_no_delete_and_a_writer_no_statistics(fast, tmp_path):
    (index := Index.open(tmp_path, fast)).add(["A secret.", "Other."])
    with closing(sqlite3.connect(tmp_path / "index.sqlite")) as other:
        other.execute("BEGIN").execute("SELECT * FROM sts_items").fetchall()
        index.remove([0])
        other.execute("COMMIT").execute("BEGIN IMMEDIATE")
        assert index.lookup("Other.") and (index.stats().items, index.stats().hits) == (1, 1)
    index._store.tidy()
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir() if not path.name.endswith("-shm"))


def test_an_idle_index_drops_what_has_expired_and_stores_its_counts(fast, tmp_path, clock, monkeypatch):
    monkeypatch.setattr(upkeep, "SECONDS_BETWEEN", 0.01)
    with Index.open(tmp_path, fast, ttl=5) as index:
        index.add(TEXTS[:2], ttl=[None, float("inf")])
        assert index.lookup(TEXTS[0])
        clock.now += 5
        wait_until(lambda: index._store.state().counts == {"hits": 1, "expired": 1})
        assert index.texts() == [(1, TEXTS[1])]


def test_expired_rows_hide_no_living_one(fast, clock):
    (index := Index(fast)).add(
        [f"How can I reset my password{x}?" for x in ("", *(f" {'so ' * n}now" for n in range(15)))], ttl=1
    )
    index.add(["I want to reset the password that I have."], ids=["living"])
    clock.now += 1
    assert index.lookup("How can I reset my password?", threshold=0).id == "living"


def test_the_neighbours_and_the_vectors_are_rebuilt_from_the_rows(fast, tmp_path, monkeypatch):
    with Index.open(tmp_path, fast) as index:
        index.add(TEXTS)
    for damage, fingerprint in (("DELETE FROM sts_cells", None), ("UPDATE sts_items SET vector = ''", "a later one")):
        with closing(sqlite3.connect(tmp_path / "index.sqlite")) as database, database:
            database.execute(damage)
        if fingerprint:
            monkeypatch.setattr(Bundle, "encoder_fingerprint", fingerprint)
        with Index.open(tmp_path) as index:
            assert index.lookup("how can i reset my password").id == 3


def test_only_the_first_stage_is_in_the_encoders_fingerprint(fast):
    for name, values in fast.bundle.weights.items():
        if name.endswith(("veto", "meanings.scales")):
            changed = replace(fast.bundle, weights=fast.bundle.weights | {name: 2 * values})
            assert (changed.encoder_fingerprint == fast.bundle.encoder_fingerprint) == name.endswith("veto")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_write_beside_their_parent(fast, place):
    def work(name):
        for n in range(10):
            index.add([f"Order {n}"], namespace=name)
        assert index.lookup("Order 3", namespace=name)
        index.close()

    (index := Index.open(place, fast)).add(["First."])
    assert index.lookup("First.")
    children = [multiprocessing.get_context("fork").Process(target=work, args=(name,)) for name in "ab"]
    for child in children:
        child.start()
    index.add(["Second."])
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0]
    assert (sorted(id for id, _ in index.texts()), index.stats().hits) == ([*range(22)], 3)


def test_namespaces_stay_apart_even_if_their_hashes_collide(fast, monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.search.rows.verbatim_hash", lambda namespace, text: 1)
    index = Index(fast)
    index.add([TEXTS[0], TEXTS[1]], namespace=["acme", "globex"])
    assert index.lookup(TEXTS[0], namespace="globex") is None


def test_sqlite_flushes_each_write_to_the_disk(fast, tmp_path):
    """No kill of a process can show this, since the system's cache outlives it."""
    with Index.open(tmp_path, fast) as index, index._store.database.transaction() as sql:
        assert sql("PRAGMA synchronous")[0][0] >= 2
