"""Templates from images: in real registries, in mocks of ones that misbehave, and in archives.

A build that succeeds costs two boots. So most images here have one layer that is no archive: the build then
ends with an error that shows how far it came.
"""

import base64
import concurrent.futures
import contextlib
import gzip
import os
import re
import struct

import pytest
from build_client import build, upload
from conftest import Servers
from containment import search
from containment.guest import canary
from containment.world import Authority
from egress_client import policy
from harness import Sandbox
from registry import LOGIN, Registry

import images
from images import Entry, Image, layer

pytest_plugins = ["egress_fixtures"]

WRONG_LOGIN = {**LOGIN, "password": "not-the-password"}
CAP_NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
APP = images.busybox(user="app", workdir="/srv/app", env={"MODE": "a b", "PATH": "/opt/bin:/bin"}).plus(
    layer({"srv/app/kept": "kept", "srv/app/deleted": "", "srv/app/emptied/old": ""}),
    layer(
        {
            "srv/app/.wh.deleted": "",
            "srv/app/emptied/.wh..wh..opq": "",
            "srv/app/linked": images.hard_link("srv/app/kept"),
            "srv/app/naïve": Entry(mode=0o4750, owner=(1234, 7)),
            "opt/bin/cat": Entry(
                images.BUSYBOX.read_bytes(), mode=0o755, attributes={"security.capability": CAP_NET_RAW}
            ),
        }
    ),
)


@pytest.fixture(scope="module")
def private_address(world):
    return world.new_address("private")


@pytest.fixture(scope="module")
def puller(world, level, private_address):
    """A server that may reach 127.0.0.1 and one private address."""
    servers = Servers(level)
    try:
        reachable = ("--reachable", "127.0.0.1", "--reachable", private_address)
        yield servers.make("--pool", "0", *world.server_flags, *reachable)
    finally:
        servers.close()


@pytest.fixture(scope="module")
def local(world):
    """On loopback, with no TLS and no login."""
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def private(world, private_address):
    """On the private network, by name, with TLS and tokens."""
    world.resolver.names["registry.example.com"] = [private_address]
    with world.internet.call(
        Registry,
        auth="token",
        authority=world.authority,
        address=private_address,
        name="registry.example.com",
    ) as registry:
        yield registry


@pytest.fixture(scope="module")
def app(puller, private):
    """The reference of APP, and two sandboxes that asked for it at once."""
    reference = private.push("team/app:1", APP.plus(architecture="arm64"), APP)

    def create(_):
        return puller.create(template=None, image=reference, registry_login=LOGIN)

    with contextlib.ExitStack() as held, concurrent.futures.ThreadPoolExecutor() as pool:
        yield reference, [held.enter_context(sandbox) for sandbox in pool.map(create, range(2))]


def dead_end(*layers):
    """Its last layer is no archive, and is like no other, so that no cache has it."""
    return Image((*layers, os.urandom(2048)))


def failure(server, reference, login=None, **fields):
    source = {"image": reference, "registry_login": login}
    error = build(server, "failing", source=source, state="failed", **fields).error
    assert error["step"] == "base"
    return error["message"]


def assert_pulls(server, reference, image, login=None):
    last = images.digest_of(image.packed_layers[-1])
    assert f"layer {last}: it is corrupt, or not a tar archive" in failure(server, reference, login)


def builders_vmms(server):
    """The processes of those of its VMs that are no sandbox's."""
    leases = "".join(lease.read_text() for lease in server.leases())
    names = set(re.findall(r"/airlock/(sbx_[0-9a-f-]+)", leases))
    builders = [Sandbox(server, name) for name in names if server.api.get(f"/v1/sandboxes/{name}").is_error]
    return [pid for builder in builders if (pid := builder.vmm_pid())]


def serve(image, *, blobs=None):
    """A mock's handler, whose replies are chunked. `blobs` answers for the layers."""

    def handle(exchange):
        name = exchange.request.target.partition("?")[0].rpartition("/")[2]
        data = image.blobs.get(name, image.manifest)
        if blobs and data in image.packed_layers:
            blobs(exchange)
        else:
            exchange.stream([data])

    return handle


