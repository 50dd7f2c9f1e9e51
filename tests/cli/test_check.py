"""`foveal check` against the stand-in, against stand-ins that each break one rule, and against a real server."""

import re
from dataclasses import replace

import pytest

from foveal.cli import main
from foveal.measure.check import public_name
from tests.support.conversations import ALL_APIS, BINDING_MODELS, MODELS
from tests.support.llama import llama_server
from tests.support.provider import Call, Provider, Reply, Status
from tests.support.provider.cache import Cache
from tests.support.provider.model import APIS
from tests.support.provider.values import Exchange, RejectedError

KEY = "madeupkey"
NAMES = ("overflow", "cut", "cache", "pre-warming", "counts", "recall", "reasoning")
WINDOW = 20_000
CUT = "Foveal removed"


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, KEY)


def obliging(request):
    last = str(request.items[-1])
    if "first line" in last:
        return Reply(calls=[Call("recall", {"query": "list2.txt"})])
    return Reply(calls=[Call("read", {"path": "399"})], reasoning="399.") if "17 * 23" in last else "OK"


@pytest.fixture
def check(capsys):
    def check(url, api, *flags, model=None):
        status = main(["check", "--model", model or BINDING_MODELS[api], "--api", api, "--url", url, *flags])
        shown = capsys.readouterr()
        outcomes = re.findall(r"^(pass|fail|not applicable)  ", shown.out, re.MULTILINE)
        return status, dict(zip(NAMES, outcomes, strict=False)), shown.out + shown.err

    return check


@pytest.mark.parametrize("api", ALL_APIS)
@pytest.mark.parametrize("models", [BINDING_MODELS, MODELS], ids=["newer", "older"])
def test_the_stand_in_passes(check, api, models):
    with Provider(obliging, window=WINDOW) as provider:
        status, outcomes, shown = check(provider.url, api, f"--window={WINDOW}", model=models[api])
    is_warmed = api == "messages" or models[api] == "gpt-6.3-astra"
    expected = dict.fromkeys(NAMES, "pass") | ({} if is_warmed else {"pre-warming": "not applicable"})
    assert (status, outcomes) == (0, expected | ({"reasoning": "not applicable"} if api == "chat" else {})), shown
    assert [each.rejection.rule for each in provider.log if each.rejection] == ["window"]
    estimate, spent = map(float, re.findall(r"\$([\d.]*\d)", shown))
    assert spent <= estimate + 0.005 < 0.3, shown


def test_with_no_window_given_it_is_learned_from_the_overflow(check):
    with Provider(obliging, window=4_096) as provider:
        status, outcomes, shown = check(provider.url, "chat", model="local")
    assert (status, outcomes["cut"], "a window of 4,096" in shown) == (0, "pass", True), shown


def refusing(provider, is_refused, message="No."):
    judge = provider.exchange

    def exchange(request):
        if not is_refused(request):
            return judge(request)
        return Exchange(request, 400, RejectedError("shape", message), response=APIS[request.api].error(400, message))

    provider.exchange = exchange


def forgetting(provider, is_forgotten):
    judge = provider.exchange

    def exchange(request):
        provider._cache = Cache() if is_forgotten(request) else provider._cache
        return judge(request)

    provider.exchange = exchange


def miscounting(request):
    reply = obliging(request)
    return Reply(reply, reported_input=30_000) if request.number == 1 else reply


BREAKS = {
    "overflow": lambda provider: refusing(provider, lambda request: len(request.text) > 2 * WINDOW),
    "overflow in silence": lambda provider: setattr(provider, "truncates", True),
    "cut": lambda provider: refusing(provider, lambda request: CUT in request.text),
    "cache": lambda provider: forgetting(provider, lambda _: True),
    "pre-warming": lambda provider: forgetting(provider, lambda request: request.body.get("max_tokens") == 0),
    "counts": lambda provider: setattr(provider, "script", miscounting),
    "recall": lambda provider: setattr(
        provider, "script", lambda request: "No idea." if "first line" in request.text else obliging(request)
    ),
    "reasoning": lambda provider: refusing(provider, lambda request: CUT in request.text and "17 * 23" in request.text),
}


@pytest.mark.parametrize(
    ("rule", "api"),
    [(rule, api) for rule in BREAKS for api in ("messages", "gemini") if (rule, api) != ("pre-warming", "gemini")],
)
def test_each_check_fails_where_its_rule_is_broken(check, rule, api):
    with Provider(obliging, window=WINDOW) as provider:
        BREAKS[rule](provider)
        status, outcomes, shown = check(provider.url, api, f"--window={WINDOW}")
    assert (status, [name for name, outcome in outcomes.items() if outcome == "fail"]) == (1, rule.split()[:1]), shown


def test_a_provider_that_binds_reasoning_unknown_to_foveal_fails(check):
    with Provider(obliging, window=WINDOW) as provider:
        judge = provider.exchange
        provider.exchange = lambda r: judge(replace(r, body=r.body | {"model": BINDING_MODELS["messages"]}))
        _, outcomes, shown = check(provider.url, "messages", f"--window={WINDOW}", model="claude-sonnet-4-6")
    assert (outcomes["reasoning"], "bound to a different conversation" in shown) == ("fail", True)


def test_the_estimate_comes_first_and_can_stop_the_run(check):
    with Provider() as provider:
        assert check(provider.url, "messages", "--estimate")[:2] == (0, {})
        status, _, shown = check(provider.url, "messages", "--max-cost=0.001")
    assert (status, provider.log, "Estimate: " in shown, "--max-cost" in shown) == (2, [], True, True)


@pytest.mark.parametrize("is_first", [True, False])
def test_the_output_is_safe_to_paste(check, is_first):
    private = [KEY, "sk-proj-Ab12", "org-Zx81kq", "ann@example.com", "123456789012", "gateway.corp.example", "\x1b[2J"]
    message = f"Sorry, {' '.join(private)} may not do that."
    with Provider(obliging, window=WINDOW) as provider:
        provider.fail(*[Status(401, message)] * is_first)
        refusing(provider, lambda request: CUT in request.text, message)
        status, _, shown = check(provider.url, "messages", f"--window={WINDOW}")
    assert (status, "may not do that." in shown) == (2 if is_first else 1, True)
    assert [each for each in [*private, "127.0.0.1"] if each in shown] == []


def test_a_models_name_does_not_tell_whose_it_is():
    names = ["/home/ann/a.gguf", "arn:aws:bedrock:us-east-1:123456789012:inference-profile/b", "ft:gpt-4o:acme::x1"]
    assert [*map(public_name, names)] == ["a.gguf", "b", "ft:gpt-4o"]


def test_a_real_server_with_a_small_model(check):
    """The model is too small to call a tool."""
    with llama_server(2_048) as url:
        status, outcomes, shown = check(url, "chat", model="local")
    print(shown)
    expected = {"pre-warming": "not applicable", "recall": "fail", "reasoning": "not applicable"}
    assert (status, outcomes) == (1, dict.fromkeys(NAMES, "pass") | expected), shown
    assert "a window of 2,048" in shown
