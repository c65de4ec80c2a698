"""Templates built through the command line and /v1. Each release costs a boot, so the cases share them."""

import concurrent.futures
import dataclasses
import hashlib
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import egress_services
import pytest
import registry
from api_client import checked_client
from build_client import Build, build, start_build, upload
from conftest import Servers
from egress_client import policy
from harness import AIRLOCK, DEADLINE, wait_until

import images

pytest_plugins = ["egress_fixtures"]

DOCKERFILE = """\
ARG SOURCE=e2bdev/base
FROM $SOURCE AS maker
ARG GREETING=unset
RUN echo "$GREETING" > /tmp/greeting && mv /tmp/greeting /greeting && chown 77 /greeting

FROM $SOURCE
ENV SITE=/srv/site \\
    # a comment within a continuation
    MOOD="rather good"
USER root
WORKDIR $SITE
RUN cat /proc/sys/kernel/random/uuid > early
COPY --from=maker /greeting .
COPY --chown=user pages/ pages/
RUN cat /proc/sys/kernel/random/uuid > late
USER user
"""
FILES = {
    "Dockerfile": DOCKERFILE,
    ".dockerignore": "**/*.key\n",
    "pages/index.txt": "first",
    "pages/private.key": "not for the template",
}
START = "cat /proc/sys/kernel/random/uuid > /tmp/boot; exec python3 -m http.server --bind 127.0.0.1"
READY = "curl -sf 127.0.0.1:8000/greeting"
FLAGS = ("--build-arg", "GREETING=hello there", "--start", START, "--ready", READY)
BUILT_IN = "code-interpreter-v1"
PASSWORD = "not-for-any-reply"


@pytest.fixture(scope="module")
def builder(world, level):
    """A server in the world of mocks."""
    servers = Servers(level)
    try:
        yield servers.make("--pool", "0", *world.server_flags)
    finally:
        servers.close()


@pytest.fixture(scope="module")
def api(builder):
    """Holds each reply to the OpenAPI document."""
    with checked_client(builder, builder.api.get("/openapi.json").json()) as client:
        yield client


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())
    return folder


def succeed(server, *arguments, **options):
    outcome = server.cli(*arguments, **options)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout.strip()


@dataclasses.dataclass
class Built:
    release: str  # NAME@DIGEST
    log: str

    @property
    def digest(self):
        return self.release.partition("@")[2]


def cli_build(server, *arguments, **options):
    outcome = server.cli("template", "build", *arguments, **options)
    assert outcome.returncode == 0, outcome.stderr
    assert re.fullmatch(r"[\w-]+@sha256:[0-9a-f]{64}\n", outcome.stdout)
    return Built(outcome.stdout.strip(), outcome.stderr)


def tags_of(server, name):
    variants = server.api.get(f"/v1/templates/{name}").raise_for_status().json()["variants"]
    return {variant["reference"].partition(":")[2]: variant["content_hash"] for variant in variants}


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return write(tmp_path_factory.mktemp("context"), FILES)


@pytest.fixture(scope="module")
def web(builder, context):
    return cli_build(builder, "-t", "web:v1", "-t", "web", *FLAGS, context)


@pytest.fixture(scope="module")
def site(builder, web):
    with builder.create(template="web:v1") as made:
        yield made


def test_a_dockerfile_of_two_stages_gives_its_files_user_directory_and_variables(builder, web, site):
    assert tags_of(builder, "web") == {"latest": web.digest, "v1": web.digest}
    assert site.get()["template_digest"] == web.digest
    assert site.check('echo "$(id -un) $PWD $MOOD ${GREETING-none}"') == "user /srv/site rather good none"
    assert site.check("cat greeting; test ! -e /greeting") == "hello there"
    assert site.check("stat -c %u greeting") == "77"
    assert site.check("stat -c '%n %U' early pages/*").split("\n") == ["early root", "pages/index.txt user"]
    assert "[line 12] RUN cat /proc/sys/kernel/random/uuid > early\n" in web.log


