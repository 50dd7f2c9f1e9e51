"""A view keeps the newest images that its provider takes."""

import base64
import json
import re
import struct
from itertools import pairwise

import pytest

from foveal import Context
from tests.support.conversations import Talk, accepted, bulk, talk_in, text_of
from tests.support.ledgers import photo


def screenshot(number, height=2_400):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1_080, height) + bytes([number]) * 9
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png).decode()},
    }


def images_in(body):
    return re.findall(r"iVBOR[\w+/=]+", json.dumps(body))


def test_old_screenshots_go_in_batches_and_leave_their_text_and_a_handle():
    talk, context, views = Talk("messages", model="claude-haiku-4-5"), Context(150_000), []
    for number in range(45):
        talk.use("run", {"step": number}, [{"type": "text", "text": f"Screen {number}."}, screenshot(number)])
        views.append(accepted("messages", context.prepare(talk.body)))
        assert images_in(views[-1])[-1] == images_in(talk.body)[-1]
    counts = [len(images_in(view)) for view in views]
    assert (counts[:21], max(counts)) == ([*range(1, 21), 10], 20)
    texts = [text_of({"messages": view["messages"]}) for view in views]
    assert sum(not after.startswith(before[:-200]) for before, after in pairwise(texts)) == 3
    assert re.search(r"Screen 0\.\n\[… image not shown: [^\]]*; recall h\d+\]", texts[-1])


def test_an_image_that_is_too_large_goes_alone():
    talk = Talk("messages", [screenshot(0), screenshot(1, height=9_000), {"type": "text", "text": "Compare them."}])
    sent = Context().prepare(talk.body)
    assert images_in(sent) == images_in(screenshot(0))
    assert "larger than the provider takes" in text_of(sent)


def test_a_result_that_is_shortened_may_also_lose_its_image():
    talk = Talk("messages").use("run", {}, [{"type": "text", "text": bulk(3_000)}, screenshot(0, height=9_000)])
    prepared = Context(12_000).curate(talk.body)
    assert (images_in(prepared.body), prepared.account.excess, prepared.account.fault) == ([], 0, "")


@pytest.mark.parametrize("api", ["chat", "responses", "gemini", "converse"])
def test_a_limit_that_the_server_states_is_kept_from_then_on(api):
    talk, context = talk_in(api), Context()
    for number in range(6):
        talk.reply("Show me.").say([photo(api, number)])
    session = context.session(talk.body, api=api)
    assert len(images_in(session.curate().body)) == 6
    assert session.recover(400, "At most 5 image(s) may be provided in one request.") == "overflow"
    assert images_in(session.curate().body) == images_in(talk.body)[-2:]
    for number in range(6, 12):
        assert len(images_in(context.prepare(talk.reply("More.").say([photo(api, number)]).body, api=api))) <= 5
