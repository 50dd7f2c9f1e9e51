import json

from foveal.logs.recording import RecordedCall, Recording
from foveal.measure.hindsight import Quote, hindsight, out_of_view, readable
from foveal.wire.model import Call, Message, Reasoning, Result, Text, Tool

LINE = 'raise Refused("the card has expired")'


def result(text):
    return Message("tool", (Result("c", text),))


def call(**arguments):
    return Message("assistant", (Call("c", "edit", json.dumps(arguments)),))


def quotes(*messages, tools=None):
    """What the last message quotes."""
    last = RecordedCall(len(messages) - 1, len(messages))
    return hindsight(Recording("r", "test", "chat", messages, (last,), tools))[0]


def test_a_line_is_recognised_without_its_number_or_diff_sign():
    assert quotes(result(f"   41→    {LINE}"), call(patch=f"@@\n-    {LINE}\n+    pass")) == (Quote(LINE, 0, True),)


def test_a_name_is_traced_to_the_newest_message_that_holds_it():
    history = (result("src/billing.py"), result("see billing.py."), result("nothing"))
    assert quotes(*history, call(path="/home/me/src/billing.py")) == (Quote("billing.py", 1, True),)


def test_plain_words_round_numbers_new_names_reasoning_and_the_tools_own_terms_are_no_quotes():
    history = (result("something 120000 str_replace order_4411"), Message("assistant", (Reasoning("secret_plan"),)))
    reply = Message("assistant", (Reasoning("order_4411"), Text("something 120000 new_name secret_plan str_replace")))
    assert quotes(*history, reply, tools=(Tool("edit", "Use str_replace"),)) == ()


def test_a_reply_cannot_quote_what_came_after_it():
    messages = (result("hello"), call(id="order_4411"), result("order_4411"), call(id="order_4411"))
    recording = Recording("r", "test", "chat", messages, (RecordedCall(1, 2), RecordedCall(3, 4)))
    assert hindsight(recording) == [(), (Quote("order_4411", 2),)]


def test_a_quote_is_in_view_wherever_it_stands():
    shown, gone = Quote(LINE, 0), Quote("order_4411", 0)
    assert out_of_view([shown, gone], [readable(call(old=f"x\n{LINE}")), "order_44"]) == [gone]


def test_names_end_at_any_other_character_and_keep_only_inner_dots_and_hyphens():
    said = "«größe_1»,--dry_run. 東京_tower/a.b-c.d…x_1"
    messages = (
        Message("user", (Text(said),)),
        Message("assistant", (Text("x_1 a.b-c.d 東京_tower (dry_run) größe_1."),)),
    )
    (quotes,) = hindsight(Recording("chat", "test", "chat", messages, (RecordedCall(1, 2),)))
    assert [quote.text for quote in quotes] == ["a.b-c.d", "dry_run", "größe_1", "東京_tower"]
