"""A certificate authority for mocks, made with the openssl command."""

import dataclasses
import ipaddress
import ssl
import subprocess
import tempfile
from pathlib import Path

from .journal import DEADLINE


@dataclasses.dataclass(frozen=True)
class Certificate:
    file: Path
    key: Path

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.file, self.key)
        return context


def _alternative_name(name: str) -> str:
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


class Authority:
    """Keeps its files under `folder`. Anyone may read `root.file`, the certificate to trust."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.root = self._make(
            "root", ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign"], []
        )

    def issue(self, *names: str) -> Certificate:
        """For a server with these names or addresses."""
        extensions = [
            "basicConstraints=critical,CA:FALSE",
            "keyUsage=critical,digitalSignature",
            "extendedKeyUsage=serverAuth",
            "subjectAltName=" + ",".join(map(_alternative_name, names)),
        ]
        return self._make("site", extensions, ["-CA", str(self.root.file), "-CAkey", str(self.root.key)])

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.root.file)

    def _make(self, role: str, extensions: list[str], signer: list[str]) -> Certificate:
        folder = Path(tempfile.mkdtemp(prefix=f"{role}-", dir=self._folder))
        made = Certificate(folder / "certificate.pem", folder / "key.pem")
        command = ["openssl", "req", "-x509", "-config", "/dev/null", "-days", "2", "-nodes", *signer]
        command += [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-subj",
            f"/CN=Mock {folder.name}",
        ]
        command += ["-out", str(made.file), "-keyout", str(made.key)]
        for extension in ["subjectKeyIdentifier=hash", "authorityKeyIdentifier=keyid", *extensions]:
            command += ["-addext", extension]
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
        if done.returncode != 0:
            raise OSError(f"openssl made no certificate: {done.stderr.strip()}")
        folder.chmod(0o755)
        made.file.chmod(0o644)
        return made
