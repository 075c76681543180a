import shutil
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from numpy.testing import assert_allclose
from transformers import AutoTokenizer, BertModel

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import Encoder, open_encoder
from jaxgraph_sts.features.featurizer import Featurizer
from jaxgraph_sts.features.records import parse_of
from jaxgraph_sts.features.spec import MINILM, EncoderSpec
from jaxgraph_sts.features.tags import EDGE_TAGS, tag_sequence, tag_vectors
from jaxgraph_sts.nn.layers import principal_projection
from jaxgraph_sts.syntax.parser import BUNDLED
from tests.builders import DOG, MAN, records

SENTENCES = [["A", "zebroid", "is", "unbelievably", "fast", "."], ["Hi"], ["the", "cat", "sat"] * 4]


def torch_word_vectors(folder, words):
    pieces = AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        states = BertModel.from_pretrained(folder).eval()(**pieces).last_hidden_state[0].numpy()
    return [states[np.array(pieces.word_ids()) == index].mean(0) for index in range(len(words))]


def assert_matches_torch(encoder):
    for words, vectors in zip(SENTENCES, encoder.word_vectors(SENTENCES), strict=True):
        assert_allclose(vectors, torch_word_vectors(encoder.folder, words), atol=1e-4, rtol=0)


def test_the_encoder_matches_pytorch(tiny_bert):
    assert_matches_torch(Encoder(EncoderSpec(str(tiny_bert))))


def test_a_sentence_longer_than_the_encoder_is_read_in_windows(tiny_bert):
    encoder = Encoder(EncoderSpec(str(tiny_bert)))
    whole, first, rest = encoder.word_vectors([["cat"] * 62 + ["dog"] * 3, ["cat"] * 62, ["dog"] * 3])
    assert_allclose(whole, np.concatenate([first, rest]), atol=1e-5)


def test_minilm_from_the_hub_matches_pytorch():
    assert_matches_torch(Encoder(EncoderSpec(MINILM)))


def test_bert_bases_older_weight_names_load(tiny_bert, tmp_path):
    shutil.copytree(tiny_bert, tmp_path, dirs_exist_ok=True)
    weights = safetensors.numpy.load_file(tiny_bert / "model.safetensors")
    renamed = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in weights.items()
    }
    safetensors.numpy.save_file(renamed, tmp_path / "model.safetensors")
    old, new = (Encoder(EncoderSpec(str(folder))).word_vectors(SENTENCES)[0] for folder in (tmp_path, tiny_bert))
    assert np.array_equal(old, new)


def test_static_features_are_rows_of_the_piece_table(tiny_bert):
    encoder = Encoder(EncoderSpec(str(tiny_bert), layers=0))
    table = safetensors.numpy.load_file(tiny_bert / "model.safetensors")["embeddings.word_embeddings.weight"]
    expected = [table[encoder.tokenizer.encode(word).ids[1:-1]].mean(0) for word in SENTENCES[0]]
    assert_allclose(encoder.word_vectors(SENTENCES)[0], expected, atol=1e-6)


def test_a_folder_that_is_no_bert_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(InputError, match="not a BERT model"):
        Encoder(EncoderSpec(str(tmp_path)))


def pair(a, b, tree=None):
    return Pair(Sentence(a, tree), Sentence(b), 1.0, "pairs.tsv, line 7")


@pytest.fixture
def featurizer(tiny_bert, tmp_path, monkeypatch):
    """Makes featurizers over one empty cache, and lists the sentences that they encode."""
    monkeypatch.setenv("JAXGRAPH_STS_CACHE", str(tmp_path))

    def make(layers=None, **options):
        encoder = Encoder(EncoderSpec(str(tiny_bert), layers))
        encode = encoder.word_vectors
        encoder.word_vectors = lambda sentences: make.encoded.extend(map(" ".join, sentences)) or encode(sentences)
        return Featurizer(BUNDLED, encoder, **options)

    make.encoded = []
    return make


def test_each_distinct_sentence_is_encoded_once_and_mapped_from_disk(featurizer):
    first = featurizer()([pair("Dogs bark", "Cats purr"), pair("Cats purr", "Dogs bark")])
    later = featurizer()([pair("Dogs bark", "Fish swim")])
    assert sorted(featurizer.encoded) == ["Cats purr", "Dogs bark", "Fish swim"]
    assert first[0][0].tobytes() == first[1][1].tobytes() == later[0][0].tobytes()
    assert isinstance(later[0][0].base.base, np.memmap)


