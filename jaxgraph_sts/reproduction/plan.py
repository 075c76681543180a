"""Which runs the reproduction is made of."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jaxgraph_sts.features.spec import MINILM_L12
from jaxgraph_sts.models.variants import VARIANTS

HGAT = ("ws", "cp", "npvp")
BASELINES = ("mean", "weighted", "lstm", "bilstm")
GRAPHS = ("gcn", "rgcn", "gmn")
SEEDS = (0, 1, 2)
CAP = 20_000
SIZE_TABLES = {"snli": ("snli", "snli_all"), "qqp": ("qqp", "qqp_all")}
"""For each set, its tables from the fewest training pairs to the most."""
PROTOCOL, MINILM, BERT, WORD2VEC = "BERT-base, SNLI first", "MiniLM", "BERT-base", "word2vec"
PRUNED, FEEDBACK = "MiniLM, pruned phrases", "MiniLM, feedback"
PAPER_GRAPHS = "word2vec, spaCy, no stop words"
MATCHED_BERT, MATCHED_MINILM = "BERT-base, GMN's head", "MiniLM, GMN's head"


@dataclass(frozen=True)
class Run:
    """One training run: the table that it belongs to, its settings, and any run whose weights it starts from."""

    table: str
    setup: str
    """The features, and whatever else sets the run apart from others of its variant."""
    settings: dict[str, Any]
    start: "Run | None" = None

    @property
    def row(self) -> str:
        return row_name(self.settings["variant"], self.setup)

    @property
    def name(self) -> str:
        words = "".join(sign if sign.isalnum() else " " for sign in self.row.lower()).split()
        return "-".join([self.table, *words, str(self.settings.get("seed", 0))])


def row_name(variant: str, setup: str) -> str:
    """The label of a variant's row in a results table."""
    return f"`{variant}` ({setup})"


def full_plan(word2vec: str, bert: str) -> list[Run]:
    """All the reproduction's runs, in the order of training.

    `word2vec` and `bert` are paths that stand in for the Google News vectors and BERT-base, unless they are empty.
    """
    features = {
        WORD2VEC: {"features": "word2vec", "encoder": word2vec},
        BERT: {"features": "bert", "encoder": bert, "encoder_precision": "auto"},
        MINILM: {"features": "minilm", "encoder_precision": "auto"},
    }
    rows = [(variant, WORD2VEC) for variant in BASELINES] + [("bert", BERT)]
    rows += [(variant, MINILM) for variant in ("bert", *HGAT, "align")]
    capped = {"dataset": "snli", "limit": CAP, "epochs": 3}
    snli = {
        (variant, setup): Run("snli", setup, {"variant": variant} | capped | features[setup])
        for variant, setup in rows + [(variant, BERT) for variant in HGAT]
    }

    def graded(dataset: str, seed: int) -> Iterator[Run]:
        def run(variant: str, setup: str, source: str, start: Run | None = None, **more: Any) -> Run:
            chosen = {"variant": variant, "dataset": dataset, "seed": seed} | features[source] | more
            return Run(dataset, setup, chosen, start)

        yield from (run(variant, setup, setup, epochs=10 if setup == WORD2VEC else 5) for variant, setup in rows)
        yield from (run(variant, PROTOCOL, BERT, snli[variant, BERT]) for variant in HGAT)
        yield run("align", "MiniLM, SNLI first", MINILM, snli["align", MINILM])
        if dataset == "sick":
            yield run("npvp", PRUNED, MINILM, prune_phrases=3)
            yield run("npvp", FEEDBACK, MINILM, feedback=True)
        else:
            yield run("align", "MiniLM-L12", MINILM, encoder=MINILM_L12)

    first, *others = ([*graded("sick", seed), *graded("stsb", seed)] for seed in SEEDS)
    quora = [*_duplicates(features)]
    later_seeds = (run for runs in others for run in runs)
    on_all_pairs = _on_all_pairs([*snli.values(), *quora])
    return [*snli.values(), *first, *quora, *later_seeds, *on_all_pairs, *_departures(snli["npvp", MINILM])]


def _on_all_pairs(capped: list[Run]) -> Iterator[Run]:
    """The runs over MiniLM once more, for three epochs on all the training pairs."""
    for run in capped:
        if run.setup in (MINILM, MATCHED_MINILM) and run.name != "snli-bert-minilm-0":
            yield Run(SIZE_TABLES[run.table][-1], run.setup, run.settings | {"limit": 0, "epochs": 3})


def _departures(capped: Run) -> Iterator[Run]:
    """`npvp` with what sets `align` apart from it: attention between the sentences' words, and its optimiser."""
    words, muon = {"compare_words": True}, {"optimizer": "muon", "learning_rate": 2e-3, "l2": 0.1, "dropout": 0.1}
    yield Run("snli", f"{MINILM}, words compared", capped.settings | words)
    yield Run("snli", f"{MINILM}, Muon", capped.settings | muon)
    yield Run("snli_all", f"{MINILM}, words compared", capped.settings | words | {"limit": 0})


def _duplicates(features: dict[str, dict[str, Any]]) -> Iterator[Run]:
    def run(variant: str, setup: str, chosen: dict[str, Any]) -> Run:
        return Run("qqp", setup, chosen | {"variant": variant, "dataset": "qqp", "limit": CAP, "split": "published"})

    for variant in ("mean", "weighted", *GRAPHS):
        yield run(variant, PAPER_GRAPHS, {**VARIANTS[variant].paper, **features[WORD2VEC]})
    yield from (run(variant, WORD2VEC, features[WORD2VEC]) for variant in ("rgcn", "gmn"))
    yield from (run("bert", setup, features[setup]) for setup in (BERT, MINILM))
    # Under a cosine, `bert` learns only a scale and a shift, which would flatter the graph models.
    for setup, source in ((MATCHED_BERT, BERT), (MATCHED_MINILM, MINILM)):
        yield run("bert", setup, features[source] | {"head": "matching", "dropout": 0.1, "l2": 0.0})
    yield from (run(variant, MINILM, features[MINILM]) for variant in ("rgcn", "gmn"))


def quick_plan(bert: str) -> list[Run]:
    """A few runs that take every step of the full plan in seconds, with the sample's pairs in place of all sets."""
    brief = {"dataset": "sample", "features": "static", "encoder": bert, "epochs": 1, "width": 20}
    first = Run("sample", "static", brief | {"variant": "mean"})
    others = [Run("sample", "static", brief | {"variant": variant}) for variant in ("weighted", "gcn")]
    return [first, *others, Run("sample", "static", first.settings | {"seed": 1}, first)]
