import numpy as np
import pytest

from jaxgraph_sts.text.evidence import overall_verdict

ARTICLE = (
    "The council met on Monday to discuss the budget. The mayor opened a new library in the old harbour district. "
    "Heavy rain flooded several streets during the night. A local bakery won a national prize for its rye bread."
)


def test_each_claim_is_judged_against_its_own_evidence(fast):
    found = fast.explain(ARTICLE, "A bakery won a prize. The mayor did not open a library.", task="nli")
    assert ["bakery" in found.evidence[0].text, "library" in found.evidence[1].text] == [True, True]
    assert not any("council" in claim.text for claim in found.evidence)
    assert [claim.verdict.split()[0] for claim in found.evidence] == ["entailment", "contradiction"]
    assert found.score == pytest.approx(found.evidence[1].entailment, abs=1e-4)
    assert found.evidence[0].text in str(found) and "rye bread" in found.to_html()


def test_an_unsupported_claim_is_not_entailed(fast):
    claims = "Rain flooded streets.", "The council hired a new police chief.", "The bakery flooded the library."
    entailed = fast.predict([(ARTICLE, claim) for claim in claims], task="nli").argmax(1) == 1
    assert entailed.tolist() == [True, False, False]


def test_unrelated_texts_are_neutral(fast):
    texts = ["A boy is flying a kite.", "Interest rates rose in March.", "How do I renew my visa?", "The soup is cold."]
    pairs = [(a, b) for a in texts for b in texts if a != b]
    assert (fast.predict(pairs, task="nli").argmax(1) == 2).mean() >= 0.9
    assert fast.predict(pairs, task="conflict").max() < 0.1


def test_the_worst_claim_decides():
    assert overall_verdict(np.array([[0.1, 0.8, 0.1], [0.6, 0.1, 0.3]])) == pytest.approx((0.6, 0.1, 0.3))
