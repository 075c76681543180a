import csv
import datetime
import gzip
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import as_text
from jaxgraph_sts.io.columns import label_column, pair_columns, text_column
from jaxgraph_sts.io.files import MAX_LINE
from jaxgraph_sts.io.labels import label_values, task_of
from jaxgraph_sts.io.output import output_format, records_of, write_table
from jaxgraph_sts.io.tables import ReadOptions, Row, Table, read_table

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
    "excel.txt": written([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "trailing.csv": written([HEADER, *(row + [""] for row in ROWS)]),
    "semicolons.csv": "sep=;\n" + written([HEADER, *ROWS], delimiter=";"),
    "quoted.csv": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "titled.csv": written([["My pairs", "", ""], [], HEADER, ["", "", ""], *ROWS, []]),
    "capitals.csv": written([["ID", " Text 1", "TEXT_2", ""], *(row + [""] for row in ROWS)]),
    "tabs.tsv": written([HEADER, *ROWS], delimiter="\t"),
    "commas.txt": CLEAN,
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "array.json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=2),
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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_another_encoding_is_named(read, encoding):
    assert needed(read("a.csv", CLEAN.encode(encoding), encoding=encoding)) == PAIRS
    with pytest.raises(InputError, match=r"a.csv, line \d: not UTF-\w+ text.*--encoding"):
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
        ("a.csv", "a,b,B\n", ", line 1: two columns are named"),
        ("a.csv", "a,b\nx,y\nx,y,z\n", ", line 3: 3 cells"),
        ("a.csv", "a,b\nx\n", ", line 2: 1 cells"),
        ("a.csv", 'a,b\nx,"y\nz,w\n', ", line 2: a quote opens here"),
        ("a.csv", "a,b\nx," + "y" * MAX_LINE, ", line 2: longer than the limit"),
        ("a.jsonl", '{"a": "x", "b": "y"}\n{"a": "x"}', ", line 2: the key 'b' is missing"),
        ("a.jsonl", '{"a": "x", "b": "y\n{"a": "x", "b": "y"}', ", line 1: not one whole JSON object"),
        ("a.json", "[1]", ", item 1: not a JSON object"),
        ("a.json", '[{"a": "x", "b": "y"},', " is not one whole JSON array"),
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
    assert (task_of(labels, "duplicate"), label_values(labels, task, scale, str).tolist()) == (task, values)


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


FEEDBACK = [
    ["id", "feedback", "type"],
    ["1", "How do I pay?", "Billing"],
    ["2", "Where is my order?", "Question"],
    ["3", "The app crashes on start.", "Bug"],
    ["4", "Is the shop open?", "Question"],
]


@pytest.mark.parametrize("name", ["f.csv", "f.xlsx"])
@pytest.mark.parametrize("above", [[], [["Our feedback"]]])
def test_a_data_row_is_never_taken_for_the_header(read, name, above):
    content = (workbook if name == "f.xlsx" else written)(above + FEEDBACK)
    with pytest.raises(InputError, match="choose with --column"):
        read(name, content, text_column())
    assert needed(read(name, content, text_column("feedback"))) == [row[1:2] for row in FEEDBACK[1:]]
    with pytest.raises(InputError, match="--column names 'question'"):
        read(name, content, text_column("question"))


@pytest.mark.parametrize("line", ["Question, how do I cancel?", "Question,help", "text;more"])
@pytest.mark.parametrize("after", [[], ["Why?", "Well, why not?", "Who?"]])
def test_no_text_of_one_column_is_taken_for_a_header(read, line, after):
    texts = ["How do I pay?", line, *after]
    assert needed(read("a.csv", "\n".join(["text", *texts]), text_column())) == [[text] for text in texts]
    assert needed(read("a.txt", "\n".join(texts), text_column())) == [[text] for text in texts]
    with pytest.raises(InputError, match="row 3: 2 cells"):
        needed(read("a.xlsx", workbook([["text"], *(re.split("[,;]", text) for text in texts)]), text_column()))


def test_a_header_under_a_wide_title_is_found_by_its_flag(read):
    content = "Exported,by,Ana,today\nid,text\n1,Why?\n"
    with pytest.raises(InputError, match="--header-line"):
        read("a.csv", content, text_column())
    assert needed(read("a.csv", content, text_column("text"))) == [["Why?"]]
    assert needed(read("a.csv", content, text_column(), header_line=2)) == [["Why?"]]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_line_breaks_in_quoted_cells_and_in_the_header(read, name):
    rows = [["ticket\nnumber", "text"], ["1", "def f():\n\treturn 1"], ["2", "a\r\nb"]]
    table = read(name, written(rows, delimiter="," if name == "a.csv" else "\t"), text_column())
    assert [table.names, *(row.cells for row in table.rows)] == rows


def test_quotes_that_could_be_either_are_named_and_a_flag_settles_them(read, caplog):
    content = 'a\tb\nx\t"y\nz\tw"\n'
    assert needed(read("a.tsv", content)) == [["x", '"y'], ["z", 'w"']] and "--quotes csv" in caplog.text
    assert needed(read("a.tsv", content, quotes="csv")) == [["x", "y\nz\tw"]]
    assert needed(read("a.csv", 'a,b\n"x" y,"z\n', quotes="text")) == [['"x" y', '"z']]


cells = st.lists(st.sampled_from([*'a1 \t\n\r",;|é=-\ufeff\x0b\u2028', "text", "\r\n"]), max_size=5).map("".join)


@settings(max_examples=300)
@given(
    st.sampled_from(["csv", "tsv", "jsonl", "csv.gz"]),
    cells,
    st.lists(st.lists(cells, min_size=2, max_size=2), min_size=1, max_size=4),
)
def test_whatever_is_written_is_read_back(tmp_path_factory, ending, name, rows):
    path, names = tmp_path_factory.getbasetemp() / f"back.{ending}", [f"n{name}n", "text"]
    write(Table(Path("in"), names, (1,), (Row(0, row) for row in rows)), path)
    table = read_table(path, [text_column()], ReadOptions())
    expected = [[*row, 0.5] if ending == "jsonl" else [*map(as_text, row), "0.5"] for row in rows]
    assert (table.names, [row.cells for row in table.rows]) == ([*names, "score"], expected)


def test_a_nul_is_not_written_where_it_could_not_be_read(read, tmp_path):
    with pytest.raises(InputError, match="NUL.*--format jsonl"):
        write(read("a.jsonl", '{"a": "x\\u0000", "b": "y"}'), tmp_path / "out.csv")


def test_parquet_values_that_python_lacks_become_text_and_nan_null(tmp_path):
    columns = {
        "a": ["x"],
        "b": ["y"],
        "at": pa.array([1], pa.timestamp("ns")),
        "far": pa.array([[{"day": 3_000_000}]], pa.list_(pa.struct([("day", pa.date32())]))),
        "list": [[1.0, float("nan")]],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    code = """
import sys; sys.path.insert(0, sys.argv[2])
from pathlib import Path
from jaxgraph_sts.io import columns, output, tables
table = tables.read_table(Path(sys.argv[1]), [columns.pair_columns()], tables.ReadOptions())
output.write_table(table, [], ((row, []) for row in table.rows), "jsonl", None)"""
    found = json.loads(
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.parquet", tmp_path]),
        parse_constant=pytest.fail,
    )
    assert (found["at"], found["far"], found["list"]) == (
        "1970-01-01 00:00:00.000000001",
        [{"day": "10183-09-21"}],
        [1, None],
    )


def test_a_workbook_as_excel_saves_it(read):
    book = openpyxl.Workbook()
    book.active.sheet_state, sheet = "hidden", book.create_sheet("shown")
    book.worksheets[0].append(["text"])
    for row in (["text", "sum"], ["One_x000D_\ntwo", "=1+1"], ['=UPPER("x")', 3]):
        sheet.append(row)
    book.active = sheet
    book.save(content := io.BytesIO())
    rows = read("a.xlsx", content.getvalue(), text_column("text")).rows
    assert next(rows).cells == ["One\r\ntwo", "=1+1"]
    with pytest.raises(InputError, match="row 3: 'text' holds a formula with no saved value"):
        next(rows)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_a_long_cell_in_an_unused_column_passes_through(read, name):
    row = ["x", "y", "z,\n" * 700_000]
    content = (
        json.dumps(dict(zip("abc", row, strict=True)))
        if name == "a.jsonl"
        else written(["abc", row], delimiter="," if name == "a.csv" else "\t")
    )
    assert [x.cells for x in read(name, content).rows] == [row]


def test_amounts_and_phone_numbers_pass_and_formulas_stay_text():
    plain = ["+1 555 123 4567", "+44 (0)20 7946-0958", "-1,234.50", "-$5.00", "-1 234,5 €", "-5%", "-.5", "-3e-4"]
    assert [*map(as_text, plain)] == plain
    formulas = ["=1", "-2+3", "+1-2", "+A1", "-1+cmd|' /C calc'!A0", "+1234567+SUM(1)", "@x", "\t1", "-1E5X", "-$A$1"]
    assert [*map(as_text, formulas)] == [f"'{x}" for x in formulas]


def test_payloads_name_repeated_columns_apart():
    table = Table(Path("in"), ["x", "x", "x_2", "x"], (0,), iter(()))
    assert records_of(table, [Row(1, [1, 2, 3, [float("inf")]])]) == [{"x": 1, "x_3": 2, "x_2": 3, "x_4": [None]}]


def test_csv_on_a_windows_console_has_single_line_endings(read, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(content := io.BytesIO(), newline="\r\n", write_through=True))
    write(read("a.csv", "a,b\nx,y\n"), None)
    assert content.getvalue() == b"a,b,score\r\nx,y,0.5\r\n"


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", "Questions from our support desk\nNo.,Question\n1,Why?", ["Why?"]),
        ("a.txt", "Our export\nquestion\tAnswered?\nWhy?\tno", ["Why?"]),
        ("a.csv", "Export of all our tickets\nquestion,notes\nWhy?,\nWho?,", ["Why?", "Who?"]),
        ("a.csv", "Export of all our tickets\nid,question\n", []),
        ("a.csv", "Export of all our tickets\nquestion\nWhy?", ["Why?"]),
        ("a.csv", "Questions\nid,question,What is the answer?\n1,Why?,So", ["Why?"]),
        ("a.csv", "Export\nid, question, 2024\n1,Why?,3", ["Why?"]),
        ("a.xlsx", workbook([["Our export"], ["question", "notes"], ["Why?"], ["Who?"]]), ["Why?", "Who?"]),
        ("a.tsv", "text\nHow?\nQuestion, urgent\nHi, where?", ["How?", "Question, urgent", "Hi, where?"]),
        ("a.csv", "text\nQuestion, urgent\nHi, where?", ["Question, urgent", "Hi, where?"]),
        ("a.txt", "Where is it?\nHi, question\nThanks, good.", ["Where is it?", "Hi, question", "Thanks, good."]),
        ("a.txt", "Question, how do I cancel?\nHi, where?", ["Question, how do I cancel?", "Hi, where?"]),
        ("a.tsv", 'id\ttext\tnote\n1\t"A dog\n2\tHe is 6"\tn', ['"A dog', 'He is 6"']),
        ("a.tsv", 'id\ttext\tnote\n1\t"def f():\n\treturn 1"', ["def f():\n\treturn 1"]),
        ("a.tsv", 'id\ttext\tnote\n1\t"a\nb"\tn', ["a\nb"]),
        ("a.txt", 'Question,"Hi, where is it?"\nWhy?', ['Question,"Hi, where is it?"', "Why?"]),
        ("a.xlsx", workbook([["text"], ["img_x1080_final"]]), ["img_x1080_final"]),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_titles_and_texts_are_told_apart(read, name, content, texts):
    assert needed(read(name, content, text_column())) == [[text] for text in texts]


@pytest.mark.parametrize(
    ("content", "need"),
    [
        (",feedback,type\nT-1,Refund status,Question\nT-2,It crashes.,Bug", text_column()),
        ("1,Where is my order?,Question\n2,The app crashes.,Bug", text_column()),
        ("Support tickets of last May, exported today\ntext1,text2\nA dog runs.,A cat runs.", pair_columns()),
    ],
)
def test_a_header_in_doubt_is_refused_with_the_flags_that_settle_it(read, content, need):
    with pytest.raises(InputError, match=f"{need.flag}.*--header-line"):
        read("a.csv", content, need)


@pytest.mark.parametrize("name", ["a\tb\nc", "a\tb", "a\r\n\tb"])
def test_a_tsv_header_may_hold_tabs_and_line_breaks(read, name):
    for header in ([name, "text"], ["id", name, "text"], ["text", name]):
        rows = [header, [f"Cell {place}?" for place in range(len(header))]]
        table = read("a.tsv", written(rows, delimiter="\t"), text_column())
        assert [table.names, *(row.cells for row in table.rows)] == rows


def test_a_time_in_an_unknown_zone_is_read_in_utc(read):
    kind = pa.timestamp("ms", "Mars/Olympus")
    columns = {"text": ["x"], "at": pa.array([0], kind), "all": pa.array([[1000]], pa.list_(kind))}
    pyarrow.parquet.write_table(pa.table(columns), content := io.BytesIO())
    (row,) = read("a.parquet", content.getvalue(), text_column()).rows
    assert row.cells == ["x", "1970-01-01 00:00:00.000Z", ["1970-01-01 00:00:01.000Z"]]
