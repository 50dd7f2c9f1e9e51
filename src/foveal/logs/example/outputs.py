"""What the example's tools return: seeded noise, with the few lines that matter to the story set into it."""

from random import Random

_ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
_ROUTES = ("POST /v2/checkout", "GET /v2/cart", "POST /v2/orders", "GET /v2/orders/recent", "POST /v2/payments/confirm")
_EVENTS = ("request completed", "cache hit", "cache miss", "token refreshed", "reserved stock", "published event")
_CHANGES = ("Bump", "Tidy", "Add metrics to", "Fix a typo in", "Speed up", "Remove a dead flag from", "Document")
_AREAS = ("the tax client", "address validation", "the receipt template", "gift cards", "the health check", "coupons")
_TABLES = ("orders", "order_items", "payments", "shipments", "refunds", "stock_holds", "audit_events")
_SECTIONS = ("http", "cache", "tracing", "queue", "limits", "tls", "health", "export", "audit", "locale")
_SETTINGS = ("timeout_ms", "max_bytes", "interval_s", "batch_size", "workers", "backlog", "ttl_s", "window_s")


class Outputs:
    def __init__(self, random: Random) -> None:
        self._random = random

    def alerts(self, *notable: str) -> str:
        pick, number = self._random.choice, self._random.randint
        kinds = ("DiskFillingSlowly", "CertificateExpiresSoon", "BackupRanLong", "NodeClockSkew")
        noise = [f"info {pick(kinds)} zone={pick(_ZONES)} for={number(2, 70)}h silenced=true" for _ in range(14)]
        return "\n".join([*notable, *noise])

    def logs(self, service: str, count: int, *notable: str) -> str:
        pick, number = self._random.choice, self._random.randint
        noise = [
            f"INFO {pick(_EVENTS)} route={pick(_ROUTES)!r} took={number(4, 180)}ms trace={self._hex(12)}"
            for _ in range(count)
        ]
        lines = self._among(noise, notable)
        moments = sorted(number(0, 299) for _ in lines)
        return "\n".join(
            f"14:0{at // 60}:{at % 60:02} {service} {line}" for at, line in zip(moments, lines, strict=True)
        )

    def metric(self, name: str, before: float, after: float) -> str:
        """A level that steps at 13:52."""
        rows = [
            f"{13 + minute // 60}:{minute % 60:02}  "
            + "  ".join(f"{(before if minute < 52 else after) * self._random.uniform(0.93, 1.0):9.1f}" for _ in _ZONES)
            for minute in range(6, 66)
        ]
        return "\n".join([name, f"time   {'  '.join(_ZONES)}", *rows])

    def trace(self, *notable: str) -> str:
        pick, number = self._random.choice, self._random.randint
        spans = ("auth.verify", "cart.load", "tax.quote", "stock.reserve", "cache.get", "fraud.score", "price.sum")
        noise = [f"span={self._hex(8)} {pick(spans)} {number(1, 40)}ms status=ok" for _ in range(45)]
        return "\n".join(self._among(noise, notable))

    def deploys(self, *newest: str) -> str:
        pick = self._random.choice
        older = (
            f"2026-03-{11 - n // 3:02} {self._hex(7)} {pick(_CHANGES)} {pick(_AREAS)} (healthy)" for n in range(27)
        )
        return "\n".join([*newest, *older])

    def pods(self, service: str, count: int) -> str:
        pick, number = self._random.choice, self._random.randint
        rows = (
            f"{service}-{self._hex(5)}  Running  0  {number(180, 420)}m  {number(500, 760)}Mi  {pick(_ZONES)}"
            for _ in range(count)
        )
        return "\n".join(["NAME  STATUS  RESTARTS  CPU  MEMORY  ZONE", *rows])

    def settings(self, *notable: str) -> str:
        noise = [
            f"{section}.{setting} = {self._random.choice((4, 16, 30, 64, 250, 1000, 8192))}"
            for section in _SECTIONS
            for setting in self._random.sample(_SETTINGS, 7)
        ]
        noise[35:35] = notable
        return numbered(*noise)

    def sessions(self, count: int, *notable: str) -> str:
        pick, number = self._random.choice, self._random.randint
        noise = [
            f"{number(20_000, 29_999)} | orders-api | active | {number(1, 900)}ms | "
            f"SELECT * FROM {pick(_TABLES)} WHERE customer_id = $1 LIMIT {pick((1, 20, 50))}"
            for _ in range(count)
        ]
        return "\n".join(["pid | application | state | age | query", *self._among(noise, notable)])

    def tables(self) -> str:
        number = self._random.randint
        rows = (
            f"{table}_2026_{month:02} | {number(10**5, 10**7)} | {number(0, 9_000)} | {number(1, 20)}h ago"
            for table in _TABLES
            for month in (1, 2, 3)
        )
        return "\n".join(["table | live rows | dead rows | last vacuum", *rows])

    def cluster(self, *events: str) -> str:
        number = self._random.randint
        hosts = [
            f"shard-{shard:02} zone={zone} pg=16.4 cpu={number(12, 38)}% disk={number(41, 66)}% lag={number(0, 90)}ms"
            for shard in range(1, 17)
            for zone in _ZONES
        ]
        routine = [
            f"event: shard-{shard:02} finished its snapshot in {number(4, 19)} minutes" for shard in range(1, 17)
        ]
        return "\n".join([*hosts, *self._among(routine, events)])

    def _among(self, noise: list[str], notable: tuple[str, ...]) -> list[str]:
        for line in notable:
            noise.insert(self._random.randint(len(noise) // 4, 3 * len(noise) // 4), line)
        return noise

    def _hex(self, digits: int) -> str:
        return f"{self._random.getrandbits(4 * digits):0{digits}x}"


def numbered(*lines: str) -> str:
    return "\n".join(f"{number:4}\t{line}" for number, line in enumerate(lines, 1))
