"""The commands on users' files."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaxgraph_sts import Index
from jaxgraph_sts.cli import experiment
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.inference import rows

COMMAND = [sys.executable, "-c", "from jaxgraph_sts.cli.main import main; raise SystemExit(main())"]


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_score_gives_predict_across_chunks(fast, capsys, monkeypatch):
    monkeypatch.setattr(rows, "_ROWS", 2)
    pairs = [("It is on.", "It is off."), ("", "NA"), ("007", "007"), ("A dog barks.", "Dogs bark."), ("Go", "Stop")]
    Path("in.tsv").write_text("a\tb\n" + "".join(f"{a}\t{b}\n" for a, b in pairs))
    assert main(["score", "in.tsv", "--task", "nli", "--format", "jsonl"]) == 0
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["a"], row["b"]) for row in found] == pairs
    assert [row["score"] for row in found] == pytest.approx(fast.predict(pairs, task="nli")[:, 1], abs=0.02)


def test_an_index_is_added_to_and_removed_from(capsys):
    Path("a.txt").write_text("Is it on?\nIs it off?\n")
    assert [main(["index", "a.txt", "--out", "i", *more]) for more in ([], [], ["--add", "--remove", "0"])] == [0, 1, 0]
    assert "give --add" in capsys.readouterr().err
    assert {hit.id for hit in Index.load("i").search("Is it on?")} == {1, 2, 3}
    Path("a.txt").write_text(f"{'你 ' * 3001}\nI can't pay $1,200.50 {'now ' * 3000}")
    assert main(["index", "a.txt", "--out", "i", "--add", "--truncate"]) == 0
    assert Index.load("i").texts()[3:] == [(4, "你 " * 3000), (5, f"I can't pay $1,200.50 {'now ' * 2994}")]


def test_dedupe_names_the_column_and_keeps_a_list_a_list(capsys):
    Path("in.csv").write_text("id;Question\n1;Is it on?\n2;Is it on?\n")
    Path("in.txt").write_text("Well, is it on?\n-5 or so\nWell, is it on?\n")
    assert [main(["dedupe", f"in.{x}", "--unique", "--output", f"out.{x}"]) for x in ("csv", "txt")] == [0, 0]
    assert Path("out.csv").read_text() == "id;Question;group\n1;Is it on?;0\n"
    assert Path("out.txt").read_text() == "Well, is it on?\n-5 or so\n"
    assert "compared the column 'Question'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("last", "output", "cause"),
    [
        ({"b": "y " * 3001}, [], "3,001 words"),
        ({"c": "\0"}, ["--output", "o.csv"], "NUL"),
        ({"c": "y" * 40_000}, ["--output", "o.xlsx"], "32,767 characters"),
    ],
)
def test_score_checks_a_whole_pipe_before_it_scores(fast, last, output, cause, capsys, monkeypatch):
    content = "".join(json.dumps({"a": "x", "b": "y", "c": ""} | extra) + "\n" for extra in [{}] * 5 + [last])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content.encode()))))
    monkeypatch.setattr(rows, "_ROWS", 2)
    monkeypatch.setattr(type(fast), "from_pretrained", lambda _: fast)
    monkeypatch.delattr(type(fast), "predict")
    assert main(["score", "-", *output]) == 1
    out, error = capsys.readouterr()
    assert out == "" and "line 6" in error and cause in error


@pytest.mark.parametrize(
    ("run", "command"),
    [
        (main, "index in.csv --out i --column title --column body"),
        (main, "dedupe in.csv --threshold 0.9 --thresh=0.8"),
        (main, "score in.csv --columns a b --columns c d"),
        (main, "index in.csv --out a --out b"),
        (main, "compare a b --model fast --model accurate"),
        (main, "serve --index a --index b"),
        (experiment.main, "--dataset sick --dataset sample"),
    ],
)
def test_a_flag_with_two_values_is_refused(run, command, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(command.split())
    assert "given twice" in capsys.readouterr().err


def test_an_id_to_remove_is_a_number_unless_the_index_has_it_as_text():
    index = Index()
    index.add(["Is it on?", "Is it off?", "Is it open?"], ids=[7, 8, "008"])
    index.save("i")
    assert main(["index", "--out", "i", "--remove", "007", "--remove", "008", "--out", "i"]) == 0
    assert Index.load("i").texts() == [(8, "Is it off?")]


@pytest.mark.parametrize(
    ("content", "command", "cause"),
    [
        ("a,b\nx,y\nx," + "y " * 3001, "score in.csv --output o.csv", "in.csv, line 3: the text has 3,001 words"),
        ("text\n" + "y " * 3001, "index in.csv --out i", "give --truncate"),
        ("a,b\nx,y\n", "score in.csv --output o.xls", "name a .csv"),
        ("a,b\nx,y\n", "score in.csv --output o.xlsx --format csv", "give one of the two"),
        ("id,Title,Name,Comment\n1,Mr,Al,Late again\n2,Mr,Bo,Thanks\n", "dedupe in.csv", "choose with --column"),
        ("a,b\nx,y\n", "score in.csv --output no/o.csv", "folder is missing"),
        ("a,b,label\nx,y,yes\nx,z,maybe\n", "evaluate in.csv", "in.csv, line 3: the label 'maybe'"),
        ("a,b,label\nx,y,1\n,,1\n", "evaluate in.csv", "line 3: a labelled pair has an empty text"),
        ("a,b,label\nx,y,4\n", "train in.csv --out m", "--scale LOW HIGH"),
        ("text,intent\nx,a\ny,\n", "train in.csv --group-column intent --out m", "line 3: the group is empty"),
        ("text,topic\nx,a\n", "train in.csv --group-column intent --out m", "--group-column names 'intent'"),
        ("text,intent\nx,a\n", "train in.csv --group-column intent --task nli --out m", "duplicate or equivalent"),
        ("a,b,label\nx,y,1\n", "calibrate in.csv --out .", "not empty"),
        ("id,text\n1,x\n1,y\n", "index in.csv --id-column id --out i", "line 3: the id '1' is taken"),
        ("", "search . x", "index.json is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_gets_one_line(content, command, cause, capsys):
    Path("in.csv").write_text(content)
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1 and not Path("o.csv").exists()


@pytest.mark.parametrize(("stop", "status"), [("close", 141), ("interrupt", 130)])
def test_a_closed_pipe_and_ctrl_c_end_quietly(stop, status):
    Path("in.csv").write_text("a,b\n" + "same,same\n" * 50_000)
    # Under a shell's background job, the child would inherit "ignore".
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*COMMAND, "score", "in.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, before)
    with process:
        process.stdout.read(100)
        if stop == "interrupt":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (status, b"")
