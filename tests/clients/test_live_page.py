"""The live page in real Chromium, with the real Claude Code and two other agents behind one proxy."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from playwright.sync_api import expect

from foveal.render.text import compact
from tests.clients.isolation import isolated
from tests.clients.programs import FOVEAL, run, serving
from tests.clients.task import PROMPT, write_parts
from tests.clients.test_claude import BUDGET, cat
from tests.connect.harness import Agent, client_for, file_text
from tests.support.browser import chromium, watching
from tests.support.outside import claude_code
from tests.support.provider import Call, Provider, Reply

MARKUP = "<img src=x onerror=alert(1)></script> Weigh in stone & pounds."
TASKS = {"claude": PROMPT, "north": f"Survey the north wing. {MARKUP}", "south": "Survey the south wing."}


def speaker(request):
    return next((name for name in ("north", "south") if TASKS[name] in request.text), "claude")


def model():
    steps = [cat(f"part{part}.txt") for part in range(12)]

    def script(request):
        if "<summary>" in request.text:
            return "<summary>Read.</summary>"
        if speaker(request) != "claude":
            return Reply(calls=[Call("read", {"path": f"{speaker(request)}{request.number}.py"})])
        return Reply(calls=[steps.pop(0)]) if steps else "Done."

    return script


def choose(page, name):
    menu = page.get_by_label("Conversation")
    menu.select_option(menu.locator("option", has_text=TASKS[name][:20]).first.get_attribute("value"))


def pin(page, text):
    page.get_by_label("Text to pin").fill(text)
    page.locator("#pin").click()
    expect(page.locator("#pins")).to_contain_text(text)


def check(page, provider, name, pins, *, has_handover=True):
    """What the page shows is what the provider last received from this agent, and the other way about."""
    last = next(each for each in reversed(provider.log) if speaker(each.request) == name)
    sent, texts = last.request.text, page.locator("#rows li:not(.gone, :has(.kind:text-is('Call')))")
    expect(page.get_by_role("status")).to_have_text("")
    expect(page.locator("#figures strong").first).to_have_text(compact(last.usage.input))
    expect(page.locator("#pins pre")).to_have_text(pins)
    assert [line for line in sent.splitlines() if line.startswith("Pin ")] == pins
    page.locator("#rows details").evaluate_all("all => all.forEach(each => each.open = true)")
    expect(page.locator("#rows pre:empty")).to_have_count(0)
    shown = texts.locator("pre").all_text_contents()
    assert [text for text in shown if text not in sent] == []
    assert [result for result in last.request.results if result not in shown] == []
    page.locator("#rows details").evaluate_all("all => all.forEach(each => each.open = false)")
    assert ("Foveal removed" in sent) == has_handover == page.get_by_text("The handover in use").is_visible()
    if has_handover:
        assert all(part in sent for part in page.locator("#ledger").text_content().split("\n\n"))


@isolated
def test_three_agents_at_once_through_a_restart_and_a_compaction(tmp_path):
    def claude(*words):
        command = [claude_code(), "--permission-mode=default", "--allowedTools=Bash", "-p", *words]
        run(command, tmp_path, ANTHROPIC_BASE_URL=url)

    def survey(name, steps):
        agent = agents[name]
        for _ in range(steps):
            agent.step() if agent.history else agent.ask(TASKS[name])

    def all_call(steps, *words):
        with ThreadPoolExecutor() as pool:
            for work in [pool.submit(claude, *words), *(pool.submit(survey, name, steps) for name in agents)]:
                work.result()

    write_parts(tmp_path)
    pins = {name: [f"Pin for {name}: {MARKUP}"] for name in TASKS}
    with Provider(model()) as provider, chromium() as browser, ExitStack() as proxy:
        url = proxy.enter_context(serving(provider.url, f"--budget={BUDGET}"))
        read = partial(file_text, lines=200)
        agents = {name: Agent(client_for("chat", url), "chat", read=read) for name in ("north", "south")}
        link = run([*FOVEAL, "status", "--link"], tmp_path).stdout.strip()
        with watching(browser, link) as page:
            all_call(18, PROMPT)
            for name in reversed(TASKS):
                choose(page, name)
                check(page, provider, name, [])
                pin(page, *pins[name])

            proxy.close()
            expect(page.get_by_role("alert")).to_contain_text("will reconnect")
            proxy.enter_context(serving(provider.url, f"--budget={BUDGET}", f"--port={url.rpartition(':')[2]}"))
            expect(page.get_by_role("status")).to_contain_text("has restarted")
            all_call(1, "--continue", "Anything else?")
            check(page, provider, "claude", pins["claude"])
            page.goto(link)  # As a reload would, had the tab not yet reconnected.
            check(page, provider, "claude", pins["claude"])

            all_call(1, "--continue", "/compact")
            claude("--continue", "Go on.")
            check(page, provider, "claude", pins["claude"], has_handover=False)
            pin(page, late := "Pin made after the compaction.")
            all_call(1, "--continue", "And now?")
            check(page, provider, "claude", [*pins["claude"], late], has_handover=False)
            for name in agents:
                choose(page, name)
                check(page, provider, name, pins[name])
            assert page.locator("main img").count() == 0
    assert provider.rejections == []
