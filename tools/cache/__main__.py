"""Measures the cache: python -m tools.cache --data-dir DATA"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.benchmark.timing import apart
from tools.cache import durability, error_rate, peers, proxy, scale

PARTS = ("scale", "recall", "proxy", "durability", "error-rate", "peers")


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments.add_argument("--items", type=int, default=1_000_000, help="the largest index; the proxy has a tenth")
    arguments.add_argument("--plot", type=Path, default=Path("error-rate.png"))
    options = arguments.parse_args()
    data, items = options.data_dir, options.items
    for part in options.parts:
        with TemporaryDirectory() as scratch:
            measure, *given = {
                "scale": (scale.scale, data, items, Path(scratch)),
                "recall": (scale.recall, data, items // 10),
                "proxy": (proxy.added_time, data, items // 10, Path(scratch)),
                "durability": (durability.lost_writes, Path(scratch)),
                "error-rate": (error_rate.against_labels, data, options.plot),
                "peers": (peers.replayed, data, Path(scratch)),
            }[part]
            print(part, json.dumps(apart(measure, *given), indent=2), flush=True)


if __name__ == "__main__":
    main()
