"""How far scores move with the batch, the back end and the precision, from those of NumPy in calls of 100."""

import numpy as np

from jaxgraph_sts import Matcher
from tools.benchmark.workloads import Workload


def parity(workload: Workload) -> dict[str, float]:
    """On duplicate scores. A decision is changed if it is at either of the matcher's two thresholds."""
    pairs, plain = workload.pairs, Matcher.from_pretrained()

    def in_calls(matcher: Matcher, size: int) -> np.ndarray:
        return matcher.predict(pairs, task="duplicate", batch_size=size)

    expected, found = in_calls(plain, 100), {"one by one": in_calls(plain, 1), "32 a call": in_calls(plain, 32)}
    for precision in ("float32", "bfloat16"):
        (matcher := Matcher.from_pretrained(precision=precision)).warmup(max_words=workload.warmed_words)
        found[f"JAX in {precision}"] = in_calls(matcher, len(pairs))
    figures = {"pairs": float(len(pairs))}
    thresholds = np.array([[plain.threshold], [plain.bundle.calibration.search_threshold_of("duplicate")]])
    for name, scores in found.items():
        figures[f"{name}, largest gap"] = float(np.abs(scores - expected).max())
        figures[f"{name}, % of decisions changed"] = 100 * float(
            ((scores >= thresholds) != (expected >= thresholds)).any(0).mean()
        )
    return figures
