"""The tally as Prometheus metrics. This module needs the `metrics` extra."""

from collections.abc import Iterator
from itertools import accumulate

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from foveal.connect.tally import BUCKETS, Meter


def exposition(tally: Meter, in_flight: int) -> web.Response:
    class Collector:
        def collect(self) -> list[Metric]:
            with tally.lock:
                return list(_families(tally, in_flight))

    registry = CollectorRegistry()
    registry.register(Collector())
    ProcessCollector(registry=registry)
    return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})


def _families(tally: Meter, in_flight: int) -> Iterator[Metric]:
    usage = tally.usage
    counted = {"original": tally.original, "curated": tally.curated}
    dollars = {"original": tally.net.without_foveal, "curated": tally.net.with_foveal}
    billed = {
        "input": usage.input,
        "output": usage.output,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write,
    }
    for name, about, labels, counts in (
        ("calls", "Calls to the provider, hidden rounds included.", ["api", "outcome"], tally.calls),
        ("tokens", "Input tokens by Foveal's count, before and after curation.", ["kind"], counted),
        ("billed_tokens", "Tokens as the provider reported them.", ["kind"], billed),
        ("dollars", "The bill with Foveal (curated) and without (original).", ["kind"], dollars),
        ("recoveries", "Provider errors that Foveal mended.", ["kind"], tally.recoveries),
        ("refusals", "Errors that the proxy answered with itself.", ["status"], tally.refusals),
        ("cuts", "Calls that cut their history.", [], {(): tally.cuts}),
        ("recalls", "Calls that the model made to Foveal's tools.", [], {(): tally.recalls}),
        ("faults", "Calls that Foveal could not curate.", [], {(): tally.faults}),
    ):
        family = CounterMetricFamily(f"foveal_{name}", about, labels=labels)
        for key, count in counts.items():
            family.add_metric(key if isinstance(key, tuple) else [str(key)], count)
        yield family
    yield GaugeMetricFamily("foveal_requests_in_flight", "Requests being served.", in_flight)
    buckets = [
        (str(edge).replace("inf", "+Inf"), n) for edge, n in zip(BUCKETS, accumulate(tally.latencies), strict=True)
    ]
    yield HistogramMetricFamily("foveal_call_seconds", "Time until a reply ended.", buckets, tally.seconds)
