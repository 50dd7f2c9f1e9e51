from contextlib import ExitStack

import pytest

from foveal.agent.endpoint import Endpoint
from tests.support.provider import Provider

MODELS = {"messages": "claude-opus-5-6", "chat": "gpt-5.5", "responses": "gpt-6.3-astra"}


@pytest.fixture(params=MODELS)
def api(request):
    return request.param


@pytest.fixture
def connect():
    """Starts a strict provider with a script, and gives it with an endpoint that points at it."""
    with ExitStack() as stack:

        def start(script, api="chat", window=200_000, **options):
            provider = stack.enter_context(Provider(script, window=window))
            return provider, stack.enter_context(Endpoint(provider.url, api, MODELS[api], "made-up", **options))

        yield start
