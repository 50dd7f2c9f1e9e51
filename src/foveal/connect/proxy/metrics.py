"""The proxy's totals as Prometheus metrics. This module needs the `metrics` extra."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from foveal.connect.tally import BUCKETS, Totals


class Metrics(NamedTuple):
    totals: Totals
    in_flight: int

    def response(self) -> web.Response:
        return web.Response(body=generate_latest(self), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def collect(self) -> Iterator[Metric]:
        totals = self.totals
        counted = {"original": totals.original, "curated": totals.curated}
        dollars = {"original": totals.net.without_foveal, "curated": totals.net.with_foveal}
        billed = {kind: getattr(totals.usage, kind) for kind in ("input", "output", "cache_read", "cache_write")}
        for name, about, labels, counts in (
            ("calls", "Calls to the provider, hidden rounds included.", ["api", "outcome"], totals.outcomes),
            ("tokens", "Input tokens by Foveal's count, before and after curation.", ["kind"], counted),
            ("billed_tokens", "Tokens as the provider reported them.", ["kind"], billed),
            ("dollars", "The bill with Foveal (curated) and without (original).", ["kind"], dollars),
            ("recoveries", "Provider errors that Foveal mended.", ["kind"], totals.recoveries),
            ("refusals", "Errors that the proxy answered with itself.", ["status"], totals.refusals),
            ("cuts", "Calls that cut their history.", [], {(): totals.cuts}),
            ("recalls", "Calls that the model made to Foveal's tools.", [], {(): totals.recalls}),
            ("faults", "Calls that Foveal could not curate.", [], {(): totals.faults}),
        ):
            family = CounterMetricFamily(f"foveal_{name}", about, labels=labels)
            for key, count in counts.items():
                family.add_metric(key if isinstance(key, tuple) else [str(key)], count)
            yield family
        yield GaugeMetricFamily("foveal_requests_in_flight", "Requests being served.", self.in_flight)
        edges = (str(edge).replace("inf", "+Inf") for edge in BUCKETS)
        buckets = [*zip(edges, accumulate(totals.latencies), strict=True)]
        yield HistogramMetricFamily("foveal_call_seconds", "Time until a reply ended.", buckets, totals.seconds)
        yield from ProcessCollector(registry=None).collect()
