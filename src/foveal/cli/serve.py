"""`foveal serve`: run the proxy, or run a command through it."""

import argparse
import asyncio
import ctypes
import logging
import os
import platform
import shlex
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from socket import socket

from msgspec.structs import replace
from platformdirs import user_data_path

from foveal.cli import say, sources, status
from foveal.cli.flags import fraction, tokens
from foveal.cli.settings import Settings, add_agent_flags, load
from foveal.connect.proxy import launch
from foveal.connect.proxy.command import Command, DirectError
from foveal.connect.proxy.guard import is_loopback
from foveal.connect.proxy.scopes import Shared
from foveal.connect.proxy.server import Proxy, ProxyOptions
from foveal.connect.proxy.upstream import Upstreams
from foveal.connect.reporter import Notices, RelaySetup
from foveal.context import Context
from foveal.curate.policies import NEED_A_MODEL
from foveal.errors import InputError
from foveal.render import live
from foveal.render.text import safe
from foveal.store.location import is_url
from foveal.traces.files import TraceFiles
from foveal.traces.otel import OpenTelemetry
from foveal.traces.tracer import Tracer

PORT = 8484
_M_ARENA_MAX = -8  # From malloc.h.


def configure(parser: argparse.ArgumentParser) -> None:
    add, defaults, switch = parser.add_argument, ProxyOptions(), argparse.BooleanOptionalAction
    add("--budget", type=tokens, metavar="TOKENS", help="the most input tokens in one call (default: 100k)")
    add("--window", type=tokens, metavar="TOKENS", help="the model's window, where Foveal does not know it")
    add("--upstream", metavar="URL", help="the provider's base URL (default: as its SDK would choose)")
    add("--store", metavar="PATH|URL", help="where decisions are kept (default: a file in your data folder)")
    add("--policy", metavar="NAME", help="foveal (the default), or lossless to cut only when the budget forces it")
    add("--summary", action=switch, help="have the model summarise for cuts (default: if hosted, with a cache)")
    add("--keep-warm", action=switch, help="renew the prompt cache through pauses, at the price of a read")
    add("--observe", action="store_true", help="measure what Foveal would save, and change nothing")
    add("--holdout", type=fraction, metavar="SHARE", help="send this share of conversations unchanged, to compare")
    add("--live", action=switch, help="serve the live page (default: unless FOVEAL_TOKEN is set)")
    add("--port", type=int, help=f"default: {PORT}, or any free one for a command")
    add("--host", help="the address to listen on (default: 127.0.0.1); any other needs FOVEAL_TOKEN")
    add("--timeout", type=float, default=defaults.timeout, metavar="SECONDS", help="longest silence (%(default)s)")
    add("--drain", type=float, default=defaults.drain, metavar="SECONDS", help="wait at shutdown (%(default)s)")
    add("--traces", metavar="FOLDER|URL", help="where traces go (default: a --store URL, or your data folder)")
    add("--no-traces", dest="traces", action="store_const", const=False, help="write no traces")
    add("--trace-content", action="store_const", const=True, help="also record prompts and replies in traces")
    add("--otel", metavar="URL", help="export traces to this OpenTelemetry collector")
    add("command", nargs="*", metavar="-- COMMAND", help="run this, pointed at the proxy, and stop when it does")
    add_agent_flags(parser)
    sources.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings = load(args)
    if args.command:
        return _run_command(args, settings)
    with opened(args, settings, os.environ) as proxy:
        asyncio.run(_until_stopped(proxy))
    return 0


@contextmanager
def opened(args: argparse.Namespace, settings: Settings, environment: Mapping[str, str]) -> Iterator[Proxy]:
    """The proxy, not yet listening. `environment` may name its upstreams. At the end, says what it did."""
    options, held = _options(args, settings, environment), _HeldWarnings()
    if settings.holdout and not settings.traces:
        raise InputError("A holdout is compared in the traces, and those are off. Use --holdout 0, or --traces FOLDER.")
    if args.command:
        logging.basicConfig(handlers=[held], force=True)
    else:
        logging.basicConfig(format="%(asctime)s foveal: %(message)s")
    _share_one_heap()
    with ExitStack() as stack:
        context = stack.enter_context(_context(args, settings))
        listeners, erasers, folder = [], [], None
        if settings.traces:
            tracer = stack.enter_context(_tracer(settings))
            tracer.expire()
            listeners, erasers = [tracer.call], [tracer.forget]
            folder = tracer.sink.folder if isinstance(tracer.sink, TraceFiles) else None
        setup = RelaySetup(
            context,
            args.observe,
            listeners,
            settings.summary,
            settings.keep_warm,
            settings.holdout,
            summary_in_pauses=bool(args.command),
        )
        yield (proxy := Proxy(setup, options, erasers))
    for message, count in held.messages.items():
        _say(f"{message} ({count} times)" if count > 1 else message)
    _say(live.summary(totals := proxy.totals()))
    if folder and totals.calls:
        _say(f"To see more: foveal report {shlex.quote(str(folder))}")


