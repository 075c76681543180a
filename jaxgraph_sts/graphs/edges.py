"""What the edges of all our graphs hold. Nothing here needs JAX."""

from typing import NamedTuple

from jaxtyping import Int

from jaxgraph_sts.nn.backend import Array

PADDING = -1
"""The type of a node or an edge that is only padding."""


class Edges(NamedTuple):
    """The `edges` of our `jraph.GraphsTuple`s. A padding edge has the type `PADDING`.

    Attributes:
        types: An `EdgeType` in a constituency graph, and a relation with its direction in a dependency graph.
        tags: In a constituency graph, the sender's Penn tag or phrase label, as an index into `EDGE_TAGS`.
    """

    types: Int[Array, "*edges"]
    tags: Int[Array, "*edges"] | None = None
