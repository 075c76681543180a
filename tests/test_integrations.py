"""The adapters against the real libraries, and the examples in docs/frameworks.md as they are written."""

import asyncio
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from jaxgraph_sts import Index, Matcher
from tests.test_storage import TINY

PAGE = (Path(__file__).parents[1] / "docs" / "frameworks.md").read_text()
TO_ROME, TO_PARIS = "Show me flights from Paris to Rome", "Show me flights from Rome to Paris"
PAIRS = [(TO_ROME, TO_ROME.lower()), (TO_ROME, TO_PARIS), ("It is on.", "It is off."), ("Dogs bark.", "Go home.")]
FIRST, SECOND = map(list, zip(*PAIRS, strict=True))
GOLD = [5, 2, 1, 0]


@pytest.fixture(autouse=True)
def one_matcher(fast, monkeypatch):
    """Every default is the session's matcher, which has compiled already."""
    monkeypatch.setattr("jaxgraph_sts.inference.matcher._engine_for", lambda bundle: fast.engine)


def run_section(heading, **names):
    (section,) = re.findall(rf"\n## {heading}\n(.*?)(?:\n## |\Z)", PAGE, re.DOTALL)
    blocks = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), names)
    return names


def chat(cache, name):
    """A model whose every new answer is another."""
    from langchain_core.language_models import FakeListChatModel

    return FakeListChatModel(responses=[f"{name}{n}" for n in range(20)], cache=cache)


