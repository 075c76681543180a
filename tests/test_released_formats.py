"""What a release saved must open whole, and answer as it did. Never rebuild the fixtures to pass a test."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.cli.experiment import main, tune_main
from jaxgraph_sts.inference.migrations import BUNDLED_CALIBRATIONS
from jaxgraph_sts.text.exact import values_differ, values_of
from tests.released_answers import PAIRS, QUERIES, STORED, TEXTS, decisions, index_answers, matcher_answers

FIXTURES = Path(__file__).parent / "fixtures" / "v1"
RELEASE = FIXTURES.with_name("0.2.0")


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


ANSWERS = read(FIXTURES / "answers.json")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    """The runs name their encoders by relative paths."""
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "v1"))


def close_to(expected):
    if isinstance(expected, dict):
        return {name: close_to(value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [close_to(value) for value in expected]
    # Word vectors are kept in 16 bits, so another machine's rounding can show in the fourth place.
    return pytest.approx(expected, abs=2e-4) if isinstance(expected, float) else expected


def unspaced(answer):
    """The first release wrote a space before each mark of an edited text. Today's answer must have none."""
    return json.loads(re.sub(r" (?=[.,?!])", "", json.dumps(answer)))


def assert_same_weights(ours, released):
    ours, released = load_file(ours), load_file(released)
    for name, value in released.items():
        np.testing.assert_array_equal(ours[name], value, err_msg=name)


def differ(a, b):
    return values_differ(values_of(a), values_of(b))


def assert_same_matcher_answers(matcher, released):
    """The releases let different values match. That alone has changed, so such pairs are held to today's rule."""
    found, two_stage = matcher_answers(matcher), "conflict" in matcher.tasks
    for task, scores in released["predict"].items():
        for pair, ours, theirs in zip(PAIRS, found["predict"][task], scores, strict=True):
            if two_stage and differ(*pair) and task in ("duplicate", "conflict"):
                capped = close_to(min(theirs, 0.2 * matcher.threshold))
                assert ours in (close_to(theirs), capped) if task == "duplicate" else ours >= theirs - 2e-4, pair
            else:
                assert ours == close_to(theirs), (task, pair)
    if released.get("deduplicate"):
        ours, theirs = (
            [x["kept"][group] for group in x["groups"]] for x in (found["deduplicate"], released["deduplicate"])
        )
        parted = {first for text, first in zip(TEXTS, theirs, strict=True) if differ(text, TEXTS[first])}
        for text, first, earlier in zip(TEXTS, ours, theirs, strict=True):
            assert not differ(text, TEXTS[first]) and (first == earlier or earlier in parted)
    for question in released.keys() - {"predict", "deduplicate"}:
        expected = unspaced(released[question]) if question == "explain" else released[question]
        assert found[question] == close_to(expected), question


def assert_same_index_answers(index, released):
    found, texts = index_answers(index), [text for _, text in index.texts()]
    copied = {text for text in texts if texts.count(text) > 1}
    for query, ours, theirs in zip([*QUERIES, *STORED], found.pop("lookup"), released["lookup"], strict=True):
        if theirs and differ(query, theirs[1]):
            assert not (ours and differ(query, ours[1]))
        elif theirs and theirs[2] < index.matcher.search_threshold:  # The releases lowered it for a small index.
            assert ours is None
        elif theirs and ours and ours[0] != theirs[0]:  # Of two copies, the first now answers.
            assert ours[1:3] == close_to(theirs[1:3]) and ours[0] < theirs[0]
        else:
            assert ours == close_to(theirs), query
    for ours, theirs in zip(found.pop("search"), released["search"], strict=True):
        # Copies tie, and now come in the order in which they were added.
        assert [hit[1:3] for hit in ours] == close_to([hit[1:3] for hit in theirs])
        assert [hit for hit in ours if hit[1] not in copied] == close_to([x for x in theirs if x[1] not in copied])
    assert found == close_to({name: released[name] for name in found})


@pytest.mark.parametrize("name", ["matcher", "finetuned", "npvp", "rgcn"])
def test_a_model_answers_as_it_did(name):
    assert_same_matcher_answers(Matcher.from_pretrained(name), ANSWERS[name])