def test_another_model_has_another_cache(featurizer):
    contextual, static = (featurizer(layers)([pair("Dogs bark", "Dogs bark")])[0][0] for layers in (None, 0))
    assert featurizer.encoded == ["Dogs bark"] * 2
    assert not np.allclose(contextual["vectors"], static["vectors"])


@pytest.mark.parametrize("part", ["words", "index"])
def test_a_damaged_cache_is_filled_again(featurizer, tmp_path, part):
    before = featurizer()([pair("Dogs bark", "Cats purr")])[0][0].tobytes()
    (path,) = tmp_path.rglob(f"*.{part}.npy")
    path.write_bytes(path.read_bytes()[:-20])
    assert featurizer()([pair("Dogs bark", "Cats purr")])[0][0].tobytes() == before


def test_given_trees_replace_the_parsers(featurizer):
    pairs = [pair("Dogs bark", "Dogs bark", tree="(ROOT (FRAG (INTJ (UH Dogs)) (UH bark)))")]
    ((given, without_tree),) = featurizer(given_trees=True)(pairs)
    assert tag_sequence(parse_of(given)) == ["FRAG", "INTJ", "UH", "UH"]
    assert featurizer()(pairs)[0][0].tobytes() == without_tree.tobytes() != given.tobytes()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (pair("a " * 600, "b"), "600 words"),
        (pair("\u200b", "b"), "no words"),
        (pair("a", "b", tree="(S (NN a)"), "not a Penn tree"),
    ],
)
def test_an_unusable_sentence_is_named_before_any_work(featurizer, bad, cause):
    with pytest.raises(InputError, match=f"pairs.tsv, line 7: .*{cause}"):
        featurizer(given_trees=True)([pair("Dogs bark", "Cats purr"), bad])
    assert featurizer.encoded == []


def test_tag_vectors_come_from_tag_sequences_and_repeat():
    parses = [parse_of(records(tree)) for tree in (DOG, MAN)]
    assert tag_sequence(parses[0]) == "S NP DT NN VP VBD NP DT NN .".split()
    table = tag_vectors(parses, 8)
    assert np.array_equal(table, tag_vectors(parses, 8))
    assert {EDGE_TAGS[row] for row in np.flatnonzero(table.any(1))} == {tag for p in parses for tag in tag_sequence(p)}


def test_without_gensim_each_use_says_what_to_do(tmp_path, monkeypatch):
    for name in ("gensim", "gensim.models", "gensim.downloader"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setenv("JAXGRAPH_STS_CACHE", str(tmp_path))
    (tmp_path / "vectors.txt").write_text("dog 1 2\n")
    for model in ("glove-twitter-25", str(tmp_path / "vectors.txt")):
        with pytest.raises(InputError, match="pip install gensim.*Python 3.13.*--features"):
            open_encoder(EncoderSpec(model, kind="word2vec"))
    with pytest.raises(InputError, match="pip install gensim.*Python 3.13.*--variant"):
        tag_vectors([parse_of(records(DOG))], 8)


def test_the_projection_keeps_the_directions_that_vary_most():
    vectors = np.random.default_rng(0).normal(size=(2000, 3)) * [0.1, 5, 1] + 7
    mean, axes = principal_projection(vectors, 2)
    assert np.abs(axes).argmax(0).tolist() == [1, 2]
    assert_allclose(np.mean(((vectors - mean) @ axes) ** 2), 1, rtol=1e-4)
    assert principal_projection(vectors, 5)[1].shape == (3, 5)


@pytest.mark.parametrize(("precision", "gap"), [("float32", 1e-5), ("auto", 0.03)])
def test_text_vectors_are_the_mean_of_pytorchs_states_whatever_the_batch(tiny_bert, precision, gap):
    """In "auto", a CPU takes ONNX Runtime's 8-bit products."""
    from transformers import AutoModel, AutoTokenizer

    texts = ["a dog barks", "the cat sleeps", "hello", "one two three " * 15, "rain falls on the old harbour"] * 8
    model, tokenizer = AutoModel.from_pretrained(tiny_bert), AutoTokenizer.from_pretrained(tiny_bert)
    means = np.stack([model(**tokenizer(x, return_tensors="pt"))[0][0].mean(0).detach().numpy() for x in texts[:5]])
    encoder = Encoder(EncoderSpec(str(tiny_bert)), precision)
    found = encoder.text_vectors([text.split() for text in texts])
    np.testing.assert_allclose(found[:5], means / np.linalg.norm(means, axis=1, keepdims=True), atol=gap)
    np.testing.assert_allclose(found[:5], [encoder.text_vectors([text.split()])[0] for text in texts[:5]], atol=1e-5)
    assert ("quantized" in vars(encoder)) == (precision == "auto")
