"""The commit on the hub of each teacher and peer, so that recipes and benchmarks give the same again."""

_REVISIONS = {
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    "cross-encoder/nli-deberta-v3-small": "fa2804872c3b4bd748f38c0185cc85775361e735",
    "cross-encoder/stsb-distilroberta-base": "6b71347df6e2b34246b53e06d6bce70ef67de368",
}


def revision_of(name: str) -> str | None:
    """The pinned commit of a hub model, or None for a folder or a model that we do not name."""
    from jaxgraph_sts.features.spec import REVISIONS  # A benchmark's baseline imports this module, and may lack that.

    return (REVISIONS | _REVISIONS).get(name)
