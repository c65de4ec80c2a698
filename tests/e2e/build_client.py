"""Uploads and builds, through /v1."""

import dataclasses
import hashlib
import io
import json
import tarfile

from harness import Server


def tar(files):
    """An archive of {path: text or bytes}, the same each time. A file that begins with #! is executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def upload(server, content):
    """The key of these bytes, or of an archive of these files, once the server has them."""
    data = content if isinstance(content, bytes) else tar(content)
    key = "sha256:" + hashlib.sha256(data).hexdigest()
    server.api.put(f"/v1/uploads/{key}", content=data).raise_for_status()
    return key


@dataclasses.dataclass
class Build:
    server: Server
    id: str

    @property
    def path(self):
        return f"/v1/builds/{self.id}"

    def get(self):
        return self.server.api.get(self.path).raise_for_status().json()

    def follow(self, after=0):
        """The lines of its log as they come, until it ends."""
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        with self.server.api.stream("GET", f"{self.path}/logs", headers=headers) as response:
            assert response.status_code == 200, response.read()
            name = None
            for line in response.iter_lines():
                if line.startswith("event: "):
                    name = line.removeprefix("event: ")
                elif line.startswith("data: ") and name != "end":
                    assert name == "line", line
                    yield json.loads(line.removeprefix("data: "))
            assert name == "end"

    def wait_for_output(self, text):
        """Until a step has printed a line that is `text`."""
        printed = (line["text"] for line in self.follow() if line["level"] == "output")
        assert text in printed, self.log

    @property
    def log(self):
        """All of it as text, once it has ended."""
        return "".join(line["text"] + "\n" for line in self.follow())

    def wait(self, state="ready"):
        """Its record, once it has ended as `state`."""
        log = self.log
        record = self.get()
        assert record["state"] == state, f"{record}\n{log}"
        return record

    @property
    def digest(self):
        return self.get()["digest"]

    @property
    def error(self):
        """Its `message` and `step`."""
        return self.get()["error"]

    def cancel(self):
        return self.server.api.post(f"{self.path}:cancel").raise_for_status().json()


def start_build(server, name=None, *steps, source=None, **fields):
    """A build that is under way. `source` is the request's `from`, and a step that is a string is a `run`."""
    spelled = [{"run": step} if isinstance(step, str) else step for step in steps]
    body = {"name": name, "from": source, "steps": spelled or None, **fields}
    response = server.api.post("/v1/builds", json=body)
    assert response.status_code == 202, response.text
    return Build(server, response.json()["id"])


def build(server, name=None, *steps, state="ready", **fields):
    """Likewise, once it has ended as `state`."""
    started = start_build(server, name, *steps, **fields)
    started.wait(state)
    return started
