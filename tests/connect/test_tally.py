"""What the proxy says of calls that failed."""

import httpx2
import pytest

from foveal.render import live as page
from tests.connect.harness import PATHS, body_for, proxy_to
from tests.support.provider import Provider, Reset, Status


@pytest.mark.parametrize(
    ("fault", "headers", "status"),
    [
        (Status(529), {"Foveal-Token": "made-up"}, 529),
        (Status(401), {"Foveal-Token": "made-up"}, 401),
        (Reset(after=0), {"Foveal-Token": "made-up"}, 502),
        (Status(500), {}, 401),
    ],
)
def test_a_failed_call_shows_once_in_the_status_and_on_exit(fault, headers, status):
    with Provider() as provider, proxy_to(provider.url, token="made-up", renderer=page) as proxy:
        provider.fail(fault)
        body = body_for("messages", [{"role": "user", "content": "Hello."}])
        assert httpx2.post(proxy.url + PATHS["messages"], json=body, headers=headers).status_code == status
        link = proxy.link.replace("?", "/status?")
        line = httpx2.get(link).text
    assert f"1 call failed with status {status}." in page.summary(proxy.totals())
    assert f"1 failed ({status})" in line
