"""Measures work on users' files beside MiniLM: python -m tools.workflows PART --data-dir DATA"""

import argparse
import json
from pathlib import Path

from tools.workflows import adapting, grouping, libraries, looking_up

PARTS = {
    "dedupe": grouping.quality,
    "lookup": looking_up.quality,
    "finetune": adapting.gains,
    "libraries": libraries.with_other_libraries,
}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("part", choices=PARTS)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--model", default="fast")
    arguments.add_argument("--split", choices=("dev", "test"), default="test", help="choose settings on dev alone")
    arguments.add_argument("--cases", type=Path, help="pairs to check after fine-tuning, as in tools.matcher.train")
    options = arguments.parse_args()
    for figures in PARTS[options.part](options):
        print(json.dumps({name: round(x, 4) if isinstance(x, float) else x for name, x in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
