"""No row of a user's file is read from the wrong column, shifted, or changed on its way to the output."""

import gzip
import io
import json
import re
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.worksheet.table import Table as ExcelTable

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io import files, parquet
from jaxgraph_sts.io.cells import as_text, cell_text
from jaxgraph_sts.io.columns import pair_columns, text_column
from jaxgraph_sts.io.output import output_format, records_of, write_table
from jaxgraph_sts.io.tables import ReadOptions, read_table


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(name, content=None, column=None, **reading):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path(name), [text_column(column)], ReadOptions(**reading))


def texts(*arguments, **reading):
    table = opened(*arguments, **reading)
    return [cell_text(row.cells[table.places[0]]) for row in table.rows]


def cleaned(table, name, chosen=None):
    """The bytes of the table less its rows that say "drop", with a column `n`."""
    results = ((row, [7]) for row in table.rows if "drop" not in row.cells)
    write_table(table, ["n"], results, output_format(chosen, Path(name), table.path), Path(name))
    return Path(name).read_bytes()


def values(sheet):
    return [[cell.value for cell in row] for row in sheet.iter_rows()]


@pytest.mark.parametrize(
    ("content", "alternative"),
    [
        ("id,Title,Name,Comment\n1,Mr,Al,My parcel is late\n2,Mr,Bo,Thanks\n3,Mr,Cy,Wrong size", "Comment"),
        ("Title,Verdict\nMr.,Great\nMr.,Bad", "Verdict"),
        ("title,review\nSenior software engineer,Too slow\nSenior software engineer,Good", "review"),
        ("subject,details of it\nLogin problem,I cannot log in\nLogin problem,The code never comes", "details of it"),
        ("Query,Said\nBilling,I was charged twice\nBilling,Where is my invoice?", "Said"),
        ("message,said\n,I was charged twice\n,Where is my invoice?", "said"),
    ],
)
def test_a_doubtful_column_is_refused_with_its_flag(content, alternative):
    with pytest.raises(InputError, match=f"could be in .*'{alternative}'.*choose with --column"):
        opened("a.csv", content)
    assert opened("a.csv", column=alternative).what_is_read() == f"the column '{alternative}'"


def test_a_doubtful_pair_is_refused():
    Path("a.csv").write_text("source,target,old,new\n" + "en,en,The shop is open,The store is open\n" * 2)
    with pytest.raises(InputError, match="choose with --columns"):
        read_table(Path("a.csv"), [pair_columns()], ReadOptions())


@pytest.mark.parametrize(
    "content",
    [
        "question,answer\nReset password,Open the settings and choose a new one\nReset password,Ask the desk for it",
        "title,author,at\nReset password,Al,2024-01-02 10:00\nReset password,Bo,2024-01-03 11:00",
    ],
)
def test_a_plain_guess_stands(content):
    assert texts("a.csv", content) == ["Reset password"] * 2


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("1,Hello, where is my order?,\n2,Hello, how do I pay?,", 2),
        ("1,Hello, where is my order?,", 2),
        ("1,Why?,open\n2,I paid 1,200,\n3,I paid 1,300,", 3),
        ("1,Why?,open,\n2,Hello, how do I pay?,,", 3),
        ("1,Why?,\n" * 50 + "2,Hello, how do I pay?,", 52),
    ],
)
def test_a_shifted_row_names_its_line(rows, line):
    with pytest.raises(InputError, match=f"a.csv, line {line}: . cells, but the table has 3 columns"):
        texts("a.csv", "id,text,status\n" + rows)


