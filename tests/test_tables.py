import csv
import datetime
import gzip
import io
import json
import sys

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.columns import label_column, pair_columns, text_column
from jaxgraph_sts.io.labels import label_values, task_of
from jaxgraph_sts.io.output import output_format, write_table
from jaxgraph_sts.io.tables import ReadOptions, read_table

HEADER = ["id", "text1", "text2"]
ROWS = [["007", "NA", "null"], ["8", 'Say "hi", café;\n\nthen, go', "two, words"], ["9", "last", "row"]]
PAIRS = [row[1:] for row in ROWS]


def written(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(rows):
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), content := io.BytesIO())
    return content.getvalue()


CLEAN = written([HEADER, *ROWS])
SAVED = {
    "clean.csv": CLEAN,
    "marked.CSV": "\ufeff" + CLEAN,
    "semicolons.csv": "sep=;\n" + written([HEADER, *ROWS], delimiter=";"),
    "quoted.csv": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "titled.csv": written([["My pairs", "", ""], [], HEADER, ["", "", ""], *ROWS, []]),
    "capitals.csv": written([["ID", " Text 1", "TEXT_2", ""], *(row + [""] for row in ROWS)]),
    "tabs.tsv": written([HEADER, *ROWS], delimiter="\t"),
    "commas.txt": CLEAN,
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "book.xlsx": workbook([["My pairs"], [], HEADER, ROWS[0], [], *ROWS[1:]]),
    "book.xlsx.gz": gzip.compress(workbook([HEADER, *ROWS])),
    "columns.parquet": parquet([HEADER, *ROWS]),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, *needs, **reading):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, needs or [pair_columns()], ReadOptions(**reading))

    return read


def needed(table):
    return [[row.cells[place] for place in table.places] for row in table.rows]


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_gives_the_same_rows(read, name):
    table = read(name, SAVED[name])
    assert (table.places, [row.cells for row in table.rows]) == ((1, 2), ROWS)


@pytest.mark.parametrize("content", [CLEAN.encode(), SAVED["packed.csv.gz"], SAVED["lines.jsonl"].encode()])
def test_standard_input(content, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert needed(read_table(type(tmp_path)("-"), [pair_columns()], ReadOptions())) == PAIRS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(read, encoding):
    assert needed(read("a.csv", CLEAN.encode(encoding), encoding=encoding)) == PAIRS
    with pytest.raises(InputError, match=r"a.csv, line \d: not UTF-8 text.*--encoding"):
        needed(read("a.csv", CLEAN.encode(encoding)))


@given(st.lists(st.lists(st.sampled_from(['"Hi', 'so"', "a b", '"x" y', 'a "b" c']), min_size=2, max_size=2)))
def test_a_stray_quote_between_tabs_swallows_nothing(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "stray.tsv"
    path.write_text("".join("\t".join(row) + "\n" for row in [["a", "b"], *rows]))
    assert needed(read_table(path, [pair_columns()], ReadOptions())) == rows


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", 'question\n"Well, why\n\nnot; then\n', ["question", '"Well, why', "not; then"]),
        ("a.txt", "id\tquestion\n1\tWhy?\n", ["Why?"]),
        ("a.csv", 'Question\nWell, why?\n"One,\ntwo"\n"So" what\n', ["Well, why?", "One,\ntwo", '"So" what']),
        ("a.csv", "Questions,\nid,question\n1,Why?\n", ["Why?"]),
        ("a.csv", "Well, why is it so?\nHow?\nWho?\n", ["Well, why is it so?", "How?", "Who?"]),
        ("a.csv", ",title,text\n0,question,Why?\n", ["Why?"]),
        ("a.tsv", 'text\n"Why\nnot\nso"\n', ['"Why', "not", 'so"']),
    ],
)
def test_one_column_of_texts(read, name, content, texts):
    assert needed(read(name, content, text_column())) == [[text] for text in texts]


