"""The steps that reach into a guest, and so wake it."""

import base64
import contextlib
import json
import struct
import time
from collections.abc import Iterator

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from .client import Interrupted, Json, events, require
from .contents import DISK, MEMORY, PREFIX, Write
from .ledger import DEADLINE
from .owner import SITE, Owner
from .sandbox import Sandbox, digest_of, output_of

KIB = 1024
# Answers one request with its second argument.
WEB_SERVER = r"""
use IO::Socket::INET; $| = 1;
my $listener = IO::Socket::INET->new(LocalAddr => "$ARGV[0]:0", Listen => 1) or die;
print $listener->sockport, "\n"; close STDOUT; close STDERR; exit if fork;
my $peer = $listener->accept; 1 until <$peer> !~ /\w/;
print $peer "HTTP/1.1 200 OK\r\nContent-Length: ", length $ARGV[1], "\r\n\r\n$ARGV[1]";
"""


def _new_path(owner: Owner) -> str:
    return f"{owner.random.choice([MEMORY, DISK])}/{PREFIX}{owner.new_name()}"


def _new_data(owner: Owner) -> bytes:
    most = owner.random.choices([KIB, 128 * KIB, 4096 * KIB], [70, 28, 2])[0]
    return owner.random.randbytes(owner.random.randrange(most))


@contextlib.contextmanager
def _changing(sandbox: Sandbox, changes: dict[str, str | None]) -> Iterator[None]:
    """Around a request that gives files these digests. One that breaks off may have done anything to them."""
    sandbox.is_checked = False
    try:
        yield
    except Interrupted:
        for path in changes:
            sandbox.contents.doubt(path)
        raise
    for path, digest in changes.items():
        sandbox.contents.note(path, write := Write(digest))
        sandbox.ledger.writes.append(write)


def upload(owner: Owner, sandbox: Sandbox) -> None:
    path, data = _new_path(owner), _new_data(owner)
    with _changing(sandbox, {path: digest_of(data)}):
        sandbox.client.once("PUT", f"{sandbox.path}/files", params={"path": path}, content=data)


def write_batch(owner: Owner, sandbox: Sandbox) -> None:
    files = {_new_path(owner): owner.random.randbytes(KIB) for _ in range(2)}
    entries = [{"path": path, "data_base64": base64.b64encode(data).decode()} for path, data in files.items()]
    with _changing(sandbox, {path: digest_of(data) for path, data in files.items()}):
        sandbox.client.once("POST", f"{sandbox.path}/files:write_batch", json={"entries": entries})


def change_file(owner: Owner, sandbox: Sandbox) -> None:
    """Overwrites, renames or removes one, once its earlier bytes have been read back."""
    sandbox.check()
    path = owner.random.choice(sandbox.contents.present)
    data, renamed = owner.random.randbytes(KIB), f"{path}-{next(owner.numbers)}"
    choices: list[tuple[str, Json, dict[str, str | None]]] = [
        ("write", {"path": path, "data_base64": base64.b64encode(data).decode()}, {path: digest_of(data)}),
        (
            "rename",
            {"old_path": path, "new_path": renamed},
            {path: None, renamed: sandbox.contents.files[path].digest},
        ),
        ("remove", {"path": path}, {path: None}),
    ]
    verb, body, changes = owner.random.choice(choices)
    with _changing(sandbox, changes):
        sandbox.client.once("POST", f"{sandbox.path}/files:{verb}", json=body)


def sync(_: Owner, sandbox: Sandbox) -> None:
    require(sandbox.run("sync") == (0, b""), "could not sync")
    sandbox.contents.sync()


def stream_output(owner: Owner, sandbox: Sandbox) -> None:
    last = owner.random.choice([1, 100, 20_000])
    expected = "".join(f"{number}\n" for number in range(1, last + 1)).encode()
    require(sandbox.run("seq", str(last)) == (0, expected), f"gave other output for seq {last}")


def _session(sandbox: Sandbox, kind: str, **body: Json) -> tuple[Json, dict[str, str]]:
    attach = sandbox.client.once("POST", f"{sandbox.path}/{kind}-sessions", json=body).json()["attach"]
    return attach, {"Authorization": f"Bearer {attach['token']}"}


@contextlib.contextmanager
def _following(sandbox: Sandbox, kind: str, **body: Json) -> Iterator[Iterator[Json]]:
    attach, headers = _session(sandbox, kind, **body)
    try:
        with sandbox.client.http.stream("GET", attach["events_url"], headers=headers) as reply:
            if not reply.is_success:
                raise Interrupted(f"an attach gave {reply.status_code}: {reply.read()!r}")
            yield events(reply)
    except httpx.TransportError as error:
        raise Interrupted(f"a stream broke: {error!r}") from error