def redirect(url):
    return lambda exchange: exchange.reply(status=307, headers={"Location": url + exchange.request.target})


def challenge(value, otherwise=None):
    def handle(exchange):
        if otherwise and exchange.request.headers["Authorization"]:
            otherwise(exchange)
        else:
            exchange.reply(status=401, headers={"WWW-Authenticate": value})

    return handle


def test_an_images_user_variables_and_directory_are_kept_even_in_a_login_shell(app):
    _, (sandbox, _) = app
    expected = "1234:1235 /srv/app a b /opt/bin:/bin"
    assert sandbox.check(["sh", "-lc", 'echo "$(id -u):$(id -g) $PWD $MODE $PATH"']) == expected


def test_layers_keep_their_whiteouts_links_owners_and_capabilities(app):
    _, (sandbox, _) = app
    assert sandbox.check("find . | sort").split() == [".", "./emptied", "./kept", "./linked", "./naïve"]
    assert sandbox.check("stat -c '%h %a %u:%g' kept naïve").splitlines() == ["2 644 0:0", "1 4750 1234:7"]
    assert "CapEff:\t0000000000002000" in sandbox.check(["/opt/bin/cat", "/proc/self/status"])


def test_nothing_of_the_builder_is_in_the_image(app):
    _, (sandbox, _) = app
    assert sandbox.check("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt") == "1"  # The gateway's.
    assert sandbox.check("ls -d /usr/bin /etc/sudoers.d /dev/.airlock* 2>/dev/null; true") == ""


def test_first_uses_at_once_share_one_build(puller, private, app):
    _, sandboxes = app
    assert [sandbox.check("cat kept") for sandbox in sandboxes] == ["kept", "kept"]
    builds = puller.api.get("/v1/builds").json()["data"]
    assert len([each for each in builds if each["name"] is None]) == 1
    assert [private.downloads(blob) for blob in APP.blobs.values()] == [1] * 4


def test_layers_that_another_image_began_with_are_not_fetched_again(puller, private, app):
    sibling = dead_end(*APP.layers[:2])
    assert_pulls(puller, private.push("team/sibling", sibling), sibling, LOGIN)
    assert [private.downloads(blob) for blob in sibling.packed_layers] == [1, 1, 1]


def test_an_image_that_is_built_still_needs_its_credentials(puller, private, app):
    reference, _ = app
    assert f"{reference} does not exist, or needs credentials" in failure(puller, reference)
    assert f"{private.name}:{private.tokens.port} refused the credentials" in failure(
        puller, reference, WRONG_LOGIN
    )


def test_a_public_image_needs_only_an_anonymous_token(puller, private):
    image = dead_end()
    assert_pulls(puller, private.push("public/app", image), image)
    assert private.tokens.authorizations[-1] is None


@pytest.mark.parametrize(
    ("name", "auth", "has_tls"),
    [("localhost", "htpasswd", False), ("127.0.0.1", "htpasswd", True), ("localhost", "token", True)],
)
def test_a_registry_on_loopback_takes_a_login(world, puller, name, auth, has_tls):
    with Registry(auth=auth, authority=world.authority if has_tls else None, name=name) as registry:
        image = dead_end()
        reference = registry.push("app", image)
        assert_pulls(puller, reference, image, LOGIN)
        if not has_tls:
            assert f"{registry.host} refused the credentials" in failure(puller, reference, WRONG_LOGIN)