def test_columns_by_flag_and_without_a_header(read):
    assert needed(read("a.csv", "x,Old,New\n1,a,b\n", pair_columns(["new", "old"]))) == [["b", "a"]]
    assert needed(read("a.tsv", "Is it on?\tIt is.\nx\ty\n")) == [["Is it on?", "It is."], ["x", "y"]]
    assert needed(read("a.csv", "1,a,b\n", pair_columns(["3", "2"]), header=False)) == [["b", "a"]]
    both = "a,b,score,entailment\nx,y,3,neutral\n"
    assert needed(read("a.csv", both, pair_columns(), label_column(task="nli"))) == [["x", "y", "neutral"]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "\n\n", " is empty"),
        ("a.csv", "foo,bar\nx,y\n", ", line 1: none of the columns 'foo', 'bar'.*--columns.*--no-header"),
        ("a.csv", "a,b,q1,q2\n", ", line 1: the pairs could be in"),
        ("a.csv", "a,b,B\n", ": two columns are named"),
        ("a.csv", "a,b\nx,y\nx,y,z\n", ", line 3: 3 cells"),
        ("a.csv", "a,b\nx\n", ", line 2: 1 cells"),
        ("a.csv", 'a,b\nx,"y\nz,w\n', ", line 2: a quote opens here"),
        ("a.csv", "a,b\nx," + "y" * 1_000_000, ", line 2: longer than the limit"),
        ("a.jsonl", '{"a": "x", "b": "y"}\n{"a": "x"}', ", line 2: the key 'b' is missing"),
        ("a.jsonl", '{"a": "x", "b": "\\ud800"}', ", line 1: not one whole JSON object"),
        ("a.json", "[1]", ", line 1: not a JSON object"),
        ("a.csv.gz", SAVED["packed.csv.gz"][:-20], ": Compressed file ended"),
        ("a.xlsx", SAVED["book.xlsx"][:-200], " is not a whole xlsx"),
        ("a.parquet", SAVED["columns.parquet"][:-20], " is not a whole Parquet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_name_line_and_cause(read, name, content, cause):
    with pytest.raises(InputError, match=name + cause):
        needed(read(name, content))


@pytest.mark.parametrize(
    ("labels", "scale", "task", "values"),
    [
        (["1,5", "5", 3], (1, 5), "similarity", [0.125, 1, 0.5]),
        (["Yes", " no", "TRUE", False, "1.0"], None, "duplicate", [1, 0, 1, 0, 1]),
        (["Neutral", "ENTAILMENT", 0], None, "nli", [2, 1, 0]),
    ],
)
def test_labels(labels, scale, task, values):
    assert (task_of(labels), label_values(labels, task, scale, str).tolist()) == (task, values)


@pytest.mark.parametrize(
    ("label", "task"), [("", "similarity"), ("nan", "similarity"), (None, "duplicate"), (2, "duplicate"), ("0", "nli")]
)
def test_a_bad_label_names_its_row(label, task):
    with pytest.raises(InputError, match="^0: the label"):
        label_values([label], task, None, str)


def write(table, path):
    write_table(table, ["score"], ((row, [0.5]) for row in table.rows), output_format(None, path), path)


def test_output_keeps_the_columns_and_runs_no_formula(read, tmp_path):
    write(read("a.csv", "a,b,score,=x\n=1+1,@é,-3.5, +cmd\n"), tmp_path / "out.csv")
    assert (
        tmp_path / "out.csv"
    ).read_bytes().decode() == "\ufeffa,b,score,'=x,score_2\r\n'=1+1,'@é,-3.5,' +cmd,0.5\r\n"


def test_json_output_keeps_types_and_text(read, tmp_path):
    write(read("a.xlsx", workbook([["a", "b", "day"], ["-x", 7, datetime.datetime(2020, 1, 2)]])), tmp_path / "o.jsonl")
    assert json.loads((tmp_path / "o.jsonl").read_text()) == {
        "a": "-x",
        "b": 7,
        "day": "2020-01-02 00:00:00",
        "score": 0.5,
    }


def test_a_failed_write_leaves_the_old_file(read, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(InputError):
        write(read("a.csv", "a,b\n" + "x,y\n" * 50 + "z\n"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old" and len(list(tmp_path.iterdir())) == 2
