"""Port 49983 of a sandbox over raw HTTP, for what E2B's SDK will not send."""

import base64
import json
import re
import struct
from pathlib import Path

import httpx
from harness import DEADLINE

MIB = 1024 * 1024
STREAM = {"Content-Type": "application/connect+json"}


def client_for(server, sandbox):
    """With the routing headers and the token of a sandbox of the SDK's."""
    detail = httpx.get(
        f"{server.url}/sandboxes/{sandbox.sandbox_id}", headers={"X-API-Key": server.key}, trust_env=False
    )
    headers = {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "E2b-Sandbox-Port": "49983",
        "X-Access-Token": detail.json()["envdAccessToken"],
    }
    return httpx.Client(base_url=server.url, headers=headers, timeout=DEADLINE, trust_env=False)


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def frames(response):
    """The JSON of each frame of a streamed response."""
    pending = b""
    for piece in response.iter_bytes():
        pending += piece
        while len(pending) >= 5 and len(pending) >= (end := 5 + struct.unpack_from(">BI", pending)[1]):
            yield json.loads(pending[5:end])
            pending = pending[end:]


def stream(client, method, message, **headers):
    """A context manager for the response to a streaming call on process.Process."""
    path = f"/process.Process/{method}"
    return client.stream("POST", path, content=frame(message), headers={**STREAM, **headers})


def shell(script, **fields):
    """A request for Start."""
    return {"process": {"cmd": "sh", "args": ["-c", script]}, **fields}


def output(messages, source="stdout"):
    pieces = (message.get("event", {}).get("data", {}).get(source, "") for message in messages)
    return b"".join(map(base64.b64decode, pieces))


def resident(server):
    """The bytes of memory that the server has to itself."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024
