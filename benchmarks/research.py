"""The research agent's three variants on five questions, with a local model on a Chat Completions server.

    python -m benchmarks.research URL MODEL

The documents are eight topics of the running Python's own help (Python Software Foundation, PSF licence). `evaluated`
is tuned on the engineered runs of the other questions. Each run prints one line of JSON, with the expected answer
beside the report, for the reader to judge.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from foveal.agent.endpoint import Endpoint
from foveal.agent.research import VARIANTS, ResearchTrace, research
from foveal.sources.knowledge import Knowledge

TOPICS = ("assert", "debugger", "formatstrings", "global", "identifiers", "integers", "try", "with")
QUESTIONS = {
    "If both the home and the current directory hold a .pdbrc file, which one does the debugger read first?": (
        "The one in the home directory."
    ),
    "Into which Unicode normal form are identifiers converted while parsing?": "NFKC.",
    "What does a function return if both its try suite and its finally clause execute a return statement?": (
        "The value of the return in the finally clause."
    ),
    "Since which version can the items of a with statement be put in parentheses, over several lines?": "3.10.",
    "Since which version may an integer literal hold underscores, and how does the _ format option group hex digits?": (
        "Since 3.6, and in fours."
    ),
}
MAX_TURNS, MAX_TOKENS = 6, 300
TIMEOUT = 3_600  # Seconds. A model on a CPU can take many minutes over one call.


def compare_variants(endpoint: Endpoint, knowledge: Knowledge) -> None:
    """A variant's questions run at once, because a server on a CPU writes faster in batches."""
    traces = {}

    def run(variant: str, question: str) -> ResearchTrace:
        others, steps = [trace for asked, trace in traces.items() if asked != question], []
        limits = {"max_turns": MAX_TURNS, "max_tokens": MAX_TOKENS}
        report = research(endpoint, question, knowledge, variant, traces=others, watch=steps.append, **limits)
        spent = report.tally + report.subagents
        line = {
            "variant": variant,
            "question": question,
            "expected": QUESTIONS[question],
            "report": report.text,
            "stop": report.run.stop,
            "revised": report.revised,
            "tools": [step.call.name for step in steps],
            "admitted": report.trace.admitted,
            "citations": [[each.id, each.fault] for each in report.citations],
            "calls": spent.calls,
            "tokens": [spent.usage.input, spent.usage.output],
        }
        sys.stdout.write(json.dumps(line) + "\n")
        sys.stdout.flush()
        return report.trace

    with ThreadPoolExecutor(len(QUESTIONS)) as pool:
        for variant in VARIANTS:
            found = dict(zip(QUESTIONS, pool.map(partial(run, variant), QUESTIONS), strict=True))
            traces = found if variant == "engineered" else traces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Endpoint(args.url, "chat", args.model, timeout=TIMEOUT) as endpoint:
        for topic in TOPICS:
            Path(folder, f"{topic}.txt").write_text(topics[topic], encoding="utf-8")
        compare_variants(endpoint, Knowledge(folder, semantic=False))


if __name__ == "__main__":
    main()