def _first(frames: Iterator[Json], kind: str) -> Json:
    seen = []
    for frame in frames:
        if frame["type"] == kind:
            return frame
        seen.append(frame)
    raise Interrupted(f"a stream ended without {kind}: {seen[-2:]}")


def leave_a_process(_: Owner, sandbox: Sandbox) -> None:
    with _following(sandbox, "process", command=["sleep", "infinity"]) as frames:
        sandbox.contents.processes.add(_first(frames, "process_started")["process_id"])
    sandbox.is_checked = False


def kill_a_process(_: Owner, sandbox: Sandbox) -> None:
    sandbox.check()
    sandbox.client.once("POST", f"{sandbox.path}/processes/{sandbox.contents.processes.pop()}:kill", json={})


def watch(owner: Owner, sandbox: Sandbox) -> None:
    path = f"/tmp/{owner.new_name()}"
    with _following(sandbox, "file-watch", path="/tmp") as frames:
        _first(frames, "attached")
        sandbox.client.once("POST", f"{sandbox.path}/files:mkdir", json={"path": path})
        while not path.endswith(_first(frames, "file_event")["path"]):
            pass


def type_in_a_terminal(owner: Owner, sandbox: Sandbox) -> None:
    line = owner.new_name().encode()
    attach, headers = _session(sandbox, "terminal", command=["head", "-n1"])
    url = sandbox.client.url.replace("http", "ws", 1) + attach["url"]
    frames: list[Json] = []
    try:
        with connect(url, additional_headers=headers, proxy=None, open_timeout=DEADLINE) as socket:
            typed = base64.b64encode(line + b"\n").decode()
            socket.send(json.dumps({"type": "input", "seq": 1, "data_base64": typed}))
            while not frames or frames[-1]["type"] != "closed":
                frames.append(json.loads(socket.recv(DEADLINE)))
    except (WebSocketException, ConnectionError, EOFError) as error:
        raise Interrupted(f"a WebSocket broke: {error!r}") from error
    require(output_of(frames) == (0, (line + b"\r\n") * 2), f"gave {frames} on a terminal")


def reach_out(owner: Owner, sandbox: Sandbox) -> None:
    """The site answers with the digest of the credential that it got. A killed gateway must come back."""
    expected = (0, digest_of(f"Bearer {owner.secret}".encode()).encode())
    end = time.monotonic() + DEADLINE
    while (outcome := sandbox.run("curl", "-fsm60", f"https://{SITE}/")) != expected and sandbox.has_network:
        faults = owner.ledger.faults_since(sandbox.vm_since, [sandbox.id])
        require(outcome[0] != 0 and faults and time.monotonic() < end, f"got {outcome} from its site")
    require(sandbox.has_network or outcome[0] != 0, "reached a site with no policy")


def _through_e2b(sandbox: Sandbox, port: int) -> dict[str, str]:
    return {"E2b-Sandbox-Id": sandbox.id.removeprefix("sbx_").replace("-", ""), "E2b-Sandbox-Port": str(port)}


def serve_a_port(owner: Owner, sandbox: Sandbox) -> None:
    text, address = owner.new_name(), owner.random.choice(["0.0.0.0", "127.0.0.1"])
    port = int(sandbox.run("perl", "-e", WEB_SERVER, address, text)[1])
    sandbox.client.call("POST", f"{sandbox.path}/ports/{port}/open", {"visibility": "public"})
    answer = sandbox.client.once("GET", "/", headers=_through_e2b(sandbox, port) | {"Authorization": "none"})
    require(answer.text == text, f"served {answer.text!r} on its port")
    sandbox.client.call("POST", f"{sandbox.path}/ports/{port}/close")


def use_e2b(owner: Owner, sandbox: Sandbox) -> None:
    """Writes a file and runs a command as E2B's SDKs do."""
    headers = _through_e2b(sandbox, 49983)
    key = {"X-API-Key": sandbox.client.key}
    connected = sandbox.client.once(
        "POST", f"/sandboxes/{headers['E2b-Sandbox-Id']}/connect", json={"timeout": 3600}, headers=key
    )
    headers |= {"X-Access-Token": connected.json()["envdAccessToken"], "Authorization": "Basic dXNlcjo="}
    path, data = _new_path(owner), _new_data(owner)
    with _changing(sandbox, {path: digest_of(data)}):
        sandbox.client.once("POST", "/files", params={"path": path}, files={"file": data}, headers=headers)
    request = json.dumps({"process": {"cmd": "test", "args": ["-f", path]}}).encode()
    reply = sandbox.client.once(
        "POST",
        "/process.Process/Start",
        content=struct.pack(">BI", 0, len(request)) + request,
        headers=headers | {"Content-Type": "application/connect+json"},
    )
    if b"exit status 0" not in reply.content:
        raise Interrupted(f"a command through E2B's API gave {reply.content[-300:]!r}")
