"""What tracing costs for each call, on a short history and on one of about 100,000 tokens."""

import statistics
import tempfile
import time

from benchmarks.run import Run
from foveal import Context
from foveal.traces.finished import Finished
from foveal.traces.tracer import Tracer


def measure(length: int, calls: int) -> None:
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"word {n} " * 250} for n in range(length)]
    body = {"model": "claude-opus-5-6", "max_tokens": 100, "messages": messages}
    response = {"content": [{"type": "text", "text": "Done."}], "usage": {"input_tokens": 100_000, "output_tokens": 3}}
    call = Finished(api="messages", body=body, response=response, account=Context().curate(body).account)
    for content in (False, True):
        with tempfile.TemporaryDirectory() as folder, Tracer(folder, content=content) as tracer:
            _report(tracer, call)  # The first loads the price list.
            began = time.process_time()
            caller = statistics.median(_report(tracer, call) for _ in range(calls))
            total = (time.process_time() - began) / calls
        title = f"{length} messages, content={content}"
        print(f"{title}: {caller * 1e3:.2f} ms on the caller's thread, {total * 1e3:.1f} ms in all")


def _report(tracer: Tracer, call: Finished) -> float:
    began = time.thread_time()
    tracer.call(call)
    spent = time.thread_time() - began
    tracer.flush()
    return spent


def main(run: Run) -> None:
    for length in (5, 201):
        measure(length, 5 if run.quick else 100)


if __name__ == "__main__":
    main(Run.from_arguments())
