"""What a newcomer meets: each job in a fresh process, with nothing compiled or cached, beside int8 MiniLM.

Run as a script, it is that process: python -m tools.benchmark.cold JOB TEXTS.json [MINILM_MODEL MINILM_TOKENIZER]
"""

import csv
import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tools.benchmark.timing import checkouts, peak_megabytes, seconds_of

_README = [
    "Show me flights from Paris to Rome",
    "show me the flights from Paris to Rome, please",
    "Show me flights from Rome to Paris",
]
_STORED, _LOOKUPS = 2000, 1000


def _lookups(texts: list[str], peer: Any) -> dict[str, float]:
    """The first texts are stored, and the last are looked up one by one. MiniLM takes the nearest vector."""
    stored, queries = texts[: -min(_LOOKUPS, len(texts) - 1)], texts[-min(_LOOKUPS, len(texts) - 1) :]
    if peer:
        import numpy as np

        vectors = peer.encode(stored)
        times = [seconds_of(lambda query=query: np.vecdot(vectors, peer.encode([query])).argmax()) for query in queries]
    else:
        from jaxgraph_sts import Index

        (index := Index()).add(stored)
        times = [seconds_of(partial(index.lookup, query)) for query in queries]
    return {"slowest ms": 1000 * max(times), "median ms": 1000 * sorted(times)[len(times) // 2]}


def dedupe_command(texts: list[str]) -> None:
    """Deduplicates them with the command, from a CSV file to another."""
    from jaxgraph_sts.cli.main import main

    with TemporaryDirectory() as folder:
        with (path := Path(folder, "rows.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "question"), *enumerate(texts)])
        if main(["dedupe", str(path), "--output", str(path)]):
            raise RuntimeError("dedupe failed")


def _dedupe(texts: list[str], peer: Any) -> dict[str, float]:
    """MiniLM only encodes the texts."""
    if peer:
        peer.encode(texts)
    else:
        dedupe_command(texts)
    return {}


def _explain(texts: list[str], peer: Any) -> dict[str, float]:
    from jaxgraph_sts import Matcher

    explain = partial(Matcher.from_pretrained().explain, *texts, task="duplicate")
    return {"first call, s": seconds_of(explain), "second call, s": seconds_of(explain)}


_JOBS = {"lookups": _lookups, "dedupe": _dedupe, "explain": _explain}


def in_fresh_process(job: str, texts: list[str], peer_files: list[str], checkout: Path | None) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "texts.json")).write_text(json.dumps(texts))
        environment = os.environ | {"JAXGRAPH_STS_CACHE": folder}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command, start = [sys.executable, "-m", __spec__.name, job, str(path), *peer_files], time.perf_counter()
        environment["BENCHMARK_CHECKOUT"] = str(checkout or "")
        done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
        return {"whole process, s": time.perf_counter() - start} | json.loads(done.stdout.splitlines()[-1])


def cold_starts(data_dir: Path | None, rounds: int, baseline: Path | None) -> dict[str, float]:
    """Each figure's median for us, for any baseline and for MiniLM, and our ratio to MiniLM. A baseline runs once."""
    import random
    from statistics import median

    from tools.benchmark.workloads import distinct_questions, prompts, tickets
    from tools.peers import Int8MiniLm

    rng, mixed, long = random.Random(0), prompts(data_dir, _STORED + _LOOKUPS // 2, 1, 200), tickets(2, 380, 380)
    # Half of the queries are stored texts with a word left out, so that they are checked.
    queries = mixed[_STORED:] + [" ".join(x.split()[1:] or [x]) for x in mixed[: _LOOKUPS // 2]]
    edited = " ".join(word if place % 9 else "other" for place, word in enumerate(long[0].split()))
    jobs = {
        "the README's first example": ("lookups", _README),
        "1,000 lookups of up to 200 words": ("lookups", mixed[:_STORED] + rng.sample(queries, len(queries))),
        "dedupe of 3,000 questions": ("dedupe", distinct_questions(data_dir, 3000)),
        "dedupe of 2,000 long prompts": ("dedupe", sorted(prompts(data_dir, None, 30, 600), key=len)[-2000:]),
        "dedupe of 200 long tickets": ("dedupe", tickets(200, 200, 500)),
        "explain, 380 unrelated words": ("explain", long),
        "explain, 380 words of which every ninth differs": ("explain", [long[0], edited]),
    }
    figures, files = {}, Int8MiniLm.files()
    for title, (job, texts) in jobs.items():
        systems = {name: ([], folder) for name, folder in checkouts(baseline).items()}
        systems |= {", MiniLM": (files, None)} if job != "explain" else {}
        turns = [
            {x: in_fresh_process(job, texts, *how) for x, how in systems.items() if not (turn and how[1])}
            for turn in range(rounds)
        ]
        for figure in turns[0][""]:
            found = {x: median(turn[x][figure] for turn in turns if x in turn) for x in systems}
            found |= {", ratio": found[""] / found[", MiniLM"]} if ", MiniLM" in found else {}
            figures |= {f"{title}: {figure}{name}": value for name, value in found.items()}
    return figures


def large_files(data_dir: Path | None, rows: int) -> dict[str, float]:
    """`dedupe` of Quora's questions beside MiniLM, and of a mixture of sentences at two sizes."""
    from tools.benchmark.workloads import distinct_questions, mixed_sentences
    from tools.peers import Int8MiniLm

    files = {"questions": (questions := distinct_questions(data_dir, rows))}
    files |= {f"sentences x {times}": mixed_sentences(data_dir, times * rows) for times in (1, 10) if data_dir}
    figures = {
        "MiniLM encoding the questions, s, extrapolated": 10 * seconds_of(partial(Int8MiniLm().encode, questions[::10]))
    }
    for title, texts in files.items():
        found = in_fresh_process("dedupe", texts, [], None)
        figures |= {f"{len(texts):,} {title}: {name}": value for name, value in found.items()}
    return figures


def main(job: str, path: str, *peer_files: str) -> None:
    sys.path[:0] = filter(None, [os.environ.get("BENCHMARK_CHECKOUT")])
    peer = None
    if peer_files:
        from tools.peers import Int8MiniLm

        peer = Int8MiniLm(peer_files)
    print(json.dumps(_JOBS[job](json.loads(Path(path).read_text()), peer) | {"peak MB": peak_megabytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
