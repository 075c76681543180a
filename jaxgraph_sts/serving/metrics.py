"""The server's Prometheus metrics. No label holds anything that a client has sent."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search.items import Stats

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
        self.proxied = Counter("proxied", "Requests to the proxy, by their X-Cache", ["result"], **common)
        self.cache_failures = Counter("cache_failures", "Lookups and writes that the proxy gave up", **common)


class IndexCollector(Collector):
    """An index's own figures, which are read at each scrape."""

    def __init__(self, stats: Callable[[], Stats]) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        try:
            figures = vars(self._stats())
        except (OSError, InputError):
            figures = {}
        yield GaugeMetricFamily("jaxgraph_sts_index_up", "Whether the index can be read", bool(figures))
        for name, value in figures.items():
            if value is not None:
                kind = GaugeMetricFamily if name in ("items", "namespaces", "threshold") else CounterMetricFamily
                yield kind(f"jaxgraph_sts_index_{name}", f"The index's {name}, over all who share it", value)