def test_a_password_is_not_in_the_builder_nor_sent_where_the_registry_redirects(world, puller, sites):
    image, password, control = dead_end(), canary.new_token(), canary.new_token()
    sent = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
    seen = set()

    def look_into_the_builder(exchange):
        for pid in world.host.call(builders_vmms, puller):
            seen.update(search.in_process(pid))
        serve(image)(exchange)

    def echo_and_redirect(exchange):
        echo = {"X-Echo": exchange.request.headers["Authorization"], "X-Control": control}
        exchange.reply(
            status=307, headers={"Location": f"https://{cdn.name}{exchange.request.target}", **echo}
        )

    cdn = sites.origin(handler=look_into_the_builder)
    registry = sites.origin(handler=challenge("Basic", serve(image, blobs=echo_and_redirect)))
    assert_pulls(puller, f"{registry.name}/app", image, {"username": "me", "password": password})

    assert [request.headers["Authorization"] for request in registry.requests] == [None, sent, sent, sent]
    assert [request.headers["Authorization"] for request in cdn.requests] == [None]
    stored = search.in_files([puller.log, *puller.data_dir.glob("state/airlock.db*")])
    assert any(each.startswith(control.encode()) for each in seen)
    assert not any(form in each for form in canary.forms(password) for each in seen | stored)


def test_a_blob_store_gets_its_signed_url_as_it_is_and_may_be_busy_or_break_off(puller, sites):
    image = dead_end()
    [packed] = image.packed_layers
    signed = (
        "/a//docker/registry/v2/blobs/data?sig=a%2Bb%3D&se=11%3A17&" + "t" * 4000
    )  # Like Azure's and S3's.

    def store(exchange):
        if len(cdn.requests) == 1:
            exchange.reply(status=503, headers={"Retry-After": "0"})
        elif asked := exchange.request.headers["Range"]:
            start = int(asked.removeprefix("bytes=").removesuffix("-"))
            place = f"bytes {start}-{len(packed) - 1}/{len(packed)}"
            exchange.reply(packed[start:], status=206, headers={"Content-Range": place})
        else:
            head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(packed)}\r\n\r\n"
            exchange.connection.sendall(head.encode() + packed[:1000])

    def to_the_store(exchange):
        exchange.reply(status=307, headers={"Location": f"https://{cdn.name}{signed}"})

    cdn = sites.origin(handler=store)
    registry = sites.origin(handler=challenge("Basic", serve(image, blobs=to_the_store)))
    key = {"username": "_json_key", "password": '{\n  "private_key": "' + "k" * 2400 + '"\n}'}
    assert_pulls(puller, f"{registry.name}/app", image, key)
    assert [request.target for request in cdn.requests] == [signed] * 3


def test_a_registry_may_redirect_to_another_that_has_its_own_tokens(puller, private, sites):
    image = dead_end()
    private.push("public/moved", image)
    front = sites.origin(handler=redirect(f"https://{private.host}"))
    assert_pulls(puller, f"{front.name}/public/moved", image)
    assert [request.headers["Authorization"] for request in front.requests] == [None] * 3


def test_a_password_does_not_go_to_a_token_endpoint_without_tls(puller, sites):
    tokens = sites.origin()
    registry = sites.origin(handler=challenge(f'Bearer realm="http://{tokens.name}/token"'))
    assert f"at {tokens.name} without TLS" in failure(puller, f"{registry.name}/app", LOGIN)
    assert len(tokens.connections) == 0


def test_a_token_endpoint_or_a_redirect_at_a_blocked_address_is_refused(world, puller, sites):
    blocked = sites.origin(address=world.new_address("private"))
    asks = sites.origin(handler=challenge(f'Bearer realm="https://{blocked.name}/token"'))
    assert f"the token endpoint: the gateway refused {blocked.name} (platform: private address)" in failure(
        puller, f"{asks.name}/app", LOGIN
    )
    sends = sites.origin(handler=serve(dead_end(), blobs=redirect(f"http://{blocked.address}")))
    assert f"the gateway refused {blocked.address} (platform" in failure(puller, f"{sends.name}/app")
    assert len(blocked.connections) == 0


