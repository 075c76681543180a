"""One value in two spellings gives the same words, and two values give different words."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgraph_sts.text.lexemes import Kind, gloss_of, kind_of
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import split_words
from jaxgraph_sts.text.values import canonical_words
from tools.matcher.value_pairs import value_pairs

# Spellings of one value are parted by " | ", and different values by " || ".
VALUES = """
it fell to -40 | it fell to minus 40 | it fell to −40 | it fell to negative forty | it fell to - 40 || it fell to 40
owes -$30 | owes -30 dollars | owes $-30 || owes $30 | owes 30 USD | owes USD 30.00 | owes 30$ || owes €30
0.5 | .5 || 5 || 0.05
0.5 kg | 0.50 kg || 1.000 kg || 1 kg | 1.0 kg
£5 | 5 GBP | 5 quid || 5 lb | 5lbs || 5 pounds
4K | 4 k || 4000 || $4k | 4000 dollars
on 5G | on 5 G || on 5g | on 5 grams || on 5 Ms || on 5 ms
2 tonnes || 2 tons
10 GBps || 10 Gbps | 10 gbps || 10 GBPS
ticket 1.10 || ticket 1.1
1,200 | 1200 | 1.2k | twelve hundred | one thousand two hundred || 120 | a hundred and twenty
$3m | 3 million dollars | $3,000,000 || $3bn || 3m | 3 metres
two-thousand | two thousand | 2,000 || 2-million | 2,000,000
twenty-five | twenty five | 25 || twenty-fifth | 25th
code 0042 || code 42
use Python 3.10 || use Python 3.1
v2.10 | version 2.10 || v2.1 || v2.1.0
phase III trial | phase 3 trial | phase three trial || phase I trial | phase 1 trial
9 + 4 | 9+4 | 9 plus 4 || 9 - 4 | 9-4 || 9 minus 4 || 9 negative 4 || 9 * 4 | 9x4 | 9 × 4 | 9 times 4 || 9 / 4 | 9 ÷ 4
n > 5 | n>5 || n < 5 || n >= 5 | n ≥ 5 | n at least 5 | n greater than or equal to 5 || n != 5 || n = 5
group AB- || group AB+ || group AB
15% | 15 % | 15 percent | fifteen per cent || 15
20mcg | 20 µg | 20 micrograms || 20mg | 20 milligram || 20 mg/kg | 20 mg per kg
8 Mb | 8 megabits || 8MB | 8 megabytes || 8 mW || 8 MW
1/2 tsp | ½ teaspoon | half a teaspoon | 0.5 tsp || 1 1/2 tsp | one and a half teaspoons || 1/2 tbsp
80 km/h | 80kph | 80 kilometres per hour || 80 mph | 80 miles an hour
180°C | 180 ℃ | 180C | 180 degrees centigrade | 180 Celsius || 180 °F || -180°C
at 8pm. | at 8 PM | at 8:00 p.m. | at 20:00 | at eight in the evening || at 8am | at 08:00
at 20:30 | at 8.30pm | at 8:30 p.m. || at 8pm
at 7 o'clock || at noon | at 12pm || at midnight | at 12am
2031-02-14 | Feb. 14, 2031 | 14 February 2031 | the 14th of Feb 2031 | 14/02/2031 || 2031-03-14
3/4/2031 || 4/3/2031
on Thurs | on Thursday || on Sat | on Saturday || tomorrow
ticket #81 | ticket no. 81 | ticket number 81 || ticket #18
model KX-70 | model KX70 || model KX70b
https://www.site.net/a/b/ | site.net/a/b | http://site.net/a/b || site.net/a/c || www.site.net | https://site.net/
⭐⭐⭐ | ⭐️⭐️⭐️ | ★★★☆☆ | three stars || ⭐⭐
👍🏽 | 👍 || 👎
"""
ROWS = [[value.split(" | ") for value in row.split(" || ")] for row in VALUES.strip().splitlines()]
SPELLINGS = [spelling for row in ROWS for value in row for spelling in value]
QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def read(text):
    return " ".join(canonical_words(text))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0][0])
def test_words_agree_exactly_when_values_do(row):
    readings = [{read(spelling).lower() for spelling in value} for value in row]
    assert all(len(reading) == 1 for reading in readings), readings
    assert len(set.union(*readings)) == len(row), readings


@pytest.mark.parametrize(
    "text",
    [
        "Which one is the book I lent you ?",
        "She sat in the sun with Jan",
        "We may first ask Dr. Lee about St. Paul",
        "- 5 apples",
        "pages 3 - 5",
        "Put 2 in seat 12C",
        "A positive result came",
        "Is AI not safe on Windows NT ?",
        "> the < b > tag on 5 G",
        "edit /etc/app/main.conf",
    ],
)
def test_other_words_stay(text):
    assert read(text) == text


def test_only_contractions_are_respelt():
    text = "CA not WO not, it is NT, DONT, cant, ain't"
    assert " ".join(spelt_out(split_words(text))) == "CA not WO not , it is NT , DO not , can not , is not"


@QUICK
@given(st.lists(st.sampled_from(SPELLINGS), max_size=3), st.sampled_from([" and then ", "; ", " for us, "]))
def test_canonical_words_are_their_own_reading(spellings, between):
    words = canonical_words(between.join(spellings))
    assert canonical_words(" ".join(words)) == words


@QUICK
@given(st.lists(st.sampled_from([*" ".join(SPELLINGS).split(), *"    ²٣ſ\ue000"]) | st.text(max_size=3)).map("".join))
def test_any_text_gives_whole_words(text):
    for word in canonical_words(text):
        assert word.split() == [word]
        assert kind_of(word) in Kind and gloss_of(word)


@pytest.mark.parametrize("piece", ["9", "1,", "1.", "1x", "one ", "million ", "-", "a/", "a.", "⭐", "9 "])
def test_long_runs_are_read(piece):
    assert canonical_words(piece * 5000 + " million kg")


def test_kinds():
    words = canonical_words("Not Fri, May 2 at 3pm: -4 kg + KX-70 NATO north tonight 😀 cat")
    assert " ".join(kind_of(word).name for word in words) == (
        "NEGATION WEEKDAY MARK MONTH NUMBER WORD NUMBER MERIDIEM MARK NUMBER UNIT OPERATOR CODE ACRONYM COMPASS "
        "RELATIVE_DAY EMOJI WORD"
    )
    assert len(Kind) <= 16


@pytest.mark.parametrize(
    ("word", "gloss"),
    [
        ("😂", "tears joy"),
        ("site.com/help/reset-password", "reset password help site"),
        ("load_saved_game", "load saved game"),
        ("parseHTTPHeader", "parse http header"),
        ("#MondayBlues", "monday blues"),
        ("table", "table"),
        ("2.5", "2.5"),
    ],
)
def test_glosses(word, gloss):
    assert gloss_of(word) == gloss


@pytest.mark.parametrize("sentences", [[], ["Can you book 2 rooms on Friday?", "the lift is not working"]])
def test_training_pairs_are_balanced_and_repeatable(sentences):
    pairs = list(value_pairs(sentences, 600, random.Random(0)))
    assert pairs[:20] == list(value_pairs(sentences, 20, random.Random(0)))
    identical = [same for a, b, same, _ in pairs if read(a).lower() == read(b).lower()]
    assert sum(same for _, _, same, _ in pairs) == 300
    assert all(identical) and len(identical) < 150
    assert not any(mark in a + b for a, b, _, _ in pairs for mark in "{}[]|")
