"""Rebuilds the bundled parser: python -m tools.parser.train --data-dir DATA --work runs/parser

Run it again with the same --work to continue after a stop.
"""

import argparse
from pathlib import Path

from flax import nnx

from jaxgraph_sts.cli.reporting import run_command
from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.syntax.parser import BUNDLED, Parser
from tools.parser import treebanks
from tools.parser.batches import common_chains, to_examples
from tools.parser.evaluate import attachment_scores, bracket_f1
from tools.parser.fitting import fit_learner
from tools.parser.student import Student
from tools.parser.teacher import TEACHER_ENCODER, label, train_teacher

GOLD_REPEATS = 2
STEPS = 9000


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--work", type=Path, required=True, help="a folder for BERT's vectors and the checkpoints")
    options = arguments.parse_args()
    data, work = options.data_dir, options.work
    work.mkdir(parents=True, exist_ok=True)

    tokenizer = Encoder(TEACHER_ENCODER).tokenizer
    gold = treebanks.fitting_a_row(treebanks.gold_training(data))
    ewt_dev = treebanks.fitting_a_row(parse for _, parse in treebanks.dependencies(data, "ewt", "dev"))
    teacher = train_teacher(gold, ewt_dev, tokenizer, work)
    unlabelled, brackets_only = treebanks.extra_training(data)
    parses = gold * GOLD_REPEATS + label(teacher, unlabelled, tokenizer, work) + brackets_only
    print(f"{len(parses):,} sentences and {sum(len(parse.words) for parse in parses):,} words an epoch", flush=True)

    chains = common_chains(parses)
    examples = to_examples(parses, tokenizer, chains)
    student = Student(chains, examples, rngs=nnx.Rngs(0))
    # SNLI dev is where bracket F1 is reported, so progress is watched on MultiNLI's.
    mnli_dev = treebanks.fitting_a_row(treebanks.nli_trees(data, "mnli/*_dev_matched*"))

    def evaluate(network: Student) -> dict[str, float]:
        parser = Parser(network.finished(), tokenizer)
        arcs, trees = (parser.parse_words([parse.words for parse in dev]) for dev in (ewt_dev, mnli_dev))
        scores = attachment_scores(ewt_dev, arcs)
        return {"las": scores["las"]} | scores | {"brackets": bracket_f1(mnli_dev, trees)}

    student = fit_learner(student, examples, steps=STEPS, peak=4e-3, checkpoints=work / "student", evaluate=evaluate)
    Parser(student.finished(), tokenizer).save(BUNDLED)


if __name__ == "__main__":
    raise SystemExit(run_command(main))
