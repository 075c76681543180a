import ctypes
import gc
import os
import platform
import shutil
import signal
from importlib.metadata import version
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
# The tests' programs take longer to optimise than to run.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
    # The older emitters take a third of the time. XLA aborts on a flag that it has dropped, hence the version.
    + (" --xla_cpu_use_fusion_emitters=false" if version("jaxlib").startswith("0.10.") else ""),
)

import jax
import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

import tests.shapes  # noqa: F401  The hook finds it by name.
from jaxgraph_sts.cli.process import collect_garbage_rarely

# Every module with shape annotations has them checked on each call. A checker's frames would misdirect these warnings.
WARNING_MODULES = ("inputs", "matcher", "calibration")
ROOT = Path(__file__).parents[1]
ANNOTATED = [path for path in ROOT.glob("jaxgraph_sts/**/*.py") if b"from jaxtyping" in path.read_bytes()]
CHECKED = [".".join(x.relative_to(ROOT).with_suffix("").parts) for x in ANNOTATED if x.stem not in WARNING_MODULES]
install_import_hook(
    [name for name in CHECKED if ".text." not in name and "ragged" not in name], "tests.shapes.checked"
)  # Those run for each word.
collect_garbage_rarely()
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        base = tmp_path_factory.getbasetemp()  # Both of xdist's workers share what either has compiled.
        patch.setenv(
            "JAXGRAPH_STS_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def same_rounding_on_every_machine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaxgraph_sts.runtime.hardware._has_bfloat16", lambda: False)
        yield


@pytest.fixture(scope="module", autouse=True)
def memory_is_given_back():
    """A worker would otherwise keep every file's compiled programs and freed buffers, and grow past 4 GB."""
    yield
    jax.clear_caches()
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A random two-layer BERT with the real vocabulary, saved as the hub keeps one."""
    import torch
    from tokenizers import Tokenizer
    from transformers import BertConfig, BertModel, BertTokenizer

    from jaxgraph_sts.syntax.parser import BUNDLED

    folder = tmp_path_factory.mktemp("bert")
    vocabulary = Tokenizer.from_file(str(BUNDLED / "tokenizer.json")).get_vocab()
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    model = BertModel(
        BertConfig(
            hidden_size=24, num_hidden_layers=2, num_attention_heads=3, intermediate_size=40, max_position_embeddings=64
        )
    )
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def fast():
    from jaxgraph_sts import Matcher

    return Matcher.from_pretrained()


@pytest.fixture(scope="session")
def postgres():
    from tools.cache.postgres import Postgres, has_postgres

    if not has_postgres():
        pytest.skip("needs PostgreSQL with pgvector on the PATH")
    with Postgres() as server:
        yield server


@pytest.fixture
def browser_page():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium or google-chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_page(viewport={"width": 600, "height": 700})


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles anything."""
    seen = []

    def listen(event, *args, **kwargs):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def pytest_collection_modifyitems(items):
    """Those that fork go first, while a worker is small. The slowest follow, so that both workers end together."""
    slow = """store processes devices docs server training adapting durable integrations benchmark released_formats
        backends review models matcher_recipe parser_recipe research data""".split()
    places = {f"test_{name}": place for place, name in enumerate(slow)}
    items.sort(key=lambda item: places.get(item.path.stem, len(slow)))
