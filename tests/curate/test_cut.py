"""How a cut divides its room, and what it leaves with a summary."""

import pytest

from foveal import Context, Plan, Tuning, Turn
from foveal.curate.regions import Room
from foveal.curate.timing import summary_is_due
from tests.curate.histories import history_of, said, work
from tests.support.conversations import APIS, HANDLE, Talk, accepted, bulk, text_of
from tests.support.ledgers import photo

NOTES = "The lease is renewed by the worker.\n```\nIt is not a user block."


def room(budget, *messages, **facts):
    history = history_of(said("Go."), *work(50, 200), *messages)
    return Room.of(Turn(history, budget, **{"fixed": 2_000, "can_recall": True, **facts}), Plan())


@pytest.mark.parametrize("budget", [3_000, 8_000, 32_000, 400_000])
@pytest.mark.parametrize("can_recall", [True, False])
def test_no_part_of_the_room_passes_the_budget(budget, can_recall):
    made = room(budget, can_recall=can_recall)
    assert made.total == budget
    assert budget - 2_020 < made.free < budget - 2_000
    assert 0 < made.recent < made.filled < made.free
    assert 0 < made.summary < made.newest <= made.utmost < made.free
    for newest in (0, made.recent, made.newest):
        target, most, limit = made.for_handover(budget - made.free + newest)
        assert 0 < target <= most < limit == made.free - newest


def test_a_cut_is_deep_with_recall_and_shallow_without():
    assert room(32_000).filled < 11_000 < 24_000 < room(32_000, can_recall=False).filled
    assert room(32_000).filled < room(256_000).filled < 5 * room(32_000).filled


def test_the_users_earlier_words_have_a_claim_before_the_newest_results():
    words = [each for _ in range(20) for each in (said("Noted.", "assistant"), said(bulk(12)))]
    assert room(16_000, *words, *work(1)).newest < room(16_000).newest - 2_000


def test_there_is_a_working_minimum_when_the_tools_alone_pass_the_budget():
    assert room(1_000).free == 2_000


@pytest.mark.parametrize(
    ("size", "stays", "occasion", "is_due"),
    [
        (70_000, 10_000, "call", False),
        (83_000, 10_000, "call", True),
        (83_000, 75_000, "user", False),
        (41_000, 10_000, "user", True),
        (39_000, 10_000, "user", False),
        (99_000, 80_000, "call", False),
        (41_000, 10_000, "pause", True),
    ],
)
def test_when_a_summary_is_due(size, stays, occasion, is_due):
    assert summary_is_due(size, stays, 100_000, occasion) == is_due


def summarised(talk, context, text=NOTES):
    assert context.summarised(talk.body, {"choices": [{"message": {"role": "assistant", "content": text}}]})
    return talk


def test_the_view_is_what_binds_the_summary_an_index_and_the_messages_since():
    talk, context = (
        Talk("chat").work(3).reply("Ready.").say("Never touch the north cluster, whatever happens."),
        Context(),
    )
    talk.use("book_room", {"day": "Monday"}, "booking B-77").use("run", {"command": "export"}, bulk(40, "rows")).work(
        10
    )
    since = len(summarised(talk, context).items)
    sent = context.prepare(talk.work(3).body)
    view = text_of(sent)
    wanted = [
        "Never touch",
        f"````summary\n{NOTES}\n````",
        "book_room `day=Monday` → `booking B-77`",
        "- run `export` h",
    ]
    assert sorted(wanted, key=view.index) == wanted
    assert sent["messages"][5:] == talk.items[since:]
    assert context.recall(talk.body, handle=HANDLE.search(view.partition("`export`")[2])[0]) == bulk(40, "rows")


def test_the_index_is_coarser_for_older_stretches_and_leaves_nothing_out():
    talk, context = Talk("chat").work(300, 15), Context()
    sent = context.prepare(summarised(talk, context).body)["messages"]
    index, kept = sent[4]["content"].split("\n"), len(sent[5:]) // 2
    stretches = [int(line.split()[4]) for line in index if line.startswith("[… calls")]
    assert 1 < len(stretches) <= 6
    assert sum(stretches) + sum(line.startswith("- ") for line in index) + kept == 300


def test_long_results_that_the_summary_has_covered_go_too():
    talk, context = Talk("chat").work(20).work(1, 200), Context(16_000)
    prepared = context.curate(summarised(talk, context).body)
    assert prepared.account.tokens < 1_500
    assert accepted("chat", prepared.body)["messages"][-1]["content"].endswith("where your notes end.]")


