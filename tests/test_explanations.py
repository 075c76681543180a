from html.parser import HTMLParser

import numpy as np
import pytest

from jaxgraph_sts import parse
from jaxgraph_sts.explain.differences import Edit, Link, best_links, joint_edit, undoing_edits
from tools.matcher.evaluate import score_changes

LEASE = "The landlord owes the tenant money.", "The tenant owes the landlord money."
MARKUP = "<script>alert(1)</script> & <b>the dog</b> ran", 'The "dog" ran </svg><img src=x>'


def edits_between(a, b):
    """With the links that a model would find, for texts that repeat no word."""
    first, second = parse([a, b])
    links = [Link(i, second.words.index(word), 1) for i, word in enumerate(first.words) if word in second.words]
    return {" ".join(edit.result): edit.description for edit in undoing_edits(first, second, links)}


@pytest.mark.parametrize(
    ("a", "b", "description"),
    [
        (
            "the big dog bit a man",
            "a man bit the big dog",
            "dog: subject in A, object in B; man: object in A, subject in B",
        ),
        (
            "fly from New York to Rome",
            "fly from Rome to New York",
            'York: after "from" in A, after "to" in B; Rome: after "to" in A, after "from" in B',
        ),
        (
            "a red car hit the blue van",
            "a blue car hit the red van",
            'red: modifier of "car" in A, of "van" in B; blue: modifier of "van" in A, of "car" in B',
        ),
        ("it is not open", "it is open", '"not": only in A'),
        ("it is open", "it is open on Sundays", '"on Sundays": only in B'),
        ("buy three pens", "buy a dozen pens", '"three" in A, "a dozen" in B'),
    ],
)
def test_one_edit_undoes_one_difference(a, b, description):
    assert edits_between(a, b)[a] == description


def test_a_word_that_swapped_phrases_pass_has_not_moved():
    edits = edits_between("the big dog bit a man", "a man bit the big dog")
    assert {description.partition(":")[0] for description in edits.values()} == {"dog", "man"}


def test_each_word_has_at_most_its_strongest_link():
    attention = np.array([[0.6, 0.4, 0.0], [0.9, 0.1, 0.0], [0.0, 0.0, 0.1]])
    assert best_links(attention) == (Link(0, 1, 0.4), Link(1, 0, 0.9))


@pytest.mark.parametrize("task", ["similarity", "duplicate", "nli", "conflict"])
def test_an_explanation_agrees_with_predict(fast, task):
    a, b = "The landlord gave the tenant two keys.", "The tenant gave the landlord five keys."
    explanation = fast.explain(a, b, task=task)
    scores = fast.predict([(a, text) for text in (b, *(item.undone for item in explanation.differences))], task=task)
    score, *undone = scores[:, 1] if task == "nli" else scores
    effects = [item.effect for item in explanation.differences]
    assert [explanation.score, *effects] == pytest.approx([score, *(np.array(undone) - score)], abs=1e-4)
    assert effects and effects == sorted(effects, key=abs, reverse=True) and (effects[0] < 0) == (task == "conflict")
    assert {(1, 4), (2, 2), (4, 1)} <= {link[:2] for link in explanation.alignment}


def test_swapped_roles_are_the_top_difference(fast):
    explanation = fast.explain(*LEASE, task="duplicate")
    top = explanation.differences[0]
    assert (top.in_a, top.in_b) == ((1, 4), (4, 1))
    assert top.description.startswith("landlord: subject in A") and top.description in str(explanation)


@pytest.mark.parametrize(
    ("task", "verdict"),
    [("duplicate", "not duplicates"), ("conflict", "they conflict"), ("equivalent", "they need different answers")],
)
def test_the_verdict_is_stated_in_words(fast, task, verdict):
    explanation = fast.explain(*LEASE, task=task)
    assert explanation.verdict == verdict != fast.explain(LEASE[0], LEASE[0], task=task).verdict
    assert verdict in str(explanation).splitlines()[0] and f"<h1>{verdict}</h1>" in explanation.to_html()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("The landlord owes the tenant two months of rent.", "The tenant owes the landlord two months of rent."),
        ("I can't pay $1,200.50 on March 3rd.", "I can pay $1,200.50 on March 3rd."),
        ("A dog bit the man.", "The man bit a dog."),
        ("How do I move money from savings to checking?", "How do I move money from checking to savings?"),
        ("Why do people hate India?", "Why do people hate the Times of India?"),
    ],
)
def test_an_undone_text_is_shown_as_it_would_be_typed_or_not_at_all(fast, a, b):
    assert {item.rewritten for item in fast.explain(a, b, task="duplicate").differences} - {""} == {a}


