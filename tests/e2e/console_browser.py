"""A pytest plugin: Debian's Chromium, and tabs that are watched for what the console must never do."""

import dataclasses

import pytest
from harness import DEADLINE, Server
from playwright.sync_api import Page, expect, sync_playwright

# As markup it would make an element that no page has, run a script, and ask for a path.
HOSTILE = "<img id=injected src=injected onerror=alert(1)>\"'&amp;"

WATCHER = """
document.addEventListener('securitypolicyviolation', (e) => reportFault(`CSP: ${e.violatedDirective}`));
new MutationObserver(() => {
  if (document.getElementById('injected')) reportFault('text became markup');
}).observe(document, { childList: true, subtree: true });
"""


def make_key(server, role, tenant="default", name=None):
    body = {"name": name or role, "role": role}
    return server.api.post(f"/v1/tenants/{tenant}/keys", json=body).raise_for_status().json()


@dataclasses.dataclass
class Console:
    server: Server
    page: Page
    urls: list = dataclasses.field(default_factory=list)
    faults: list = dataclasses.field(default_factory=list)

    def watch(self):
        context = self.page.context
        context.expose_function("reportFault", lambda text: self.faults.append(text))
        context.add_init_script(WATCHER)
        context.on("request", lambda request: self.urls.append(request.url))
        context.on("page", lambda page: self.faults.append(f"a new tab: {page.url}"))
        self.page.on("websocket", lambda socket: self.urls.append(socket.url.replace("ws", "http", 1)))
        self.page.on("framenavigated", lambda frame: self.urls.append(frame.url))
        self.page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error}"))
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))

    def check(self):
        own = (f"{self.server.url}/console", f"{self.server.url}/v1/")
        assert self.page.context.cookies() == []
        assert self.urls
        assert [url for url in self.urls if not url.startswith(own)] == []
        assert [url for url in self.urls if "alk_" in url or "dpt_" in url] == []
        assert self.faults == []

    def sign_in(self, at="", key=None):
        self.page.goto(f"{self.server.url}/console/#/{at}")
        self.page.get_by_label("API key").fill(key or self.server.key)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    def confirm(self, verb, fields=None):
        """Fills in the open dialog, by its labels, and waits for it to succeed."""
        for label, value in (fields or {}).items():
            self.dialog.get_by_label(label, exact=True).fill(value)
        self.dialog.get_by_role("button", name=verb, exact=True).click()
        expect(self.page.locator("dialog:not(:has([role=alert]))")).to_have_count(0)
        assert self.dialog.all_inner_texts() == []

    def tab_to(self, target):
        """Presses Tab until that has the focus, which must show."""
        expect(target).to_be_visible()
        for _ in range(60):
            self.page.keyboard.press("Tab")
            if target.evaluate("(element) => element === document.activeElement"):
                expect(target).to_have_css("outline-style", "solid")
                return
        pytest.fail(f"Tab never reaches {target}")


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
        opened.watch()
        yield opened
        print(opened.page.locator("body").inner_text()[:3000])  # Shown if the test has failed.
        opened.check()