@pytest.mark.parametrize("mark", ",;")
@pytest.mark.parametrize(
    ("header", "row", "text"),
    [
        ("id,text,status", "1,Refund 1,200 dollars please,", "Refund 1"),
        ("id,text,status", "1,Hello,where is my order?,", "Hello"),
        ("id,text,status", '"1",Acme Inc.,invoice 12,', "Acme Inc."),
        ("id,text,status,note", "1,Size,42,,", "Size"),
        ("text,status", "12,Main Street,", "12"),
    ],
)
def test_a_cut_text_or_a_spare_separator_is_refused_with_the_way_out(header, row, text, mark):
    with pytest.raises(InputError, match=r"a.csv, line 2: .*needs quotes.*end the header in the same way"):
        texts("a.csv", f"{header}\n{row}\n{row}".replace(",", mark), "text")
    assert texts("a.csv", f"{header},\n{row}".replace(",", mark), "text") == [text]


@pytest.mark.parametrize(
    ("mark", "row", "text"),
    [
        (",", "T-2,Why?,open,", "Why?"),
        (",", "2,It is late.,open,", "It is late."),
        (",", '2,"Hi",open,', "Hi"),
        (",", 'Al,Hi,"open, late",', "Hi"),
        (";", "2,Hi,,", "Hi"),
        ("\t", "2,Hi,open,", "Hi"),
        ("|", "2,Hi,open,", "Hi"),
    ],
)
def test_one_plain_row_shows_that_the_last_separator_is_spare(mark, row, text):
    assert texts("a.csv", f"id,text,status\n1,Hello,open,\n{row}\n".replace(",", mark)) == ["Hello", text]


def test_spaces_and_commas_stay_in_their_cells():
    table = opened("a.csv", 'text,b,c,d\n  x,"y ""1""", "z, w",  v\n')
    assert [row.cells for row in table.rows] == [["  x", 'y "1"', "z, w", "  v"]]
    assert texts("a.csv", "text\nDear Sir,\nHi") == ["Dear Sir,", "Hi"]


