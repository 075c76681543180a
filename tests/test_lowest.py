"""One brief use of each dependency. `.ci/lowest` runs this with the lowest versions that we allow."""

import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest

from jaxgraph_sts import Index
from jaxgraph_sts.cli.experiment import main as train
from jaxgraph_sts.cli.main import main
from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.spec import EncoderSpec
from jaxgraph_sts.search import neighbours
from jaxgraph_sts.syntax.treebanks import from_penn
from jaxgraph_sts.text.verbatim import spans_differ
from tests.test_released_formats import FIXTURES


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "v1"))


def test_files_become_an_index():
    pyarrow.parquet.write_table(pyarrow.table({"text": ["The shop is open."]}), "a.parquet")
    (book := openpyxl.Workbook()).active.append(["The dog chased a cat."])
    book.save("a.xlsx")
    tiny = next(FIXTURES.with_name("v3").glob("index/*/matcher"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "LARGEST_CELL", 1)
        assert main(["index", "a.parquet", "--model", str(tiny), "--out", "new"]) == 0
        assert main(["index", "a.xlsx", "--add", "--out", "new"]) == 0
    assert Index.load("new").lookup("The dog chased a cat.").id == 1


def test_a_language_is_detected():
    assert spans_differ("Wir brauchen heute eine Rechnung", "Wir brauchen heute keine Rechnung")


def test_a_run_finishes_from_its_checkpoint():
    expected = json.loads(Path("rgcn/metrics.json").read_text())["test"]
    Path("rgcn/metrics.json").unlink()
    assert train(["--out", "rgcn", "--resume", "--data-dir", "data"]) == 0
    assert json.loads(Path("rgcn/metrics.json").read_text())["test"] == pytest.approx(expected, abs=1e-3)


def test_a_transformer_in_8_bits_and_a_tree():
    found, expected = (Encoder(EncoderSpec("bert"), x).text_vectors([["the", "dog"]]) for x in ("auto", "float32"))
    np.testing.assert_allclose(found, expected, atol=0.05)
    assert from_penn("(S (NN a))").words == ("a",)
