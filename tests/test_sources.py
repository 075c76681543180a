"""Word vectors and parses from elsewhere."""

import gzip

import numpy as np
import pytest
import spacy
from gensim.models import KeyedVectors
from spacy.tokens import Doc

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import open_encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.features.spec import EncoderSpec
from jaxgraph_sts.syntax.labels import RELATIONS
from jaxgraph_sts.syntax.parser import BUNDLED
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.syntax.treebanks import read_conllu_file

GLOVE = b"dog 1 2 3\nParis 4 5 6\n"
CONLLU = "# text = Dogs bark\n1\tDogs\t_\tNOUN\t_\t_\t0\troot\t_\t_\n2\tbark\t_\tNOUN\t_\t_\t1\tappos\t_\t_\n"


def vectors(path):
    return open_encoder(EncoderSpec(str(path), kind="word2vec"))


def records_of(text, **sources):
    return Featurizer(BUNDLED, None, **sources)([Pair(Sentence(text), Sentence(text), 0, "")])[0][0]


@pytest.mark.parametrize("name", ["glove.txt", "word2vec.txt", "glove.txt.gz", "word2vec.bin", "windows.txt"])
def test_each_format_gives_the_same_vectors(tmp_path, name):
    contents = {"word2vec.txt": b"2 3\n" + GLOVE, "glove.txt.gz": gzip.compress(GLOVE)}
    contents["windows.txt"] = GLOVE.replace(b"\n", b"\r\n")
    (tmp_path / name).write_bytes(contents.get(name, GLOVE))
    if name.endswith(".bin"):
        KeyedVectors.load_word2vec_format(tmp_path / name, no_header=True).save_word2vec_format(
            tmp_path / name, binary=True
        )
    first, second = vectors(tmp_path / name).word_vectors([["Dog", "cat"], ["paris"]])
    assert (first.tolist(), second.tolist()) == ([[1, 2, 3], [0, 0, 0]], [[4, 5, 6]])


@pytest.mark.parametrize(
    "content", [b"", b"3 3\n" + GLOVE, b"dog 1 2\ncat 1 x\n", b"dog 1 nan\n", b"just some words\n"]
)
def test_a_bad_vectors_file_is_named(tmp_path, content):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(InputError, match="bad.txt"):
        vectors(tmp_path / "bad.txt")


def test_a_name_goes_to_gensims_downloader(tmp_path, monkeypatch):
    (tmp_path / "glove.txt").write_bytes(GLOVE)
    files = {"word2vec-google-news-300": tmp_path / "glove.txt"}
    monkeypatch.setattr("gensim.downloader.load", lambda name, return_path: files[name])
    assert vectors("word2vec-google-news-300").width == 3
    with pytest.raises(InputError, match="could not get glove-none through gensim"):
        vectors("glove-none")


def test_a_sentence_in_a_conllu_file_keeps_its_tree(tmp_path):
    (tmp_path / "given.conllu").write_text(CONLLU)
    given = read_conllu_file(tmp_path / "given.conllu")
    assert records_of("Dogs  bark", dependencies=given)["heads"].tolist() == [0, 0]
    assert records_of("Dogs bark")["heads"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("\t0\t", "\t2\t", "cycle"), ("\t1\tappos", "\t7\tappos", "each head"), ("\tappos", " appos", "line 3: 9")],
)
def test_a_bad_conllu_file_names_the_cause(tmp_path, old, new, cause):
    (tmp_path / "given.conllu").write_text(CONLLU.replace(old, new))
    with pytest.raises(InputError, match=f"given.conllu.*{cause}"):
        read_conllu_file(tmp_path / "given.conllu")


def test_spacys_trees_reach_the_records(monkeypatch):
    @spacy.Language.component("all_on_the_first_word")
    def stand_in(document):
        words = [token.text for token in document]
        others = len(words) - 1
        trees = {"heads": [0] * len(words), "deps": ["ROOT"] + ["dobj"] * others, "pos": ["VERB"] + ["NOUN"] * others}
        return Doc(document.vocab, words, tags=["NN"] * len(words), **trees)

    pipeline = spacy.blank("en")
    pipeline.add_pipe("all_on_the_first_word")
    monkeypatch.setattr(spacy, "load", lambda name, exclude: pipeline)
    records = records_of("Dogs bark. Cats purr", spacy=SpacyParser())
    assert records["heads"].tolist() == [0, 0, 0, 3, 3]
    assert np.take(RELATIONS, records["relations"]).tolist() == ["root", "obj", "obj", "root", "obj"]
