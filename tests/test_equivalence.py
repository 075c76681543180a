"""The task "equivalent", through the calls that users make. The cases are model-written and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxgraph_sts import Index, deduplicate
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.text.changes import hunks
from jaxgraph_sts.text.greetings import unsigned

CONTEXT = " ".join(f"Room {n} of the museum shows works from the {n + 10}th century." for n in range(1, 12))
CODE = "What is the output?\nfor x in xs:\n    total += x\n{}show(total)"
LETTER = "Who signed this?\nPlease pay soon.\nSincerely,\n{}"
# A text, another with the same answer, and one that needs another.
CASES = {
    "exception": (
        "Archive every email in my inbox.",
        "Archive all the emails in my inbox.",
        "Archive every email in my inbox except the invoices.",
    ),
    "condition": ("Can I take the ferry?", "Am I able to take the ferry?", "Can I take the ferry with a dog?"),
    "modifier": ("Find hotels in Porto.", "Search for hotels in Porto.", "Find cheap hotels in Porto."),
    "question": (
        "Which bridges cross the canal?",
        "What bridges cross the canal?",
        "How many bridges cross the canal?",
    ),
    "attribute": (
        "What is the oldest tree in the park?",
        "Which tree in the park is the oldest?",
        "What is the height of the oldest tree in the park?",
    ),
    "form": ("Describe how tides work.", "Please explain how tides work.", "Describe how tides work in one sentence."),
    "tense": ("When did the bakery open?", "when did the bakery open, please", "When will the bakery open?"),
    "time": ("List the orders of this month.", "List this month's orders.", "List the orders of last month."),
    "direction": ("Convert GBP to JPY", "Please convert GBP into JPY", "Convert JPY to GBP"),
    "nesting": ("Who is the manager of Lena?", "Who is Lena's manager?", "Who is the manager of the manager of Lena?"),
    "and": (
        "List staff who speak French and Dutch.",
        "List staff who speak Dutch and French.",
        "List staff who speak French or Dutch.",
    ),
    "rare word": ("Is sodium selenate toxic?", "Is sodium selenate poisonous?", "Is sodium selenite toxic?"),
    "name": ("How do I install jython?", "How can I install jython?", "How do I install python?"),
    "typo": ("How do I change my address?", "How do I change my adress?", "How do I change my dress?"),
    "thanks": ("Is the pool heated?", "Hello! Is the pool heated? Thanks.", "Hello! Is the pool open? Thanks."),
    "letter": (LETTER.format("Ingrid"), LETTER.format("Ingrid").replace("Who", "Please, who"), LETTER.format("Kwame")),
    "turns": ("Nurse: any pain\nGuest: no", "Nurse: any pain\r\nGuest: no\r\n", "Guest: no\nNurse: any pain"),
    "context": (
        f"{CONTEXT} Where is the cafe?",
        f"{CONTEXT} Where's the cafe?",
        f"{CONTEXT.replace('4 of the museum', '4 of the palace')} Where is the cafe?",
    ),
    "added turn": (
        f"{CONTEXT} Is it open?",
        f"{CONTEXT} Is it open? Thanks!",
        f"{CONTEXT} Is it open? Yes. Is it free?",
    ),
    "order": (
        "Take the red box. It is empty. Take the blue box. It is full.",
        "take the red box. it is empty. take the blue box. it is full",
        "Take the red box. It is full. Take the blue box. It is empty.",
    ),
    "German": (
        "Wir wollen den Vertrag heute verlängern",
        "wir wollen den Vertrag heute verlängern.",
        "Wir wollen den Vertrag heute nicht verlängern",
    ),
    "script": ("Где находится вокзал?", "где находится вокзал", "Где находится музей?"),
    "spacing": ("房间 30571 在哪里？", "房间30571在哪里", "房间 30572 在哪里？"),
    "slice": ("What does xs[:3] return?", "What is returned by xs[:3]?", "What does xs[3:] return?"),
    "flag": ("What does git branch -m do?", "what does `git branch -m` do", "What does git branch -M do?"),
    "indent": (CODE.format(""), CODE.format("").replace("What is", "What's"), CODE.format("    ")),
    "version": ("Is Go 1.20 still supported?", "is Go 1.20 still supported", "Is Go 1.2 still supported?"),
    "language": ("How do I read a file in C?", "How can I read a file in C?", "How do I read a file in C++?"),
    "JSON": ('{"from": "A", "to": "B"}', '{"to":"B","from":"A"}', '{"from": "B", "to": "A"}'),
}


@pytest.mark.parametrize(("text", "same", "other"), CASES.values(), ids=CASES)
def test_only_the_same_answer_is_a_hit_or_a_merge(fast, text, same, other):
    (index := Index(fast)).add([text])
    hit, miss = index.lookup_many([same, other])
    assert hit and not miss
    assert [len(deduplicate([text, x], fast).kept) for x in (same, other)] == [1, 2]
    forward, backward = (
        fast.predict([(text, x)[::step] for x in (same, other)], task="equivalent") for step in (1, -1)
    )
    assert forward.tolist() == backward.tolist() and forward[1] < fast.threshold
    assert hit.score == pytest.approx(forward[0], abs=1e-3)


def test_an_intent_is_enough_only_where_that_is_asked_for(fast, tmp_path, capsys):
    texts = ["Archive every email in my inbox.", "Archive every email in my inbox except the invoices."]
    (index := Index(fast)).add(texts[:1])
    assert index.lookup(texts[1], task="duplicate", threshold=0.5) and not index.lookup(texts[1], threshold=0.5)
    (file := tmp_path / "in.csv").write_text("\n".join(["text", *texts]))
    for flags, summary in (([], "2 groups"), (["--task", "duplicate"], "1 groups")):
        assert main(["dedupe", str(file), "--threshold", "0.5", *flags]) == 0
        assert summary in capsys.readouterr().err
    for task, cause in (("nli", "does not say"), ("similarity", "no threshold"), ("same", "no 'same' task")):
        with pytest.raises(ValueError, match=cause):
            index.lookup(texts[1], task=task)


def test_a_second_change_lowers_the_score_further(fast):
    text, one, two = (
        f"Show the {x} flights to Oslo{y}." for x, y in (("late", ""), ("early", ""), ("early", " on Sunday"))
    )
    first, both = fast.predict([(text, one), (text, two)], task="equivalent")
    assert both < first < 0.5


def test_an_explanation_names_the_words_that_the_other_text_lacks(fast):
    found = fast.explain(f"{CONTEXT} Book a table.", f"{CONTEXT} Book a table on the terrace.", task="equivalent")
    top = found.uncovered[0]
    assert (top.side, top.word, found.b.words[top.index]) == ("b", "terrace", "terrace")
    assert "not covered in B: terrace" in str(found) and "not covered in B: terrace" in found.to_html()
    assert "terrace" in found.differences[0].description


def test_an_explanation_has_the_score_of_predict_and_says_when_code_decides(fast):
    for text, *others in (CASES[name] for name in ("indent", "JSON", "letter", "German")):
        for other in others:
            found = fast.explain(text, other, task="equivalent")
            assert found.score == fast.predict([(text, other)], task="equivalent")[0]
            assert found.score > 0.5 or found.differences
    assert "not exactly the same" in str(fast.explain(*CASES["indent"][::2], task="equivalent"))


def test_marks_alone_and_empty_texts_match_nothing_else(fast):
    pairs = [("?", "!"), ("", ""), ("", "Hello"), ("What is 5!", "What is 5?"), ("?", "?")]
    assert_allclose(fast.predict(pairs, task="equivalent"), [0, 0, 0, 0, 1], atol=0.011)


@pytest.mark.parametrize(
    "form",
    [
        "{}? Thanks, {}",
        "{}? thanks {}",
        "{}? - {}",
        "{}\nBest regards,\n{} Okoro",
        "Quick question: {}? Cheers, {}",
        "Hi {1}, {0}?",
    ],
)
def test_a_name_in_a_greeting_or_a_signature_parts_no_duplicates(fast, form):
    pair = [form.format("How do I get a refund", name) for name in ("Ingrid", "Émile")]
    assert fast.predict([pair], task="duplicate") == 1 and fast.predict([pair], task="conflict") == 0


def test_what_only_looks_like_a_greeting_or_a_signature_stays():
    texts = ["Say thanks, Ingrid", "Hello Kitty toys", "Hi, In Canada, is it legal?", "Where is it? Thanks, Mia AB-123"]
    texts += [
        "Please explain recursion. Thanks. In French",
        "Which one is the best Android",
        "Hi everyone, is it open?",
    ]
    assert [*map(unsigned, texts)] == texts


def test_texts_that_were_cut_are_not_equivalent_by_their_start(fast):
    start = "The cat sat on the mat today. " * 400
    with pytest.warns(UserWarning, match="cut"):
        found = deduplicate([f"{start}Summarize.", f"{start}Translate.", f"{start}summarize"], fast, truncate=True)
    assert found.groups.tolist() == [0, 1, 0]


@pytest.mark.parametrize("pair", [("I drink beer", "I drink wine"), ("She plays the violin", "She plays the cello")])
def test_a_sure_contradiction_is_no_duplicate(fast, pair):
    assert fast.predict([pair], task="nli")[0, 0] > 0.9 and fast.predict([pair], task="duplicate") < 0.5


SENTENCES = st.lists(
    st.sampled_from([("a", "."), ("b", "c", "d", "e", "."), ("f",) * 40 + (".",), ("g", "h", ".")]),
    min_size=1,
    max_size=6,
)


@given(SENTENCES, SENTENCES)
def test_the_hunks_hold_every_difference(first, second):
    """Each word outside them has a counterpart, in the same order."""
    a, b = sum(first, ()), sum(second, ())
    found = hunks(a, b)
    assert bool(found) == (a != b)
    assert sum(len(a[x]) - len(b[y]) for x, y in found) == len(a) - len(b)
    edges = [(0, 0), *(edge for x, y in found for edge in ((x.start, y.start), (x.stop, y.stop))), (len(a), len(b))]
    for (i, j), (end_i, end_j) in zip(edges[::2], edges[1::2], strict=True):
        assert a[i:end_i] == b[j:end_j]
