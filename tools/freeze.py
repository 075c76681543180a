"""Saves what release 0.2.0 (commit cce50a7) stores and decides, for the tests.

Run it with that release installed, and never with later code: python -P tools/freeze.py tests/fixtures/0.2.0

The tiny model names its encoder by a relative path, so it opens with tests/fixtures/v1 as the working directory.
"""

# ruff: noqa: E402

import json
import random
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch
from zlib import crc32

import numpy as np
from flax import nnx

import jaxgraph_sts
from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.datasets.written_groups import TRAINING_FILES, written_pairs
from jaxgraph_sts.models.two_stage import TwoStage

# Last, so that the installed release comes before this checkout's package.
CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT))

from tests.builders import randomized
from tests.released_answers import STORED, decisions, index_answers, matcher_answers
from tests.released_surface import public_surface

FIXTURES = CHECKOUT / "tests" / "fixtures"


def ordinary_pairs() -> list[tuple[str, str]]:
    """2,000 model-written pairs from many domains, of which the bundled matchers trained on 600."""
    rng, recipe = random.Random(0), CHECKOUT / "tools" / "matcher"
    pairs = [(pair.a.text, pair.b.text) for split in load_dataset("sample").splits.values() for pair in split]
    for files, count in ((TRAINING_FILES, 600), (sorted(recipe.glob("dev/*.tsv")), 1400 - len(pairs))):
        pairs += rng.sample([(a, b) for path in files for a, b, _ in written_pairs(path)], count)
    return pairs


def save_index(folder: Path) -> Index:
    """An index with a graph, around a tiny matcher that has a frozen transformer, as "accurate" does."""
    tiny, encoder = Index.load(FIXTURES / "v3" / "index").matcher.bundle, Matcher.from_pretrained("npvp").bundle.encoder
    config = replace(tiny.model.config, encoder_width=8, encoder_share=0.8)
    index = Index(Matcher(replace(tiny, model=randomized(TwoStage(config, rngs=nnx.Rngs(0))), encoder=encoder)))
    with patch("jaxgraph_sts.search.neighbours.EXACT_UP_TO", 2):
        index.add([*STORED, STORED[0], ""], payloads=[{"row": row} for row in range(len(STORED) + 2)])
    index.save(folder)
    (folder / ".lock").unlink()
    # The release stores the encoder's absolute path, which no other checkout has.
    (settings,) = folder.glob("*/matcher/matcher.json")
    saved, manifest = settings.read_bytes(), folder / "index.json"
    settings.write_bytes(relative := saved.replace(bytes(FIXTURES / "v1" / "bert"), b"bert"))
    manifest.write_text(manifest.read_text().replace(str(crc32(saved)), str(crc32(relative))))
    return Index.load(folder)


def write_by_line(path: Path, content: dict[str, Any]) -> None:
    """Writes JSON with one entry a line."""
    lines = (f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in content.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main(out: Path) -> None:
    if Path(jaxgraph_sts.__file__).is_relative_to(CHECKOUT):
        sys.exit("this would freeze the checkout's own code: install the release")
    out.mkdir(parents=True)
    write_by_line(out / "surface.json", public_surface())
    pairs = ordinary_pairs()
    (out / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in pairs), encoding="utf-8")
    found = {
        name: decisions(Matcher.from_pretrained(name, precision="float32"), pairs) for name in ("fast", "accurate")
    }
    digits = {f"{name} {kind}": "".join(map(str, np.int8(x))) for name in found for kind, x in found[name].items()}
    write_by_line(out / "decisions.json", digits)
    with chdir(FIXTURES / "v1"):
        index = save_index(out / "index")
        write_by_line(out / "answers.json", {"matcher": matcher_answers(index.matcher), "index": index_answers(index)})


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