@given(st.text("aé\r\n"), st.integers(1, 4), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_lines_do_not_depend_on_where_a_block_ends(tmp_path_factory, text, block, encoding):
    (path := tmp_path_factory.getbasetemp() / "blocks").write_bytes(text.encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_BLOCK", block)
        assert [line for _, line in files.TextFile(path, keep_endings=True)] == text.splitlines(keepends=True)
        assert [line for _, line in files.read_lines(path)] == [*io.StringIO(text, newline=None)]


@pytest.mark.parametrize(
    ("ending", "encoding", "before", "after"),
    [
        ("csv", "utf-8", "Id; Text\n 1;é, b\n2;drop\n3;-", "Id; Text;n\n 1;é, b;7\n3;-;7\n"),
        ("csv", "utf-8-sig", 'sep=|\r\n"id"|"text"\r\n1|"a\nb"\r\n', 'sep=|\r\n"id"|"text"|n\r\n1|"a\nb"|7\r\n'),
        ("csv", "cp1252", "Export\n\nid,text,x\n1,é\n2,=A1,\n", "Export\n\nid,text,x,n\n1,é,,7\n2,'=A1,,7\n"),
        ("csv", "utf-8", "Well, why is it so?\nHow?\n", '"Well, why is it so?",7\nHow?,7\n'),
        ("txt", "utf-16", "id\ttext\r\n1\té\r\n2\tdrop\r\n", "id\ttext\tn\r\n1\té\t7\r\n"),
        ("tsv", "utf-8", 'id\ttext\n1\t"So" what\n', 'id\ttext\tn\n1\t"So" what\t7\n'),
        ("jsonl", "utf-8", '{"text":"\\ud83d","t":1e5}\r\n{"text":"drop"}', '{"text":"\\ud83d","t":1e5, "n": 7}\r\n'),
        ("json", "utf-8", '[{"text":"é\\ud83d","t":1.10},{"text":"drop"}]', '[{"text":"é\\ud83d","t":1.10,"n":7}]'),
        (
            "json",
            "utf-8",
            '{"message": "ok", "data": {"tickets": [{"text": "drop"}, {"text": "\\u00e9"}]}, "users": [{"id": 1}]}\n',
            '{"message": "ok", "data": {"tickets": [{"text": "\\u00e9", "n": 7}]}, "users": [{"id": 1}]}\n',
        ),
        (
            "json",
            "utf-16",
            '{\r\n\t"all": [\r\n\t\t{\r\n\t\t\t"text": "a"\r\n\t\t}\r\n\t]\r\n}',
            '{\r\n\t"all": [\r\n\t\t{\r\n\t\t\t"text": "a",\r\n\t\t\t"n": 7\r\n\t\t}\r\n\t]\r\n}',
        ),
    ],
)
def test_a_text_file_keeps_its_form(ending, encoding, before, after):
    named = {"encoding": encoding} if encoding == "cp1252" else {}
    assert cleaned(opened(f"a.{ending}", before.encode(encoding), **named), f"b.{ending}") == after.encode(encoding)


def test_a_format_that_is_asked_for_has_its_standard_form():
    assert cleaned(opened("a.csv", "Export;\nid;text\n1;a\n"), "b.csv", "csv") == b"id,text,n\r\n1,a,7\r\n"
    assert cleaned(opened("a.json", '[{"text": "a"}]'), "b.json", "jsonl") == b'{"text": "a", "n": 7}\n'


def test_json_keeps_its_digits_and_takes_a_cut_emoji():
    content = '[{"text": "Hi \\ud83d", "at": 1709550000.123456789, "price": 1.10, "all": [1e999]}]'
    assert cleaned(opened("a.json", content), "b.jsonl").decode() == content[1:-2] + ', "n": 7}\n'
    assert cleaned(opened("a.json"), "b.csv").decode().endswith("Hi \ufffd,1709550000.123456789,1.10,[1e999],7\r\n")
    row = {"text": "Hi \ufffd", "at": "1709550000.123456789", "price": 1.1}
    table = opened("a.json")
    assert records_of(table, table.rows) == [row | {"all": ["1e999"]}]
    assert pq.read_table(io.BytesIO(cleaned(opened("a.json"), "b.parquet"))).to_pylist() == [
        row | {"all": "[1e999]", "n": 7}
    ]


def test_json_keeps_nan_infinity_and_the_sign_of_zero():
    content = '{"all": [{"text": "a", "x": [NaN, -Infinity, -0.0], "y": -0%s}], "most": Infinity, "least": -0}'
    assert cleaned(opened("a.json", content % ""), "b.json").decode() == content % ', "n": 7'
    assert cleaned(opened("a.json"), "b.jsonl") == b'{"text": "a", "x": [null, null, -0.0], "y": -0, "n": 7}\n'
    assert pq.read_table(io.BytesIO(cleaned(opened("a.json"), "b.parquet")))["y"].type == pa.int64()


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "export"])
def test_rows_under_a_key(name, indent):
    tickets = [{"text": "a", "tags": [{"text": "x"}]}, {"text": "b"}]
    assert texts(name, json.dumps({"count": 2, "tickets": tickets}, indent=indent)) == ["a", "b"]
    with pytest.raises(InputError, match="'old', 'new': choose with --sheet"):
        texts(name, json.dumps({"old": tickets[:1], "new": tickets[1:]}, indent=indent))
    assert texts(name, sheet="new") == ["b"]
    assert texts("one.jsonl", json.dumps(tickets[0])) == texts(name, json.dumps({"text": "a"}, indent=indent)) == ["a"]


