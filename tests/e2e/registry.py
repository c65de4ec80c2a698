"""Debian's docker-registry, on loopback unless it is told otherwise.

with Registry() as registry:
    reference = registry.push("app:1", images.busybox())  # 127.0.0.1:PORT/app:1
    ...                                                   # airlock serve --reachable 127.0.0.1
"""

import base64
import contextlib
import http.server
import json
import re
import ssl
import subprocess
import tempfile
import threading
import time
import urllib.parse
import uuid
from pathlib import Path

import httpx
from harness import DEADLINE, wait_until

import images

USERNAME, PASSWORD = "reader", "correct-horse-7Qz"
LOGIN = {"username": USERNAME, "password": PASSWORD}
_BCRYPT_OF_PASSWORD = "$2b$04$5W6as3NF0mctdRWyu.MqIuqkBN.MFkCJpuWHxnAuQXV1zvKKbbZ0e"
_SERVICE = "test-registry"


def _encode(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(
        b"="
    )


class TokenService(http.server.ThreadingHTTPServer):
    """Gives the login all that it asks for, and anyone else a pull of the repositories below public/."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            given = self.headers["Authorization"]
            self.server.authorizations.append(given)
            is_known = given == "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
            scopes = urllib.parse.parse_qs(urllib.parse.urlsplit(self.path).query).get("scope", [])
            allowed = [each for each in scopes if is_known or re.fullmatch("repository:public/.*:pull", each)]
            is_refused = given and not is_known
            body = b"" if is_refused else json.dumps({"token": self.server.sign(allowed)}).encode()
            self.send_response(401 if is_refused else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def __init__(self, folder, address, certificate):
        self.key, self.signer = folder / "token.key", folder / "token.pem"
        self.authorizations = []  # Of each request.
        make = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=tokens"
        subprocess.run(
            [*make.split(), "-keyout", self.key, "-out", self.signer], check=True, capture_output=True
        )
        super().__init__((address, 0), self.Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)  # The base class would look its own name up.
        self.server_activate()
        self.port = self.socket.getsockname()[1]
        if certificate:
            self.socket = certificate.server_context().wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def sign(self, scopes):
        chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(self.signer.read_text())).decode()]
        access = [
            {"type": kind, "name": name, "actions": actions.split(",")}
            for kind, name, actions in (scope.split(":") for scope in scopes)
        ]
        now = int(time.time())
        claims = {"iss": _SERVICE, "aud": _SERVICE, "nbf": now - 60, "exp": now + 3600, "access": access}
        signed = _encode({"typ": "JWT", "alg": "RS256", "x5c": chain}) + b"." + _encode(claims)
        command = ["openssl", "dgst", "-sha256", "-sign", self.key]
        signature = subprocess.run(command, input=signed, capture_output=True, check=True).stdout
        return (signed + b"." + _encode(signature)).decode()


class Registry:
    """It listens on `address` in the network namespace of the thread that makes it, and is called `name`.

    With an `authority` (containment.world.Authority) it speaks TLS. `auth` is None, "htpasswd" or "token".
    """

    def __init__(self, *, auth=None, authority=None, address="127.0.0.1", name=None):
        self.name = name or address
        self._scheme = "https" if authority else "http"
        certificate = authority.issue(*{self.name, address}) if authority else None
        with contextlib.ExitStack() as self._held:
            self.folder = Path(
                self._held.enter_context(tempfile.TemporaryDirectory(prefix="airlock-registry-"))
            )
            self.tokens = None
            if auth == "token":
                self.tokens = self._held.enter_context(TokenService(self.folder, address, certificate))
                self._held.callback(self.tokens.shutdown)
            self._start(self._settings(address, auth, certificate))
            self.host = f"{self.name}:{self.port}"
            self._client = httpx.Client(
                base_url=f"{self._scheme}://{address}:{self.port}",
                verify=authority.client_context() if authority else False,
                trust_env=False,
                timeout=DEADLINE,
            )
            self._held.enter_context(self._client)
            self._held = self._held.pop_all()

    def _settings(self, address, auth, certificate):
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "store")}},
            "http": {"addr": f"{address}:0", "secret": "none"},
        }
        if certificate:
            settings["http"]["tls"] = {"certificate": str(certificate.file), "key": str(certificate.key)}
        if auth == "htpasswd":
            (self.folder / "htpasswd").write_text(f"{USERNAME}:{_BCRYPT_OF_PASSWORD}\n")
            settings["auth"] = {"htpasswd": {"realm": _SERVICE, "path": str(self.folder / "htpasswd")}}
        elif auth == "token":
            realm = f"{self._scheme}://{self.name}:{self.tokens.port}/token"
            names = {"realm": realm, "service": _SERVICE, "issuer": _SERVICE}
            settings["auth"] = {"token": {**names, "rootcertbundle": str(self.tokens.signer)}}
        return settings

    def _start(self, settings):
        (self.folder / "config.yml").write_text(json.dumps(settings))
        self.log = self.folder / "log"
        with self.log.open("w") as log:
            command = ["docker-registry", "serve", self.folder / "config.yml"]
            process = self._held.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self._held.callback(process.kill)

        def listening():
            assert process.poll() is None, self.log.read_text()
            return re.search(r"listening on [0-9.]+:(\d+)", self.log.read_text())

        self.port = int(wait_until(listening, "the registry starts")[1])

    def push(self, name, *variants):
        """Gives the reference of REPOSITORY[:TAG]. Several images get an index."""
        repository, _, tag = name.partition(":")
        if self.tokens:
            self._client.headers["Authorization"] = "Bearer " + self.tokens.sign(
                [f"repository:{repository}:pull,push"]
            )
        else:
            self._client.auth = (USERNAME, PASSWORD)

        def put_manifest(reference, data, media_type):
            path = f"/v2/{repository}/manifests/{reference}"
            self._client.put(path, content=data, headers={"Content-Type": media_type}).raise_for_status()

        for image in variants:
            for digest, data in image.blobs.items():
                begun = self._client.post(f"/v2/{repository}/blobs/uploads/").raise_for_status()
                self._client.put(
                    f"{begun.headers['Location']}&digest={digest}", content=data
                ).raise_for_status()
            put_manifest(images.digest_of(image.manifest), image.manifest, images.MANIFEST)
        if len(variants) == 1:
            put_manifest(tag or "latest", variants[0].manifest, images.MANIFEST)
        else:
            put_manifest(
                tag or "latest", images.index_of([each.descriptor for each in variants]), images.INDEX
            )
        return f"{self.host}/{name}"

    def downloads(self, blob):
        """How often it has served these bytes, from any repository."""
        mark = uuid.uuid4().hex  # A request is logged after its reply.
        self._client.get(f"/{mark}")
        log = wait_until(lambda: mark in (text := self.log.read_text()) and text, "the log is written")
        return len(re.findall(rf'"GET /v2/\S+/blobs/{images.digest_of(blob)} HTTP/[0-9.]+" 200 ', log))

    def file_of(self, blob):
        """Where it keeps these bytes."""
        digits = images.digest_of(blob).removeprefix("sha256:")
        return self.folder / "store/docker/registry/v2/blobs/sha256" / digits[:2] / digits / "data"

    def close(self):
        self._held.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
