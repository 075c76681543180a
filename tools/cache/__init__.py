"""The benchmark of the cache: its store, its proxy and its error rate."""
