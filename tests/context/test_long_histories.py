"""What is known of a history is extended from call to call. That must change no result, and must save the work."""

import json
import random
import sys

import pytest

from foveal import Context
from tests.support.conversations import APIS, Talk, bulk

pytestmark = pytest.mark.parametrize("api", APIS)


def what_a_policy_sees(context, seen, body):
    context.explain(body)
    return seen.pop()


def test_a_history_that_grew_forked_and_was_edited_reads_as_one_met_whole(api):
    rng, talk, seen = random.Random(api), Talk(api), []

    def note_down(turn):
        history = turn.history
        seen.append(
            (
                history.boundaries,
                history.standing(len(history)),
                history.total_tokens,
                history.tools_called,
                [(reply.text, answer.text) for reply, answer in history.answers(len(history)).items()],
                [(each.index, each.text) for each in history.of_kind("result")],
                sorted(history.bindings.in_force),
            )
        )
        return turn.plan

    growing, marks = Context(policy=note_down), [1]
    for step in range(60):
        match rng.randrange(8):
            case 0:
                del talk.items[(mark := rng.choice(marks)) :]
                marks = [each for each in marks if each <= mark]
            case 1:
                talk.items[0] = {"role": "user", "content": f"Task {step}."}
            case 2:
                talk.reply(f"Done with {step}.").say(f"Next, {step}.").say(f"Rule {step}.", "system")
            case _:
                uses = [(f"read_{rng.randrange(9)}", {"path": f"m{rng.randrange(5)}.py"}, bulk(2, step))]
                talk.use_all(uses * rng.choice([1, 3]))
        marks.append(len(talk.items))
        body = json.loads(json.dumps(talk.body))
        assert what_a_policy_sees(growing, seen, body) == what_a_policy_sees(Context(policy=note_down), seen, body)


def lines_run(work):
    """How many lines of Python the work takes, which no other process can disturb."""
    lines = 0

    def trace(frame, event, _argument):
        nonlocal lines
        # Responses must look at each item to find reasoning and references.
        lines += event == "line" and not frame.f_code.co_qualname.startswith("Responses.")
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return lines


def test_a_call_between_cuts_does_no_more_for_a_history_twenty_times_as_long(api):
    def next_call(steps):
        talk, context = Talk(api).work(steps, lines=4), Context(4_000)
        assert context.curate(talk.body).account.cut
        context.prepare(talk.work(1, lines=4).body)  # The first call after a cut indexes what it removed.
        body = talk.work(1, lines=4).body
        return lines_run(lambda: context.curate(body))

    assert next_call(1_000) < 1.3 * next_call(50)
