import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.reconciling import spelt_alike
from jaxgraph_sts.text.typos import _halves, intended_word


def words(text):
    return tuple(text.split())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("recieve", "receive"), ("pasword", "password"), ("acount", "account")]
    + [(word, word) for word in ("prescription", "form", "Smyth", "xqzt", "ab")],
)
def test_only_an_unknown_word_is_taken_for_a_common_one(typed, meant):
    assert intended_word(typed) == meant


@pytest.mark.parametrize(
    ("typed", "right"),
    [
        ("renew my pasport", "renew my passport"),
        ("my e-mail address", "my email address"),
        ("a subscripshon fee", "a subscription fee"),
        ("the checkout page", "the check out page"),
    ],
)
def test_a_slip_is_spelt_as_the_other_text_has_it(typed, right):
    assert spelt_alike(words(typed), words(right)) == (words(right), words(right))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("a dessert recipe", "a desert recipe"),
        ("fly to Austria", "fly to Australia"),
        ("call Maria now", "call Mario now"),
        ("is it typical", "is it atypical"),
        ("part ab123", "part ab124"),
    ],
)
def test_two_real_words_or_names_stay_apart(a, b):
    first, second = spelt_alike(a := words(a), b := words(b))
    assert first is a and second is b


@pytest.mark.parametrize(
    ("short", "long", "expanded"),
    [
        ("the ROI of it", "the return on investment of it", True),
        ("THE ROI OF IT", "the return on investment of it", False),
        ("the CPU is hot", "the graphics processing unit is hot", False),
        ("what is ML", "what is my limit", False),
    ],
)
def test_an_acronym_takes_the_other_texts_expansion(short, long, expanded):
    assert spelt_alike(words(short), words(long)) == (words(long if expanded else short), words(long))


def test_an_acronym_in_lower_case_is_expanded_unless_it_is_a_word():
    assert spelt_alike(words("my pto"), words("my paid time off"))[0] == words("my paid time off")
    assert spelt_alike(words("my cot"), words("my cost of tea"))[0] == words("my cot")


texts = st.lists(st.sampled_from("pasword password log in login colour color ROI return on investment".split()))


@given(texts.map(tuple), texts.map(tuple))
def test_repairs_do_not_depend_on_the_order(a, b):
    assert spelt_alike(a, b) == spelt_alike(b, a)[::-1]


@given(st.sampled_from(sorted(lexicon().levels)[::50]), st.integers(0, 9), st.text("aenst", max_size=2))
def test_one_edit_leaves_a_half_of_the_word(word, place, letters):
    replaced, swapped = (
        word[:place] + x + word[place + n :] for x, n in ((letters, 1), (word[place : place + 2][::-1], 2))
    )
    for typed in (replaced, swapped):
        if len(typed) > 3 and OSA.distance(typed, word) == 1:
            assert set(_halves(typed, len(word))) & set(_halves(word, len(word)))


def test_a_plain_pair_loads_no_slow_library():
    script = """if True:
        import sys
        from jaxgraph_sts.text import exact, lexemes, reconciling, values
        a, b = map(values.canonical_words_of, ("How do I reset my password?", "Where is my order?"))
        reconciling.reconciled(a, b), exact.values_in(a), lexemes.identity_of(a[0])
        assert not {"jax", "jaxtyping", "rapidfuzz", "regex", "scipy"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
