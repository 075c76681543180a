"""The server's Prometheus metrics. No label holds anything that a client has sent."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_ITEMS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)


class Metrics:
    """One server's metrics, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        common: dict = {"namespace": "jaxgraph_sts", "registry": self.registry}
        self.requests = Counter("requests", "Requests answered", ["route", "status"], **common)
        self.seconds = Histogram("request_seconds", "Time to answer", ["route"], buckets=_SECONDS, **common)
        self.batch_items = Histogram("batch_items", "Texts or pairs in a batch", ["queue"], buckets=_ITEMS, **common)
        self.queued = Gauge("queued_requests", "Requests in progress", ["queue"], **common)
        self.lookups = Counter("lookups", "Lookups in the index", ["result"], **common)
        self.items = Gauge("index_items", "Texts in the index", **common)
