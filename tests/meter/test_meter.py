import base64
import io
import struct

import pypdf
import pytest

from foveal.meter.calibration import Gauge
from foveal.meter.media import count_media
from foveal.meter.models import CachePrices, model_named, price
from foveal.meter.tokens import count_text
from foveal.wire.model import Media, Usage


def png(width, height):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(9)).decode()


def test_text_is_counted_in_o200k():
    assert [count_text(text) for text in ("", "hello world", "a\ud83d")] == [0, 2, 2]


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("claude-sonnet-4-5", (280, 281), "", 110),
        ("claude-sonnet-4-5", (4_000, 4_000), "", 1_568),
        ("claude-opus-5-6", (4_000, 4_000), "", 4_784),
        ("gpt-4o", (1_024, 1_024), "", 765),
        ("gpt-4o", (1_024, 1_024), "low", 85),
    ],
)
def test_an_image_costs_what_its_provider_publishes(model, size, detail, tokens):
    assert count_media(Media("image", png(*size), detail=detail), model) == tokens


def test_a_pdf_costs_by_the_page_and_unreadable_media_is_never_free():
    def pdf(pages):
        writer, file = pypdf.PdfWriter(), io.BytesIO()
        for _ in range(pages):
            writer.add_blank_page(100, 100)
        writer.write(file)
        return count_media(Media("pdf", base64.b64encode(file.getvalue()).decode()), "claude-sonnet-4-5")

    assert pdf(7) == 7 * pdf(1) > 7 * 1_500
    assert all(count_media(Media(kind, "!?"), "m") > 1_000 for kind in ("image", "pdf", "audio", "file"))


@pytest.mark.parametrize(
    ("name", "premium"),
    [
        ("claude-sonnet-4-5", 1),
        ("anthropic/claude-sonnet-4-5", 1),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", 1),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 1.1),
        ("bedrock/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", 1.1),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-5-20250929-v1:0", 1.1),
    ],
)
def test_a_model_is_known_under_a_clouds_or_gateways_name(name, premium):
    assert model_named(name).cache_for(3_600) == CachePrices(0.1, 2.0, 3_600, 1_024, is_long=True)
    usage = Usage(input=100_000, output=1_000, cache_read=50_000, cache_write=30_000, cache_write_long=10_000)
    assert price(name, usage) == pytest.approx(premium * (0.06 + 0.015 + 0.075 + 0.06 + 0.015))


@pytest.mark.parametrize(
    ("name", "dollars", "window"),
    [("us.amazon.nova-pro-v1:0", 0.0832, 300_000), ("openai.gpt-oss-120b-1:0", 0.0156, 128_000)],
)
def test_bedrocks_other_models_have_prices_and_windows(name, dollars, window):
    assert (price(name, Usage(100_000, 1_000)), model_named(name).window) == (pytest.approx(dollars), window)


def test_searches_and_a_chosen_region_cost_more():
    plain = price("claude-opus-4-6", Usage(20_000, 1_000))
    assert price("claude-opus-4-6", Usage(20_000, 1_000, searches=8, regional=1)) == pytest.approx(1.1 * plain + 0.08)


def test_a_long_prompt_pays_the_higher_tier():
    assert price("gpt-5.5", Usage(272_000)) == pytest.approx(0.272 * 5)
    assert price("gpt-5.5", Usage(300_000, 1_000)) == pytest.approx(0.3 * 10 + 0.045)


def test_an_unknown_model_has_no_price_and_no_window():
    assert price("homemade", Usage(input=5)) is None
    assert model_named("homemade").window is None


@pytest.mark.parametrize(("overhead", "density"), [(0, 1.0), (0, 1.8), (30_000, 1.2), (500, 0.8)])
def test_a_gauge_learns_overhead_and_density(overhead, density):
    gauge = Gauge()
    for counted in range(1_000, 30_000, 1_000):
        gauge = gauge.observe(counted, int(overhead + density * counted))
    for counted in (8_000, 40_000):
        assert gauge.estimate(counted) == pytest.approx(overhead + density * counted, rel=0.04)
        assert gauge.estimate(gauge.allowance(overhead + counted)) <= overhead + counted


@pytest.mark.parametrize(
    ("name", "lifetime"),
    [
        *[(name, 300) for name in ("gpt-4o", "o3", "claude-opus-5-6", "us.amazon.nova-pro-v1:0")],
        *[(name, 86_400) for name in ("gpt-4.1", "gpt-5", "gpt-5.5", "gemini-2.5-pro")],
        ("gpt-6.3-astra", 1_800),
        *[(name, float("inf")) for name in ("deepseek-chat", "gpt-oss-20b", "local", "")],
    ],
)
def test_each_cache_has_its_providers_lifetime(name, lifetime):
    assert model_named(name).cache.lifetime == lifetime
