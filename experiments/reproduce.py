"""Both papers' tables: python experiments/reproduce.py --data-dir DATA --word2vec FILE"""

import sys

from jaxgraph_sts.cli.experiment import reproduce_main

if __name__ == "__main__":
    sys.exit(reproduce_main())
