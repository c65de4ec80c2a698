"""A pytest plugin: Debian's Chromium, and tabs that are watched for what the console must never do."""

import pytest
from console_browser import Console
from harness import DEADLINE
from playwright.sync_api import expect, sync_playwright

WATCHER = """
document.addEventListener('securitypolicyviolation', (e) => reportFault(`CSP: ${e.violatedDirective}`));
new MutationObserver(() => {
  if (document.getElementById('injected')) reportFault('text became markup');
}).observe(document, { childList: true, subtree: true });
"""


def watch(page, faults):
    """Adds to `faults`, and gives a list that gains every URL that the page asks for or goes to."""
    urls = []
    context = page.context
    context.expose_function("reportFault", lambda text: faults.append(text))
    context.add_init_script(WATCHER)
    context.on("request", lambda request: urls.append(request.url))
    context.on("page", lambda other: faults.append(f"a new tab: {other.url}"))
    page.on("websocket", lambda socket: urls.append(socket.url.replace("ws", "http", 1)))
    page.on("framenavigated", lambda frame: urls.append(frame.url))
    page.on("pageerror", lambda error: faults.append(f"uncaught: {error}"))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    return urls


@pytest.fixture(scope="module")
def browser(level):
    """For one file only: while Playwright runs, its thread can start no other event loop."""
    if level.name:
        pytest.skip("the console is the same at every isolation level")
    expect.set_options(timeout=DEADLINE * 1000 / 4)
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=[only_loopback])


@pytest.fixture
def console(browser, console_server):
    """A tab with nothing stored, for the server that the file gives as `console_server`."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(DEADLINE * 1000 / 4)
        opened = Console(console_server, context.new_page())
        urls = watch(opened.page, opened.faults)
        yield opened
        print(opened.page.locator("body").inner_text()[:3000])  # Shown if the test has failed.
        own = (f"{console_server.url}/console", f"{console_server.url}/v1/")
        assert context.cookies() == []
        assert urls
        assert [url for url in urls if not url.startswith(own)] == []
        assert [url for url in urls if "alk_" in url or "dpt_" in url] == []
        assert opened.faults == []
