"""All the pairs that the coverage layers train on: written, public, labelled by a teacher, and edited."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts import parse
from jaxgraph_sts.datasets.formats import read_rows
from jaxgraph_sts.datasets.splits import sentence_key
from jaxgraph_sts.datasets.written_groups import GROUP_COLUMNS, TRAINING_FILES
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.text.lexicon import lexicon as word_list
from tools.matcher.broad import answer_rows, rows_of, some
from tools.matcher.corpus import full_corpus
from tools.matcher.generation import edited, edited_if_possible
from tools.matcher.leaks import LeakFilter, leak_filter, overlap
from tools.matcher.request_edits import OTHER_ANSWER, OTHER_STATEMENT, SAME_ANSWER, look_alike_names, retyped
from tools.matcher.sources import written_intents
from tools.matcher.teachers import mutual_entailment
from tools.matcher.trees import Edit, Tree
from tools.matcher.value_pairs import value_pairs
from tools.matcher.wordnet import Lexicon

Family = list[list[str]]
"""Groups of texts on one subject. Those of a group have one answer, and no two groups have the same."""
WRITTEN = sorted((Path(__file__).parent / "answers").glob("*.txt"))
HELD_OUT, _HELD_OUT_EVERY = "held out", 40
_TAUGHT, _RETYPED = 14_000, 0.12
# For each set of groups: the most pairs from one group, and how many nearest texts of other groups each text meets.
_GROUPED = {"spider": (6, 2), "advising": (40, 1), "sgd_requests": (8, 1), "sgd_x": (6, 1), "nl2bash": (2, 0)}
_TO_EDIT = {"search": 20_000, "squad": 12_000, "forum": 8_000, "prompts": 20_000, "commands": 3_000, "assistant": 6_000}
_PARAPHRASES_TO_EDIT, _LOOK_ALIKES, _VALUES = 60_000, 4_000, 10_000
_STATEMENTS = {"wikisplit/test": "source", "wikisplit/validation": "source", "mnli_more/*": "premise"}
_STATEMENTS |= {"nli_new_protocols/*": "premise", "argkp/*": "argument"}
_LONG, _AFTER_CLAUSES = 30_000, 25_000
Encode = Callable[[Sequence[str]], Float[np.ndarray, "texts width"]]
# For each pool: its sets under `answers/` and under `broad/`, and how many of its pairs the teacher labels.
POOLS = {
    "search": (("nq_open",), ("unlabelled/nq_queries", "unlabelled/paralex_questions"), 5000),
    "squad": ((), ("unlabelled/squad_questions",), 2500),
    "forum": ((), ("unlabelled/stackexchange_titles",), 1500),
    "prompts": (("prompts_dolly", "prompts_oasst", "prompts_prism"), (), 3500),
    "commands": (("nl2bash",), (), 1000),
    "assistant": ((), ("hwu64/*", "snips/*"), 2500),
    "support": ((), ("nlupp/banking", "nlupp/hotels", "dstc11_intents/*"), 1500),
    "intents": ((), (), 2500),
}
_LONGEST_MINED = 20
_LEAST_COSINE = 0.75


class AnswerPair(NamedTuple):
    a: str
    b: str
    same: float
    """The probability that one answer serves both."""
    source: str


def mixture(data: Path, keep_out: Sequence[Path], encode: Encode, work: Path) -> list[AnswerPair]:
    """All the pairs that pass the leak filter. Some are retyped, whatever their label."""
    rng, corpus = random.Random(0), full_corpus(data)
    leaks = leak_filter(data, keep_out, corpus)
    pools = question_pools(data, leaks)
    near = near_pairs(pools, encode)[:_TAUGHT]
    labels = mutual_entailment(near, work).tolist()
    taught = [AnswerPair(a, b, same, "teacher") for (a, b), same in zip(near, labels, strict=True)]
    paws = [AnswerPair(x.a, x.b, x.duplicate, "paws") for x in corpus.train if x.source == "paws"]
    real = leaks(family_pairs() + paws + public_pairs(data, encode, rng))
    pairs = real + taught + edited_pairs(pools, real, rng)
    pairs = [x._replace(b=retyped(x.b, rng)) if x.b and rng.random() < _RETYPED else x for x in pairs]
    return leaks(pairs + family_pairs(held_out=True))


def family_pairs(*, held_out: bool = False) -> list[AnswerPair]:
    """The pairs of the model-written, model-labelled families. Every fortieth family is held out."""
    source = HELD_OUT if held_out else "families"
    return [
        pair
        for path in WRITTEN
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines())
        if (number % _HELD_OUT_EVERY == 0) == held_out
        for pair in _pairs_of([x.replace("\\n", "\n").split(" | ") for x in line.split(" || ")], source)
    ]


def _pairs_of(family: Family, source: str) -> Iterator[AnswerPair]:
    texts = [(text.strip(), number) for number, group in enumerate(family) for text in group if text.strip()]
    return (AnswerPair(a, b, float(i == j), source) for (a, i), (b, j) in combinations(texts, 2))


def public_pairs(data: Path, encode: Encode, rng: random.Random) -> list[AnswerPair]:
    """Pairs from people's questions and rewrites, and from the pairs that the check's other heads train on."""
    pairs = [x for name in _GROUPED for x in _from_groups(data, name, encode, rng)]
    for name in ("spider_syn", "ambigqa", "svamp"):
        pairs += [AnswerPair(x["a"], x["b"], float(x["label"]), name) for x in answer_rows(data, name)]
    pairs += [AnswerPair(x["source"], x["rewrite"], 0.95, "mqr") for x in rows_of(data, "mqr/*")]
    pairs += [AnswerPair(x["text1"], x["text2"], 0.9, "tatoeba") for x in rows_of(data, "tatoeba_pivot/*")]
    for path in TRAINING_FILES:
        pairs += [x for _, row in read_rows(path, GROUP_COLUMNS) for x in _pairs_of([row[:3], row[3:]], "written")]
    for topic in written_intents():
        pairs += [AnswerPair(*map(rng.choice, two), 0, "intents") for two in combinations(topic, 2)]
    return pairs


def _from_groups(data: Path, name: str, encode: Encode, rng: random.Random) -> Iterator[AnswerPair]:
    (most, neighbours), rows, groups = _GROUPED[name], answer_rows(data, name), defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row["text"])
    for texts in groups.values():
        every = [*combinations(some(texts, 30, rng), 2)]
        yield from (AnswerPair(a, b, 0.95, name) for a, b in some(every, most, rng))
    texts, numbers = [row["text"] for row in rows], np.array([row["group"] for row in rows], int)
    vectors = encode(texts) if neighbours else np.zeros((0, 0))
    for row, vector in enumerate(vectors):
        cosines = np.where(numbers == numbers[row], 0, vectors @ vector)
        for other in np.argpartition(-cosines, neighbours)[:neighbours].tolist():
            if cosines[other] < 0.97:  # Closer ones are often one question that two queries answer.
                yield AnswerPair(texts[row], texts[other], 0.05, name)


def edited_pairs(pools: dict[str, list[str]], real: Sequence[AnswerPair], rng: random.Random) -> list[AnswerPair]:
    """Real requests and true rewordings, with edits on their parse trees."""

    def is_plain(text: str) -> bool:
        return 4 <= len(text.split()) <= 30 and not re.search(r"\n|[.?!] \w", text)

    texts = [x for name, count in _TO_EDIT.items() for x in some([*filter(is_plain, pools[name])], count, rng)]
    same = [x for x in real if x.same > 0.9 and x.source != "paws" and is_plain(x.a)]
    starts = [(text, None) for text in texts] + [(x.a, x.b) for x in some(same, _PARAPHRASES_TO_EDIT, rng)]
    parses = dict(zip(distinct := [*dict.fromkeys(text for text, _ in starts)], parse(distinct), strict=True))
    pairs = [*_edited(starts, parses, OTHER_ANSWER, "edited", rng)]
    rare = sorted(word for word, level in word_list().levels.items() if not level and 4 < len(word) < 11)
    for text in some(texts, _LOOK_ALIKES, rng):
        if nouns := [word for word, tag in zip(parses[text].words, parses[text].penn_tags, strict=True) if "NN" in tag]:
            noun, names = rng.choice(nouns), look_alike_names(rng, rare)
            a, b = (text.replace(noun, name, 1) for name in names)
            pairs += [AnswerPair(a, b, 0, "edited"), AnswerPair(b, retyped(b, rng), 1, "edited")]
    carriers = [text for text in texts if len(text.split()) <= 12]
    return pairs + [AnswerPair(a, b, float(x), "values") for a, b, x, _ in value_pairs(carriers, _VALUES, rng)]


def long_pairs(data: Path, keep_out: Sequence[Path]) -> list[AnswerPair]:
    """Long sentences with one edit, and written pairs that follow a long clause which both texts share."""
    rng, leaks = random.Random(0), leak_filter(data, keep_out, full_corpus(data))
    texts = [row[column] for name, column in _STATEMENTS.items() for row in rows_of(data, name)]
    texts += [x for row in answer_rows(data, "prompts_*") for x in re.split(r"\n|(?<=[.?!]) ", row["text"])]
    sentences = {x for x in texts if 10 <= len(x.split()) <= 32 and not re.search(r"[.?!] \w", x)}
    texts = rng.sample(sorted(sentences), _LONG)
    parses = dict(zip(texts, parse(texts), strict=True))
    pairs = [*_edited([(text, None) for text in 2 * texts], parses, OTHER_STATEMENT, "long", rng)]
    close = [x for x in leaks(family_pairs()) if overlap(x.a, x.b) >= 0.5 and len(x.a.split()) <= 14]
    for pair in rng.sample(close, _AFTER_CLAUSES):
        clause = " ".join(rng.choice(texts).split()[:18]).rstrip(" .?!,")
        pairs.append(AnswerPair(*(f"{clause}, {x[0].lower()}{x[1:]}" for x in pair[:2]), pair.same, "long"))
    return leaks(pairs)


def _edited(
    starts: Sequence[tuple[str, str | None]],
    parses: dict[str, Parse],
    changes: dict[Edit, float],
    source: str,
    rng: random.Random,
) -> Iterator[AnswerPair]:
    """For each text, which may come with a true rewording: a pair that differs, and often one that does not."""
    lexicon = Lexicon(parses.values())
    for text, rewording in starts:
        if len((tree := Tree(parses[text], lexicon, rng)).words) < 3 or not (changed := edited(tree, changes)):
            continue
        reworded, other = edited_if_possible(tree, SAME_ANSWER).typed(), changed[0].typed()
        yield AnswerPair(rewording or (reworded if rng.random() < 0.4 else tree.typed()), other, 0, source)
        if (choice := rng.random()) < 0.5:
            yield AnswerPair(rewording or retyped(tree.typed(), rng), reworded, 1, source)
        elif choice < 0.65:  # So that odd sentences are among the equivalent ones too.
            yield AnswerPair(other, retyped(other, rng), 1, source)


def question_pools(data: Path, leaks: LeakFilter) -> dict[str, list[str]]:
    """The distinct texts of each of the `POOLS`: real questions and prompts, without labels."""
    pools = {}
    for name, (answers, broad, _) in POOLS.items():
        rows = chain(*(answer_rows(data, x) for x in answers), *(rows_of(data, x) for x in broad))
        texts = [row["text"] for row in rows] or [x for topic in written_intents() for group in topic for x in group]
        texts = [*{sentence_key(text): text for text in texts if len(text) < 2000}.values()]
        pools[name] = [*compress(texts, leaks.allows(texts))]
    return pools


def near_pairs(pools: dict[str, list[str]], encode: Encode) -> list[tuple[str, str]]:
    """Short texts with their nearest neighbour, in a random order."""
    rng, found = random.Random(0), []
    for name, pool in pools.items():
        texts = [text for text in pool if 3 <= len(text.split()) <= _LONGEST_MINED]
        vectors, pairs = encode(texts), set()
        for start in range(0, min(len(texts), 30_000), 1000):
            cosines = vectors[start : start + 1000] @ vectors.T
            np.fill_diagonal(cosines[:, start:], 0)
            near = np.flatnonzero(cosines.max(1) >= _LEAST_COSINE)
            nearest = zip((start + near).tolist(), cosines.argmax(1)[near].tolist(), strict=True)
            pairs |= {(min(pair), max(pair)) for pair in nearest}
        # The closest are the likeliest to be rewordings, of which there are too few.
        closest = sorted(sorted(pairs), key=lambda x: -float(vectors[x[0]] @ vectors[x[1]]) + 0.15 * rng.random())
        found += [(texts[a], texts[b]) for a, b in closest[: POOLS[name][2]]]
    return rng.sample(found, len(found))
