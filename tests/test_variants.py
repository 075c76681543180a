"""What docs/research.md offers: our batches as jraph graphs, and variants from outside the package."""

import json
import re
import shutil
from importlib.metadata import EntryPoint
from pathlib import Path

import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from flax import nnx

from jaxgraph_sts import Matcher
from jaxgraph_sts.cli.experiment import main
from jaxgraph_sts.graphs.schema import PADDING
from jaxgraph_sts.models import variants
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.research import dependency_graphs, register_variant, siamese_variant
from jaxgraph_sts.tasks import ONE_TO_FIVE
from jaxgraph_sts.training.settings import Settings
from tests.builders import DOG, MAN, NOUN, batch_of
from tests.test_released_formats import FIXTURES
from tests.test_training import assert_matcher_repeats_the_run

PAGE = Path(__file__).parents[1] / "docs" / "research.md"
PLUGIN = VARIANTS["mean"]


@pytest.fixture(autouse=True)
def built_in_variants_again():
    before = dict(VARIANTS)
    yield
    VARIANTS.clear()
    VARIANTS.update(before)
    variants.all_variants.cache_clear()


def test_the_pages_examples(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_bert, "encoder")
    monkeypatch.setattr("jaxgraph_sts.features.encoder.model_folder", lambda _: tmp_path / "encoder")
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names := {})
    assert names["pooled"].shape == (2, 24) and not np.allclose(names["updated"].nodes, names["graphs"].nodes.vectors)
    for name in ("max", "own"):
        assert_matcher_repeats_the_run(tmp_path / "runs" / name)


def test_the_released_example_of_a_graph_network_still_works():
    batch = batch_of((DOG, MAN))
    graphs = dependency_graphs(batch.parses, batch.vectors)
    network = jraph.GraphNetwork(lambda edges, sent, *_: sent.vectors, lambda nodes, sent, got, _: nodes.vectors + got)
    assert network(graphs).nodes.shape == graphs.nodes.vectors.shape


def test_the_released_recipe_for_a_reader_still_works():
    class MaxReader(nnx.Module):
        def __call__(self, x, edges, key):
            return jnp.where((edges.tags != PADDING)[..., None], x, -1).max(1)

    variant = siamese_variant(lambda config, rngs: MaxReader())
    register_variant("max", variant)
    config = variant.config((ONE_TO_FIVE,), 10, **Settings.of({"variant": "max", "width": 10}).model)
    batch = batch_of((NOUN, DOG))
    found = nnx.jit(lambda model: model.encode(batch))(variant.build(config, rngs=nnx.Rngs(0)))[0, 0]
    expected = np.maximum(batch.vectors[0, 0, :2].max(0), -1).astype("f")
    np.testing.assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-5)


def test_an_installed_package_adds_a_variant_and_no_name_is_taken_twice(monkeypatch):
    point = EntryPoint("theirs", f"{__name__}:PLUGIN", variants.ENTRY_POINTS)
    monkeypatch.setattr(variants, "entry_points", lambda group: [point] * (group == point.group))
    variants.all_variants.cache_clear()
    assert variants.variant_named("theirs") is PLUGIN
    for name in ("gcn", "two_stage"):
        with pytest.raises(ValueError, match="already"):
            register_variant(name, PLUGIN)


def test_a_run_whose_variant_is_unknown_says_so(tmp_path, capsys):
    path = shutil.copytree(FIXTURES / "npvp", tmp_path / "run") / "run.json"
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"settings": stored["settings"] | {"variant": "theirs", "their_flag": 1}}))
    with pytest.raises(ValueError, match="^the variant 'theirs' is unknown: install"):
        Matcher.from_pretrained(path.parent)
    assert main(["--resume", "--out", str(path.parent)]) == 1
    assert capsys.readouterr().err.startswith("error: the variant 'theirs' is unknown")


def test_grouped_settings_are_stored_flat_as_the_release_stored_them():
    stored = json.loads((FIXTURES / "rgcn" / "run.json").read_text())["settings"]
    assert len(stored) == 36 and stored.items() <= Settings.from_flat(stored).flat().items()
    with pytest.raises(ValueError, match="--heads does not apply to --variant gcn"):
        Settings.of({"variant": "gcn", "heads": 2})
