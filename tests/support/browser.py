"""Real Chromium, cut off from the network."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.outside import program

_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@contextmanager
def chromium():
    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=[*_QUIET.split(), "--disable-sync"])
        yield browser
        browser.close()


@contextmanager
def visit(browser, path, width=1280, scheme="light"):
    """Opens a page, and fails if it asks for anything else, shows a dialog or logs an error."""
    with browser.new_context(viewport={"width": width, "height": 900}, color_scheme=scheme, offline=True) as context:
        page, faults = context.new_page(), []
        page.on("request", lambda request: request.url.partition("#")[0] == path.as_uri() or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        yield page
        assert faults == []


@contextmanager
def watching(browser, link):
    """Opens the live page, and fails if it asks anything of another address, shows a dialog or throws."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("request", lambda request: request.url.startswith(link.partition("?")[0]) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(link)
        yield page
        assert faults == []


def spilling(page):
    """The text of each table cell that lies beyond the right edge of the screen."""
    beyond = (
        "cells => cells.filter(cell => cell.getBoundingClientRect().right > innerWidth).map(cell => cell.innerText)"
    )
    return page.locator("td, th").evaluate_all(beyond)
