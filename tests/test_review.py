"""What a person sees before deleting rows: the scores, the page, and precision against recall."""

from pathlib import Path

import numpy as np
import pytest

from jaxgraph_sts import Duplicates, evaluate
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.search.review import review_page

MARKUP = "</script><!-- <img src=x onerror=alert(1)> $data"


def opened(page, path, html):
    problems = []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    path.write_text(html)
    page.goto(path.as_uri())
    return problems


def test_the_page_in_a_browser(browser_page, tmp_path):
    texts = ["Is the shop open?", MARKUP, "Alone.", "is the big store open?", MARKUP, "Is the shop open now?"]
    found = Duplicates(np.array([0, 1, 2, 0, 1, 0]), np.array([0, 1, 2]), np.array([1, 1, 1, 0.95, 1, 0.9], "f"))
    page, problems = browser_page, opened(browser_page, tmp_path / "a.html", review_page(texts, found, 0.9, MARKUP))

    def shown(selector):
        return page.locator(selector).all_text_contents()

    assert shown("th") == [f"row {row}" for row in (0, 5, 3, 1, 4)]
    assert (shown("td mark"), shown("td del")) == (["now", "big store"], ["shop"])
    assert shown(".text")[-2:] == [MARKUP] * 2 and MARKUP in page.title()
    assert "3 rows of 6 would be removed." in shown("#summary")[0]
    assert sum(bar.bounding_box()["height"] > 0 for bar in page.locator("#histogram div").all()) == 3
    box = page.get_by_label("Threshold").bounding_box()
    page.mouse.move(box["x"] + 5, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, middle)
    page.mouse.up()
    assert "2 rows of 6 would be removed, and 1 row would stay apart" in shown("#summary")[0]
    assert shown(".apart th") == ["row 5"] and shown("#flag")[0].startswith("--threshold 0.92")
    page.get_by_label("Which groups").select_option("merged")
    page.get_by_label("Find a text").fill("SHOP")
    assert shown("th") == ["row 0", "row 3"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth") and problems == []


def test_200_000_rows_make_a_small_document(browser_page, tmp_path):
    groups = np.minimum(np.arange(200_000) // 2, 50_000)
    scores = np.append(np.linspace(1, 0.99, len(groups) - 1, dtype="f"), np.float32(0.98))
    found = Duplicates(groups, np.unique(groups, return_index=True)[1], scores)
    html = review_page([f"Where is order {row}?" for row in range(len(groups))], found, 0.98, "-")
    problems = opened(browser_page, tmp_path / "a.html", html)
    assert browser_page.locator("th").all_text_contents()[:2] == ["row 100000", "row 199999"]
    browser_page.get_by_text("99,991 more rows").click()
    assert browser_page.locator("*").count() < 5000
    browser_page.get_by_text("Next").click()
    assert browser_page.locator("#place").text_content() == "51 to 100 of 50,001 groups" and problems == []


@pytest.mark.parametrize(
    ("page", "cause"), [("in.csv", "also reads"), ("o.csv", "also reads"), ("no/a.html", "missing")]
)
def test_the_page_replaces_no_other_file(tmp_path, monkeypatch, capsys, page, cause):
    monkeypatch.chdir(tmp_path)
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
