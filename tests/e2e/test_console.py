"""The console in Chromium: sandboxes, and what is inside them. console_fixtures.py watches every tab."""

import re

import pytest
from build_client import start_build
from conftest import Servers
from console_browser import HOSTILE, make_key
from harness import wait_until
from playwright.sync_api import expect

pytest_plugins = ["console_fixtures"]


@pytest.fixture(scope="module")
def console_server(browser, level):
    servers = Servers(level)
    try:
        yield servers.make("--pool", "0")
    finally:
        servers.close()


@pytest.fixture(scope="module")
def guest(console_server):
    with console_server.create(name=HOSTILE, metadata={HOSTILE: f"{HOSTILE}\u202e"}) as made:
        yield made


def state_of(console):
    return console.page.locator("header .state")


def test_a_terminal_runs_a_shell_whose_output_stays_text(console, guest):
    page = console.page
    guest.check(["sh", "-c", 'printf "%s\\n" "$0" >note', HOSTILE])
    console.sign_in(f"sandboxes/{guest.id}/terminal")
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    screen = page.locator(".xterm-rows")

    def run(command):
        page.keyboard.type(f"{command}\n")

    run(r"echo $$ >pid; cat note; printf '\e[38;2;1;200;3m%s\e[31m%s\e[0m\n' é$((6*7)) red$((6*7))")
    expect(screen).to_contain_text(HOSTILE)
    expect(screen.get_by_text("é42")).to_have_css("color", "rgb(1, 200, 3)")
    expect(screen.get_by_text("red42")).to_have_css("color", "rgb(244, 123, 123)")

    run(r"printf '\e]0;retitled\a\e]8;;http://127.0.0.1:1/\alink%s\e]8;;\a\n' 42")
    expect(screen.get_by_text("link42")).to_have_css("text-decoration-line", "none")
    expect(page).to_have_title(f"{HOSTILE} · Airlock")

    rows = screen.locator("> div")
    before = rows.count()
    page.set_viewport_size({"width": 1280, "height": 600})
    expect(rows).not_to_have_count(before)
    page.keyboard.press("Control+Shift+Backspace")
    expect(console.button("New shell")).to_be_focused()

    # The shell outlasts a look at another tab, but not the page.
    console.link("Overview").click()
    console.link("Terminal").click()
    expect(page.locator(".xterm textarea")).to_be_focused()
    run("echo $$ has $(stty size)")
    pid = guest.check("cat pid")
    expect(screen).to_contain_text(f"{pid} has {rows.count()} ")
    console.link("Templates").click()
    wait_until(lambda: guest.run(f"test -e /proc/{pid}").exit_code, "the shell has ended", deadline=60)


def test_files_are_listed_read_and_changed_and_stay_text(console, guest):
    page = console.page
    script = 'mkdir -p "work/$0"; cd work; ln -s "$0" link; printf %s "$0" >"$0/$0.html"; echo old >"$1"'
    guest.check(["sh", "-c", script, HOSTILE, "a\u202egnp.sh"])
    console.sign_in(f"sandboxes/{guest.id}/files")
    console.button("work").click()
    expect(console.button("a\\u202egnp.sh")).to_be_visible()
    expect(console.row("link")).to_contain_text(f"→ {HOSTILE}")
    console.button("link").click()
    console.button(f"{HOSTILE}.html").click()
    expect(console.dialog.get_by_label("Content")).to_have_text(HOSTILE)
    with page.expect_download() as download:
        console.button("Download").click()
    assert download.value.path().read_text() == HOSTILE
    page.keyboard.press("Escape")
    expect(console.button(f"{HOSTILE}.html")).to_be_focused()

    def upload(content):
        with page.expect_file_chooser() as chooser:
            console.button("Upload").click()
        chooser.value.set_files({"name": "a&user=b #c", "mimeType": "text/plain", "buffer": content})

    upload(b"first")
    expect(console.row("a&user=b #c")).to_contain_text("5 B")
    upload(b"second")
    expect(console.dialog).to_contain_text("already has a&user=b #c")
    assert guest.check("cat work/link/a*") == "first"
    console.confirm("Replace")
    assert guest.check("cat work/link/a*") == "second"

    console.button("Up").click()
    console.button(f"Delete {HOSTILE}").click()
    console.confirm("Delete")
    console.button("New folder").click()
    console.confirm("Create", {"Name": "made"})
    assert guest.check("ls work").split() == ["a\u202egnp.sh", "link", "made"]

    page.get_by_label("Folder", exact=True).fill("/root")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("denied")
    guest.check("touch /root/private", user="root")
    console.button("As root").click()
    expect(console.button("private")).to_be_visible()


