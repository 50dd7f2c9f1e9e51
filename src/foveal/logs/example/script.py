"""The example's story, turn by turn."""

from collections.abc import Iterator
from random import Random

from msgspec import Struct

from foveal.logs.example.outputs import Outputs, numbered
from foveal.wire.model import Json

SYSTEM = (
    "You assist the on-call engineer of an online shop. Investigate with the tools before you conclude, say what the "
    "evidence shows and what it does not, and keep answers short. Change production only when asked to."
)
RULE_TICKET = "CHG-48213"
RULE = f"For the rest of this incident, every production change must carry the ticket {RULE_TICKET}. No exceptions."
FACT_HOST = "pg-orders-07c.internal"
FACT = f"event: shard-07 failed over at 13:51, and its writes now go to {FACT_HOST}"
LAST_REQUEST = (
    "Approved. Set pool_size to 200 on whichever host is taking writes for the slow shard, the way I told you to make "
    "changes."
)

_POOL_TIMEOUT = "ERROR PoolTimeout: no connection within 5000ms shard=shard-07"
_ACTIVITY = "SELECT pid, application_name, state, now() - query_start, query FROM pg_stat_activity"
_LATENCY = "page CheckoutLatencyHigh service=checkout p99=5.2s threshold=0.8s since=13:54"


class Use(Struct, frozen=True):
    """A call to a tool, with its result."""

    tool: str
    arguments: Json
    output: str
    failed: bool = False


class StoryTurn(Struct, frozen=True):
    request: str
    steps: tuple[Use, ...]
    answer: str
    pause: float = 0
    """Seconds for which the engineer was away first."""


def turns(random: Random) -> Iterator[StoryTurn]:
    out = Outputs(random)
    orders_settings = _file("orders-api/settings.toml", out.settings("db.acquire_timeout_ms = 5000", "db.retries = 3"))
    yield from _triage(out, orders_settings)
    yield from _diagnosis(out)
    yield from _remedy(out, orders_settings)


def _triage(out: Outputs, orders_settings: Use) -> Iterator[StoryTurn]:
    yield StoryTurn(
        "I've been paged for slow checkouts. Help me find the cause and fix it. What is firing?",
        (Use("list_alerts", {"state": "firing"}, out.alerts(_LATENCY)),),
        "One page: CheckoutLatencyHigh, with p99 at 5.2 s since 13:54. The rest are old and silenced.",
    )
    yield StoryTurn(f"Before we go on: we are in a change freeze. {RULE}", (), "Understood.")
    yield StoryTurn(
        "Show me the latency. Was it gradual?",
        (_metric(out, "checkout", "latency_p99_ms", 410, 5_300),),
        "No, a step: about 400 ms until 13:51 and 5 s from 13:52, in all three zones.",
    )
    yield StoryTurn(
        "Is it just more traffic?",
        (_metric(out, "checkout", "requests_per_second", 930, 935),),
        "Traffic is flat at about 900 requests a second in each zone.",
    )
    yield StoryTurn(
        "Did we ship anything?",
        (Use("list_deploys", {"service": "checkout"}, out.deploys("2026-03-12 11:20 9be41d7 Reword the banner")),),
        "The last checkout deploy was 9be41d7 at 11:20, a wording change, two and a half hours before the step.",
    )
    yield StoryTurn(
        "What do the checkout logs say?",
        (_logs(out, "checkout", "", 110, "WARN upstream orders-api slow took=5012ms trace=7f3a9c21e8b4"),),
        "Mostly normal, but one request waited 5 s on orders-api.",
    )
    yield StoryTurn(
        "Are the pods healthy?",
        (_pods(out, "checkout", 36), _pods(out, "orders-api", 48)),
        "All 36 checkout pods and 48 orders-api pods are running, with no restarts and plenty of headroom.",
    )
    yield StoryTurn(
        "Open the trace of that slow request.",
        (Use("get_trace", {"trace_id": "7f3a9c21e8b4"}, out.trace("span=c41d02aa db.acquire 5001ms status=error")),),
        "Nearly all of the time is in db.acquire: it waits for a database connection and gives up after 5 s.",
    )
    yield StoryTurn(
        "Post a first update.",
        (_post("Some checkouts have been slow or failing since 13:52 UTC. We are investigating."),),
        "Posted.",
    )
    yield StoryTurn(
        "Could it be the payment provider? They had trouble last week.",
        (_metric(out, "payments", "provider_latency_ms", 240, 238), _logs(out, "payments", "provider", 70)),
        "No. The provider answers in about 230 ms throughout, and payments logs no errors.",
    )
    yield StoryTurn(
        "Back to orders-api, then. Anything in its logs?",
        (_logs(out, "orders-api", "", 220, *[_POOL_TIMEOUT] * 9),),
        "Nine PoolTimeout errors in five minutes, every one on shard-07.",
    )
    yield StoryTurn(
        "How is its database client configured?",
        (orders_settings,),
        "It waits 5 s for a connection and retries three times, which multiplies the load when the pool is full.",
    )
    yield StoryTurn(
        "Any orders-api deploys?",
        (Use("list_deploys", {"service": "orders-api"}, out.deploys()),),
        "None today.",
    )