def test_langchain(fast, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_section("LangChain")
    assert "relevance_score" not in names["found"][0].metadata
    assert names["MatcherReranker"](matcher=fast).compress_documents([], "a") == []


def test_the_llm_cache_keeps_models_and_contexts_apart(fast):
    from jaxgraph_sts.integrations.langchain import MatcherCache

    llm, other = chat(cache := MatcherCache(fast), "a"), chat(cache, "b")
    contexts = [
        [],
        [("system", "Answer in French.")],
        [("system", "answer in French")],
        [("human", "I am in Oslo."), ("ai", "Fine.")],
        [("human", "I am in Bern."), ("ai", "Fine.")],
    ]
    for question in (TO_ROME, TO_ROME.lower()):
        assert [llm.invoke([*turns, ("human", question)]).content for turns in contexts] == [f"a{n}" for n in range(5)]
    assert [other.invoke(TO_ROME).content, llm.invoke(TO_ROME, stop=["x"]).content] == ["b0", "a5"]
    llm.invoke(TO_ROME).content = "changed"
    assert asyncio.run(llm.ainvoke(TO_ROME)).content == "a0"
    cache.clear()
    assert llm.invoke(TO_ROME).content == "a6"


def test_the_llm_cache_takes_what_it_cannot_read_word_for_word_and_forgets_the_oldest(fast):
    from jaxgraph_sts.integrations.langchain import MatcherCache

    llm = chat(MatcherCache(fast, maxsize=4), "a")
    images = [[("human", [{"type": "text", "text": "What?"}, {"type": "image", "url": x}])] for x in ("a", "b")]
    asked = [TO_ROME, *images, "word " * 3001]
    assert [llm.invoke(x).content for x in (*asked, *asked[::-1])] == "a0 a1 a2 a3 a3 a2 a1 a0".split()
    assert [llm.invoke(x).content for x in (TO_PARIS, asked[-1], TO_ROME.lower())] == ["a4", "a5", "a0"]


def test_the_llm_cache_keeps_a_text_models_system_prompts_apart(fast):
    from langchain_core.language_models import FakeListLLM

    from jaxgraph_sts.integrations.langchain import MatcherCache

    llm = FakeListLLM(responses=[*"0123456"], cache=MatcherCache(fast))
    asked = [("Be brief.", TO_ROME), ("be brief", TO_ROME), ("Be brief.", TO_ROME.lower()), ("Be brief.", TO_PARIS)]
    assert [llm.invoke([("system", a), ("human", b)]) for a, b in asked] == [*"0102"]
    assert [llm.invoke([("human", TO_ROME), ("system", x)]) for x in ("Be brief.", "be brief")] == [*"34"]
    assert [llm.invoke(f"if x:\n  a()\n{indent}b()") for indent in ("", "  ", "")] == [*"565"]


@pytest.mark.parametrize(("task", "answer"), [(None, "a1"), ("duplicate", "a0")])
def test_the_llm_cache_answers_a_narrower_question_only_if_an_intent_is_enough(fast, task, answer):
    from jaxgraph_sts.integrations.langchain import MatcherCache

    llm = chat(MatcherCache(fast, threshold=0.5, task=task), "a")
    assert [llm.invoke(x).content for x in (TO_ROME, f"{TO_ROME} tonight")] == ["a0", answer]


def test_the_llm_cache_reads_text_blocks_and_chat_messages_and_clears_one_prompt(fast):
    from langchain_core.messages import ChatMessage, HumanMessage
    from langchain_core.messages.content import create_text_block

    from jaxgraph_sts.integrations.langchain import MatcherCache

    llm = chat(cache := MatcherCache(fast), "a")
    forms = (lambda x: [("human", [{"type": "text", "text": x}])], lambda x: [ChatMessage(x, role="user")], str)
    assert [
        llm.invoke(form(x)).content for form in forms for x in (TO_ROME, TO_ROME.lower())
    ] == "a0 a0 a1 a1 a0 a0".split()
    assert llm.invoke([HumanMessage(content_blocks=[create_text_block(TO_ROME.lower())])]).content == "a0"
    assert [llm.invoke(x).content for x in (TO_PARIS, "", "")] == ["a2", "a3", "a4"]
    cache.clear(prompt=TO_ROME.lower())
    cache.clear(llm_string="another model")
    assert [llm.invoke(x).content for x in (TO_PARIS, TO_ROME)] == ["a2", "a5"]
    with pytest.raises(TypeError):
        cache.clear(promt=TO_ROME)


def test_the_llm_cache_persists_pickles_and_clears_only_its_own(fast, tmp_path):
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration

    from jaxgraph_sts.integrations.langchain import MatcherCache

    (index := Index.open(tmp_path, fast)).add(["Not LangChain's."])
    message = AIMessage("", tool_calls=[{"name": "f", "args": {"a": [1]}, "id": "1"}], response_metadata={"b": 2})
    answer = [ChatGeneration(message=message, generation_info={"finish_reason": "stop"})]
    caches = MatcherCache(index=index), MatcherCache(index=index, namespace="other"), MatcherCache(fast)
    for cache in caches:
        assert cache.lookup(TO_ROME, "llm") is None
        cache.update(TO_ROME, "llm", answer)
        assert pickle.loads(pickle.dumps(cache)).lookup(TO_ROME.lower(), "llm") == answer
    caches[1].clear()
    assert MatcherCache(index=Index.open(tmp_path, fast)).lookup(TO_ROME, "llm") == answer and len(index) == 2


def test_llamaindexs_ingestion_cache_keeps_our_models_apart(fast, monkeypatch):
    from llama_index.core import Document
    from llama_index.core.ingestion import IngestionCache, IngestionPipeline

    from jaxgraph_sts.integrations.llamaindex import MatcherEmbedding

    monkeypatch.undo()
    cache, documents = IngestionCache(), [Document(text=TO_ROME)]
    for matcher in (fast, Matcher.from_pretrained(TINY)):
        pipeline = IngestionPipeline(transformations=[MatcherEmbedding(matcher=matcher)], cache=cache)
        assert len(pipeline.run(documents=documents)[0].embedding) == matcher.engine.width


def test_llamaindex(fast):
    model = run_section("LlamaIndex")["MatcherEmbedding"](matcher=fast)
    found = asyncio.run(model.aget_text_embedding_batch(SECOND))
    # Vectors are rounded to 16 bits, and the batch can tip a last one.
    np.testing.assert_allclose(found, fast.encode(SECOND), rtol=2**-10, atol=1e-6)
    assert model.to_dict()["class_name"] == "MatcherEmbedding"


def test_sentence_transformers(fast):
    from sentence_transformers.cross_encoder import evaluation
    from sentence_transformers.sentence_transformer.evaluation import BinaryClassificationEvaluator

    names = run_section("sentence-transformers")
    assert (names["by_vectors"]["spearman_cosine"], names["by_pairs"]["accuracy"]) == (pytest.approx(1), 1)
    found = evaluation.CrossEncoderCorrelationEvaluator(PAIRS, GOLD)(fast)
    assert found["spearman"] == pytest.approx(spearmanr(GOLD, fast.predict(PAIRS)).statistic)
    samples = [{"query": TO_ROME, "positive": SECOND[:1], "negative": SECOND[1:]}]
    assert evaluation.CrossEncoderRerankingEvaluator(samples)(fast)["map"] == 1
    labels, model = fast.predict(PAIRS, task="nli").argmax(1), names["MatcherCrossEncoder"](fast, task="nli")
    assert evaluation.CrossEncoderClassificationEvaluator(PAIRS, labels)(model)["f1_micro"] == 1
    assert BinaryClassificationEvaluator(FIRST, SECOND, [1, 1, 0, 0])(fast)["cosine_ap"] == 1


def local_task(base, kind, metric, dataset, **settings):
    from mteb import TaskMetadata

    where = {"dataset": {"path": "local", "revision": "1"}, "eval_langs": ["eng-Latn"], "eval_splits": ["test"]}
    metadata = TaskMetadata(name=f"Local{kind}", description="", type=kind, main_score=metric, **where)
    task = type(metadata.name, (base,), {"metadata": metadata, **settings})()
    task.dataset, task.data_loaded = dataset, True
    return task


def test_mteb(fast):
    from datasets import Dataset, DatasetDict
    from mteb.abstasks import AbsTaskRetrieval, AbsTaskSTS

    graded = DatasetDict(test=Dataset.from_dict({"sentence1": FIRST, "sentence2": SECOND, "score": GOLD}))
    texts = ["The dog chased the cat.", "The dog was chased by the cat.", "Dogs bark."]
    ranked = {
        "queries": Dataset.from_dict({"id": ["q"], "text": ["The cat chased the dog."]}),
        "corpus": Dataset.from_dict({"id": [*"abc"], "text": texts}),
        "relevant_docs": {"q": {"b": 1}},
        "top_ranked": {"q": [*"abc"]},
    }
    names = run_section(
        "MTEB",
        similarity_task=local_task(AbsTaskSTS, "STS", "cosine_spearman", graded),
        reranking_task=local_task(AbsTaskRetrieval, "Reranking", "map_at_1000", {"default": {"test": ranked}}),
    )
    scores = [x.get_score() for name in ("by_vectors", "by_pairs") for x in names[name].task_results]
    cosines = fast.similarity_pairwise(fast.encode(FIRST), fast.encode(SECOND))
    assert scores == pytest.approx([spearmanr(GOLD, cosines).statistic, 0.5, 1])


DOGS = ["Dogs bark.", "The dog barks.", "A dog is barking.", "My dogs bark loudly."]
FLIGHTS = ["Book a flight.", "Book my flights.", "I need to book a flight.", "Please book the flight."]
TOPICS, LABELS = DOGS + FLIGHTS, [0] * 4 + [1] * 4
SUMMARIES = {
    "text": ["Dogs bark all day.", "Book a flight today."],
    "human_summaries": [DOGS[:2], FLIGHTS[:2]],
    "machine_summaries": [[DOGS[0], DOGS[3], FLIGHTS[0]], [FLIGHTS[0], FLIGHTS[3], DOGS[0]]],
    "relevance": [[5, 3, 0]] * 2,
}
MATCHES = {"sentence1": [DOGS[0], FLIGHTS[0]], "sentence2": [DOGS[1], FLIGHTS[1]]}


@pytest.mark.parametrize(
    ("kind", "metric", "columns"),
    [
        ("Summarization", "spearman", SUMMARIES),
        ("BitextMining", "f1", MATCHES),
        (
            "PairClassification",
            "similarity_ap",
            {"sentence1": FLIGHTS * 2, "sentence2": TOPICS, "labels": LABELS},
        ),
        ("Classification", "accuracy", {"text": TOPICS, "label": LABELS}),
        ("MultilabelClassification", "accuracy", {"text": TOPICS, "label": [[x] for x in LABELS]}),
        ("Regression", "r2", {"text": TOPICS, "value": [*map(float, LABELS)]}),
        ("Clustering", "v_measure", {"sentences": TOPICS, "labels": LABELS}),
        ("Retrieval", "ndcg_at_1", {"id": [*"abcdefgh"], "text": TOPICS}),
    ],
)
def test_mtebs_other_kinds_of_task(fast, kind, metric, columns):
    import mteb.abstasks
    from datasets import Dataset, DatasetDict

    from jaxgraph_sts.integrations.mteb import MtebEncoder

    rows = Dataset.from_dict(columns)
    dataset = DatasetDict(train=rows, test=rows)
    if kind == "Retrieval":
        judged = {"relevant_docs": {id: {id: 1} for id in rows["id"]}, "top_ranked": None}
        dataset = {"default": {"test": {"queries": rows, "corpus": rows} | judged}}
    settings = {
        "max_fraction_of_documents_to_embed": None,
        "max_documents_per_cluster": 64,
        "min_score": 0,
        "max_score": 5,
    }
    task = local_task(getattr(mteb.abstasks, f"AbsTask{kind}"), kind, metric, dataset, **settings)
    (result,) = mteb.evaluate(MtebEncoder(fast), [task], cache=None).task_results
    assert result.get_score() == pytest.approx(1, abs=1e-3)


def test_dask_on_two_workers(tmp_path, monkeypatch):
    from distributed import Client

    monkeypatch.undo()
    tiny = Matcher.from_pretrained(TINY, precision="float32")
    monkeypatch.setattr(Matcher, "from_pretrained", lambda: tiny)
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"a": [*FIRST, None] * 4, "b": [*SECOND, "Go."] * 4, "n": range(20)})
    Path("pairs").mkdir()
    for number, rows in enumerate([slice(0, 5), slice(5, 5), slice(5, 6), slice(6, 13), slice(13, 20)]):
        table[rows].to_parquet(f"pairs/{number}.parquet", index=False)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        names = run_section("Dask")
    verdicts = names["score"](names["pairs"], "a", "b", task="nli").compute(scheduler="sync")
    found, pairs = pd.read_parquet("scored").sort_values("n"), table[["a", "b"]].fillna("")
    np.testing.assert_allclose(found["score"], tiny.predict(pairs, task="duplicate"), atol=1e-4)
    np.testing.assert_allclose(np.stack(found["vector"]), tiny.encode(pairs["a"]), atol=1e-3)
    assert len(names["dd"].read_parquet("scored").compute()["vector"].iloc[0]) == tiny.engine.width
    np.testing.assert_allclose(verdicts.iloc[:, 3:], tiny.predict(pairs, task="nli"), atol=1e-4)
    for column, cause in (("c", "no column 'c'"), ("b", "already has a column 'score'")):
        with pytest.raises(ValueError, match=cause):
            names["score"](names["scored"], "a", column)
