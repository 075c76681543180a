import random
from collections.abc import Callable

import pytest

from jaxgraph_sts import parse
from tools.matcher import changes, generation, neighbours, rewordings
from tools.matcher.trees import Edit, Tree, text_of
from tools.matcher.wordnet import Lexicon

TreeOf = Callable[[str], Tree]


@pytest.fixture
def tree_of(monkeypatch: pytest.MonkeyPatch) -> TreeOf:
    """A maker of trees, for which a few words stand in for WordNet."""
    lemmas = {"borders": "border", "booked": "book", "filmed": "film"}
    for module in ("changes", "rewordings", "wordnet"):
        monkeypatch.setattr(f"tools.matcher.{module}.lemma_of", lambda word, tag: lemmas.get(word, word))
    monkeypatch.setattr(neighbours, "is_common_as", lambda lemma, part: lemma in ("book", "film"))
    monkeypatch.setattr(neighbours, "siblings", lambda lemma, part: ["horse"] * (lemma == "dog"))
    monkeypatch.setattr(neighbours, "unrelated", lambda first, second: True)
    lexicon = Lexicon(parse(["They filmed the horse in the desert."]))
    return lambda text: Tree(parse([text])[0], lexicon, random.Random(0))


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (rewordings.swap_symmetric, "Spain is similar to Italy.", "Italy is similar to Spain"),
        (rewordings.swap_symmetric, "Mix the flour with the milk.", "mix the milk with the flour"),
        (rewordings.swap_symmetric, "The bank is near the old park.", "the old park is near the bank"),
        (rewordings.swap_symmetric, "Choose between tea and coffee.", "choose between coffee and tea"),
        (rewordings.flip_comparison, "Tom is taller than Mary.", "Mary is shorter than Tom"),
        (changes.swap_compound, "We saw a dog house.", "we saw a house dog"),
        (changes.swap_noun_and_verb, "They booked the film.", "they filmed the book"),
        (changes.use_sibling, "We saw a dog.", "we saw a horse"),
        (changes.use_look_alike, "We liked the dessert.", "we liked the desert"),
    ],
)
def test_an_edit_gives_its_sentence(tree_of: TreeOf, edit: Edit, before: str, after: str) -> None:
    result, _ = generation.edited(tree_of(before), {edit: 1})
    assert text_of(result.words) == after


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (changes.swap_roles, "Spain is similar to Italy."),
        (changes.swap_direction, "Connect the printer to the laptop."),
        (rewordings.swap_symmetric, "Spain is grateful to Italy."),
        (rewordings.swap_symmetric, "We meet the requirements."),
        (rewordings.flip_comparison, "Tom is taller than any boy."),
    ],
)
def test_an_edit_declines_where_its_label_would_be_wrong(tree_of: TreeOf, edit: Edit, text: str) -> None:
    assert generation.edited(tree_of(text), {edit: 1}) is None
