import gzip
import hashlib
import json
import logging
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgraph_sts.datasets import formats
from jaxgraph_sts.datasets.catalog import SOURCES, load_dataset
from jaxgraph_sts.datasets.download import fetch
from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.datasets.splits import drop_repeats, hold_out, sentence_key
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.files import MAX_LINE

HEADER = "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment\n"
SICK = HEADER + "1\tA café, open\tNA\t4.5\tENTAILMENT\n2\t007\tIt rains\t1\tNEUTRAL\n"


def contents(pairs):
    return [pair and (pair.a.text, pair.b.text, pair.label, pair.entailment) for pair in pairs]


@pytest.fixture
def read(tmp_path):
    def read(reader, content):
        (tmp_path / "pairs").write_bytes(content if isinstance(content, bytes) else content.encode())
        return contents(reader(tmp_path / "pairs"))

    return read


@pytest.mark.parametrize(
    "saved",
    [
        SICK,
        "\ufeff" + SICK.replace("\n", "\r\n"),
        SICK.replace("\n", "\r"),
        "My pairs\n\n" + SICK.replace("\n", "\n\t\t\t\t\n\n"),
        SICK.replace(HEADER, HEADER.upper().replace("_", " ")).replace("NEUTRAL", "Neutral"),
        SICK.replace("\t", ";").replace("4.5", "4,5"),
        SICK.replace("A café, open", '"A café, open"').replace("\t", ","),
        "".join("\t".join(f'"{cell}"' for cell in line.split("\t")) + "\n" for line in SICK.splitlines()),
        "".join("\t".join(line.split("\t")[::-1]) + "\t\n" for line in SICK.splitlines()),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_pairs(read, saved):
    assert read(formats.read_sick, saved) == [("A café, open", "NA", 4.5, 1), ("007", "It rains", 1.0, 2)]


@pytest.mark.parametrize(
    "saved",
    [
        'Say "hi", then\tB\t1\n',
        '\n\t\t\n"Say ""hi"", then"\tB\tTRUE\t\n',
        '"Say ""hi"", then"\t"B"\t"1"\n',
        '"Say ""hi"", then";B;1.0\n',
        '"Say ""hi"", then",B,1\n',
    ],
)
def test_a_file_without_a_header_as_people_save_it(read, saved):
    assert read(formats.read_quora_split, saved) == [('Say "hi", then', "B", 1, None)]


def test_a_stray_quote_swallows_no_rows(read):
    assert [row[0] for row in read(formats.read_sick, SICK.replace("A café", '"A café'))] == ['"A café, open', "007"]


def test_the_other_publishers_formats(read):
    stsb = 'main-news\tMSRpar\t2012\t1\t0.000\t"A\tB\nmain-captions\tMSRvid\t2012\t2\t5.000\tC\tD\tsource\tsource\n'
    assert read(formats.read_stsb, stsb) == [('"A', "B", 0, None), ("C", "D", 5, None)]
    assert read(partial(formats.read_stsb, origin="MSRvid"), stsb) == [("C", "D", 5, None)]
    snli = "\n".join(
        json.dumps({"gold_label": label, "sentence1": "A", "sentence2": "B"}) for label in ("-", "contradiction")
    )
    assert read(formats.read_snli, snli) == [None, ("A", "B", 0, 0)]
    quora = 'id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n\t\t\t"Say ""hi""\nnow"\tB\t1\n2\t3\t4\tA\t\t0\n'
    assert read(formats.read_quora, quora) == [('Say "hi"\nnow', "B", 1, None), None]
    assert read(formats.read_quora_split, "A ?\tB ?\t0\n") == [("A ?", "B ?", 0, None)]
    assert read(formats.read_paws, "id\tsentence1\tsentence2\tlabel\r\n1\tA\tB\t1\r\n") == [("A", "B", 1, None)]
    mrpc = '\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\r\n0\t5\t6\t"A," he said\tB\r\n'
    assert read(formats.read_mrpc, mrpc) == [('"A," he said', "B", 0, None)]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (formats.read_sick, SICK.replace("4.5", "5.5"), "line 2: the label '5.5' is outside the scale of 1 to 5"),
        (formats.read_sick, SICK.replace("4.5", "nan"), "line 2: the label 'nan' is not a number"),
        (formats.read_sick, SICK.replace("4.5", "high"), "line 2: the label 'high' is not a number"),
        (formats.read_sick, SICK.replace("NEUTRAL", "maybe"), "line 3: the label 'maybe'"),
        (formats.read_sick, SICK.replace("\tIt rains", ""), "line 3: 4 fields, but the header has 5"),
        (formats.read_sick, SICK.replace("It rains", "It\trains"), "line 3: 6 fields"),
        (formats.read_sick, SICK.replace("It rains", " "), "line 3: the second sentence is empty"),
        (formats.read_sick, SICK.replace("pair_ID", "sentence_a"), "line 1: two columns are named"),
        (formats.read_sick, SICK.removeprefix(HEADER), "no header with the columns sentence_A"),
        (formats.read_sick, SICK.encode("latin-1"), "line 2: not UTF-8"),
        (formats.read_sick, SICK.encode("utf-16-le"), "line 1: not UTF-8"),
        (formats.read_sick, SICK + "a" * (MAX_LINE + 1), "line 4: longer than the limit"),
        (formats.read_stsb, "a\tb\tc\n", "line 1: expected 7"),
        (formats.read_stsb, "news\tx\t2012\t1\t5\tA\tcut\tB\n", "line 1: expected 7 fields, found 8"),
        (formats.read_stsb, "news,x,2012,1,5,A man, a dog, a cat,B\n", "line 1: expected 7 fields, found 9"),
        (formats.read_quora, 'question1\tquestion2\tis_duplicate\n"A\tB\t1\nC 5"\tD\t0\n', "line 2: a quote opens"),
        (formats.read_snli, "\n{", "line 2: not JSON"),
        (formats.read_snli, '{"gold_label": "neutral", "sentence1": 3}', "line 1: the field sentence1"),
        (formats.read_quora, 'question1\tquestion2\tis_duplicate\n"A\tB\t1\nC\tD\t0\n', "line 2: a quote opens"),
        (formats.read_quora_split, "A\tB\t2\n", "line 1: the label '2'"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_a_bad_row_is_named_with_its_line(read, reader, content, message):
    with pytest.raises(InputError, match=message):
        read(reader, content)


def paws_rows(name, count):
    return "id\tsentence1\tsentence2\tlabel\n" + "".join(
        f"{n}\t{name} {n}\tother {name} {n}\t{n % 2}\n" for n in range(count)
    )


def test_subsets_gzip_and_missing_splits(tmp_path, caplog):
    (tmp_path / "paws").mkdir()
    train = paws_rows("train", 40) + "40\tOther dev 1!\tdev 1\t1\n"
    (tmp_path / "paws/train_subset.tsv.gz").write_bytes(gzip.compress(train.encode()))
    with pytest.raises(InputError, match="dev.tsv is missing"):
        load_dataset("paws", tmp_path)
    (tmp_path / "paws/dev.tsv").write_text(paws_rows("dev", 6))
    with caplog.at_level(logging.INFO, "jaxgraph_sts"):
        splits = load_dataset("paws", tmp_path).splits
    assert "read 41 rows from train_subset.tsv.gz (a subset)" in caplog.text
    assert [pair.a.text for pair in splits["test"]] == [f"dev {n}" for n in range(6)]
    assert sorted(pair.a.text for pair in splits["train"] + splits["dev"]) == sorted(f"train {n}" for n in range(40))
    (tmp_path / "paws/train_subset.tsv.gz").write_bytes(gzip.compress(train.encode())[:-30])
    with pytest.raises(InputError, match="cannot read .*train_subset.tsv.gz"):
        load_dataset("paws", tmp_path)


def pair(a, b):
    return Pair(Sentence(a), Sentence(b), 0, "")


def test_a_repeat_is_found_whatever_its_case_punctuation_tokens_or_order():
    pairs = [pair("It is n't -LRB- odd -RRB-", "go home"), pair("Go home.", "It is odd")]
    assert drop_repeats(pairs, [pair("Go home!", "It isn't (odd).")]) == pairs[1:]


@given(st.lists(st.tuples(st.integers(0, 80), st.integers(0, 80)), max_size=40))
def test_a_held_out_part_shares_no_sentence_with_the_rest(links):
    pairs = [pair(f"s{a}", f"S{b}.") for a, b in links]
    rest, held = hold_out(pairs, 0.3)
    assert len(rest) + len(held) == len(pairs) and len(held) <= 0.3 * len(pairs)
    kept, out = ({sentence_key(s.text) for pair in part for s in (pair.a, pair.b)} for part in (rest, held))
    assert not kept & out


def test_the_sample_has_400_pairs_of_distinct_sentences():
    splits = load_dataset("sample").splits
    assert [len(pairs) for pairs in splits.values()] == [280, 60, 60]
    assert len({s.text for pairs in splits.values() for pair in pairs for s in (pair.a, pair.b)}) == 800


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("sick", [4500, 500, 4927]),
        ("stsb", [5749, 1500, 1379]),
        ("msrvid", [1000, 250, 250]),
        ("snli", [68518, 10000, 10000]),
        ("qqp", [106795, 10000, 10000]),
        ("paws", [10000, 8000]),
        ("mrpc", [4076, 1725]),
    ],
)
def test_the_public_sets_are_read_whole(shared_data, caplog, name, rows):
    with caplog.at_level(logging.INFO, "jaxgraph_sts"):
        splits = load_dataset(name, shared_data).splits
    assert [record.args[2] for record in caplog.records if "rows from" in record.msg] == rows
    assert len(splits["test"]) == (9824 if name == "snli" else rows[-1])


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A loopback server over a folder, in place of every set's public address."""
    site = tmp_path / "site"
    site.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("JAXGRAPH_STS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, source in SOURCES.items():
        local = [
            replace(d, url=f"http://127.0.0.1:{server.server_port}/{d.url.rpartition('/')[2]}", sha256=None)
            for d in source.downloads
        ]
        monkeypatch.setitem(SOURCES, name, replace(source, downloads=tuple(local)))
    yield site
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["paws", "snli", "qqp", "stsb"])
def test_a_set_is_downloaded_once(publisher, tmp_path, name):
    inside = tmp_path / "archive" / "final"
    inside.mkdir(parents=True)
    for split in ("train", "dev", "test"):
        (inside / f"sts-{split}.tsv").write_text(f"news\tMSRpar\t2012\t1\t5\t{split}\tB\n")
        rows = [{"id": n, "sentence1": f'"{split}\t{n}', "sentence2": "B", "label": n % 2} for n in range(3)]
        shard = publisher / f"{split.replace('dev', 'validation')}-00000-of-00001.parquet"
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), shard)
        (inside / f"snli_1.0_{split}.jsonl").write_text(
            json.dumps({"gold_label": "neutral", "sentence1": split, "sentence2": "B"})
        )
    shutil.make_archive(publisher / "STS-B", "zip", inside.parent)
    shutil.make_archive(publisher / "snli_1.0", "zip", inside.parent)
    quora = paws_rows("question", 100).replace("sentence", "question").replace("label", "is_duplicate")
    (publisher / "quora_duplicate_questions.tsv").write_text(quora)
    first = load_dataset(name)
    shutil.rmtree(publisher)
    assert load_dataset(name) == first
    assert [len(pairs) for pairs in first.splits.values()] == {
        "paws": [3, 3, 3],
        "snli": [1, 1, 1],
        "stsb": [1, 1, 1],
        "qqp": [81, 9, 10],
    }[name]
    assert {path.name for path in (tmp_path / "cache/data" / name).iterdir()} == {
        x for download in SOURCES[name].downloads for x in download.files
    }
    assert name != "paws" or first.splits["dev"][2].a.text == '"dev\t2'


