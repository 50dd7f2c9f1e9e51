"""Recordings, the clouds' rules for media, and the limits on images."""

import base64
import io
import struct
import wave

import pytest

from foveal import Context
from foveal.meter.media import Picture, count_media, image_limits, surplus
from foveal.meter.sizes import count_part
from foveal.wire.formats import read_request
from foveal.wire.model import Media
from tests.support.conversations import talk_in

GEMINI, EARLY_GEMINI, NOVA = "gemini-3.8-flash", "gemini-2.5-pro", "us.amazon.nova-pro-v1:0"


def encoded(content):
    return base64.b64encode(content).decode()


def png(width, height):
    return encoded(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(9))


def mp4(seconds, size=3_000_000):
    def box(kind, content):
        return struct.pack(">I", 8 + len(content)) + kind + content

    header = box(b"mvhd", struct.pack(">5I", 0, 0, 0, 600, 600 * seconds) + bytes(80))
    return encoded(box(b"ftyp", b"isom\0\0\2\0isommp41") + box(b"mdat", bytes(size)) + box(b"moov", header))


def webm(seconds):
    return encoded(b"\x1a\x45\xdf\xa3\x87\x42\x82\x84webm\x44\x89\x88" + struct.pack(">d", 1_000 * seconds))


def wav(seconds):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(bytes(32_000 * seconds))
    return encoded(file.getvalue())


@pytest.mark.parametrize(
    ("media", "model", "tokens"),
    [
        (Media("image", png(256, 256)), GEMINI, 1_120),
        (Media("image", png(256, 256), detail="low"), GEMINI, 280),
        (Media("image", png(384, 384)), EARLY_GEMINI, 258),
        (Media("image", png(960, 540)), EARLY_GEMINI, 6 * 258),
        (Media("image", png(900, 450)), NOVA, 800),
        (Media("image", png(1_024, 1_024)), "gpt-4.1", 765),
        (Media("pdf", encoded(b"<</Type/Page>>" * 10)), GEMINI, 5_600),
        (Media("pdf", encoded(b"<</Type/Page/Resources<</Font 1 0 R>>>>" * 10)), GEMINI, 10_600),
        (Media("pdf", encoded(b"<</Type/Page>>" * 10)), EARLY_GEMINI, 2_580),
        (Media("audio", wav(10)), GEMINI, 320),
        (Media("audio", wav(10)), "gpt-audio", 100),
        (Media("video", mp4(10)), GEMINI, 2_900),
        (Media("video", webm(10)), NOVA, 2_900),
        (Media("video", webm(float("nan"))), GEMINI, 1),
        (Media("video", encoded(bytes(2_000_000))), GEMINI, 2_900),
    ],
    ids=lambda each: each.kind if isinstance(each, Media) else each,
)
def test_media_cost_what_their_provider_publishes(media, model, tokens):
    assert count_media(media, model) == tokens


CLIP = {"fileData": {"fileUri": "https://youtu.be/a"}, "videoMetadata": {"startOffset": "60s", "endOffset": "70.0s"}}


@pytest.mark.parametrize(
    ("api", "block"),
    [
        ("gemini", {"inlineData": {"mimeType": "video/mp4", "data": mp4(10, 100_000)}}),
        ("gemini", CLIP),
        ("converse", {"video": {"format": "mp4", "source": {"bytes": mp4(10, 100_000)}}}),
        ("chat", {"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{mp4(10, 100_000)}"}}),
        ("chat", {"type": "image_url", "image_url": {"url": f"data:video/webm;base64,{webm(10)}"}}),
        ("chat", {"type": "file", "file": {"file_data": f"data:video/webm;base64,{webm(10)}"}}),
    ],
)
def test_a_video_is_counted_by_its_length_in_any_format(api, block):
    (message,) = read_request(talk_in(api, [block]).body, api).messages
    assert count_part(message.parts[0]) == 2_900


def test_a_short_video_is_still_there_for_the_next_question():
    video = {"inlineData": {"mimeType": "video/mp4", "data": mp4(10)}}
    talk = talk_in("gemini").reply("Hello.").say([video, {"text": "What is this?"}]).reply("A tide.").say("Where?")
    assert Context().prepare(talk.body)["contents"] == talk.body["contents"]


SMALL, TALL, HUGE, HEAVY = Picture(1_000, 9), Picture(2_400, 9), Picture(9_000, 9), Picture(1_000, 6 << 20)


@pytest.mark.parametrize(
    ("model", "pictures", "sent", "going"),
    [
        ("claude-haiku-4-5", [TALL] * 20, 19, []),
        ("claude-haiku-4-5", [TALL] * 21, 0, [0]),
        ("claude-haiku-4-5", [TALL] * 21, 20, range(11)),
        ("claude-haiku-4-5", [TALL] + [SMALL] * 30, 30, [0]),
        ("claude-haiku-4-5", [SMALL] * 101, 100, range(51)),
        ("claude-haiku-4-5", [SMALL, HUGE, HEAVY], 0, [1]),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", [SMALL, HEAVY], 0, [1]),
        ("gpt-5.5", [HUGE] * 101, 100, []),
    ],
)
def test_the_newest_images_that_fit_stay(model, pictures, sent, going):
    assert surplus([[each] for each in pictures], image_limits(model), sent) == list(going)


def test_a_limit_that_a_server_has_stated_holds():
    assert surplus([[SMALL] * 2] * 3, image_limits("pixtral", learned=5), sent=0) == [0]
