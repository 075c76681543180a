"""What each text rule gains on the dev pairs: python -m tools.matcher.ablation --data-dir DATA

Every pair is read with and without a rule, and only the pairs whose reading changes are scored. A row gives their
number, the decisions that the rule puts right and wrong, and the absolute error that it saves, summed over the pairs.
"""

import argparse
import json
import os
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from jaxtyping import Float

from jaxgraph_sts import Matcher
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.text import dates, numerals, operators, reconciling, shared, units, values
from jaxgraph_sts.text.exact import values_differ, values_in
from jaxgraph_sts.text.rules import Rules
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.words import canonical_words_of
from jaxgraph_sts.text.workers import VARIABLE
from tools.matcher.broad import Row, read_table
from tools.matcher.corpus import WRITTEN_DEV, public_corpus, written_examples
from tools.matcher.domains import Domains
from tools.matcher.examples import Example
from tools.matcher.scoring import task_of

Reading = tuple[Words, Words, bool]
Ablation = tuple[str, AbstractContextManager[object]]
_QUERIES, _WRAPPED = 1400, 200
_PROMPT = "You are the assistant of a garden centre. Answer in a friendly tone, and never make up a price."
_CLAUSE = " and ".join(["read the whole message from the customer with care before you write a reply"] * 3)
# The dev sets have next to no shared text, so some of their pairs are given it.
_WRAPPERS = (
    lambda text: f"{_PROMPT}\nUser: {text}",
    lambda text: f"Answer this question in one short sentence: {text}",
    lambda text: f"{_CLAUSE} {text}",
    lambda text: f"<channel>web</channel><message>{text}</message>",
    lambda text: json.dumps({"channel": "web", "locale": "en", "message": text}),
)
_RULE_SETS = {
    "numbers": numerals.NUMBER_RULES,
    "currencies": (units.MONEY_RULE,),
    "units": units.UNIT_RULES,
    "times and dates": dates.DATE_RULES,
    "signs and operators": operators.OPERATOR_RULES,
}
# Each step, as the function that does it and a stand-in that does nothing.
_STEPS = {
    "typos": (reconciling, "meant_among", lambda *_: None),
    "run-together words": (reconciling, "_run_together", lambda *_: {}),
    "acronyms": (reconciling, "expansion", lambda *_: None),
    "shared parts": (shared, "segments", lambda words: [words]),
    "shared JSON and tags": (shared, "_elements", lambda words: [words]),
    "shared instructions": (shared, "_sections", lambda words: [words]),
    "shared runs of words": (shared, "_without_runs", lambda a, b, _: (a, b)),
}


def _stored_and_asked(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """A stream's stored texts, and the half of its queries that is for choosing settings."""
    rng, groups, stored, asked = random.Random(0), defaultdict(list), [], []
    for row in rows:
        groups[row["group"]].append(row | {"text": row["text"].replace("\\n", "\n")})
    for members in groups.values():
        rng.shuffle(members)
        if rng.random() < 0.6:
            stored.append(members.pop(0))
        asked += members[: 3 if len(groups) > 100 else 10]
    rng.shuffle(asked)
    return stored, asked[:_QUERIES:2]


def _with_nearest(matcher: Matcher, stored: list[Row], asked: list[Row], label: str) -> Iterator[Example]:
    keys, queries = (matcher.encode([row["text"] for row in rows]) for rows in (stored, asked))
    for query, place in zip(asked, (queries @ keys.T).argmax(1), strict=True):
        yield Example(query["text"], stored[place]["text"], label, duplicate=int(query[label] == stored[place][label]))


def dev_pairs(data: Path, matcher: Matcher) -> list[Example]:
    """The labelled dev pairs, each query of the tuning halves with its nearest stored text, and wrapped pairs."""
    domains = Domains(data, "tune")
    pairs = [pair for split in public_corpus(data).dev.values() for pair in split] + written_examples(WRITTEN_DEV)
    quora = filter(None, load_dataset("qqp", data).splits["dev"])
    pairs += [Example(pair.a.text, pair.b.text, "qqp", duplicate=int(pair.label)) for pair in quora]
    pairs += [Example(a, b, "tweets", duplicate=int(same)) for (a, b), same in zip(*domains.tweets(), strict=True)]
    for name in ("banking77", "clinc150"):
        pairs += _with_nearest(matcher, domains.examples(name, 5), domains.half_of(f"{name}/test"), "intent")
    for path in sorted((data / "answers" / "dev" / "streams").glob("*.gz")):
        pairs += _with_nearest(matcher, *_stored_and_asked(read_table(path)), "group")
    chosen = random.Random(0).sample(written_examples(WRITTEN_DEV), _WRAPPED)
    return pairs + [replace(pair, a=wrap(pair.a), b=wrap(pair.b)) for wrap in _WRAPPERS for pair in chosen]


def readings(pairs: Sequence[Example]) -> list[Reading]:
    """Each pair's words as the network gets them, and whether its values differ."""
    texts = ((canonical_words_of(pair.a), canonical_words_of(pair.b)) for pair in pairs)
    return [(*reconciling.reconciled(a, b), values_differ(values_in(a), values_in(b))) for a, b in texts]


def errors(matcher: Matcher, pairs: Sequence[Example]) -> Float[np.ndarray, " pairs"]:
    """How far each score is from its label. Above a half, it is a wrong decision."""
    found = np.zeros(len(pairs))
    for task in ("duplicate", "similarity", "nli"):
        if places := [place for place, pair in enumerate(pairs) if task_of([pair]) == task]:
            chosen = [pairs[place] for place in places]
            scores = matcher.predict([(pair.a, pair.b) for pair in chosen], task=task)
            labels = [getattr(pair, "entailment" if task == "nli" else task) for pair in chosen]
            found[places] = 1 - scores[range(len(labels)), labels] if task == "nli" else np.abs(scores - labels)
    return found


def ablations(*, each: bool) -> Iterator[Ablation]:
    """Each step and set of value rules, or `each` value rule, with a context in which it is switched off."""
    sets = {rule.pattern.pattern: (rule,) for rule in values.RULES} if each else _RULE_SETS
    for name, rules in sets.items():
        yield name, patch.object(values, "_rewrite", Rules([x for x in values.RULES if x not in rules]).rewrite)
    for name, step in {} if each else _STEPS.items():
        yield name, patch.object(*step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--each", action="store_true", help="ablate the value rules one by one")
    options = parser.parse_args()
    os.environ[VARIABLE] = "0"  # Another process would read with every rule.
    matcher = Matcher.from_pretrained("fast")
    full = readings(pairs := dev_pairs(options.data_dir, matcher))
    print(f"{f'{len(pairs):,} pairs':60} changed  right  wrong    saved")
    for name, without_rule in ablations(each=options.each):
        with without_rule:
            changed = [pair for pair, a, b in zip(pairs, full, readings(pairs), strict=True) if a != b]
            without = errors(matcher, changed)
        kept = errors(matcher, changed)
        right, wrong = ((without > 0.5) & (kept <= 0.5)).sum(), ((without <= 0.5) & (kept > 0.5)).sum()
        print(f"{name[:60]:60} {len(changed):7} {right:6} {wrong:6} {(without - kept).sum():+8.1f}", flush=True)


if __name__ == "__main__":
    main()