def test_sandboxes_begin_with_the_service_that_the_build_started(builder, web, site):
    probe = "curl -sf 127.0.0.1:8000/pages/index.txt; cat /tmp/boot"
    seen = site.check(probe)
    assert seen.startswith("first")
    assert succeed(builder, "run", "--template", web.release, "sh", "-c", probe) == seen


def test_the_same_dockerfile_as_windows_saves_it_is_the_same_release_from_the_cache(builder, web, tmp_path):
    lower = re.sub(r"^[A-Z]+|\bAS\b", lambda word: word[0].lower(), DOCKERFILE, flags=re.MULTILINE)
    saved = {"Dockerfile": lower, ".dockerignore": FILES[".dockerignore"]}
    write(tmp_path, FILES | {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in saved.items()})
    again = cli_build(builder, "-t", "web", *FLAGS, tmp_path)
    assert again.digest == web.digest
    assert "Uploading" in web.log and "Uploading" not in again.log


def test_a_changed_file_runs_only_the_later_steps_again(builder, context, web, site, tmp_path):
    write(shutil.copytree(context, tmp_path / "changed"), {"pages/index.txt": "second"})
    changed = cli_build(builder, "-t", "web:v2", *FLAGS, tmp_path / "changed")
    assert changed.digest != web.digest == tags_of(builder, "web")["latest"]
    show = ("sh", "-c", "cat early late pages/index.txt")
    early, late, page = succeed(builder, "run", "--template", "web:v2", *show).split()
    old_early, old_late, old_page = site.check(list(show)).split()
    assert (early, old_page, page) == (old_early, "first", "second")
    assert late != old_late


def test_a_target_is_built_alone_and_no_cache_runs_its_steps_again(builder, context, web):
    flags = ("-t", "maker", "--target", "maker", *FLAGS[:2], context)
    cached, fresh = cli_build(builder, *flags), cli_build(builder, "--no-cache", *flags)
    assert "[line 4] Cached\n" in cached.log and "Cached" not in fresh.log
    assert "[line 12]" not in fresh.log
    assert succeed(builder, "run", "--template", "maker", "cat", "/greeting") == "hello there"


def test_a_failing_step_is_named_with_its_line_and_leaves_the_tag(builder, web, tmp_path):
    text = "FROM e2bdev/base\n\nRUN printf 'about to \\033[2Jfail\\n'; exit 3\nRUN echo not reached\n"
    failed = builder.cli("template", "build", "-t", "web", "-m", "1g", "-f", "-", tmp_path, input=text)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert re.match(r"airlock: the build failed: line 3 .*exit status 3", failed.stderr.splitlines()[-1])
    assert "[line 3] | about to \\x1b[2Jfail\n" in failed.stderr
    assert "\x1b" not in failed.stderr and "not reached" not in failed.stderr
    assert tags_of(builder, "web")["latest"] == web.digest

    latest = json.loads(succeed(builder, "template", "builds", "web", "--json"))[0]
    assert (latest["state"], latest["error"]["step"], latest["digest"]) == ("failed", "line 3", None)
    assert latest["resources"] == {"vcpu": None, "memory_mib": 1024, "disk_mib": None}
    for follow in ([], ["-f"]):
        assert succeed(builder, "template", "logs", *follow, "web") in failed.stderr


def test_an_instruction_that_is_not_supported_is_refused_before_any_build(builder, tmp_path):
    write(tmp_path, {"Dockerfile": "FROM e2bdev/base\nFROBNICATE now\n"})
    refused = builder.cli("template", "build", "-t", "never", tmp_path)
    assert refused.returncode == 1 and "line 2" in refused.stderr and "FROBNICATE" in refused.stderr
    assert builder.api.get("/v1/templates/never").status_code == 404