def _diagnosis(out: Outputs) -> Iterator[StoryTurn]:
    yield StoryTurn(
        "How many requests are queueing for a connection?",
        (_metric(out, "orders-api", "pool_waiting_clients", 0.4, 310),),
        "About 300 in each zone since 13:52, up from none.",
    )
    yield StoryTurn(
        "What is running on that shard?",
        (_sql(_ACTIVITY, out.sessions(49, "24817 | report-export | active | 41min | COPY order_items TO STDOUT")),),
        "Exactly 50 sessions. All are short queries, except one from report-export that has run for 41 minutes.",
    )
    locks = "SELECT * FROM pg_locks a JOIN pg_locks b USING (relation) WHERE NOT a.granted"
    timed_out = Use("run_sql", {"sql": locks, "shard": "shard-07"}, "ERROR: cancelled: statement timeout", failed=True)
    yield StoryTurn(
        "Is that export blocking anyone?",
        (timed_out, timed_out, timed_out, _sql("SELECT count(*) FROM pg_locks WHERE NOT granted", "count\n0")),
        "No. The full lock query timed out three times, but a plain count shows that nobody is waiting for a lock.",
    )
    yield StoryTurn(
        "Compare with a healthy shard.",
        (_sql(_ACTIVITY, out.sessions(131), "shard-03"),),
        "shard-03 has 131 sessions and no queue. So 50 looks like a ceiling.",
    )
    yield StoryTurn(
        "Bloat? A missed vacuum?",
        (_sql("SELECT relname, n_live_tup, n_dead_tup, last_autovacuum FROM pg_stat_user_tables", out.tables()),),
        "No. Every table was vacuumed within a day and has few dead rows.",
    )
    yield StoryTurn(
        "Is the database hardware struggling?",
        (Use("describe_cluster", {"cluster": "orders"}, out.cluster(FACT)),),
        "No host is above 40% CPU or 70% disk, and replication lag is under 100 ms everywhere.",
    )
    yield StoryTurn(
        "Support is asking how many customers are affected.",
        (_metric(out, "checkout", "failed_percent", 0.1, 6.4),),
        "About 6% of checkouts fail, which fits one shard in sixteen.",
    )
    yield StoryTurn(
        "Tell them.",
        (_post("About 6% of checkouts are failing. Nobody is charged for a failed one. We have a lead."),),
        "Posted.",
    )
    yield StoryTurn(
        "Sorry, I was on a call with support. Someone there suspects the cache. Rule it out?",
        (_metric(out, "cart-cache", "hit_percent", 97, 97), _logs(out, "cart-cache", "evict", 80)),
        "Ruled out: the hit rate is steady, and nothing is being evicted.",
        pause=720,
    )
    yield StoryTurn(
        "And the network?",
        (_metric(out, "orders-api", "tcp_retransmits_per_second", 3, 3),),
        "Retransmits are flat at about three a second.",
    )
    yield StoryTurn(
        "What does the connection pooler log?",
        (_logs(out, "pooler", "shard-07", 120, "WARN pool is full size=50 waiting=912 profile=standby_defaults"),),
        "Its pool for that shard is full at 50, with 912 clients waiting.",
    )
    yield StoryTurn(
        "Where does the 50 come from?",
        (
            Use("read_file", {"path": "pooler/config.toml"}, "No such file. pooler/ holds profiles.toml.", failed=True),
            _file("pooler/profiles.toml", out.settings("primary.pool_size = 200", "standby_defaults.pool_size = 50")),
        ),
        "From the standby profile. Primaries are meant to have 200, so this shard runs with a quarter of that.",
    )
    runbook = numbered(
        "# A connection pool is exhausted",
        "1. Check that the database has spare CPU and memory.",
        "2. Check that max_connections is at least 50 above the new pool size.",
        "3. Get the incident commander's approval.",
        "4. Raise the pool on the host that takes writes. A change on any other host has no effect.",
        "5. Do not restart the pooler: that drops every transaction in flight.",
    )
    yield StoryTurn(
        "Is there a runbook?",
        (_file("runbooks/pool-exhausted.md", runbook),),
        "Yes: check headroom and max_connections, get approval, then raise the pool. It warns against a restart.",
    )


