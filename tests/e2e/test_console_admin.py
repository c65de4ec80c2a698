"""The console in Chromium: signing in, themes, keys, quotas, tenants and the audit log."""

import httpx
import pytest
from console_browser import HOSTILE, make_key
from harness import wait_until
from playwright.sync_api import Error, expect

pytest_plugins = ["console_fixtures"]


@pytest.fixture
def console_server(new_server):
    return new_server()


def whoami(server, secret):
    return httpx.get(
        f"{server.url}/v1/whoami", headers={"Authorization": f"Bearer {secret}"}, trust_env=False
    )


def test_a_key_lasts_for_its_tab_and_until_it_is_revoked(console):
    page, server = console.page, console.server
    page.goto(f"{server.url}/console/")
    for wrong in ("alk_" + "0" * 64, "ключ"):
        page.get_by_label("API key").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not a valid API key.")
        page.reload()

    key = make_key(server, "member", name=HOSTILE)
    console.sign_in(key=key["secret"])
    page.reload()
    expect(page.get_by_role("complementary")).to_contain_text(f"{HOSTILE}Member · default")
    assert page.evaluate("localStorage.length") == 0
    console.button("Sign out").click()
    assert page.evaluate("sessionStorage.length") == 0

    console.sign_in(key=key["secret"])
    server.api.delete(f"/v1/tenants/default/keys/{key['id']}").raise_for_status()
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    assert page.evaluate("sessionStorage.length") == 0


def test_the_theme_is_the_systems_until_one_is_chosen(console):
    page, body = console.page, console.page.locator("body")
    light, dark = "rgb(246, 247, 249)", "rgb(17, 21, 27)"
    console.sign_in()
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    console.button("Light").click()
    page.reload()
    expect(console.button("Light")).to_have_attribute("aria-pressed", "true")
    expect(body).to_have_css("background-color", light)


def test_the_browser_would_refuse_markup_and_a_link_cannot_steer_a_call(console):
    page = console.page
    console.sign_in("sandboxes/..")
    expect(page.get_by_role("heading", level=1)).to_have_text("No such page")
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    # This also shows that the watcher sees a violation. Playwright delivers it only during a call.
    wait_until(lambda: page.title() and console.faults, "the violation is reported", deadline=60)
    assert console.faults.pop() == "CSP: require-trusted-types-for"


def test_an_operator_makes_a_tenant_with_quotas_and_a_key_and_the_audit_log_says_so(console):
    page, server = console.page, console.server
    console.sign_in("tenants")
    console.button("New tenant").click()
    console.confirm("Create", {"Name": "research"})
    expect(page.get_by_role("heading", level=1)).to_have_text("research")

    server.api.patch("/v1/tenants/research/quotas", json={"vcpu": 4}).raise_for_status()
    page.reload()
    console.button("Edit quotas").click()
    server.api.patch("/v1/tenants/research/quotas", json={"disk_mib": 7}).raise_for_status()
    console.confirm("Save", {"Sandboxes": "5", "vCPUs": "", "Stored, in MiB": "2048"})
    expect(page.get_by_role("region", name="Stored")).to_contain_text("0 B of 2 GiB")
    quotas = server.api.get("/v1/tenants/research").json()["quotas"]
    limited = {name: limit for name, limit in quotas.items() if limit is not None}
    assert limited == {"sandboxes": 5, "disk_mib": 7, "stored_bytes": 2**31}

    tabs = page.get_by_role("navigation", name="Sections")
    tabs.get_by_role("link", name="Keys").click()
    console.button("New key").click()
    console.dialog.get_by_label("Role").select_option("admin")
    console.dialog.get_by_label("Expires").select_option("7d")
    console.confirm("Create", {"Name": HOSTILE})
    secret = page.get_by_label("The new key").input_value()
    key = whoami(server, secret).json()["key"]
    assert (key["tenant"], key["name"], key["role"]) == ("research", HOSTILE, "admin")
    expect(console.row(HOSTILE)).to_contain_text("in 7 days")
    console.button("Done").click()
    expect(page.get_by_label("The new key")).to_be_hidden()

    as_tenant = {"Authorization": f"Bearer {secret}"}
    server.api.put("/v1/secrets/token", json={"value": "value"}, headers=as_tenant).raise_for_status()
    console.button(f"Revoke {HOSTILE}").click()
    console.confirm("Revoke")
    expect(console.row(HOSTILE)).to_contain_text("revoked")
    assert whoami(server, secret).status_code == 401

    tabs.get_by_role("link", name="Audit log").click()
    expect(console.row(f"DELETE /v1/tenants/research/keys/{key['id'][:12]}")).to_be_visible()
    page.get_by_label("Key", exact=True).select_option(key["id"])
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(console.row(HOSTILE)).to_contain_text("PUT /v1/secrets/token")


def test_a_long_list_comes_in_pages(console):
    page, server = console.page, console.server
    for number in range(100):
        make_key(server, "member", name=f"number {number}")
    console.sign_in("keys")
    expect(page.locator("tbody tr")).to_have_count(100)
    console.button("Show more").click()
    expect(page.locator("tbody tr")).to_have_count(101)
    expect(console.button("Show more")).to_be_hidden()


def test_a_call_that_meets_the_rate_limit_is_sent_again(console):
    console.sign_in("keys")
    refusals = [{"status": 429, "headers": {"Retry-After": "1"}, "json": {"retryable": True}}]
    console.page.route(
        "**/keys", lambda route: route.fulfill(**refusals.pop()) if refusals else route.fallback()
    )
    console.button("New key").click()
    console.confirm("Create", {"Name": "patient"})
    expect(console.row("patient")).to_have_count(1)
    assert refusals == []