def test_ctrl_c_cancels_the_build_and_leaves_the_tag_and_no_vm(builder, web, tmp_path):
    leases = set(builder.leases())
    write(tmp_path, {"Dockerfile": "FROM e2bdev/base\nRUN echo waiting; sleep 1000\n"})
    command = [AIRLOCK, "template", "build", "-t", "web", tmp_path]
    with subprocess.Popen(command, env=builder.environment, stderr=subprocess.PIPE, text=True) as cli:
        try:
            assert "[line 2] | waiting\n" in cli.stderr  # So the log streams.
            cli.send_signal(signal.SIGINT)
            assert cli.wait(DEADLINE) == 130
            assert cli.stderr.read().endswith("airlock: the build was cancelled at line 2\n")
        finally:
            cli.kill()
    latest = builder.api.get("/v1/builds", params={"name": "web", "limit": 1}).json()["data"][0]
    assert (latest["state"], latest["error"]["step"]) == ("cancelled", "line 2")
    assert tags_of(builder, "web")["latest"] == web.digest
    wait_until(lambda: set(builder.leases()) <= leases, "the builder is gone")


def test_a_log_is_paged_and_resumed_and_its_build_is_cancelled_once(builder, api):
    running = start_build(builder, "counting", "seq 150; sleep 1000")
    running.wait_for_output("150")
    assert api.get(running.path, params={"wait": 1}).json()["state"] == "building"
    assert succeed(builder, "template", "cancel", running.id[:12]) == running.id[:12]
    assert api.post(f"{running.path}:cancel").json() == running.wait("cancelled")

    lines = list(running.follow())
    assert [line["seq"] for line in lines] == list(range(1, len(lines) + 1))
    assert [line["text"] for line in lines if line["level"] == "output"] == [str(n + 1) for n in range(150)]
    assert list(running.follow(after=120)) == lines[120:]
    assert list(running.follow(after=2**63 - 1)) == []
    first = api.get(f"{running.path}/logs").json()
    rest = api.get(f"{running.path}/logs", params={"cursor": first["next_cursor"]}).json()
    assert (first["data"], rest) == (lines[:100], {"data": lines[100:], "next_cursor": None})
    assert api.get("/v1/templates/counting").json()["variants"] == []


def test_steps_reach_only_what_the_builds_policy_allows(builder, sites):
    allowed, other = sites.origin(), sites.origin()
    steps = [f"curl -sSf https://{origin.name}/" for origin in (allowed, other)]
    failed = build(builder, "fetching", *steps, network_policy=policy(allowed.name), state="failed")
    assert f"hello from {allowed.name}" in failed.log
    assert failed.error["step"] == "2" and other.name in failed.error["message"]

    by_default = build(builder, "fetching", f"curl -sSf https://{other.name}/again", state="failed")
    assert "network policy" in by_default.error["message"]
    assert list(other.requests) == []


def test_a_package_list_goes_to_the_mirror_and_takes_nothing_that_debian_did_not_sign(
    builder, sites, tmp_path
):
    mirror = egress_services.debian(sites, tmp_path, "mock")
    failed = builder.cli("template", "build", "-t", "tools", "--packages", "mock,jq")
    assert failed.returncode == 1 and "FROM base with mock jq" in failed.stderr.splitlines()[-1]
    assert "refused" not in failed.stderr
    assert any(request.target.endswith("/InRelease") for request in mirror.requests)
    assert not any(request.target.endswith(".deb") for request in mirror.requests)


def test_a_template_of_a_template_outlives_its_name_in_a_sandbox_that_sleeps_and_wakes(builder, api, web):
    files = upload(builder, {"note": "from an upload"})
    copy = {"copy": "note", "to": "pages/", "upload": files, "mode": "640"}
    child = build(builder, "child", copy, {"env": {"MOOD": "$MOOD still"}}, source={"template": "web:v1"})
    probe = 'curl -sf 127.0.0.1:8000/pages/note; echo " $MOOD $(stat -c %a pages/note)"'
    with builder.create(template=f"child@{child.digest[:19]}") as sandbox:
        assert sandbox.check(probe) == "from an upload rather good still 640"
        assert succeed(builder, "template", "rm", "child") == "child"
        assert api.get("/v1/templates/child").status_code == 404
        assert api.post("/v1/sandboxes", json={"template": "child"}).status_code == 400
        succeed(builder, "suspend", sandbox.id)
        assert sandbox.check(probe) == "from an upload rather good still 640"