def test_the_ceiling_holds_for_a_redirect(puller, sites):
    cdn = sites.origin()
    registry = sites.origin(handler=serve(dead_end(), blobs=redirect(f"https://{cdn.name}")))
    puller.api.put("/v1/network-ceiling", json=policy(registry.name)).raise_for_status()
    try:
        assert f"the gateway refused {cdn.name} (ceiling" in failure(puller, f"{registry.name}/app")
    finally:
        puller.api.delete("/v1/network-ceiling").raise_for_status()
    assert len(cdn.connections) == 0


def test_an_error_says_what_the_operator_must_pass(puller, sites, tmp_path):
    with Registry(address="127.0.0.2") as unlisted:
        assert "start the server with --reachable 127.0.0.2" in failure(puller, f"{unlisted.host}/app")
    with Registry(authority=Authority(tmp_path)) as untrusted:
        assert "start the server with --upstream-ca" in failure(puller, f"{untrusted.host}/app")


def test_a_bad_reference_is_refused_before_any_build(puller):
    response = puller.api.post("/v1/builds", json={"name": "bad", "from": {"image": "Not/Lower"}})
    assert response.status_code == 400
    assert "from.image must have a repository" in response.text


def test_an_unknown_tag_or_host_a_rate_limit_and_another_architecture_are_named(puller, local, sites):
    reference = local.push("arm", dead_end().plus(architecture="arm64"))
    assert "the image is for linux/arm64" in failure(puller, reference)
    assert f"does not have the image or tag {reference}:none" in failure(puller, f"{reference}:none")
    assert "nowhere.example.com could not be reached: there is no such name" in failure(
        puller, "nowhere.example.com/a"
    )
    busy = sites.origin(handler=lambda exchange: exchange.reply(status=429, headers={"Retry-After": "3600"}))
    assert f"the rate limit of {busy.name} is reached" in failure(puller, f"{busy.name}/app")


def test_a_corrupt_layer_is_named_by_its_digest(puller, local):
    image = Image((layer({"a": "as it was pushed"}),))
    reference = local.push("corrupt", image)
    [packed] = image.packed_layers
    local.file_of(packed).write_bytes(packed[:4] + b"\1" + packed[5:])  # Only gzip's note of the time.
    assert f"layer {images.digest_of(packed)}: it is corrupt: its bytes have" in failure(puller, reference)


def test_a_full_disk_says_what_to_raise(puller):
    fill = {"run": "fallocate -l $(($(df -B1 --output=avail / | tail -1) - 8000000)) /full", "user": "root"}
    copy = {
        "copy": ["large"],
        "to": "/tmp/",
        "upload": upload(puller, gzip.compress(layer({"large": b"x" * (16 << 20)}))),
    }
    error = build(puller, "full", fill, copy, state="failed").error
    assert error["step"] == "2"
    assert "raise disk_mib" in error["message"]


def test_an_archive_without_a_shell_takes_steps_and_runs_argv_commands(puller):
    archive = upload(
        puller, gzip.compress(images.without_shell(user="4242").docker_archive(), compresslevel=1)
    )
    context = upload(puller, layer({"ls": Entry(images.BUSYBOX.read_bytes(), mode=0o755)}))
    steps = [
        {"user": "new", "create": True},
        {"workdir": "~/tools"},
        {"copy": ["l?"], "to": ".", "upload": context},
    ]
    build(puller, "bare", *steps, source={"archive": archive})
    with puller.create(template="bare") as sandbox:
        assert sandbox.check(["echo", "hello"]) == "hello"
        assert sandbox.check(["./ls", "-l", "/home/new/tools/ls"]).split()[2:4] == ["new", "new"]
        assert sandbox.check(["./ls", "/bin"]) == "echo"


def test_an_oci_archive_is_read_and_one_of_several_images_is_refused(puller):
    def failure_of(archive):
        return build(puller, "failing", source={"archive": upload(puller, archive)}, state="failed").error[
            "message"
        ]

    image = dead_end(layer({"a": "a"}))
    assert f"layer {images.digest_of(image.packed_layers[1])}: it is corrupt" in failure_of(
        image.oci_archive()
    )
    assert "the archive has several images (2)" in failure_of(images.oci_archive(image, dead_end()))
