"""Deduplicating tables: several columns, the row that stays, and another file."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas
import polars
import pyarrow
import pytest
from datasets import Dataset

from jaxgraph_sts import deduplicate
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.io.ordering import ranks_of
from jaxgraph_sts.search import candidates

RESET, REWORDED, OTHER = "How do I reset my password?", "How can I reset my password, please?", "Where is my parcel?"
TICKETS = [
    {"title": "Help", "body": RESET, "day": 3},
    {"title": "Help", "body": OTHER, "day": 2},
    {"title": "help", "body": REWORDED, "day": None},
    {"title": "Invoice missing", "body": RESET, "day": 1},
    {"title": "Help", "body": None, "day": 4},
    {"title": "Help", "body": None, "day": 5},
    {"title": "Help", "body": RESET.lower(), "day": 1},
]
KINDS = [list, pandas.DataFrame, polars.DataFrame, pyarrow.Table.from_pylist, Dataset.from_list]
pytestmark = pytest.mark.filterwarnings("ignore:.*empty cell")


@pytest.mark.parametrize("kind", KINDS)
def test_every_column_must_agree_in_any_kind_of_table(fast, kind):
    with pytest.warns(UserWarning, match="2 rows have an empty cell"):
        found = deduplicate(table := kind(TICKETS), fast, columns=["title", "body"], order_by="day")
    assert (found.groups.tolist(), found.kept.tolist()) == ([0, 1, 0, 2, 3, 4, 0], [6, 1, 3, 4, 5])
    assert type(kept := found.take(table)) is type(table)
    assert [int(x) for x in ([row["day"] for row in kept] if kind is list else np.array(kept["day"]))] == [
        2,
        1,
        4,
        5,
        1,
    ]
    assert deduplicate(table, fast, columns="body").groups.tolist() == [0, 1, 0, 0, 2, 3, 0]
    assert deduplicate(kind(TICKETS[2:]), fast, columns=["body"], against=kind(TICKETS[:2])).kept.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("options", "kept"),
    [({}, 0), ({"keep": "last"}, 6), ({"keep": "longest"}, 2), ({"keep": "last", "order_by": "day"}, 0)],
)
def test_each_row_is_confirmed_against_the_one_that_stays(fast, options, kept):
    found = deduplicate(TICKETS, fast, columns=["title", "body"], **options)
    assert found.kept[0] == kept and found.groups.tolist() == [0, 1, 0, 2, 3, 4, 0]
    pairs = [(TICKETS[kept]["body"], TICKETS[row]["body"]) for row in (0, 2, 6)]
    np.testing.assert_allclose(found.scores[[0, 2, 6]], fast.predict(pairs, task="equivalent"), atol=0.01)


def test_a_missing_value_is_an_empty_text(fast):
    texts = pandas.Series([RESET, None, pandas.NA, np.nan, RESET], index=[5, 4, 3, 2, 1], dtype=object)
    assert deduplicate(texts, fast).take(texts).index.tolist() == [5, 4, 3, 2]
    assert deduplicate([], fast, columns=["a", "b"]).take([]) == []


@pytest.mark.parametrize("exact_up_to", [1, 100])
def test_against_only_finds_rows_of_the_other(fast, exact_up_to, monkeypatch):
    monkeypatch.setattr(candidates, "EXACT_UP_TO", exact_up_to)
    others = ["", RESET, RESET, REWORDED, "Track order 123456."]
    texts = [
        OTHER,
        OTHER,
        "how can I reset my password",
        "how can I reset my password",
        "",
        REWORDED,
        "Track order 123457.",
    ]
    found = deduplicate(texts, fast, against=others)
    assert (found.kept.tolist(), found.groups.tolist()) == ([0, 1, 4, 6], [0, 1, -1, -1, 2, -1, 3])
    assert found.matches[5] == 3 and found.matches[2] == found.matches[3] in (1, 3) and found.scores[3] < 1
    assert deduplicate(texts, fast, against=[]).kept.tolist() == [*range(7)]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (TICKETS, {}, "choose with columns="),
        (TICKETS, {"columns": ["text"]}, "the columns are 'title'"),
        ([{"text": ["a"]}], {}, r"texts\['text'\]\[0\]"),
        (["a"], {"columns": ["text"]}, "for a table alone"),
        (["a"], {"keep": "best"}, "keep must be"),
        (["a"], {"against": ["b"], "keep": "last"}, "no choice"),
        (TICKETS, {"columns": ["title", "body"], "against": ["b"]}, "2 columns cannot"),
        ("a", {}, "is a string"),
    ],
)
def test_bad_arguments(fast, rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        deduplicate(rows, fast, **options)


@pytest.mark.parametrize(
    "rising",
    [
        ["-1", "9", "9.5", "10", "12345678901234567890", "12345678901234567891"],
        ["999", "1,200", "1,200.5"],
        ["1,25", "1,3", "2"],
        ["31/01/2024", "1/2/2024", "1/2/2024 9:00", "1/2/2024 10:00"],
        ["12/31/2023", "1/2/2024", "1/2/2024 9:00 AM", "1/2/2024 1:00 PM"],
        ["2024-01-02T10:00+05:00", "2024-01-02 06:00Z", date(2024, 2, 1)],
        ["Dec 5, 2023", "4 April 2024", "Mon, 6 May 2024"],
        ["a", "T-9", "t-10"],
    ],
)
def test_values_are_ordered_as_people_read_them(rising):
    *ranks, empty = ranks_of([*rising[::-1], " "], "c", str)
    assert ranks == [*range(len(rising))][::-1] and np.isnan(empty)


@pytest.mark.parametrize(
    ("cells", "cause"), [(["1/2/2024", "2/1/2024"], "the day or"), (["1", "2", "n/a"], "no number")]
)
def test_a_doubtful_order_is_refused(cells, cause):
    with pytest.raises(ValueError, match=cause):
        ranks_of(cells, "c", str)


def test_the_command(tmp_path, monkeypatch, capsys):
    def run(flags):
        assert main(["dedupe", "in.csv", "--output", "out.csv", *flags.split()]) == 0
        return [*csv.DictReader(Path("out.csv").read_text().splitlines())]

    monkeypatch.chdir(tmp_path)
    pandas.DataFrame(TICKETS, index=[*"abcdefg"]).to_csv("in.csv", index_label="key")
    pandas.DataFrame({"Question": ["Other.", RESET]}).to_excel("old.xlsx", index=False)
    both = "--column title --column Body"
    assert [row["key"] for row in run(f"{both} --unique --order-by day")] == [*"bdefg"]
    assert [row["kept_id"] for row in run(f"{both} --scores --keep last --id-column key")] == [*"gbgdefg"]
    assert [row["kept_id"] for row in run(f"{both} --scores")] == [*"2325672"]
    against = "--column body --against old.xlsx --against-column question"
    assert [row["match_id"] for row in run(against)] == ["3", "", "3", "3", "", "", "3"]
    assert [row["key"] for row in run(f"{against} --unique")] == [*"bef"]
    for flags, cause in (
        ("--against in.csv", "itself"),
        ("--against out.csv", "also reads"),
        ("--order-by x", "--order-by"),
    ):
        assert main(["dedupe", "in.csv", "--column", "body", "--output", "out.csv", *flags.split()]) == 1
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "cells",
    [
        ["$1,200", "$900"],
        ["01/2024", "12/2023"],
        ["1:15 PM", "9:30 AM"],
        ["2 days", "5 hours"],
        ["Q1-2024", "Q4-2023"],
        ["2024-01-01 09:00 PST", "2024-01-01 10:00 EST"],
    ],
)
def test_what_only_looks_like_a_name_is_not_ordered_as_one(cells):
    with pytest.raises(ValueError, match="'c' has"):
        ranks_of(cells, "c", str)


def test_durations_times_of_day_and_serial_names_are_ordered():
    assert ranks_of(["INC-2024-2", "INC-2023-10"], "c", str) == ranks_of(["v1.10", "v1.9.1"], "c", str) == [1, 0]
    assert (
        ranks_of([timedelta(days=2), timedelta(hours=5)], "c", str) == ranks_of(["13:15", "09:30"], "c", str) == [1, 0]
    )


def test_nan_and_an_absent_key_are_missing_values_in_a_file_too(tmp_path, capsys):
    (path := tmp_path / "a.jsonl").write_text('{"text": NaN}\n' * 2 + '{"id": 1}\n' * 2)
    assert main(["dedupe", str(path), "--unique"]) == 0 and "4 kept" in capsys.readouterr().err


def test_the_other_file_has_its_own_encoding(tmp_path, capsys):
    for encoding in ("utf-8", "cp1252"):
        (tmp_path / f"{encoding}.csv").write_text("text\nIs the café open?\n", encoding)
    command = ["dedupe", str(tmp_path / "utf-8.csv"), "--against", str(tmp_path / "cp1252.csv")]
    assert main(command) == 1 and "--against-encoding" in capsys.readouterr().err
    assert main([*command, "--against-encoding", "cp1252"]) == 0 and "1 already there" in capsys.readouterr().err
