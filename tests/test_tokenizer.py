import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.text.spelling import plain_spelling, shape_of, spelt_out
from jaxgraph_sts.text.tokenizer import detokenize, matched_words, plain_words, split_words, tokenize

SPLITS = [
    ("I can't, won't and didn't.", "I ca n't , wo n't and did n't ."),
    ("She’s sure they’ve left, isn’t she?", "She ’s sure they ’ve left , is n’t she ?"),
    ("i dont know, im gonna ask", "i do nt know , i m gon na ask"),
    ("You cannot take the dogs' bowl", "You can not take the dogs ' bowl"),
    ("“Stop,” he said (twice).", "“ Stop , ” he said ( twice ) ."),
    ("It cost $1,250.50, or 12% at 10:30pm", "It cost $ 1,250.50 , or 12 % at 10:30 pm"),
    (
        "See https://example.org/a?b=1&c=2, or mail a.b@example.org.",
        "See https://example.org/a?b=1&c=2 , or mail a.b@example.org .",
    ),
    ("Dr. Lee left the U.S. in the 1990s.", "Dr. Lee left the U.S. in the 1990s ."),
    ("A well-known e-mail from O'Neill at AT&T", "A well - known e-mail from O'Neill at AT&T"),
    ("don`t, donʼt, it´s", "do n`t , do nʼt , it ´s"),
    ("An over-the-counter, once-a-day pill", "An over - the - counter , once - a - day pill"),
    ("Press 's' in the IM chat on Jun. 3", "Press ' s ' in the IM chat on Jun. 3"),
    ("(www.example.org/a_(b) has a B.Tech list)", "( www.example.org/a_(b) has a B.Tech list )"),
    ("Wait... what?! :)", "Wait ... what ?! :)"),
    ("Is C++ 2.5x faster on v1.2?", "Is C++ 2.5x faster on v1.2 ?"),
    ("café 👍🏽👍 naïve", "café 👍🏽 👍 naïve"),
    (" a\u00a0b \t c\u200bd\n", "a b c d"),
    ("-LRB- `` yes '' -RRB-", "-LRB- `` yes '' -RRB-"),
]


@pytest.mark.parametrize(("text", "split"), SPLITS)
def test_raw_and_split_text_give_the_treebanks_words(text, split):
    assert tokenize(text) == tokenize(split) == tuple(split.split())


@given(st.text(st.characters(exclude_categories=["Cc", "Cf", "Cs"]) | st.sampled_from("n't .-1@"), max_size=60))
def test_no_character_is_lost_and_no_word_holds_a_space(text):
    words = tokenize(text)
    assert "".join(words) == "".join(text.split())
    assert all(word.split() == [word] for word in words)


CHUNKS = [*{chunk for both in SPLITS for text in both for chunk in text.split() if chunk.isprintable()}]
CHUNKS = sorted([*CHUNKS, *"no. No. mar. U.S. Dr. A. 3 .5 's ' cannot Cannot, dont. etc. etc., x. :) (a) -".split()])


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(CHUNKS) | st.text("nNtsa'’.,?1-)", min_size=1, max_size=5), max_size=5), st.booleans())
def test_cached_chunks_give_the_words_of_the_whole_text(chunks, ends_in_space):
    text = " ".join(chunks) + " " * ends_in_space
    assert tokenize(text) == matched_words(text)


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from("the Dr U I etc cannot Cannot DONT dont caNnot Im nt a, , vs. end? OK.".split()), max_size=4
    )
)
def test_plain_texts_are_split_as_the_rules_split_them(chunks):
    assert plain_words(text := " ".join(chunks)) in (None, matched_words(text))
    assert plain_words("Well, is it?") == ("Well", ",", "is", "it", "?")


def test_pretokenized_text_splits_at_spaces_alone():
    assert tokenize("well-known isn't", pretokenized=True) == ("well-known", "isn't")


@pytest.mark.parametrize(
    ("text", "cause"), [("a " * 513, "513 words"), ("a" * 20_481, "20,481 characters"), ("\ud800", "Unicode")]
)
def test_text_past_a_limit_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        tokenize(text)


def test_spellings_of_one_token_become_one():
    assert [plain_spelling(word) for word in ("“", "``", "-LRB-", "’s", "n’t")] == ['"', '"', "(", "'s", "not"]


def test_negations_are_spelt_out_for_the_encoder():
    assert " ".join(spelt_out(tokenize("I can’t, won`t and dont in CA"))) == "I can not , will not and do not in CA"


def test_shapes_tell_capitals_and_digits_apart():
    assert len({shape_of(word) for word in ("cat", "Cat", "CAT", "I", "iPad", "1999", "7", "1.5", "3rd", "?")}) == 10
    assert shape_of("Paris") == shape_of("Émile")


@pytest.mark.parametrize(
    "text", ['She said, "I can\'t pay $5 (or 20%)."', "Is Bo's well-known dog in the U.S.?", "Yes... and/or no!", ""]
)
def test_words_are_joined_as_they_were_typed(text):
    assert detokenize(split_words(text)) == text


@given(st.lists(st.sampled_from("""a I Mr 5 12 . , : - / ( ) " $ % n't 's do re com ? P""".split()), max_size=12))
def test_joined_words_are_read_as_the_spaced_ones_are(words):
    assert split_words(detokenize(words)) == split_words(" ".join(words))
