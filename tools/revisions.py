"""The commit on the hub of each teacher and peer, so that recipes and benchmarks give the same again."""

from jaxgraph_sts.features import spec

REVISIONS = spec.REVISIONS | {
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    "cross-encoder/nli-deberta-v3-small": "fa2804872c3b4bd748f38c0185cc85775361e735",
    "cross-encoder/stsb-distilroberta-base": "6b71347df6e2b34246b53e06d6bce70ef67de368",
}
