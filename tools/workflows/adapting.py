"""What `finetune` gains on sets that the bundled matchers have not trained on."""

import random
import time
from argparse import Namespace

from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.datasets.splits import drop_repeats
from tools.matcher.corpus import CHALLENGE, read_cases
from tools.workflows.texts import Figures


def gains(options: Namespace) -> Figures:
    from jaxgraph_sts import Matcher, evaluate, finetune

    base, stsb = Matcher.from_pretrained(options.model), load_dataset("stsb", options.data_dir).splits["train"]
    cases = {"challenge": read_cases(CHALLENGE, ("text_a", "text_b"))} if options.split == "test" else {}
    cases |= {"cases": read_cases(options.cases)} if options.cases else {}
    for name, scale, metrics in (("sick", (1, 5), ("pearson", "spearman")), ("mrpc", None, ("accuracy", "f1"))):
        splits = load_dataset(name, options.data_dir).splits
        test = drop_repeats(splits[options.split], stsb)
        for count in (0, 500, len(splits["train"])):
            train, began = random.Random(0).sample(splits["train"], count), time.perf_counter()
            pairs, labels = [(x.a.text, x.b.text) for x in train], [x.label for x in train]
            matcher = finetune(base, pairs, labels, scale=scale) if count else base
            row = {"set": name, "given": count, "seconds": time.perf_counter() - began, "tested": len(test)}
            found = evaluate(matcher, [(x.a.text, x.b.text) for x in test], [x.label for x in test], scale=scale)
            row |= {metric: found[metric] for metric in metrics}
            for kind, of_kind in cases.items():
                row[kind] = evaluate(matcher, [(x.a, x.b) for x in of_kind], [x.duplicate for x in of_kind])["accuracy"]
            yield row