def test_two_differences_that_hide_each_other_are_given_as_one(fast):
    a, b = "The landlord gave the tenant two keys.", "The tenant gave the landlord five keys."
    (both,) = fast.explain(a, b, task="duplicate").differences
    assert both.description.endswith('; together with "2" in A, "5" in B')
    assert (both.in_a, both.undone) == ((1, 4, 5), "The landlord gave the tenant 2 keys.")


def test_edits_of_the_same_words_are_not_joined():
    words, swap = tuple("abcd"), Edit("swap", (0, 2), (2, 0), tuple("cbad"))
    assert joint_edit(words, swap, Edit("add", (4,), (), tuple("abcde"))).result == tuple("cbade")
    assert joint_edit(words, swap, Edit("replace", (2,), (0,), tuple("xbcd"))) is None


def test_undoing_the_top_difference_beats_a_random_edit(fast):
    pairs = [
        LEASE,
        ("Is the museum open on Mondays?", "Is the museum not open on a Monday?"),
        ("I need a train from Leeds to York today.", "Today I need a train from York to Leeds."),
        ("Please order six chairs for the hall.", "Order nine chairs for the hall."),
    ]
    top, chance = score_changes(fast, pairs, "duplicate").mean(0)
    assert top > 2 * chance


@pytest.mark.parametrize("pair", [("", ""), ("", "A dog."), ("😀", "今天"), ("Go. Now!", "Go. Now!")])
def test_odd_texts_are_explained(fast, pair):
    explanation = fast.explain(*pair)
    assert explanation.score == fast.predict([pair])[0]
    assert explanation.heading in str(explanation) and explanation.heading in explanation.to_html()


def test_a_long_text_is_refused(fast):
    with pytest.raises(ValueError, match="b: .*513 words"):
        fast.explain("a", "a " * 513)


def test_users_text_stays_text_and_the_page_loads_nothing(fast):
    tags, reader = set(), HTMLParser()
    reader.handle_starttag = lambda tag, attributes: tags.add(tag)
    reader.feed(page := fast.explain(*MARKUP).to_html())
    assert tags <= set("html meta title link style h1 p figure svg path text table tr th td".split())
    assert "http" not in page and "&lt;" in page


def test_the_page_in_a_browser(fast, browser_page):
    problems = []
    for event in ("pageerror", "dialog", "request"):
        browser_page.on(event, lambda problem: problems.append(problem))
    for pair in (LEASE, MARKUP, ("Internationalisation is 寿司 time.", "I a I. Go!")):
        explanation = fast.explain(*pair, task="duplicate")
        browser_page.set_content(explanation.to_html())
        words = browser_page.locator("text.word")
        assert words.all_text_contents() == [*explanation.a.words, *explanation.b.words]
        assert browser_page.locator(".link").count() == len(explanation.alignment)
        assert browser_page.locator(".arc").count() == np.count_nonzero(explanation.a.heads + explanation.b.heads)
        frame, boxes = browser_page.locator("svg").bounding_box(), [word.bounding_box() for word in words.all()]
        for box, following in zip(boxes, [*boxes[1:], None], strict=True):
            same_line = following and following["x"] > box["x"]
            assert box["x"] + box["width"] <= (following["x"] if same_line else frame["x"] + frame["width"])
        assert browser_page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert problems == []


def test_differences_that_each_suffice_for_a_conflict_are_named_together(fast):
    a, b = "The shop is open on Monday and costs $5 in Rome.", "The shop is closed on Friday and costs $9 in Paris."
    (found,) = fast.explain(a, b, task="conflict").differences
    assert found.effect < -0.9 and all(word in found.description for word in ("closed", "Friday", "9", "Paris"))
