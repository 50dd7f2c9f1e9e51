"""What the proxy adds to a call, against a loopback upstream that answers at once."""

import json
import time
from contextlib import ExitStack
from http.client import HTTPConnection

from benchmarks.loopback import Server, foveal_proxy, headroom_proxy, upstream
from benchmarks.run import Run, skip
from benchmarks.timing import Took
from benchmarks.traffic import BUDGETS, HEADERS, PATHS, Send, time_added


def over_http(server: Server, api: str, *, is_proxy: bool) -> Send:
    """The CPU time is the proxy's own."""
    connection, cpu_seconds = HTTPConnection("127.0.0.1", server.port), server.cpu_seconds if is_proxy else float

    def call(body: dict) -> Took:
        content = json.dumps(body).encode()
        connection.close()  # Servers drop idle connections, so every way gets a new one, outside the timing.
        connection.connect()
        cpu, began = cpu_seconds(), time.perf_counter()
        connection.request("POST", PATHS[api], content, HEADERS)
        reply = connection.getresponse()
        text, took = reply.read(), time.perf_counter() - began
        assert b"Done." in text, text
        time.sleep(0.005)  # Work that follows the reply counts as CPU time, and must not delay the next way.
        return Took(took, cpu_seconds() - cpu)

    return call


def main(run: Run) -> None:
    with ExitStack() as stack:
        servers = {"direct": (behind := stack.enter_context(upstream()))}
        servers |= {f"Foveal, {name}": stack.enter_context(foveal_proxy(behind, n)) for name, n in BUDGETS.items()}
        if run.headroom and run.headroom.is_file():
            servers["Headroom"] = stack.enter_context(headroom_proxy(behind, run.headroom))
        elif run.headroom:
            skip("Headroom", f"there is no {run.headroom}")
        time_added(run, lambda api: {name: over_http(to, api, is_proxy=to != behind) for name, to in servers.items()})


if __name__ == "__main__":
    main(Run.from_arguments())
