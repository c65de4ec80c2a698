"""A tab with the console in it, and the ways in which tests use it."""

import dataclasses

import pytest
from harness import Server
from playwright.sync_api import Page, expect

# As markup it would make an element that no page has, run a script, and ask for a path.
HOSTILE = "<img id=injected src=injected onerror=alert(1)>\"'&amp;"


def make_key(server, role, tenant="default", name=None):
    body = {"name": name or role, "role": role}
    return server.api.post(f"/v1/tenants/{tenant}/keys", json=body).raise_for_status().json()


@dataclasses.dataclass
class Console:
    server: Server
    page: Page
    faults: list = dataclasses.field(default_factory=list)  # Any that is left fails the test.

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
