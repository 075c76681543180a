"""Model-written, model-labelled texts that the bundled matchers train on, and that fine-tuning rehearses."""

from itertools import combinations
from pathlib import Path

from jaxgraph_sts.datasets.formats import read_rows

TRAINING_FILES = sorted((Path(__file__).parents[1] / "assets" / "written").glob("*.tsv"))
GROUP_COLUMNS = ("text", "same_near", "same_far", "other_near", "other_far")


def written_pairs(path: Path) -> list[tuple[str, str, bool]]:
    """A file's pairs of texts, each with whether they say the same.

    Each row has three texts of one meaning and two of another, and so gives ten pairs.
    """
    return [
        (texts[i], texts[j], (i < 3) == (j < 3))
        for _, texts in read_rows(path, GROUP_COLUMNS)
        for i, j in combinations(range(len(GROUP_COLUMNS)), 2)
    ]
