"""The networks alone, on input that is already tokenised. On a GPU, this is what the host has to keep up with."""

from functools import partial

from tools.benchmark.timing import apart, warm_seconds
from tools.benchmark.transformer_peers import BERT_BASE, tuned
from tools.benchmark.workloads import Pairs, Workload

_BERT_PAIRS_ON_CPU = 200


def _ours(pairs: Pairs, rounds: int) -> dict[str, float]:
    from jaxgraph_sts import Matcher
    from tools.benchmark.stages import recorded_calls, tokenising_seconds

    matcher = Matcher.from_pretrained()
    work = partial(matcher.predict, pairs)
    calls = recorded_calls(work)
    return {
        "fast, parser and matcher": len(pairs) / warm_seconds(lambda: [call.repeat() for call in calls], rounds),
        "fast, from text to score": len(pairs) / warm_seconds(work, rounds),
        "fast, splitting words alone": len(pairs) / tokenising_seconds(matcher, pairs),
    }


def _bert(pairs: Pairs, rounds: int) -> dict[str, float]:
    peer = tuned(BERT_BASE, ("bfloat16",), pairs)
    if peer.model.device.type == "cpu":
        pairs = pairs[:: 1 + len(pairs) // _BERT_PAIRS_ON_CPU]
    rows = peer.piece_ids(list({text for pair in pairs for text in pair}))
    name = f"BERT-base, {peer.settings}" + ", random weights" * (not peer.trained)
    return {name: len(pairs) / warm_seconds(partial(peer.sums, rows), rounds)}


def tokenised(workload: Workload, rounds: int) -> dict[str, float]:
    """Pairs a second, with the copies to and from the device."""
    return apart(_ours, workload.pairs, rounds) | apart(_bert, workload.pairs, rounds)
