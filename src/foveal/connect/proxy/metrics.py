"""What the proxy has sent and saved: as a summary for a person, and as Prometheus metrics."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from aiohttp import web

from foveal.connect.proxy.refusal import RefusalError
from foveal.connect.turn import REFUSED, Round
from foveal.wire.formats import DIALECTS
from foveal.wire.model import Usage

if TYPE_CHECKING:
    from prometheus_client import Metric

_BUCKETS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, float("inf"))


class Tally:
    """No label comes from a request, so its size is fixed."""

    def __init__(self) -> None:
        self.calls: Counter[tuple[str, str]] = Counter()
        self.recoveries: Counter[str] = Counter()
        self.refusals: Counter[int] = Counter()
        self.usage = Usage()
        self.original = self.curated = self.cuts = self.recalls = self.faults = 0
        self.seconds, self.latencies = 0.0, [0] * len(_BUCKETS)
        self.lock = threading.Lock()

    def add(self, call: Round) -> None:
        dialect, response, account = DIALECTS[call.api], call.response or {}, call.account
        replied = dialect.read_items(dialect.reply_items(response)) if response and call.own_tools else []
        with self.lock:
            self.calls[call.api, "error" if call.error else "ok"] += 1
            self.recoveries.update(call.mended)
            self.seconds += call.latency
            self.latencies[bisect_left(_BUCKETS, call.latency)] += 1
            self.usage += dialect.read_usage(response.get("usage") or {})
            self.recalls += sum(each.name in call.own_tools for message in replied for each in message.calls)
            self.faults += bool(account.fault) if account else call.error != REFUSED
            self.cuts += bool(account and account.cut)
            if account and not call.error:
                self.curated += account.tokens
                self.original += 0 if call.hidden else account.original_tokens

    def summary(self, observed: bool) -> str:
        if not (calls := self.calls.total()):
            return "No call to a model came through the proxy."
        saved, usage = self.original - self.curated, self.usage
        change = f"{abs(saved):,} {'fewer' if saved >= 0 else 'more'} ({abs(saved) / max(self.original, 1):.0%})"
        failed = sum(count for (_, outcome), count in self.calls.items() if outcome == "error")
        events = {"calls": calls, "failed": failed, "cuts": self.cuts, "recalls": self.recalls, "faults": self.faults}
        events |= {f"recovered ({kind})": count for kind, count in self.recoveries.items()}
        lines = [", ".join(f"{name}: {count:,}" for name, count in events.items() if count).capitalize()]
        if self.original and observed:
            lines.append(f"Sent unchanged: {self.original:,} input tokens. Foveal would have sent {change}.")
        elif self.original:
            lines.append(f"Sent {self.curated:,} input tokens in place of {self.original:,}: {change}.")
        if usage.input:
            cached = f"{usage.cache_read / usage.input:.0%} read from the cache"
            lines.append(f"The provider counted {usage.input:,} in, {cached}, and {usage.output:,} out.")
        return "\n".join(lines)


def exposition(tally: Tally, in_flight: int) -> web.Response:
    try:
        from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
    except ImportError:
        raise RefusalError(501, "metrics need the `metrics` extra, which installs prometheus-client.") from None

    class Collector:
        def collect(self) -> "list[Metric]":
            with tally.lock:
                return list(_families(tally, in_flight))

    registry = CollectorRegistry()
    registry.register(Collector())
    ProcessCollector(registry=registry)
    return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})


def _families(tally: Tally, in_flight: int) -> "Iterator[Metric]":
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

    usage = tally.usage
    counted = {"original": tally.original, "curated": tally.curated}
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
        (str(edge).replace("inf", "+Inf"), n) for edge, n in zip(_BUCKETS, accumulate(tally.latencies), strict=True)
    ]
    yield HistogramMetricFamily("foveal_call_seconds", "Time until a reply ended.", buckets, tally.seconds)