def test_a_snapshot_of_a_sandbox_of_base_becomes_a_template(builder):
    with builder.create() as sandbox:
        sandbox.check("echo kept > note; sudo rm /usr/bin/curl; sync")
        succeed(builder, "checkpoint", sandbox.id, "with-a-note")
    cli_build(builder, "-t", "noted", "--from-snapshot", "with-a-note")
    succeed(builder, "snapshot", "rm", "with-a-note")
    probe = "cat note; command -v curl || true"
    assert succeed(builder, "run", "--template", "noted", "sh", "-c", probe) == "kept"


def test_a_snapshot_of_a_templates_sandbox_keeps_the_template_under_its_changes(builder, web):
    with builder.create(template="web:v1") as sandbox:
        sandbox.check("echo added > pages/new.txt; rm pages/index.txt; sync")
        snapshot = succeed(builder, "checkpoint", sandbox.id)
    build(builder, "edited", source={"snapshot": snapshot})
    with builder.create(template="edited") as sandbox:
        seen = sandbox.check("ls pages; cat greeting; curl -sf 127.0.0.1:8000/pages/new.txt")
        assert seen.split("\n") == ["new.txt", "hello there", "added"]


def test_tags_are_made_listed_and_removed(builder, api, web):
    assert succeed(builder, "template", "tag", "web:v1", "stable") == "web:stable"
    assert succeed(builder, "template", "tag", web.release, "web:pinned") == "web:pinned"
    rows = [row.split()[:3] for row in succeed(builder, "template", "ls").splitlines()]
    assert rows[1][:2] == ["base", "latest"]
    assert ["web", "stable", web.digest[:19]] in rows and ["web", "pinned", web.digest[:19]] in rows

    removed = builder.cli("template", "untag", "web:stable", "web:missing", "web", "web:pinned")
    assert (removed.returncode, removed.stdout) == (1, "web:stable\nweb:pinned\n")
    assert builder.cli("template", "rm", "web:v1").returncode == 1
    assert tags_of(builder, "web").keys() - {"v2"} == {"latest", "v1"}
    assert api.put("/v1/templates/web/tags/a", json={"to": "missing"}).status_code in (400, 404)
    variant = api.get("/v1/templates/web").json()["variants"][0]
    assert Build(builder, variant["build_id"]).digest == variant["content_hash"]

    everything = api.get("/v1/templates").json()["data"]
    page, paged = {"next_cursor": None}, []
    while not paged or page["next_cursor"]:
        query = {"cursor": page["next_cursor"]} if paged else {}
        page = api.get("/v1/templates", params={"limit": 1, **query}).json()
        paged += page["data"]
    assert paged == everything


def test_an_upload_streams_in_flat_memory_and_is_checked(builder, api):
    def peak_kib():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{builder.process.pid}/status").read_text())[1])

    pieces = [bytes(range(256)) * 4096] * 192
    key = "sha256:" + hashlib.sha256(b"".join(pieces)).hexdigest()
    path = f"/v1/uploads/{key}"
    assert api.put(path, content=pieces[0]).status_code == 400
    assert api.head(path).status_code == 404

    Path(f"/proc/{builder.process.pid}/clear_refs").write_text("5")
    before = peak_kib()
    assert api.put(path, content=iter(pieces)).json() == {"bytes_written": 192 << 20}
    assert api.head(path).status_code == 200
    assert "sha256:" + hashlib.sha256(api.get(path).content).hexdigest() == key
    assert peak_kib() - before < 48 << 10


