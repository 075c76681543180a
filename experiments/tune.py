"""Tunes a variant on dev: python experiments/tune.py --variant rgcn --dataset qqp --out runs/tuning"""

import sys

from jaxgraph_sts.cli.experiment import tune_main

if __name__ == "__main__":
    sys.exit(tune_main())