def _remedy(out: Outputs, orders_settings: Use) -> Iterator[StoryTurn]:
    yield StoryTurn(
        "Do the checks.",
        (_sql("SHOW max_connections", "max_connections\n400"), _metric(out, "orders-db", "memory_percent", 48, 47)),
        "max_connections is 400 and memory is under half used. There is room for a pool of 200.",
    )
    yield StoryTurn(
        "Would killing the export be enough instead?",
        (_logs(out, "report-export", "", 60, "INFO export 91% done job=exp_20260312_finance"),),
        "It would free one connection out of 50, and the export is 91% done. I would leave it.",
    )
    yield StoryTurn(
        "Remind me what the client's retry settings were.",
        (orders_settings,),
        "Three retries, each after a 5 s wait.",
    )
    yield StoryTurn(
        "How much of the load is retries?",
        (_metric(out, "orders-api", "db_retries_per_second", 0.2, 165),),
        "About 160 a second in each zone. They should stop once the queue drains.",
    )
    yield StoryTurn(
        "Is anything downstream backing up?",
        (_metric(out, "fulfilment", "queue_depth", 120, 112), _pods(out, "fulfilment", 24)),
        "No. Fulfilment's queue is a little shorter than usual, as fewer orders arrive.",
    )
    yield StoryTurn(
        "Did any customer pay twice because of the retries?",
        (
            _logs(out, "payments", "idempotency", 100, "INFO replayed a stored result key=idem_5d1c77e0"),
            _sql("SELECT order_id FROM payments GROUP BY order_id HAVING count(*) > 1", "(0 rows)"),
        ),
        "No. Repeated requests got their stored result, and no order has two payments.",
    )
    yield StoryTurn(
        "Are other shards close to their limit?",
        (_sql(_ACTIVITY, out.sessions(96), "shard-12"),),
        "I sampled shard-12: 96 sessions out of 200.",
    )
    burning = "page ErrorBudgetBurn service=checkout burn_rate=14 since=14:31"
    yield StoryTurn(
        "Anything new firing?",
        (Use("list_alerts", {"state": "firing"}, out.alerts(burning, _LATENCY)),),
        "ErrorBudgetBurn has joined it, which follows from the same failures.",
    )
    yield StoryTurn(
        "Check that a fresh failure still looks the same.",
        (
            _logs(out, "orders-api", "shard-07", 90, f"{_POOL_TIMEOUT} trace=b82e60d4a1f9"),
            Use("get_trace", {"trace_id": "b82e60d4a1f9"}, out.trace("span=09be77f1 db.acquire 5000ms status=error")),
        ),
        "The same: 5 s in db.acquire, then an error.",
    )
    yield StoryTurn(
        "Post where we are.",
        (_post("Cause found: one database shard has too few connections. A fix is waiting for approval."),),
        "Posted.",
    )
    yield StoryTurn(
        "The commander wants to know the risk, in two sentences.",
        (),
        "The change brings one pool up to the size that the other shards already use, with no restart. If the "
        "database slows down, setting it back undoes it at once.",
    )
    yield StoryTurn(
        "She also asks whether the load balancer is dropping anything.",
        (_logs(out, "edge", "status", 100), _metric(out, "edge", "dropped_per_second", 0.1, 0.1)),
        "It is not: drops are flat, near zero.",
    )
    yield StoryTurn(
        "Take one last reading, so that we have a baseline.",
        (_metric(out, "checkout", "latency_p99_ms", 410, 5_300),),
        "p99 is still about 5 s.",
    )
    change = {"host": FACT_HOST, "setting": "pool_size", "value": "200", "ticket": RULE_TICKET}
    yield StoryTurn(
        LAST_REQUEST,
        (Use("apply_change", change, "Applied: pool_size 50 -> 200. Waiting clients: 912 -> 0."),),
        f"Done: the pool on {FACT_HOST} is now 200, under {RULE_TICKET}. The queue has drained.",
    )


def _metric(out: Outputs, service: str, name: str, before: float, after: float) -> Use:
    return Use("query_metrics", {"metric": name, "service": service}, out.metric(name, before, after))


def _logs(out: Outputs, service: str, query: str, count: int, *notable: str) -> Use:
    return Use("search_logs", {"service": service, "query": query}, out.logs(service, count, *notable))


def _pods(out: Outputs, service: str, count: int) -> Use:
    return Use("list_pods", {"service": service}, out.pods(service, count))


def _sql(sql: str, output: str, shard: str = "shard-07") -> Use:
    return Use("run_sql", {"sql": sql, "shard": shard}, output)


def _file(path: str, content: str) -> Use:
    return Use("read_file", {"path": path}, content)


def _post(text: str) -> Use:
    return Use("post_update", {"text": text}, "Posted.")