def test_a_later_cut_with_no_new_summary_keeps_the_old_one_and_tells_what_came_after():
    talk, context = Talk("chat").work(10), Context(12_000)
    context.prepare(summarised(talk, context).work(1).body)
    prepared = context.curate(talk.reply("The index is rebuilt.").say("Now the export.").work(25).body)
    wanted = [NOTES, "## Since your notes", "The index is rebuilt.", "Now the export."]
    assert prepared.account.cut
    assert sorted(wanted, key=text_of(prepared.body).index) == wanted


def test_a_summary_that_does_not_fit_is_left_out_whole():
    talk, context = Talk("chat").work(30), Context(6_000)
    view = text_of(context.prepare(summarised(talk, context, f"First line.\n{bulk(300, 'long')}").body))
    assert ("First line." in view, "## What happened" in view) == (False, True)


@pytest.mark.parametrize(("pause", "is_cut"), [(1, False), (4_000, True)])
def test_with_no_summary_only_a_cold_cache_brings_an_early_cut(pause, is_cut):
    now, talk = [0], Talk("messages").work(20)
    context = Context(24_000, clock=lambda: now[0])
    for _ in range(80):
        assert not context.curate(talk.work(1, 1).body).account.cut
    now[0] += pause
    assert bool(context.curate(talk.work(1, 1).body).account.cut) == is_cut


@pytest.mark.parametrize(
    ("tools", "ahead", "is_back"), [(("run",), None, False), (("run",), 0.05, True), ((), None, True)]
)
def test_nothing_comes_back_unasked_unless_the_model_cannot_ask_or_the_user_says_so(tools, ahead, is_back):
    line = "queue shard at the zanzibar lease"
    talk = Talk("chat", tools=tools).reply(
        "\n".join([bulk(40), line, *(f"{line[:12]}{w * 3} x" for w in "abcdefghijklmnop"), bulk(40, 1)])
    )
    for number in range(60):
        talk.say("Go on.").reply(bulk(20, number))
    context = Context(8_000, tuning=Tuning(ahead=ahead))
    assert line not in text_of(context.prepare(talk.say("Go on.").body))
    assert (line in text_of(context.prepare(talk.reply("Done.").say("What about zanzibar?").body))) == is_back


@pytest.mark.parametrize("api", APIS)
def test_a_picture_stays_until_another_request_is_made(api):
    picture, kind = photo(api, 1), "input_text" if api == "responses" else "text"
    talk = Talk(api).work(3).reply("Tidied.").say([picture, {"type": kind, "text": "Make the page look like this."}])
    asked = talk.items[-1]
    turns = ("Which style?", "Tailwind, as on the other pages.", True), ("Done.", "Now write the release notes.", False)
    for reply, answer, stays in turns:
        sent = accepted(api, Context(12_000).prepare(talk.work(20).reply(reply).say(answer).work(20).body))
        assert (asked in sent[talk.field]) == stays
        assert text_of(sent).rindex("Make the page") > text_of(sent).index("Foveal removed")


@pytest.mark.parametrize("refusal", ["No.", "No, please leave the readme as it is today.", "不要。"])
def test_the_plan_that_was_agreed_outlasts_a_later_refusal(refusal):
    plan = f"I propose this.\n{bulk(12, 'plan')}\nShall I?"
    talk = (
        Talk("chat")
        .reply(plan)
        .say("Ja, bitte, genau so machen wir es.")
        .work(2)
        .reply("Also the readme?")
        .say(refusal)
    )
    assert plan in text_of(Context(5_000).prepare(talk.work(80).body))


def test_the_index_tells_apart_the_results_of_one_call():
    talk, context = Talk("chat"), Context()
    for subject in ("Invoice query", "Late parcel"):
        talk.use("run", {"command": "inbox pop"}, f"{subject}\n{bulk(20)}")
    assert "→ `Late parcel…`" in text_of(context.prepare(summarised(talk.work(10), context).body))


def test_the_index_marks_the_bookings_that_it_has_no_room_for_and_gives_pictures_their_handles():
    talk, context = Talk("chat").reply("Go on.").say([photo("chat", 1)]).reply("Seen.").say(bulk(3)), Context()
    for number in range(90):
        talk.use("book_room", {"guest": number, "path": "list.csv"}, f"booked B-{number}")
    view = text_of(context.prepare(summarised(talk.work(10), context).body))
    assert f"[… calls not shown: {90 - view.count('- book_room')} book_room; recall h" in view
    assert context.recall(talk.body, handle=HANDLE.search(view.partition("- Attachment")[2])[0]).startswith(
        "data:image"
    )
