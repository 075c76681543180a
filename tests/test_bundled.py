"""The bundled matchers' accuracy on model-written, model-labelled pairs that they never trained on."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from jaxgraph_sts import Matcher
from jaxgraph_sts.inference.bundle import BUNDLED_MATCHERS
from tools.matcher.answer_pairs import family_pairs
from tools.matcher.corpus import CHALLENGE, WRITTEN_DEV, read_cases, written_examples

# A little under what was measured: accuracy on the challenge set, its AUC by conflict, and AUC on the dev groups.
# The last is 0.737 for "accurate", whose output layer is fitted for other domains and not for these loose rewordings.
FLOORS = {"fast": (0.945, 0.985, 0.79), "accurate": (0.945, 0.985, 0.73)}


@pytest.mark.parametrize("name", BUNDLED_MATCHERS)
def test_accuracy_has_not_dropped(name, fast):
    matcher = fast if name == "fast" else Matcher.from_pretrained(name)
    challenge, dev = read_cases(CHALLENGE, ("text_a", "text_b")), written_examples(WRITTEN_DEV)[::7]

    def scored(pairs, task):
        return np.array([x.duplicate for x in pairs]), matcher.predict([(x.a, x.b) for x in pairs], task=task)

    gold, scores = scored(challenge, "duplicate")
    found = np.mean((scores >= matcher.threshold) == gold), 1 - roc_auc_score(*scored(challenge, "conflict"))
    found += (roc_auc_score(*scored(dev, "duplicate")),)
    assert all(np.greater_equal(found, FLOORS[name])), found


def test_equivalence_has_not_dropped_on_the_held_out_families(fast):
    """Measured: an AUC of 0.869, with 1.3% of the near misses and 32% of the rewordings accepted."""
    pairs = family_pairs(held_out=True)[::7]
    same, scores = np.array([x.same for x in pairs], bool), fast.predict([x[:2] for x in pairs], task="equivalent")
    accepted = scores >= fast.search_threshold
    assert roc_auc_score(same, scores) > 0.86 and accepted[~same].mean() < 0.016 and accepted[same].mean() > 0.3


def test_the_bundled_weights_stay_under_40_megabytes():
    assert sum(path.stat().st_size for path in BUNDLED_MATCHERS["fast"].parent.rglob("*")) < 40e6
