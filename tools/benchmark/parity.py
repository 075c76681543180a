"""How far the scores on this machine's device are from those on its CPU in float32."""

import os

import numpy as np

from tools.benchmark.timing import apart
from tools.benchmark.workloads import Pairs

_PAIRS, _LONGEST = 1000, 60


def _scores(pairs: Pairs, precision: str, on_cpu: bool) -> np.ndarray:
    if on_cpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
        import jax

        jax.config.update("jax_platforms", "cpu")
    from jaxgraph_sts import Matcher

    matcher = Matcher.from_pretrained(precision=precision)
    return np.stack([matcher.predict(pairs, task=task) for task in ("similarity", "duplicate", "conflict")])


def parity(pairs: Pairs) -> dict[str, float]:
    """On short pairs, so that little is compiled."""
    pairs, figures = [pair for pair in pairs if max(map(len, pair)) <= _LONGEST][:_PAIRS], {}
    expected = apart(_scores, pairs, "float32", True)
    for precision in ("float32", "auto"):
        found = apart(_scores, pairs, precision, False)
        gaps = np.abs(found - expected).max(0)
        figures[f"{precision}, median gap"], figures[f"{precision}, largest gap"] = np.median(gaps), gaps.max()
        figures[f"{precision}, % with a gap over 0.01"] = 100 * np.mean(gaps > 0.01)
        figures[f"{precision}, % with another verdict"] = 100 * np.mean((found[1] >= 0.5) != (expected[1] >= 0.5))
    return {"pairs": len(pairs)} | {name: float(value) for name, value in figures.items()}
