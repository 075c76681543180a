"""The one table from a variant's name to its model."""

from functools import partial

from jaxgraph_sts.graphs.schema import CP, NPVP, WS
from jaxgraph_sts.models.hgat import Hgat

VARIANTS = {
    "ws": partial(Hgat, paths=WS),
    "cp": partial(Hgat, paths=CP),
    "npvp": partial(Hgat, paths=NPVP),
}