@pytest.mark.parametrize("name", ["matcher", "finetuned", "npvp", "rgcn"])
def test_a_model_is_saved_again_whole(name):
    Matcher.from_pretrained(name).save_pretrained("again")
    for file in ("model.safetensors", "parser/weights.safetensors"):
        assert_same_weights(Path("again", file), Path(name, file))
    again, expected = Matcher.from_pretrained("again"), ANSWERS[name]
    assert {task: again.predict(PAIRS, task=task).tolist() for task in again.tasks} == close_to(expected["predict"])
    assert again.threshold == expected["threshold"]
    if Path(name, "matcher.json").exists():
        before, after = (read(Path(folder, "matcher.json"))["calibration"] for folder in (name, "again"))
        assert before.items() <= after.items()


def test_an_index_answers_as_it_did_and_again_after_saving_over_it():
    index = Index.load("index")
    assert [id in index for id in ("dog", 7, "7", 10, 11)] == [True, True, True, True, False]
    assert_same_index_answers(index, ANSWERS["index"])
    index.save("index")
    assert_same_index_answers(Index.load("index"), ANSWERS["index"])


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_a_two_stage_model_answers_as_it_did(version):
    """The fixture is an index around a tiny matcher with random weights."""
    index, expected = (
        Index.load(FIXTURES.with_name(version) / "index"),
        read(FIXTURES.with_name(version) / "answers.json"),
    )
    assert_same_matcher_answers(index.matcher, {"predict": expected["predict"]})
    assert_same_index_answers(index, expected["index"])


def test_an_index_with_a_graph_and_a_transformer_answers_as_it_did():
    index, expected = Index.load(RELEASE / "index"), read(RELEASE / "answers.json")
    assert [text for _, text in index.texts()] == [*STORED, STORED[0], ""]
    assert_same_matcher_answers(index.matcher, expected["matcher"])
    assert_same_index_answers(index, expected["index"])


def released_model(name):
    """The bundled model of 0.2.0: today's, without what has been added."""
    bundle = Matcher.from_pretrained(name, precision="float32").bundle
    weights = {name: x for name, x in bundle.weights.items() if not name.startswith(("coverage.", "output.equivalent"))}
    config, calibration = replace(bundle.config, coverage=None), BUNDLED_CALIBRATIONS[name]
    return Matcher(replace(bundle, config=config, weights=weights, calibration=calibration))


@pytest.mark.parametrize("change", ["none", "threshold", "weight", "saved today"])
def test_an_index_of_an_untouched_bundled_model_gets_todays_and_is_not_written_to(fast, change, monkeypatch):
    bundle, asked = released_model("fast").bundle, "Book a table in the garden."
    if change == "threshold":
        bundle = replace(bundle, calibration=replace(bundle.calibration, threshold=0.6))
    elif change == "weight":
        bundle = replace(bundle, weights=bundle.weights | {"output.veto": bundle.weights["output.veto"] * 1.01})
    texts, generation = [*STORED, asked], Path("old", "generation-000000000000")
    with monkeypatch.context() as patch:
        patch.setattr("jaxgraph_sts.inference.bundle.FORMAT_VERSION", 4 if change == "saved today" else 3)
        Matcher(bundle).save_pretrained(generation / "matcher")
    (generation / "rows.jsonl").write_text("".join(json.dumps([n, n, x, n]) + "\n" for n, x in enumerate(texts)))
    save_file({"vectors": fast.encode(texts).astype("f2")}, generation / "vectors.safetensors")
    description = {"format_version": 2, "next_id": 9, "generation": generation.name, "crc32": {}}
    Path("old", "index.json").write_text(json.dumps(description))
    files = {path: path.read_bytes() for path in Path("old").rglob("*") if path.is_file()}
    opened = Index.load("old")
    assert files == {path: path.read_bytes() for path in Path("old").rglob("*") if path.is_file()}
    assert opened.texts() == [*enumerate(texts)] and opened.lookup(asked.lower()).payload == 8
    assert (opened.matcher.bundle.fingerprint == fast.bundle.fingerprint) == (change == "none")
    assert opened.matcher.default_task == ("equivalent" if change == "none" else "duplicate")
    assert Matcher.from_pretrained(next(Path("old").glob("*/matcher"))).default_task == "duplicate"
    with Index.open("old", Matcher(bundle)):
        assert (Path("old", "index.sqlite").stat().st_size < 500_000) == (change == "none")


def test_a_model_of_version_4_answers_as_it_did():
    """The fixture is a tiny matcher with random weights."""
    matcher, expected = (
        Matcher.from_pretrained(FIXTURES.with_name("v4") / "matcher"),
        read(FIXTURES.with_name("v4") / "answers.json"),
    )
    assert matcher_answers(matcher) == close_to(expected)


