"""From a file with duplicates to a cleaned one, through the page in a real browser."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from jaxgraph_sts import Matcher, calibrate, evaluate, finetune
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.io.cells import Row
from jaxgraph_sts.io.tables import Table
from jaxgraph_sts.search.duplicates import Forest
from jaxgraph_sts.search.links import Links
from jaxgraph_sts.search.review import Source, review_page
from jaxgraph_sts.search.thresholds import match_policy
from jaxgraph_sts.training import finetuning
from tools.matcher.answer_pairs import family_pairs

MARKUP = "</script><!-- <img src=x onerror=alert(1)> $data"
ROWS = [
    ["007", "How do I reset my password?", '=1+1, "é"'],
    ["T2", MARKUP, "two\nlines"],
    ["T3", "Where is my parcel?", ""],
    ["T4", "How can I reset my password?", "x"],
    ["T5", MARKUP, " y"],
    ["T6", "Where is my box?", "-5"],
    ["T7", "Alone.", ""],
]


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows, header=("id", "text", "note"), **dialect):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])


def read(name, **dialect):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return [*csv.reader(file, **dialect)]


class Page:
    def __init__(self, page, *flags):
        assert not flags or main(["dedupe", *flags, "--html", "a.html", "--output", "grouped.csv"]) == 0
        self.page, self.problems, uri = page, [], Path("a.html").absolute().as_uri()
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda problem: self.problems.append(problem))
        page.on("request", lambda request: request.url == uri or self.problems.append(request.url))
        page.goto(uri)

    def shown(self, selector):
        return self.page.locator(selector).all_text_contents()

    def press(self, keys):
        for key in keys:
            self.page.keyboard.press(key)

    def save(self):
        for button, name in (("Save CSV", "page.csv"), ("Save decisions", "d.json")):
            with self.page.expect_download() as download:
                self.page.get_by_role("button", name=button).click()
            download.value.save_as(name)
        assert self.problems == []


def applied(name="in.csv", output="out.csv"):
    return main(["dedupe", name, "--decisions", "d.json", "--output", output])


def test_deciding_on_the_page_and_leaving_with_the_result(browser_page, capsys):
    write("in.csv", ROWS, delimiter=";")
    browser_page.set_viewport_size({"width": 360, "height": 700})
    page = Page(browser_page, "in.csv")
    assert page.shown(".name") == [f"row {number}" for number in (4, 7, 2, 5, 3, 6)]  # As a spreadsheet counts.
    assert page.shown("section mark") == ["parcel", "box", "do", "can"] and page.shown(".text")[-2:] == [MARKUP] * 2
    assert [x.partition(",")[0] for x in page.shown(".status")] == ["Near miss", "Merge", "Merge"]
    assert page.shown("#summary")[0].startswith("2 rows of 7")
    page.press("ynnu")
    browser_page.locator("section").last.get_by_text("Keep this one").click()
    browser_page.reload()
    assert page.shown("#summary") == ["2 rows of 7 will be removed. You have decided 2 pairs."]
    browser_page.get_by_label("Find a text").fill("PASSWORD")
    assert page.shown(".name") == ["row 2", "row 5"]
    browser_page.get_by_label("Find a text").fill("8")
    assert page.shown(".name") == [] and page.shown("#alone")[0].endswith("row 8")
    assert browser_page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.save()
    expected = [["id", "text", "note"], ["007", ROWS[0][1], '\'=1+1, "é"'], *ROWS[2:5], ROWS[6]]
    assert applied() == 0 and read("page.csv", delimiter=";") == read("out.csv", delimiter=";") == expected

    write("moved.csv", [new := ["T8", "Where is my box?", ""], *ROWS[::-1]])
    assert applied("moved.csv") == 0 and read("out.csv") == [expected[0], new, *expected[:0:-1]]
    for changed in (ROWS[:2] + ROWS[3:], [*ROWS[:5], ["T6", "Where is my refund?", "-5"]]):
        write("other.csv", changed)
        assert applied("other.csv", "none.csv") == 1 and not Path("none.csv").exists()
        assert "do not fit" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--keep longest", "--id-column id --keep last", "--against old.csv"])
def test_the_command_gives_the_pages_rows_after_random_decisions(browser_page, flags):
    rng = random.Random(flags)
    texts = [text for pair in family_pairs(held_out=True)[:1500:5] for text in pair[:2]]
    rows = [[str(number // 2), text, ""] for number, text in enumerate(rng.choices(texts, k=400))] * 2
    write("in.csv", rows)
    write("old.csv", [["1", text, ""] for text in texts[::3]])
    page = Page(browser_page, "in.csv", "--threshold", "0.7", "--unique", *flags.split())
    page.save()
    assert [row[:3] for row in read("grouped.csv")] == read("page.csv")
    counts = set()
    for _ in range(4):
        page.press(rng.choices("ynn12jku", k=25))
        browser_page.get_by_label("Threshold").evaluate(
            "(x, value) => { x.value = value; x.oninput() }", rng.uniform(0.7, 1)
        )
        page.save()
        assert applied() == 0 and read("out.csv") == read("page.csv")
        counts.add(removed := len(rows) + 1 - len(read("out.csv")))
        assert page.shown("#summary")[0].startswith(f"{removed} rows of 800")
    assert len(counts) > 2


def test_decisions_go_by_id_keep_a_workbook_and_serve_as_labels(browser_page, fast, capsys, monkeypatch):
    def save_book(note):
        book = openpyxl.Workbook()
        for row in (["id", "text", "note"], *([id, text, note] for id, text, _ in ROWS)):
            book.active.append(row)
        book.save("in.xlsx")

    save_book("open")
    page = Page(browser_page, "in.xlsx", "--id-column", "id", "--task", "duplicate", "--threshold", "0.9")
    page.page.get_by_label("Find a text").fill("t6")
    assert page.shown(".name") == ["T3", "T6"]
    page.press(["Enter", "n"])
    page.page.get_by_label("Find a text").fill("007")
    page.page.get_by_role("button", name="Same").click()
    page.save()
    save_book("closed")
    assert applied("in.xlsx", "out.xlsx") == 0
    assert [row[0] for row in openpyxl.load_workbook("out.xlsx").active.values] == ["id", "007", "T2", "T3", "T6", "T7"]

    with pytest.warns(UserWarning):
        assert calibrate(fast, "d.json").default_task == "duplicate"
    assert main(["calibrate", "d.json", "--out", "strict"]) == 0
    assert json.loads(Path("strict/matcher.json").read_text())["calibration"]["task"] == "duplicate"
    assert (
        main(["train", "d.json", "--task", "equivalent", "--out", "no"]) == 1
        and "not 'equiv" in capsys.readouterr().err
    )
    given = []
    monkeypatch.setattr(finetuning, "finetune_on_pairs", lambda *x: given.extend(x) or finetuning.Finetuned(*[0] * 7))
    finetune(Matcher.from_pretrained(), Path("d.json"))
    assert (given[1], given[2].tolist(), given[3]) == (
        [(ROWS[2][1], ROWS[5][1]), (ROWS[0][1], ROWS[3][1])],
        [0, 1],
        "duplicate",
    )


def test_long_texts_are_folded_round_their_differences(browser_page):
    filler = "The printer on the second floor stops after each page. " * 9
    write("in.csv", [["1", f"{filler}How {verb} I fix it? {filler}", ""] for verb in ("do", "can")])
    page = Page(browser_page, "in.csv")
    assert page.shown("section mark") == ["do", "can"] and len(page.shown(".text")[0]) < 300
    for _ in range(2):
        browser_page.locator(".fold").first.click()
    assert page.shown(".text")[0] == read("in.csv")[1][1]


def test_100_000_rows_make_a_small_document(browser_page, fast):
    numbers = np.arange(count := 100_000)
    parents = np.where(numbers < 50_000, numbers - 1 - 999_999 * (1 - numbers % 2), 0).clip(-1)
    forest = Forest(Links(parents, np.linspace(0.86, 1, count), 0 * numbers, parents >= 0, numbers < 0), numbers, False)
    rows = [Row(row + 2, [f"Where is order {row}?"]) for row in range(count)]
    source = Source(Table(Path("-"), ["text"], (0,), iter(())), rows, [0], None, [row.line for row in rows])
    Path("a.html").write_text(review_page(source, None, forest, match_policy(fast, None, None), [], "FILE"))
    page = Page(browser_page)
    browser_page.get_by_text("50,000 more rows").click()
    assert browser_page.locator("*").count() < 3000
    browser_page.get_by_role("button", name="Next").click()
    assert page.shown("#place") == ["21 to 40 of 75,000 pairs"] and page.problems == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "damaged"), ('{"format_version": 2}', "upgrade"), ('{"format_version": 1}', "not a whole")],
)
def test_a_file_that_holds_no_decisions_is_named(content, cause, capsys):
    write("in.csv", ROWS)
    Path("d.json").write_text(content)
    assert applied() == 1 and cause in capsys.readouterr().err


def test_decisions_of_version_1_apply_as_they_did():
    write("in.csv", ROWS)
    Path("d.json").write_bytes((Path(__file__).parent / "fixtures" / "decisions1.json").read_bytes())
    assert applied() == 0 and [row[0] for row in read("out.csv")] == ["id", "007", "T3", "T4", "T5", "T7"]


@pytest.mark.parametrize(
    ("page", "cause"), [("in.csv", "also reads"), ("o.csv", "also reads"), ("no/a.html", "missing")]
)
def test_the_page_replaces_no_other_file(capsys, page, cause):
    Path("in.csv").write_text("text\na\n")
    assert main(["dedupe", "in.csv", "--output", "o.csv", "--html", page]) == 1
    assert cause in capsys.readouterr().err and Path("in.csv").read_text() == "text\na\n"


def test_precision_against_recall(fast, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: drawn.append(figure))
    pairs = [("It is on.", "It is on."), ("It is on.", "it is on"), ("It is on.", "It is off."), ("A dog.", "")]
    found = evaluate(fast, pairs, [1, 0, 1, 0], task="duplicate", plot=tmp_path / "a.png")
    curve, _, marker = drawn[0].axes[0].lines
    np.testing.assert_allclose(curve.get_xydata(), [(1, 1 / 2), (1, 2 / 3), (1 / 2, 1 / 2), (1 / 2, 1), (0, 1)])
    assert marker.get_xydata().tolist() == [[found["recall"], found["precision"]]]
    for labels, name, cause in (([0.5] * 4, "a.png", "classes"), (["no"] * 4, "a.png", "one"), ([1] * 4, "a", ".png")):
        with pytest.raises(ValueError, match=cause):
            evaluate(fast, pairs, labels, plot=tmp_path / name)


def test_rows_with_one_id_are_told_apart_by_their_other_cells(browser_page):
    write("in.csv", rows := [["7", "Is it down?", "open"], ["7", "Is it down?", "solved"]])
    Page(browser_page, "in.csv", "--id-column", "id", "--keep", "last").save()
    write("in.csv", [new := ["7", "Is it down?", "reopened"], *rows[::-1]])
    assert applied() == 0 and read("out.csv")[1:] == [new, rows[1]]


def test_a_review_goes_on_after_a_row_is_added(browser_page):
    write("in.csv", ROWS)
    Page(browser_page, "in.csv").press("yn")
    write("in.csv", [["T0", "A new one.", ""], *ROWS])
    page = Page(browser_page, "in.csv")
    assert page.shown("#summary") == ["2 rows of 8 will be removed. You have decided 2 pairs."]
    assert [x.partition(": ")[2] for x in page.shown(".status")] == ["merged by you", "apart by you", "merged"]


def test_against_a_file_one_verdict_holds_for_equal_rows(browser_page):
    write("in.csv", [ROWS[3], ROWS[3]])
    write("old.csv", ROWS[:1])
    (page := Page(browser_page, "in.csv", "--against", "old.csv")).press("n")
    assert page.shown("#summary")[0].startswith("0 rows of 2")
