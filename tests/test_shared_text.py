import json

import numpy as np
import pytest

from jaxgraph_sts import Index, deduplicate
from jaxgraph_sts.search import neighbours
from jaxgraph_sts.text.shared import differing_parts, segments
from jaxgraph_sts.text.values import canonical_words

PROMPT = "You are the assistant of a garden centre. Answer in a friendly tone, and never make up a price."
WRAPPERS = {
    "prompt": lambda text: f"{PROMPT}\nUser: {text}",
    "footer": lambda text: f"{text}\n\nThis message was sent from our web form. Please do not reply to this address.",
    "json": lambda text: json.dumps({"channel": "web", "locale": "en", "priority": "normal", "message": text}),
}
QUESTIONS = [
    "When should I prune my roses?",
    "Do you deliver compost?",
    "Which plants grow well in shade?",
    "Can I bring my dog to the shop?",
    "How do I get rid of slugs?",
    "Is there parking near the entrance?",
    "What is the best soil for tomatoes?",
    "Do you sell gift cards?",
]
REWORDED = "How can I get rid of slugs?"


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_what_differs_decides(fast, wrap):
    texts = [*map(wrap, QUESTIONS), wrap(REWORDED)]
    assert fast.predict(zip(texts[:7], texts[1:8], strict=True), task="duplicate").max() < 0.5
    assert deduplicate(texts, fast, task="duplicate").groups.tolist() == [*range(8), 4]
    # For one answer to serve both, a string in JSON must be the same.
    assert deduplicate(texts, fast).groups.tolist() == [*range(8), 8 if wrap is WRAPPERS["json"] else 4]


@pytest.mark.parametrize("largest", [2, 100])
def test_an_index_sees_past_boilerplate_however_it_was_built(fast, tmp_path, monkeypatch, largest):
    monkeypatch.setattr(neighbours, "LARGEST_CELL", largest)
    wrap, whole, grown = WRAPPERS["prompt"], Index(fast), Index(fast)
    whole.add(map(wrap, QUESTIONS))
    for text in QUESTIONS:
        grown.add([wrap(text)])
    grown.save(tmp_path)
    for index in (whole, grown, Index.load(tmp_path)):
        hits = index.lookup_many(map(wrap, (REWORDED, "When should I prune the roses?")), task="duplicate")
        assert [hit.id for hit in hits] == [4, 0] and index.lookup(wrap(REWORDED)).id == 4
        assert index.lookup(wrap("Do you repair lawn mowers?")) is None
    grown.remove([0, 1, 2, 3, 5, 6])
    hits = grown.search(wrap(REWORDED), task="duplicate")
    expected = fast.predict([(wrap(REWORDED), hit.text) for hit in hits], task="duplicate")
    assert [hit.id for hit in hits] == [4, 7]
    np.testing.assert_allclose([hit.score for hit in hits], expected, atol=1e-3)


def test_one_question_under_two_instructions_is_no_duplicate(fast):
    text = "The meeting was moved to the small room on the second floor."
    pair = f"Translate this sentence into French: {text}", f"Translate this sentence into German: {text}"
    assert fast.predict([pair], task="duplicate") < 0.5


def test_json_gives_its_members_and_tags_what_they_wrap():
    members = segments(canonical_words(json.dumps({"user": {"name": "Bo", "tags": []}, "text": "Tea, please"})))
    assert [*map(" ".join, members)] == ["user : name : Bo", "tags :", "text : Tea , please"]
    assert segments(canonical_words("<a>Tea</a><b>Milk</b>")) == [("a", ":", "Tea"), ("b", ":", "Milk")]


def test_short_shared_text_stays_as_context():
    pair = canonical_words("Hello. Where is my order?"), canonical_words("Hello. Where is my refund?")
    assert differing_parts(*pair) == pair
