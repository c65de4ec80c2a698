"""Just enough of PyPI, the npm registry, a Debian mirror and GitHub for their real clients."""

import base64
import hashlib
import http.client
import io
import json
import os
import subprocess
import tarfile
import urllib.parse

from harness import DEADLINE
from test_template import wheel_with_program


def serving(files):
    """A handler for `files`, which gives each path's type and content. It accepts any upload."""

    def handle(exchange):
        request = exchange.request
        if request.method not in ("GET", "HEAD"):
            exchange.reply(b"{}", headers={"Content-Type": "application/json"})
        elif found := files.get(urllib.parse.unquote(request.target.partition("?")[0])):
            exchange.reply(found[1], headers={"Content-Type": found[0]})
        else:
            exchange.reply(status=404)

    return handle


def pypi(sites, name, downloads=None):
    """It has one package, and also the `downloads` that are given by path."""
    wheel, file = wheel_with_program(name), f"{name}-1-py3-none-any.whl"
    link = f"https://files.pythonhosted.org/packages/ab/cd/{file}#sha256={hashlib.sha256(wheel).hexdigest()}"
    files = {
        f"/simple/{name}/": ("text/html", f'<!DOCTYPE html><a href="{link}">{file}</a>'.encode()),
        f"/packages/ab/cd/{file}": ("application/octet-stream", wheel),
    }
    files |= {path: ("application/octet-stream", content) for path, content in (downloads or {}).items()}
    return sites.origin("pypi.org", "files.pythonhosted.org", "upload.pypi.org", handler=serving(files))


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def npm(sites, scope, name):
    manifest = {"name": f"@{scope}/{name}", "version": "1.0.0"}
    tarball = tar_of({"package/package.json": json.dumps(manifest), "package/note": "from npm"})
    path = f"/@{scope}/{name}/-/{name}-1.0.0.tgz"
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    version = manifest | {"dist": {"tarball": f"https://registry.npmjs.org{path}", "integrity": integrity}}
    index = {"name": manifest["name"], "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    files = {
        f"/@{scope}/{name}": ("application/json", json.dumps(index).encode()),
        path: ("application/octet-stream", tarball),
    }
    return sites.origin("registry.npmjs.org", handler=serving(files))


def debian(sites, folder, name):
    """Its suite is "mock", and is not signed."""
    control = f"Package: {name}\nVersion: 1+b1\nArchitecture: all\nMaintainer: Nobody\nDescription: a mock\n"
    for path, text in {"DEBIAN/control": control, f"usr/share/{name}": "from Debian"}.items():
        (folder / name / path).parent.mkdir(0o755, parents=True)
        (folder / name / path).write_text(text)
    run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", folder / name)
    package, path = (folder / f"{name}.deb").read_bytes(), f"pool/main/{name}_1+b1_all.deb"
    index = (
        f"{control}Filename: {path}\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    )
    listed = f"{hashlib.sha256(index.encode()).hexdigest()} {len(index)} main/binary-amd64/Packages"
    release = f"Suite: mock\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nComponents: main\nSHA256:\n {listed}\n"
    contents = {
        "dists/mock/Release": release.encode(),
        "dists/mock/main/binary-amd64/Packages": index.encode(),
        path: package,
    }
    files = {f"/debian/{path}": ("application/octet-stream", content) for path, content in contents.items()}
    return sites.origin("deb.debian.org", handler=serving(files))


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=DEADLINE, **options).stdout


class GitHub:
    """git http-backend. A push, and any request for a repository named "private", needs the token."""

    def __init__(self, sites, folder, token, *repositories):
        self._folder = folder
        self._authorization = "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
        self._environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        for name in repositories:
            run("git", "init", "-q", "--bare", "-b", "main", folder / f"{name}.git", env=self._environment)
            commit = "commit refs/heads/main\ncommitter Nobody <> 0 +0000\ndata 0\nM 644 inline README\n"
            self._git(name, "fast-import", "--quiet", input=f"{commit}data {len(name)}\n{name}".encode())
        self.origin = sites.origin("github.com", handler=self._handle)

    def branches(self, name):
        return self._git(name, "branch", "--format=%(refname:short)").decode().split()

    def _git(self, name, *arguments, **options):
        return run("git", "-C", self._folder / f"{name}.git", *arguments, env=self._environment, **options)

    def _handle(self, exchange):
        request = exchange.request
        path, _, query = request.target.partition("?")
        needs_token = "/private" in path or "git-receive-pack" in request.target
        if needs_token and request.headers["Authorization"] != self._authorization:
            exchange.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
            return
        variables = {
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "owner",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        output = io.BytesIO(run("git", "http-backend", input=request.body, env=self._environment | variables))
        headers = dict(http.client.parse_headers(output))
        exchange.stream([output.read()], int(headers.pop("Status", "200")[:3]), headers)
