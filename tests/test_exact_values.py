"""Two texts with different numbers, ids or units are never duplicates, however alike they read."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgraph_sts import Index, Matcher, calibrate, deduplicate
from jaxgraph_sts.text.exact import values_differ, values_of
from tests.test_released_formats import FIXTURES

TEMPLATES = (
    "Refund invoice {} please",
    "Where is my order #{}?",
    "Transfer {} dollars to Bob",
    "Ticket INC-{} is still open",
    "My tracking number is 1Z{}US",
    "Call me back on {} tomorrow",
    "Reset the password of user_{}",
    "Why did job {} fail last night?",
    "Open https://example.com/orders/{}",
    "Hello. I was charged twice for booking {}. Could you look into it?",
)

DIFFERENT = """Refund invoice 260281 please | Refund invoice 260282 please
Transfer 260281 dollars to Bob | transfer $260,561 to Bob
It costs £5 | It costs 5 lb
a 4K monitor | a 4000 monitor
a salary of 50k | a salary of 50
order 5 tonne of sand | order 5 ton of sand
a 10 GBps link | a 10 Gbps link
it has 90 kcal | it has 90 cal
tighten to 5 Nm | tighten to 5 nm
pay 5 USD now | pay 5 CAD now
set it to 100 F | set it to 100 C
upgrade to 1.10 | upgrade to 1.1
it costs €1.200 | it costs €1.2
due on 2031-02-14 | due on 2031-03-14
the 12th floor | the 13th floor
booking XKQJPL is late | booking XKQJPM is late
commit fffa broke it | commit fffb broke it
video dQw4w9WgXcQ is down | video dQw4w9WgXcq is down
mail anna@example.com | mail anne@example.com
set the timeout to 30s | set the timeout to 30m
my iPhone 6s is slow | my iPhone 6 is slow
Refund invoice 260281S | Refund invoice 260281
Refund invoice 260281-1 | Refund invoice 260281
Refund invoice 260281-A | Refund invoice 260281-I
transfer $500 to savings | transfer A$500 to savings
the link https://example.com/3xak9 is broken | the link https://example.com/3xAk9 is broken
token aB3x9 has expired | token ab3x9 has expired
dilute it to 5 mM | dilute it to 5 mm
it is rated at 10 nF | it is rated at 10 N
the board is 5' long | the board is 5" long
delete rows 10,11,100 | delete rows 1011100
What is 6/3? | What is 6-3?
aisle 12-13 is wet | please, aisle 13-12 is wet
refund 260281 and 260282 | refund 260281 and 260281
move it from 260281 to 260282 | Move it from 260282 to 260281."""
COMPATIBLE = """It costs £5 | It costs 5 pounds
It weighs 5 lb | It weighs 5 pounds
a salary of 50k | a salary of 50,000
pay $4k | please pay 4000 dollars
pay $5.50 now | please pay 5.5 dollars
model KX-70 is broken | model kx70 is broken
call 555-123-4567 | call 555 123 4567
convert it to MP3 | convert them to MP3s
who ran in 1864 | who ran in his first election
pages 5-10 | pages 5 to 10
the third floor | the 3rd floor
from the 7th to the 10th of April | from the 7th of April until the 10th
the 21st floor | floor 21
What is your refund policy? | What is your refund policy? Order #48213
HOW DO I RESET MY PASWORD | HOW DO I RESET MY PASSWROD
I need 5 apples and 3 pears | I need 3 pears and 5 apples"""


def pairs_in(lines):
    return [tuple(line.split(" | ")) for line in lines.splitlines()]


@pytest.mark.parametrize("pair", pairs_in(DIFFERENT))
def test_different_values_never_match(fast, pair):
    assert fast.predict([pair, pair[::-1]], task="duplicate").max() < fast.threshold
    assert deduplicate(pair, fast, 0).groups.tolist() == [0, 1]
    (index := Index(fast)).add(pair[:1])
    assert index.lookup(pair[1], threshold=0) is None


def test_codes_of_letters_never_match(fast):
    texts = [f"I was charged twice for invoice {code}" for code in ("qwkaaa", "qwkaab", "dissyk", "KAAL", "KACT")]
    assert len(deduplicate(texts, fast, 0).kept) == 5


@pytest.mark.parametrize("pair", pairs_in(COMPATIBLE))
def test_equal_or_added_values_are_left_to_the_model(pair):
    assert not values_differ(*map(values_of, pair))


def test_different_ids_score_low_however_they_are_worded(fast):
    others = "Refund invoice 260282 please", "I would like my money back for invoice 260282"
    assert fast.predict([("Refund invoice 260281 please", x) for x in others], task="duplicate").max() <= np.float32(
        0.1
    )


def test_different_values_conflict_only_in_related_texts(fast):
    found = fast.predict([pairs_in(DIFFERENT)[0], ("Refund invoice 260281", "Boil 3 eggs")], task="conflict")
    assert found.round(2).tolist() == [1, 0]


@given(st.integers(0, 10**24), st.sampled_from(TEMPLATES), st.sampled_from(["d", "x", "X", "012d", ","]))
def test_any_two_consecutive_values_differ(number, template, form):
    a, b = (template.format(format(x, form)) for x in (number + 4096, number + 4097))
    assert values_differ(values_of(a), values_of(b))


@pytest.mark.parametrize("template", TEMPLATES[:2])
def test_in_a_run_of_ids_each_finds_only_itself(fast, template):
    texts = [template.format(461764000000 + row) for row in range(300)]
    again = [text.lower() + "!" for text in texts[100:200:10]]
    assert deduplicate(texts + again, fast).groups.tolist() == [*range(300), *range(100, 200, 10)]
    (index := Index(fast)).add(texts[:150])
    assert [hit and hit.id for hit in index.lookup_many(again)] == [*range(100, 150, 10), *[None] * 5]
    index.remove([100])
    assert index.lookup(again[0]) is None


def test_every_kind_of_model_keeps_different_values_apart(fast):
    pair = pairs_in(DIFFERENT)[0]
    by_similarity = calibrate(fast, [("It is on.", "It's on."), ("It is on.", "Go")], [1, 0], task="similarity")
    for matcher in (by_similarity, Matcher.from_pretrained(FIXTURES / "matcher")):
        (index := Index(matcher)).add(pair[:1])
        assert index.lookup(pair[1], threshold=0) is None and len(deduplicate(pair, matcher, 0).kept) == 2


def test_an_empty_text_is_never_a_duplicate_or_a_hit(fast):
    blanks = ["", " ", "\u200b\n"]
    for matcher in (fast, Matcher.from_pretrained(FIXTURES / "matcher")):
        for task in ("similarity", "duplicate"):
            assert not matcher.predict([(a, b) for a in blanks for b in blanks], task=task).any()
        np.testing.assert_array_equal(matcher.predict([("", "")], task="nli"), [[0, 0, 1]])
        assert len(deduplicate(blanks * 2, matcher, 0).kept) == 6
        (index := Index(matcher)).add([*blanks, "Hello"])
        assert index.lookup_many(blanks, threshold=0) == [None] * 3
        assert index.search("") == [] and [hit.id for hit in index.search("Hello")] == [3]
