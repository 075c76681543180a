import json
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxgraph_sts
from jaxgraph_sts import Parse, parse
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.syntax.arrays import ParseArrays, to_arrays, to_parses
from jaxgraph_sts.syntax.parser import BUNDLED, Parser, bundled_parser
from jaxgraph_sts.syntax.treebanks import from_penn, read_conllu, to_conllu, to_penn
from tests.builders import DOG, trees

texts = st.lists(
    st.sampled_from("the dog Paris ran of who ? , ( ) is 3 😀 Москва and quickly".split()), max_size=12
).map(" ".join)


def relations(parsed):
    return dict(zip(parsed.words, parsed.relations, strict=True))


def test_a_plain_sentence():
    (parsed,) = parse(["the dog chased a cat."])
    assert parsed.tags == ("DET", "NOUN", "VERB", "DET", "NOUN", "PUNCT")
    assert parsed.heads == (2, 3, 0, 5, 3, 3)
    assert parsed.relations == ("det", "nsubj", "root", "det", "obj", "punct")
    assert to_penn(parsed) == DOG == parsed.constituency_tree().pformat(margin=200)
    assert parsed.dependency_tree().pformat() == "(ROOT (chased (dog (the )) (cat (a )) (. )))"


def test_the_subtypes_that_meaning_needs():
    found = relations(parse(["My letter was signed by the manager."])[0])
    assert (found["My"], found["letter"], found["manager"]) == ("nmod:poss", "nsubj:pass", "obl:agent")


def test_a_question_in_lower_case_without_its_mark():
    typed, careful = parse(["how do i change my password", "How do I change my password?"])
    assert typed.relations == careful.relations[:-1] == ("advmod", "aux", "nsubj", "root", "nmod:poss", "obj")
    assert typed.phrases[0].label == "SBARQ"


@given(texts)
def test_any_text_gets_two_well_formed_trees(text):
    (parsed,) = parse([text])
    assert parsed.words == tuple(text.split())
    assert parsed.constituency_tree().leaves() == list(parsed.words)
    assert len(list(parsed.dependency_tree().subtrees())) == 1 + len(parsed.words)
    assert [head == 0 for head in parsed.heads] == [relation == "root" for relation in parsed.relations]
    assert parsed.heads.count(0) == len(parsed.constituency_tree()) == bool(parsed.words)
    assert from_penn(to_penn(parsed)).phrases == parsed.phrases
    assert to_parses([parsed.words], ParseArrays(*(x[None] for x in to_arrays(parsed)))) == [parsed]


@given(st.lists(texts, max_size=4))
def test_a_parse_does_not_depend_on_its_batch(some):
    assert parse(some) == [parse([text])[0] for text in some]


def test_the_longest_text_is_parsed_whole():
    (parsed,) = parse(["the cat sat on the mat , and " * 64])
    assert len(parsed.heads) == parsed.phrases[0].end == 512


def test_containers_of_texts():
    assert parse([]) == []
    assert parse([" "]) == [Parse(words=())]
    assert parse(np.array(["Go home"])) == parse(text for text in ["Go home"])
    assert {"Parse", "parse"} <= {name for name in jaxgraph_sts.__all__ if getattr(jaxgraph_sts, name)}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("one text", "list of texts"),
        (None, "list of texts"),
        (["a", None], r"texts\[1\]"),
        (["a", "b " * 600], r"texts\[1\].*512"),
    ],
)
def test_bad_input_is_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        parse(given)


def test_a_saved_parser_opens_again_and_a_newer_one_is_refused(tmp_path):
    bundled_parser().save(tmp_path)
    sentence = [("Birds", "sing", "loudly")]
    assert Parser.load(tmp_path).parse_words(sentence) == bundled_parser().parse_words(sentence)
    (tmp_path / "config.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Parser.load(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "weights.safetensors"])
def test_a_damaged_parser_file_is_named(tmp_path, name):
    shutil.copytree(BUNDLED, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((BUNDLED / name).read_bytes()[:50])
    with pytest.raises(InputError, match=name):
        Parser.load(tmp_path)


def test_penn_trees_lose_what_the_treebanks_disagree_on():
    tree = "( (S (NP-SBJ-1 (NML (NN oil) (NN price)) (NN rise)) (VP (VBD hurt) (NP (-NONE- *))) (-LRB- -LRB-) (SU /)))"
    parsed = from_penn(tree)
    assert parsed.words == ("oil", "price", "rise", "hurt", "(")
    assert parsed.phrases == (("S", 0, 5), ("NP", 0, 3), ("VP", 3, 4))


@given(trees)
def test_penn_trees_survive_writing_and_reading(tree):
    assert from_penn(to_penn(from_penn(tree))) == from_penn(tree)


@pytest.mark.parametrize("tree", ["(S (NP (NN a))", "word", "(S a (NN b))", "(S " * 2000 + "(NN a)" + ")" * 2000])
def test_a_malformed_penn_tree_is_refused(tree):
    with pytest.raises(InputError, match="not a Penn tree"):
        from_penn(tree)


def test_conllu_survives_writing_and_reading():
    (parsed,) = parse(["It isn't late."])
    lines = to_conllu("It isn't late.", parsed).splitlines()
    lines.insert(2, "2-3\tisn't" + "\t_" * 8)
    ((text, read),) = read_conllu(["", *lines, "", ""])
    assert (text, read.words, read.heads, read.relations) == (
        "It isn't late.",
        parsed.words,
        parsed.heads,
        parsed.relations,
    )


def test_decomposed_accents_parse_as_composed_ones():
    texts = [unicodedata.normalize(form, "He said. Baë Güfü-Muçdülä") for form in ("NFC", "NFD")]
    composed, decomposed = parse(texts)
    assert replace(decomposed, words=composed.words) == composed