def test_a_private_image_is_built_on_first_use_and_serves_a_dockerfile(builder, world, sites, tmp_path):
    name = sites.new_name()
    address = sites.place(name)
    private = world.internet.call(
        lambda: registry.Registry(auth="htpasswd", authority=world.authority, address=address, name=name)
    )
    with private:
        reference = private.push("team/app:1", images.busybox(user="app"))
        login = ("--registry-user", registry.USERNAME, "--registry-password-stdin")
        password = registry.PASSWORD + "\r\n"
        first, second = (
            builder.cli("run", "--image", reference, *login, "id", "-un", input=password) for _ in "12"
        )
        assert (first.stdout, second.stdout, second.stderr) == ("app\n", "app\n", ""), first.stderr
        assert first.stderr.startswith(f"airlock: the image {reference} is being built, for its first use\n")

        write(tmp_path, {"Dockerfile": f"FROM {reference}\nRUN id -un; exit 7\n"})
        flags = ("-t", "private", *login, "--registry", private.host, tmp_path)
        assert "[line 2] | app\n" in builder.cli("template", "build", *flags, input=password).stderr


def test_an_archive_is_uploaded_and_built(builder, tmp_path):
    (tmp_path / "image.tar").write_bytes(images.without_shell().docker_archive())
    cli_build(builder, "-t", "echo", "--archive", tmp_path / "image.tar")
    with builder.create(template="echo") as sandbox:
        assert sandbox.check(["/bin/echo", "hello"]) == "hello"


def test_no_reply_or_log_has_a_registrys_password(builder):
    login = ("--registry-user", "me", "--registry-password-stdin")
    failed = builder.cli(
        "template", "build", "-t", "secret", "--image", "nowhere.test/a", *login, input=PASSWORD
    )
    assert failed.returncode == 1 and "nowhere.test" in failed.stderr.splitlines()[-1]
    first_use = builder.cli("run", "--image", "nowhere.test/a", *login, "true", input=PASSWORD)
    assert first_use.returncode == 125 and "nowhere.test/a is being built" in first_use.stderr
    shown = [failed.stderr, first_use.stderr, builder.api.get("/v1/builds").text]
    assert not any(PASSWORD in text for text in (*shown, builder.log.read_text()))
    for file in (builder.data_dir / "state").glob("airlock.db*"):
        assert PASSWORD.encode() not in file.read_bytes()


def cancel_at_first_download(server, sites, *arguments):
    """The lines that a command prints of the built-in template's build. test_interpreter.py finishes one."""
    index = sites.origin("files.pythonhosted.org", handler=egress_services.serving({}))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        command = pool.submit(server.cli, *arguments)
        wait_until(lambda: list(index.requests) or command.done(), "the build downloads")
        server.cli("template", "cancel", BUILT_IN)
    lines = command.result().stderr.splitlines()
    assert command.result().returncode == 1 and lines[-1].startswith(
        "airlock: the build was cancelled at step"
    )
    return lines


def test_a_create_of_a_built_in_template_follows_its_first_build(builder, sites):
    lines = cancel_at_first_download(builder, sites, "create", "--template", BUILT_IN)
    assert lines[0] == "airlock: the template is being built, for its first use"
    assert lines[1].startswith("[base] ")


def test_setup_builds_on_a_server_of_its_own_with_the_options_it_was_given(world, level, new_server, sites):
    server = new_server(start=False)
    flags = ("--data-dir", server.data_dir, *level.flags, *world.server_flags)
    cancel_at_first_download(server, sites, "setup", "--template", BUILT_IN, *flags)
    wait_until(lambda: server.cli("ls").returncode != 0, "its server ends")

    unknown = server.start().cli("setup", "--template", "code-interpreter-v0", *flags)
    assert unknown.returncode == 1 and BUILT_IN in unknown.stderr


def test_a_server_that_is_killed_in_a_build_leaves_it_failed_and_no_vm(world, new_server):
    server = new_server(*world.server_flags)
    running = start_build(server, "cut-short", "echo waiting; sleep 1000")
    running.wait_for_output("waiting")
    assert server.leases() != []
    server.stop(signal.SIGKILL)
    server.start()
    assert "server" in running.wait("failed")["error"]["message"]
    assert tags_of(server, "cut-short") == {}
    wait_until(lambda: server.leases() == [], "the builder is gone")
