import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgraph_sts.text.acronyms import with_acronyms_expanded
from jaxgraph_sts.text.edits import one_edit_away
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.typos import _longest_start, _sorted_words, intended_word, without_typos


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
        ("teh parcel is late", "the parcel is late"),
        ("my favourite colour", "my favorite color"),
        ("the checkout page", "the check out page"),
    ],
)
def test_a_slip_is_spelt_as_the_other_text_has_it(typed, right):
    assert without_typos(words(typed), words(right)) == (words(right), words(right))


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
    assert without_typos(words(a), words(b)) == (words(a), words(b))


@pytest.mark.parametrize(
    ("short", "long", "expanded"),
    [
        ("the ROI of it", "the return on investment of it", True),
        ("renew my vpn", "renew my virtual private network", True),
        ("the CPU is hot", "the graphics processing unit is hot", False),
        ("what is ML", "what is my limit", False),
    ],
)
def test_an_acronym_takes_the_other_texts_expansion(short, long, expanded):
    assert with_acronyms_expanded(words(short), words(long)) == (words(long if expanded else short), words(long))


texts = st.lists(st.sampled_from("pasword password log in login colour color ROI return on investment".split()))


@given(texts.map(tuple), texts.map(tuple), st.sampled_from([without_typos, with_acronyms_expanded]))
def test_repairs_do_not_depend_on_the_order(a, b, repair):
    assert repair(a, b) == repair(b, a)[::-1]


@given(st.sampled_from(sorted(lexicon().levels)[::50]), st.integers(0, 9), st.text("aenst", max_size=2))
def test_pruning_the_edits_loses_no_known_word(word, place, letters):
    typed, known = word[:place] + letters + word[place + 1 :] + "s", lexicon().levels.keys()
    reach = (_longest_start(own, x) for own, x in zip(_sorted_words(), (typed, typed[::-1]), strict=True))
    assert known & one_edit_away(typed, *reach) == known & one_edit_away(typed)