def test_errors_and_notices_spell_out_what_would_reorder_them(console, guest):
    """The server escapes the paths in its own errors, so here the refusal is a mock."""
    page = console.page
    console.sign_in(f"sandboxes/{guest.id}/files")
    expect(console.button("Upload")).to_be_enabled()
    refusal = {"status": 400, "json": {"message": "a\u202eb\x1bc"}}
    page.route(re.compile(r"(/files:list|:suspend)$"), lambda route: route.fulfill(**refusal))
    console.button("Refresh").click()
    console.button("Suspend").click()
    expect(page.locator(".problem, .notice")).to_have_text([r"a\u202eb\u001bc"] * 2)


def test_charts_show_the_guests_usage_and_keep_growing(console, guest):
    page = console.page
    console.sign_in()
    expect(console.row(HOSTILE).locator(".memory")).to_have_text(re.compile(r"\d MiB"))
    console.link(HOSTILE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(page.get_by_role("region", name="Metadata")).to_contain_text(f"{HOSTILE}{HOSTILE}\\u202e")

    chart = page.get_by_role("slider", name="CPU over time")
    expect(chart).not_to_have_attribute("aria-valuetext", "No samples")
    expect(chart).not_to_have_attribute("aria-valuemax", chart.get_attribute("aria-valuemax"))
    console.button("1 hour").click()
    console.tab_to(chart)
    page.keyboard.press("Home")
    expect(chart).to_have_attribute("aria-valuenow", "0")
    first = console.server.api.get(f"{guest.path}/usage").json()["samples"][0]
    reading = re.fullmatch(r"(\d+)% at .*", chart.get_attribute("aria-valuetext"))
    assert abs(int(reading[1]) - first["cpu_percent"]) <= 0.5


def test_a_sandboxs_whole_life_needs_only_the_keyboard(console):
    page, keyboard, api = console.page, console.page.keyboard, console.server.api

    def press(target):
        console.tab_to(target)
        keyboard.press("Enter")

    def submit(text=""):
        expect(console.dialog).to_be_visible()
        keyboard.type(text)
        keyboard.press("Enter")
        expect(console.dialog).to_be_hidden()

    page.goto(f"{console.server.url}/console")
    expect(page.get_by_label("API key")).to_be_focused()
    keyboard.type(f"{console.server.key}\n")
    expect(console.button("New sandbox")).to_be_visible()
    keyboard.press("n")
    submit("trunk")
    expect(state_of(console)).to_have_text("running")
    path = "/v1/sandboxes/" + page.url.rpartition("/")[2]
    assert api.get(path).json()["name"] == "trunk"

    press(console.button("Checkpoint"))
    submit(HOSTILE)
    expect(console.button("Checkpoint")).to_be_focused()
    press(console.button("Fork"))
    submit("twig")
    api.post(f"{path}/files:mkdir", json={"path": "later"}).raise_for_status()
    press(console.button("Suspend"))
    expect(state_of(console)).to_have_text("suspended")

    press(console.link("Files"))
    expect(page.get_by_text("This sandbox is suspended")).to_be_visible()
    assert api.get(path).json()["state"] == "suspended"
    press(console.button("Wake").first)
    expect(console.button("later")).to_be_visible()

    keyboard.type("gf")
    expect(page.locator(".tree li:has(> .sandbox:has-text('trunk')) li:has(> .snapshot) li")).to_contain_text(
        "twig"
    )
    press(console.button(f"Roll back to {HOSTILE}"))
    press(console.dialog.get_by_role("button", name="Roll back"))
    expect(console.dialog).to_be_hidden()
    assert api.post(f"{path}/files:stat", json={"path": "later"}).status_code == 404

    keyboard.type("gs")
    expect(console.row("twig")).to_be_visible()
    keyboard.type("/trunk")
    expect(console.row("twig")).to_be_hidden()
    keyboard.press("Tab")
    keyboard.type("j\n")
    press(console.button("Delete"))
    submit()  # Enter alone cancels.
    assert api.get(path).status_code == 200
    keyboard.press("Enter")
    press(console.dialog.get_by_role("button", name="Delete"))
    expect(console.row("twig")).to_be_visible()
    assert api.get(path).status_code == 404

    keyboard.type("gf")
    expect(page.locator(".tree")).to_contain_text(re.compile(r"sbx_\w{8} \(deleted\).*twig"))

    press(console.button(f"New sandbox from {HOSTILE}"))
    submit("graft")
    expect(page.locator(".tree li:has(> .snapshot:has-text('injected')) a:text-is('graft')")).to_be_visible()
    press(console.button(f"Delete {HOSTILE}"))
    press(console.dialog.get_by_role("button", name="Delete"))
    expect(console.dialog).to_be_hidden()
    assert HOSTILE not in [each["label"] for each in api.get("/v1/snapshots").json()["data"]]
    expect(page.locator(".tree")).not_to_contain_text("injected")

    press(console.link("graft"))
    press(console.button("Stop"))
    press(console.dialog.get_by_role("button", name="Stop"))
    expect(state_of(console)).to_have_text("stopped")
    press(console.button("Start"))
    expect(state_of(console)).to_have_text("running")


def test_the_focus_stays_on_what_moves(console):
    api = console.server.api
    with console.server.create() as source:
        for _ in range(3):
            console.server.finish(api.post(f"{source.path}:checkpoint"))
        older = api.get("/v1/snapshots", params={"sandbox_id": source.id}).json()["data"][-1]["id"]
        with console.server.create(template=None, snapshot=older, name="mover"):
            console.sign_in(f"sandboxes/{source.id}/snapshots")
            # Once its snapshot has gone, it has only its own age, and so comes last.
            last = console.page.locator(".tree > li > ul > li").last
            console.tab_to(console.link("mover"))
            expect(last).not_to_contain_text("mover")
            api.delete(f"/v1/snapshots/{older}").raise_for_status()
            expect(last).to_contain_text("mover")
            expect(console.link("mover")).to_be_focused()


def test_the_list_follows_what_others_do_and_a_refusal_keeps_the_form(console):
    # With no periodic refresh, only an event can change the list.
    console.page.add_init_script("window.setInterval = () => 0")
    console.sign_in()
    console.button("New sandbox").click()
    console.dialog.get_by_label("Name").fill("kept")
    console.dialog.get_by_label("vCPUs").fill("33")
    console.button("Create").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("from 1 to 32")
    expect(console.dialog.get_by_label("Name")).to_have_value("kept")
    console.button("Cancel").click()

    with console.server.create(name="elsewhere"):
        expect(console.row("elsewhere")).to_contain_text("running")
    expect(console.row("elsewhere")).to_be_hidden()


def test_a_read_only_key_is_offered_nothing_that_it_cannot_do(console, guest):
    page = console.page
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    console.sign_in(key=make_key(console.server, "read_only")["secret"])
    places = page.get_by_role("navigation", name="Main").get_by_role("link")
    expect(places).to_have_text(["Sandboxes", "Snapshots", "Templates", "Quotas"])
    expect(console.link(HOSTILE)).to_be_visible()
    expect(console.button("New sandbox")).to_be_hidden()

    page.goto(f"{console.server.url}/console/#/sandboxes/{guest.id}/terminal")
    tabs = page.get_by_role("navigation", name="Sections").get_by_role("link")
    expect(tabs).to_have_text(["Overview", "Egress", "Snapshots"])
    expect(page.locator("header button")).to_have_count(0)
    console.link("Egress").click()
    expect(page.get_by_text("no policy, and so no network")).to_be_visible()
    console.link("Quotas").click()
    expect(page.get_by_text("Only an operator can change these.")).to_be_visible()
    page.goto(f"{console.server.url}/console/#/keys")
    expect(page.get_by_role("heading", level=1)).to_have_text("No such page")
    assert refused == []


def test_a_builds_log_is_followed_as_text_until_it_is_cancelled(console):
    step = {"run": ["sh", "-c", 'printf "\\033[31m%s\\033[0m\\n" "$0"; sleep 600', HOSTILE], "label": "wait"}
    build = start_build(console.server, "web", step)
    console.sign_in("templates")
    expect(console.row("base:latest")).to_be_visible()
    console.link("web:latest").click()
    expect(console.page.get_by_role("log").locator("[data-level=output] span")).to_have_text([HOSTILE])
    expect(state_of(console)).to_have_text("building")
    console.button("Cancel build").click()
    console.confirm("Cancel build")
    expect(state_of(console)).to_have_text("cancelled")
    assert build.get()["state"] == "cancelled"