def serve_during(proxy: Proxy, bound: socket, start: Callable[[], launch.Child]) -> int:
    """Serves until the command ends, and returns its exit status."""

    async def serving() -> int:
        async with proxy.listening(bound):
            with status.announced(proxy.link):
                return await asyncio.to_thread(start().wait)

    return asyncio.run(serving())


def _run_command(args: argparse.Namespace, settings: Settings) -> int:
    def start() -> launch.Child:
        _say(proxy.link and f"Live page: {proxy.link}")
        return launch.Child(command)

    if not is_loopback(settings.host):
        raise InputError(f"A command is served on loopback only, not on {settings.host}. Add --host 127.0.0.1.")
    if (given := Command.typed(args.command)).calls_no_model:
        return given.take_over()
    try:
        with (
            launch.bind(settings.host, settings.port or 0) as bound,
            launch.prepared(given, bound, bool(settings.upstream), status.addresses()) as command,
            opened(args, settings, os.environ) as proxy,
        ):
            return serve_during(proxy, bound, start)
    except DirectError as reason:
        say(f"Starting {given.name} directly: {str(reason).rstrip('.')}.")
        return given.take_over()


async def _until_stopped(proxy: Proxy) -> None:
    """By SIGINT or SIGTERM. A second signal cuts the drain short."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def stopping() -> None:
        if stop.is_set():
            proxy.abandon()
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stopping)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping))
    async with proxy.listening():
        with status.announced(proxy.link):
            _say(f"Listening on {proxy.url}\nSet ANTHROPIC_BASE_URL={proxy.url} or OPENAI_BASE_URL={proxy.url}/v1")
            _say(proxy.link and f"Live page: {proxy.link}")
            await stop.wait()


class _HeldWarnings(logging.Handler):
    """Keeps warnings until the command has ended, since it may be drawing on the whole terminal.

    A fault, or a call that is not curated, cannot wait: the user may want to stop.
    """

    def __init__(self) -> None:
        super().__init__()
        self.messages: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        is_urgent = record.name == Notices.log.name or record.levelno >= logging.ERROR
        if is_urgent and message not in self.messages:
            edge = "\r\n" if sys.stderr.isatty() else ""  # In raw mode, a new line does not start at the left.
            print(f"{edge}foveal: {safe(message)}", end=edge or "\n", file=sys.stderr, flush=True)
        if record.name != Notices.log.name:  # The summary counts those.
            self.messages[message] += 1


def _options(args: argparse.Namespace, settings: Settings, environment: Mapping[str, str]) -> ProxyOptions:
    port = settings.port if settings.port is not None else 0 if args.command else PORT
    upstreams = Upstreams.for_proxy(port, settings.upstream, environment)
    token = "" if args.command else os.environ.get("FOVEAL_TOKEN", "")
    is_live = not token if settings.live is None else settings.live  # A service holds other people's conversations.
    return ProxyOptions(
        host=settings.host,
        port=port,
        upstreams=replace(upstreams, takes_detours=bool(args.command)),
        token=token,
        timeout=args.timeout,
        drain=args.drain,
        renderer=live if is_live else None,
    )


def _context(args: argparse.Namespace, settings: Settings) -> Context:
    # What an observer would have decided was never sent, so it must not be replayed later.
    store = None if args.observe else settings.store or user_data_path("foveal") / "state.db"
    if settings.policy in NEED_A_MODEL:
        raise InputError(f"The proxy cannot run the policy {settings.policy}, which needs a model. Try --summary.")
    args.memory = args.memory or bool(settings.memory)
    chosen = sources.context_options(args)
    chosen["sources"] = [Shared(source) for source in chosen["sources"]]
    return Context(store=store, **settings.curation(), **chosen)


def _tracer(settings: Settings) -> Tracer:
    shared = settings.store if is_url(settings.store) else None
    place = settings.traces if isinstance(settings.traces, str) else shared
    export = OpenTelemetry(settings.otel) if settings.otel else None
    return Tracer(place, content=settings.trace_content, days=settings.trace_days, export=export)


def _share_one_heap() -> None:
    """For the whole process, before it starts a thread.

    glibc gives each thread a heap, where what is freed is of no use to the others. Cached histories come and go in
    whichever thread is free, so in time each heap would grow to hold them all.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _say(text: str) -> None:
    for line in text.splitlines():
        say(line)