@pytest.mark.parametrize("name", ["fast", "accurate"])
def test_the_released_weights_keep_99_percent_of_their_decisions_on_ordinary_pairs(name):
    pairs = [line.split("\t") for line in (RELEASE / "pairs.tsv").read_text(encoding="utf-8").splitlines()]
    released = read(RELEASE / "decisions.json")
    for kind, found in decisions(released_model(name), pairs).items():
        assert np.mean(found == [*map(int, released[f"{name} {kind}"])]) >= 0.99, kind


def test_an_index_keeps_what_a_server_changed():
    """The fixture is what version 2 of the index, with version 1 of its changes, adds to the tiny index."""
    before = dict(Index.load(shutil.copytree(FIXTURES.with_name("v3") / "index", "served")).texts())
    index = Index.load(shutil.copytree(FIXTURES.with_name("served"), "served", dirs_exist_ok=True))
    del before[0]
    assert dict(index.texts()) == before | {1: "The shop is closed.", "1": "A cat é."}
    assert index.lookup("The shop is closed.").payload == {"a": [1]}


@pytest.mark.parametrize("release", ["v1", "v2", "v3", "0.2.0", "served"])
def test_opening_an_earlier_index_migrates_it_whole(release):
    folder = shutil.copytree(FIXTURES.with_name("v3" if release == "served" else release) / "index", Path("earlier"))
    if release == "served":
        shutil.copytree(FIXTURES.with_name("served"), folder, dirs_exist_ok=True)
    next(folder.glob("*/rows.jsonl")).chmod(0o600)
    loaded = Index.load(folder)
    for _ in range(2):
        with Index.open(folder) as index:
            assert [*index.items()] == [*loaded.items()] and index_answers(index) == index_answers(loaded)
            assert index.matcher.bundle.fingerprint == loaded.matcher.bundle.fingerprint
    assert {path.name for path in folder.iterdir()} == {".lock", "index.json", "index.sqlite"}
    assert (folder / "index.sqlite").stat().st_mode & 0o777 == 0o600
    assert Index.open(folder).add(["New."]) == loaded.add(["New."])


def test_an_index_of_version_3_holds_what_it_did():
    with Index.open(shutil.copytree(FIXTURES.with_name("index3"), "index3")) as index:
        assert [(x.namespace, x.id, x.payload) for x in index.items()] == [("", 0, {"a": [1]}), ("b", "é", None)]
        assert (index.stats().hits, index.stats().wrong) == (1, 1)
        assert (
            index.lookup("is the shop open").id == 0 and index.lookup("Where is order A123?", namespace="b").id == "é"
        )
        assert index.lookup("Is the store open?", threshold=0) is None  # It was refused.
        assert index.add(["More."], namespace="b") == [1] and index.get("é", namespace="b")


def test_an_index_can_be_added_to():
    index = Index.load("index")
    assert index.add([STORED[-1]], payloads=[{"new": True}]) == [12]  # The removed row had 11.
    index.save("grown")
    grown = Index.load("grown")
    hit = grown.lookup(STORED[-1])
    assert (len(grown), hit.id, hit.payload, grown.lookup(STORED[0]).id) == (8, 12, {"new": True}, "dog")


def test_a_run_continues_from_its_checkpoint():
    for file in ("metrics.json", "model.safetensors"):
        Path("rgcn", file).unlink()
    assert main(["--out", "rgcn", "--resume", "--data-dir", "data"]) == 0
    assert_same_weights("rgcn/model.safetensors", FIXTURES / "rgcn" / "model.safetensors")
    assert read("rgcn/history.json") == read(FIXTURES / "rgcn" / "history.json")
    assert read("rgcn/matcher.json")["variant"] == "rgcn"


def test_a_search_keeps_its_trials(capsys):
    pytest.importorskip("optuna")
    Path("chosen.json").write_text(json.dumps(read("tuning/tuning.json")["settings"]))
    assert tune_main(["--settings", "chosen.json", "--out", "tuning", "--trials", "1", "--data-dir", "data"]) == 0
    assert json.loads(capsys.readouterr().out) == read(FIXTURES / "tuning" / "best.json")
    assert read("tuning/tuning.json") == read(FIXTURES / "tuning" / "tuning.json")
