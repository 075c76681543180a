"""The examples of the five pages for users, as they are written."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jaxgraph_sts import Index, finetune
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.training import finetuning
from jaxgraph_sts.training.checkpoints import Progress
from tests.builders import run_examples

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks_of(page):
    return re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run(blocks):
    names = {}
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            continue
        subprocess.run(["bash", "-ec", re.sub(r"(?m)^jaxgraph-sts .*", "", block)], check=True)
        for line in re.findall(r"(?m)^jaxgraph-sts (.*)", block):  # In this process, which has loaded the model.
            assert main(shlex.split(line)) == 0
    return names


def column(path, name, separator=";"):
    return [row[name] for row in csv.DictReader(Path(path).read_text().splitlines(), delimiter=separator)]


def test_the_cache(capsys):
    """Less the proxy's examples, which name a real upstream. test_proxy.py runs it against its own."""
    run(x for x in blocks_of("cache.md") if "--upstream" not in x[1] and "curl" not in x[1])
    assert json.loads(capsys.readouterr().out)["payload"]["answer"] == "At five."
    assert Index.load("cache").stats().wrong == 1


def test_deduplicating():
    run(blocks_of("dedupe.md"))
    assert (
        column("grouped.csv", "group") == ["0", "1", "0", "2"] and "how can i move" in Path("review.html").read_text()
    )
    assert column("unique.csv", "ticket") == ["001", "002", "004"]
    assert column("matched.csv", "match_id") == ["", "", "", "2"]

    Path("titled.csv").write_text(f"Support export;\n{Path('export.csv').read_text()}")
    assert main(["dedupe", "titled.csv", "--scores", "--output", "scores.csv"]) == 0
    title, _, rest = Path("scores.csv").read_text().partition("\n")
    Path("scores.csv").write_text(rest)
    assert title == "Support export;" and column("scores.csv", "kept_row") == ["0", "1", "0", "3"]
    assert column("scores.csv", "kept_text")[2] == column("scores.csv", "question")[0]
    assert [float(score) == 1 for score in column("scores.csv", "score")] == [True, True, False, True]


def test_scoring(capsys):
    run(blocks_of("matcher.md"))
    assert "they need different answers" in capsys.readouterr().out and "closed" in Path("why.html").read_text()
    assert float(*column("scored.csv", "score", ",")) > 0.5


def test_tuning(capsys, monkeypatch):
    """With no training steps, which take a minute to compile, and which test_adapting.py covers."""
    untrained = Progress(best_epoch=1, history=[{"epoch": 1, "loss": 0.0, "dev": {}}])
    monkeypatch.setattr(finetuning, "fit_pairs", lambda model, *_: (model, untrained))
    monkeypatch.setattr(finetuning, "with_adapted_encoder", lambda engine, *_: (engine.bundle, untrained))
    run(blocks_of("tuning.md"))
    out = capsys.readouterr().out
    assert all(part in out for part in ("95% interval", "before  after", "recall"))
    assert run_examples(finetune) == 4 and Path("curve.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_deploying(capfd):
    (_, start), *blocks = blocks_of("server.md")
    _, *arguments = shlex.split(start.splitlines()[-1])
    command = [Path(sys.executable).with_name("jaxgraph-sts"), *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[1] for line in server.stderr if (found := re.search(r"ready on http://(\S+)", line)))
            names = run((language, block.replace("localhost:8000", address)) for language, block in blocks)
        finally:
            server.terminate()
    scored, _, hit, miss = json.loads(f"[{capfd.readouterr().out.replace('}{', '},{')}]")
    assert scored["scores"][0] < 0.1 and hit["hit"]["payload"] == {"answer": "At 9:40."} and miss == {"hit": None}
    assert len(names["vectors"].data[0].embedding) == 256 and names["ranked"].results[0].index == 1
