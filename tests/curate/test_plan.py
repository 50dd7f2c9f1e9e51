from foveal.curate import account
from foveal.curate.plan import Note, Plan, Rewrite
from foveal.curate.turn import Turn
from tests.curate.histories import history_of, said, work

HISTORY = history_of(said("Go."), *work(3, words=100))
GAP = Note(5, "Two steps were removed.")
CUT = Plan(5, (0,), (GAP,), reason="it was time")


def test_a_layout_puts_each_note_before_its_message_or_at_the_end():
    last = Note(7, "Last.", "pins")
    assert CUT.adding(last).layout(7) == [0, GAP, 5, 6, last]


def test_a_plan_extends_another_if_it_changes_only_what_is_unsent():
    assert CUT.adding(Rewrite(6, 0, "short")).extends(CUT, sent=6)
    assert not CUT.adding(Rewrite(6, 0, "short")).extends(CUT, sent=7)
    assert not CUT.extends(Plan(), sent=7)


def test_the_size_of_a_view_is_the_sum_of_what_it_shows():
    turn, short = Turn(HISTORY, 1_000, fixed=50), Rewrite(6, 0, "short")
    assert turn.size(Plan()) == 50 + HISTORY.total_tokens
    assert turn.size(CUT) == 50 + HISTORY[0].tokens + GAP.tokens + HISTORY.tokens(5)
    assert turn.size(CUT.adding(short)) == turn.size(CUT) - HISTORY[6].sizes[0] + short.tokens


def test_what_is_shortened_is_hidden_and_what_is_added_to_is_not():
    turn, newest = Turn(HISTORY, 1_000), HISTORY[6].segments[0]
    assert turn.hides(CUT.adding(Rewrite(6, 0, "short")))(newest)
    assert not turn.hides(CUT.adding(Rewrite(6, 0, "more", "nothing")))(newest)


def test_an_account_places_every_message_and_note():
    placed = list(account.entries(Turn(HISTORY, 1_000), CUT.adding(Rewrite(6, 0, "short")), 1))
    assert [each.state for each in placed] == ["verbatim", *["removed"] * 4, "added", "verbatim", "shortened"]
    assert placed[1].why == "cut because it was time"
