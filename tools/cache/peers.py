"""GPTCache beside an `Index`, on the replay's streams. It needs: pip install gptcache faiss-cpu"""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from jaxgraph_sts import Index
from tools.cache.scale import median_ms
from tools.matcher.replay import STREAMS, stream
from tools.peers import Int8MiniLm


def _gptcache(texts: list[str], folder: Path, minilm: Int8MiniLm) -> partial:
    """Its default store, evaluation and threshold, over int8 MiniLM."""
    from gptcache import Cache
    from gptcache.adapter.api import get, put
    from gptcache.manager import manager_factory
    from gptcache.processor.pre import get_prompt
    from gptcache.similarity_evaluation import SearchDistanceEvaluation

    store = manager_factory("sqlite,faiss", str(folder), max_size=10**6, vector_params={"dimension": 384})
    (cache := Cache()).init(
        pre_embedding_func=get_prompt,
        embedding_func=lambda text, **_: minilm.encode([text])[0],
        data_manager=store,
        similarity_evaluation=SearchDistanceEvaluation(),
    )
    for number, text in enumerate(texts):
        put(text, str(number), cache_obj=cache)
    return partial(get, cache_obj=cache)


def _ours(texts: list[str], folder: Path) -> partial:
    (index := Index.open(folder)).add(texts)
    return partial(lambda query: (hit := index.lookup(query)) and str(hit.id))


def replayed(data: Path, work: Path) -> dict[str, dict[str, float]]:
    """Means over the streams' second halves, each system with its defaults."""
    systems = {"ours": _ours}
    if find_spec("gptcache") and find_spec("faiss"):
        systems["GPTCache"] = partial(_gptcache, minilm=Int8MiniLm())
    rows: dict[str, list] = {name: [] for name in systems}
    for source in STREAMS:
        questions = stream(data, source, 1)
        for name, build in systems.items():
            look_up, answers = build(questions.stored, work / f"{name}-{source}"), []
            time = median_ms([lambda x=x, f=look_up, into=answers: into.append(f(x)) for x in questions.asked])
            given = [(k, questions.right[k, int(answer)]) for k, answer in enumerate(answers) if answer is not None]
            hits = sum(right and questions.answerable[k] for k, right in given) / questions.answerable.sum()
            rows[name].append((100 * np.mean([not right for _, right in given]), 100 * hits, time))
    names = "wrong, %", "hits, %", "lookup, ms"
    return {name: dict(zip(names, np.mean(x, axis=0).round(1).tolist(), strict=True)) for name, x in rows.items()}