def test_only_formulas_are_guarded_and_they_are_counted(caplog):
    plain = ["-", "--", "+", "->", "-05:00", "+5:30", " -5", "-10°C", "-5 kg", "+1 for this!"]
    assert [*map(as_text, plain)] == plain
    formulas = [
        "- item",
        "- cannot log in",
        "@support my order is late",
        "=A1",
        "-5 +A1",
        "-1 SUM(A1)",
        "-05:00+A1",
        "--A1",
    ]
    assert [*map(as_text, formulas)] == [f"'{x}" for x in formulas]
    cleaned(opened("a.csv", "text,x\n=A1,-\n@A1,-05:00\n"), "b.csv")
    assert "as formulas: 2" in caplog.text


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (1234, "00000", "01234"),
        (12345678, r"00000\-0000", "01234-5678"),
        (42, '"INV-"0000', "INV-0042"),
        (1234567, "00000", "1234567"),
        (1.23456789012345e18, "0", "1234567890123450000"),
        (0.15, "0%", "0.15"),
        (datetime(2024, 3, 4), "[$-zh-CN]DD/MM/YYYY", "2024-03-04"),
        (datetime(2024, 3, 4), "yyyy-mm-dd hh:mm", "2024-03-04 00:00:00"),
        (datetime(2024, 3, 4, 5), "yyyy-mm-dd", "2024-03-04 05:00:00"),
    ],
)
def test_a_sheets_cell_reads_as_its_owner_knows_it(value, number_format, shown):
    (book := openpyxl.Workbook()).active.append(["text", "x"])
    book.active.append(["a", value])
    book.active["B2"].number_format = number_format
    book.save("a.xlsx")
    assert cleaned(opened("a.xlsx"), "b.csv").decode() == f"text,x,n\r\na,{shown},7\r\n"


def test_a_workbook_keeps_its_form():
    sheet = (book := openpyxl.Workbook()).active
    for row in (["Export"], ["text", "zip", "x"], ["drop", 1, 1], ["a", 1234, date(2024, 3, 4)], ["b", 0, "=B5"]):
        sheet.append(row)
    sheet["B4"].number_format, sheet["A4"].hyperlink, sheet.row_dimensions[4].height = "00000", "mailto:a", 40
    sheet["A5"], sheet["A5"].data_type = "=1+1", "s"
    sheet["B5"], sheet["B5"].data_type = "1234567890123456789", "n"
    sheet.add_table(ExcelTable(displayName="All", ref="A2:C5"))
    book.create_sheet("Other").append([2, "=A1*2"])
    book.save("a.xlsx")
    sheet, other = openpyxl.load_workbook(io.BytesIO(cleaned(opened("a.xlsx"), "b.xlsx"))).worksheets
    assert values(sheet) == [
        ["Export", None, None, None],
        ["text", "zip", "x", "n"],
        ["a", 1234, datetime(2024, 3, 4), 7],
        ["=1+1", 1234567890123456789, "=B5", 7],
    ]
    assert (sheet["B3"].number_format, sheet["C3"].number_format) == ("00000", "yyyy-mm-dd")
    assert (sheet["A3"].hyperlink.target, sheet.row_dimensions[3].height) == ("mailto:a", 40)
    assert (sheet["A4"].data_type, sheet["C4"].data_type, values(other)) == ("s", "s", [[2, "=A1*2"]])
    assert (sheet.tables["All"].ref, sheet.tables["All"].column_names) == ("A2:D4", ["text", "zip", "x", "n"])


@pytest.mark.parametrize(
    ("column", "before", "customers", "after"),
    [
        (["drop", "a", "b", "c"], ["A2:A3", "A4:A5"], ["A2", "A4", None], {"A3:A4"}),
        (["drop", "drop", "a", "b"], ["A2:A5"], ["A2", None], {"A2:A3"}),
        (["a", "drop", "b", "drop"], ["A2:A5"], ["A2", None], {"A2:A3"}),
        (["drop", "drop", "a", "b"], ["A2:A3", "A4:B4", "A5:B5"], ["A4", "A5"], {"A2:B2", "A3:B3"}),
        (["drop", None, "a"], ["A2:A3"], [None, None], set()),
        (["a", "b"], ["A2:A3"], ["A2", None], {"A2:A3"}),
    ],
)
def test_merged_cells_follow_their_rows(column, before, customers, after):
    (sheet := (book := openpyxl.Workbook()).active).append(["customer", "x", "text"])
    for text in column:
        sheet.append([None, None, text])
    for merged in before:
        sheet[merged[:2]] = merged[:2]
        sheet.merge_cells(merged)
    book.save("a.xlsx")
    sheet = openpyxl.load_workbook(io.BytesIO(cleaned(opened("a.xlsx", column="text"), "b.xlsx"))).active
    kept = [text for text in column if text != "drop"]
    assert values(sheet)[1:] == [[name, None, text, text and 7] for name, text in zip(customers, kept, strict=True)]
    assert {merged.coord for merged in sheet.merged_cells.ranges} == after