@pytest.mark.parametrize("served", [None, "<html>Moved</html>"])
def test_a_failed_download_says_which_file_to_put_where(publisher, tmp_path, served):
    if served:
        (publisher / "sick_train.zip").write_text(served)
    with pytest.raises(InputError) as error:
        load_dataset("sick")
    assert f"Put SICK_train.txt in {tmp_path / 'cache/data/sick'}" in str(error.value)
    assert list((tmp_path / "cache/data/sick").iterdir()) == []


def test_a_download_with_another_checksum_is_not_kept(publisher, tmp_path):
    download = replace(SOURCES["mrpc"].downloads[0], sha256=hashlib.sha256(b"right").hexdigest())
    (publisher / download.files[0]).write_bytes(b"wrong")
    with pytest.raises(InputError, match="has the SHA-256"):
        fetch(download, tmp_path / "mrpc")
    assert list((tmp_path / "mrpc").iterdir()) == []
    (publisher / download.files[0]).write_bytes(b"right")
    fetch(download, tmp_path / "mrpc")
    assert (tmp_path / "mrpc" / download.files[0]).read_bytes() == b"right"


def test_every_address_is_encrypted_and_has_a_checksum_where_one_is_published():
    assert all(x.url.startswith("https://") for source in SOURCES.values() for x in source.downloads)
    assert {name for name, source in SOURCES.items() for x in source.downloads if not x.sha256} == {"sick", "qqp"}
