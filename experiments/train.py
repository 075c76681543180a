"""Trains and evaluates one model: python experiments/train.py --variant npvp --dataset sick"""

import sys

from jaxgraph_sts.cli.experiment import main

if __name__ == "__main__":
    sys.exit(main())