def test_a_formula_comes_back_as_its_saved_value(caplog):
    (book := openpyxl.Workbook()).active.append(["text", "x"])
    book.active.append(["a", "=1+1"])
    book.save(content := io.BytesIO())
    with zipfile.ZipFile(content) as made, zipfile.ZipFile("a.xlsx", "w") as saved:
        for name in made.namelist():
            saved.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>2</v>", made.read(name)))
    book = openpyxl.load_workbook(io.BytesIO(cleaned(opened("a.xlsx"), "b.xlsx")), data_only=True)
    assert values(book.active)[1] == ["a", 2, 7] and "as their values: 1" in caplog.text


def test_a_new_workbook_holds_text_as_text():
    at = datetime(2024, 3, 4, tzinfo=UTC)
    row = {"text": "=1+1", "a": "007", "b": "#N/A", "c": 2**60, "d": 0.1 + 0.2, "e": at, "f": "x\x01\r\n", "g": True}
    pq.write_table(pa.Table.from_pylist([row]), "a.parquet")
    sheet = openpyxl.load_workbook(io.BytesIO(gzip.decompress(cleaned(opened("a.parquet"), "b.xlsx.gz")))).active
    assert "".join(cell.data_type for cell in sheet[2]) == "ssssnssbn"
    assert next(opened("b.xlsx.gz").rows).cells == [*(row | {"c": str(2**60), "e": str(at)}).values(), 7]


def test_parquet_keeps_its_types(monkeypatch):
    monkeypatch.setattr(parquet, "_ROWS_A_BATCH", 2)
    columns = {
        "text": pa.array(["a", "b", "drop", "drop", "drop", "c"]).dictionary_encode(),
        "raw": [b"ab", b"\xff\0", b"", b"", b"", None],
        "at": pa.array(range(6), pa.timestamp("ns", "UTC")),
        "price": pa.array([Decimal("1.10")] * 6),
        "small": pa.array(range(6), pa.int8()),
    }
    pq.write_table(pa.table(columns, metadata={"by": "Ana"}), "a.parquet", row_group_size=3)
    found, given = pq.read_table(io.BytesIO(cleaned(opened("a.parquet"), "b.parquet"))), pq.read_table("a.parquet")
    assert found.drop_columns("n").schema.equals(given.schema, check_metadata=True)
    assert found.to_pylist() == [row | {"n": 7} for row in given.take([0, 1, 5]).to_pylist()]
    cleaned(opened("a.parquet"), "b.csv")
    assert texts("b.csv", column="raw") == ["ab", r"\xff\x00", ""]


def test_a_new_parquet_file_changes_no_value(monkeypatch):
    monkeypatch.setattr(parquet, "_ROWS_A_BATCH", 1)
    found = pq.read_table(io.BytesIO(cleaned(opened("a.csv", "text,id\na\nb,007\n"), "b.parquet")))
    assert found.to_pydict() == {"text": ["a", "b"], "id": [None, "007"], "n": [7, 7]}
    content = json.dumps([{"text": "a", "id": 1, "x": 1, "y": {}}, {"text": "b", "id": "T-2", "x": 2, "y": {}}])
    found = pq.read_table(io.BytesIO(cleaned(opened("a.json", content), "b.parquet")))
    assert found.select(["id", "x", "y"]).to_pydict() == {"id": ["1", "T-2"], "x": [1, 2], "y": ["{}", "{}"]}
    assert pq.read_table(io.BytesIO(cleaned(opened("a.csv", "text\n"), "b.parquet"))).shape == (0, 2)
