import subprocess
import sys
from importlib.metadata import entry_points

import pytest

from jaxgraph_sts.cli.main import main
from tests.builders import DOG


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, *options):
        (tmp_path / "in.txt").write_bytes(content)
        return main(["parse", str(tmp_path / "in.txt"), *options]), *capsys.readouterr()

    return run


def test_parse_writes_conllu(run):
    status, out, _ = run(b"\xef\xbb\xbfDogs bark.\r\n\r\nGo\r\n")
    assert status == 0
    assert out.startswith("# text = Dogs bark.\n1\tDogs\t_\tNOUN\tNNS\t_\t2\tnsubj\t_\t_\n")
    assert out.endswith("\n\n# text = Go\n1\tGo\t_\tVERB\tVB\t_\t0\troot\t_\t_\n\n")


def test_parse_writes_penn_trees(run):
    assert run(b"the dog chased a cat.", "--format", "penn") == (0, DOG + "\n", "")
    assert " well-known)" in run(b"a well-known dog", "--format", "penn", "--pretokenized")[1]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"ok\ncaf\xe9", "line 2: not UTF-8"), (b"ok\n" + b"a " * 600, "line 2: the text has 600")]
)
def test_bad_input_gives_one_line(run, content, cause):
    status, out, error = run(content)
    assert (status, out) == (1, "")
    assert cause in error and error.count("\n") == 1


def test_a_missing_file_is_named(tmp_path, capsys):
    assert main(["parse", str(tmp_path / "absent.txt")]) == 1
    assert "absent.txt: No such file" in capsys.readouterr().err


def test_the_installed_command_reads_stdin_and_needs_no_heavy_library():
    (script,) = entry_points(group="console_scripts", name="jaxgraph-sts")
    code = f"""
import sys
from {script.module} import {script.attr} as main
assert "jax" not in sys.modules
main(["parse", "-", "--format", "penn"])
assert not {{"torch", "transformers", "nltk", "gensim", "huggingface_hub"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], input="the dog chased a cat.", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, DOG + "\n"), done.stderr


def test_compare_prints_each_task(fast, capsys):
    pair = "The dog chased the cat.", "The cat chased the dog."
    assert main(["compare", *pair]) == 0
    similarity, duplicate, nli, conflict, equivalent = (fast.predict([pair], task=task)[0] for task in fast.tasks)
    assert capsys.readouterr().out.split() == [
        *("similarity", f"{similarity:.3f}"),
        *("duplicate", f"{duplicate:.3f}"),
        *("nli", f"{nli[0]:.3f}", "contradiction"),
        *("conflict", f"{conflict:.3f}"),
        *("equivalent", f"{equivalent:.3f}", "no"),
    ]


def test_explain_prints_and_writes_the_page(fast, tmp_path, capsys):
    assert main(["explain", "It works.", "It never works.", "--task", "duplicate", "--html", str(tmp_path / "p")]) == 0
    explanation = fast.explain("It works.", "It never works.", task="duplicate")
    assert capsys.readouterr().out == f"{explanation}\n"
    assert (tmp_path / "p").read_text() == explanation.to_html()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", "a", "b", "--model", "nowhere"], "is no model"),
        (["compare", "a", "b " * 3001], "B: the text has 3,001 words"),
        (["explain", "a", "b", "--html", "no/such/folder/page.html"], "page.html"),
    ],
)
def test_a_matching_command_names_what_is_wrong(arguments, cause, capsys):
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err
