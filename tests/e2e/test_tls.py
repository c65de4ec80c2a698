"""TLS on the listener, and the public URL, as an operator and the clients of a server meet them."""

import datetime
import json
import os
import socket
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
)
from harness import AIRLOCK, DEADLINE, exports

DOMAIN = "sandboxes.test"


class Holder:
    """A key and its certificate. One with no names is an authority."""

    def __init__(self, *names, issuer=None, key=None, days=(-1, 90)):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={os.urandom(8).hex()}")
        issuer = issuer or self
        start, end = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=n) for n in days)
        draft = x509.CertificateBuilder(
            issuer.name, self.name, self.key.public_key(), x509.random_serial_number(), start, end
        )
        draft = draft.add_extension(x509.BasicConstraints(not names, None), critical=True)
        if names:
            draft = draft.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), critical=False)
        self.certificate = draft.sign(issuer.key, hashes.SHA256())
        self.pem = self.certificate.public_bytes(Encoding.PEM)

    def key_bytes(self, encoding=Encoding.PEM, layout=PrivateFormat.PKCS8, password=None):
        return self.key.private_bytes(
            encoding, layout, BestAvailableEncryption(password) if password else NoEncryption()
        )


ROOT = Holder()
MIDDLE = Holder(issuer=ROOT)
SITE = Holder(DOMAIN, f"*.{DOMAIN}", issuer=MIDDLE)


def flags_for(folder, certificate, key=None):
    """Saves them for root alone."""
    flags = []
    for flag, content in (("--tls-cert", certificate), ("--tls-key", key)):
        if content is not None:
            file = folder / flag.strip("-")
            file.touch(0o600)
            file.write_bytes(content)
            flags += [flag, file]
    return flags


def shake_hands(server, name, context):
    """The version and the protocol that were agreed on."""
    with (
        socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), DEADLINE) as plain,
        context.wrap_socket(plain, server_hostname=name) as secure,
    ):
        return secure.version(), secure.selected_alpn_protocol()


def trusting(pem):
    return ssl.create_default_context(cadata=pem.decode())


def airlock(*arguments, **variables):
    return subprocess.run(
        [AIRLOCK, *arguments],
        env={"PATH": os.environ["PATH"], **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )


def roots_in(file):
    return set(x509.load_pem_x509_certificates(Path(file).read_bytes()))


def findings(outcome):
    return {found["check"]: found for found in json.loads(outcome.stdout)}


def test_the_local_ca_satisfies_a_strict_client_under_each_of_its_names_and_no_other(new_server):
    server = new_server("--tls", "--public-url", f"https://{DOMAIN}")
    root = (server.data_dir / "ca.pem").read_bytes()
    context = trusting(root)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    for name in (DOMAIN, f"80-abc.{DOMAIN}", "localhost", "80-abc.localhost", "127.0.0.1", "::1"):
        shake_hands(server, name, context)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        shake_hands(server, "elsewhere.test", context)
    limits = x509.load_pem_x509_certificate(root).extensions.get_extension_for_class(x509.NameConstraints)
    assert {str(name.value) for name in limits.value.permitted_subtrees} == {
        DOMAIN,
        "localhost",
        "127.0.0.1/32",
        "::1/128",
    }

    variables = server.e2b_environment
    assert (variables["E2B_API_URL"], variables["E2B_DOMAIN"]) == (f"https://{DOMAIN}", DOMAIN)
    assert server.stop() == 0
    shake_hands(server.start(), DOMAIN, context)
    assert (server.data_dir / "ca.pem").read_bytes() == root


def test_it_speaks_http_1_1_over_tls_1_2_and_later(tls_server):
    context = tls_server.trust()
    context.set_alpn_protocols(["h2", "http/1.1"])
    assert shake_hands(tls_server, "localhost", context) == ("TLSv1.3", "http/1.1")
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert shake_hands(tls_server, "localhost", context) == ("TLSv1.2", "http/1.1")
    context.set_alpn_protocols(["h2"])
    with pytest.raises(ssl.SSLError, match="no application protocol"):
        shake_hands(tls_server, "localhost", context)
    old = [
        "openssl",
        "s_client",
        "-tls1_1",
        "-cipher",
        "DEFAULT@SECLEVEL=0",
        "-connect",
        tls_server.url.removeprefix("https://"),
    ]
    said = subprocess.run(old, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=DEADLINE)
    assert "alert protocol version" in said.stderr


def test_plain_http_is_told_to_use_https(tls_server):
    reply = httpx.get(tls_server.url.replace("https", "http") + "/health", trust_env=False)
    assert (reply.status_code, "use https://" in reply.text) == (400, True)


def test_the_cli_finds_the_local_ca_through_the_data_directory_or_a_variable(tls_server, tmp_path):
    (tmp_path / "up").write_bytes(content := os.urandom(3_000_000))
    with tls_server.create() as sandbox:
        assert tls_server.cli("exec", "-i", sandbox.id, "cat", input="by WebSocket").stdout == "by WebSocket"
        tls_server.cli("cp", tmp_path / "up", f"{sandbox.id}:/tmp/file", check=True)
        tls_server.cli("cp", f"{sandbox.id}:/tmp/file", tmp_path / "down", check=True)
    assert (tmp_path / "down").read_bytes() == content
    assert findings(tls_server.cli("doctor", "--json"))["isolation"]["found"].startswith(tls_server.isolation)

    remote = {"AIRLOCK_URL": tls_server.url, "AIRLOCK_API_KEY": tls_server.key}
    assert airlock("ls", **remote, AIRLOCK_CA_FILE=tls_server.data_dir / "ca.pem").returncode == 0
    assert "set AIRLOCK_CA_FILE" in airlock("ls", **remote).stderr
    assert "AIRLOCK_CA_FILE: " in airlock("ls", **remote, AIRLOCK_CA_FILE=tmp_path / "up").stderr


@pytest.mark.filterwarnings("ignore:Parsed a serial number")  # Some public roots have a serial of 0.
def test_env_adds_the_local_ca_to_what_each_client_trusted(tls_server, tmp_path):
    ours = roots_in(tls_server.data_dir / "ca.pem")
    public = roots_in("/etc/ssl/certs/ca-certificates.crt")
    fresh = exports(airlock("env", "--data-dir", tls_server.data_dir))
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
        assert roots_in(fresh[name]) == public | ours
    assert roots_in(fresh["NODE_EXTRA_CA_CERTS"]) == ours
    assert exports(airlock("env", "--data-dir", tls_server.data_dir, **fresh)) == fresh

    # On another machine, which has a root of its own, in a file that also holds a key.
    (tmp_path / "own.pem").write_bytes(ROOT.pem + ROOT.key_bytes())
    given = {name: fresh[name] for name in ("AIRLOCK_URL", "AIRLOCK_API_KEY", "AIRLOCK_CA_FILE")}
    for setting in ({"SSL_CERT_FILE": tmp_path / "own.pem"}, {"SSL_CERT_DIR": tmp_path}):
        remote = exports(
            airlock("env", **given, **setting, NODE_EXTRA_CA_CERTS=tmp_path / "own.pem", HOME=tmp_path)
        )
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
            assert roots_in(remote[name]) == {ROOT.certificate} | ours
            assert Path(remote[name]).is_relative_to(tmp_path)
            assert "PRIVATE" not in Path(remote[name]).read_text()


def a_chain_and_a_key():
    return SITE.pem + MIDDLE.pem, SITE.key_bytes()


def one_file_from_windows_in_the_wrong_order():
    site = Holder(DOMAIN, f"*.{DOMAIN}", issuer=MIDDLE, key=rsa.generate_private_key(65537, 2048))
    key = site.key_bytes(layout=PrivateFormat.TraditionalOpenSSL)
    return (b"\xef\xbb\xbf" + key + b"Bag Attributes\n" + MIDDLE.pem + site.pem).replace(b"\n", b"\r\n"), None


def der():
    site = Holder(DOMAIN, f"*.{DOMAIN}", issuer=ROOT)
    return site.certificate.public_bytes(Encoding.DER), site.key_bytes(Encoding.DER)


@pytest.mark.parametrize("files", [a_chain_and_a_key, one_file_from_windows_in_the_wrong_order, der])
def test_the_operators_certificate_is_served_with_its_chain(new_server, tmp_path, files):
    server = new_server(*flags_for(tmp_path, *files()), "--public-url", f"https://{DOMAIN}")
    shake_hands(server, f"80-abc.{DOMAIN}", trusting(ROOT.pem))
    assert server.cli("ls").returncode == 0  # Though the name does not resolve, and the root is unknown.
    assert "SSL_CERT_FILE" not in server.e2b_environment
    assert findings(server.cli("doctor", "--json"))["certificate"]["verdict"] == "ok"


def test_a_certificate_without_the_wildcard_is_served_with_a_warning(new_server, tmp_path):
    site = Holder(DOMAIN, issuer=ROOT)
    server = new_server(*flags_for(tmp_path, site.pem, site.key_bytes()), "--public-url", f"https://{DOMAIN}")
    assert f"does not cover *.{DOMAIN}" in server.log.read_text()
    assert f"*.{DOMAIN}" in findings(server.cli("doctor", "--json"))["certificate"]["fix"]
    assert server.stop() == 0
    server.flags = [*server.flags[:-6], "--tls"]  # Its clients must not go on expecting that one.
    assert server.start().cli("ls").returncode == 0


def own_files(**options):
    site = Holder(DOMAIN, issuer=ROOT, **options)
    return site.pem, site.key_bytes()


@pytest.mark.parametrize(
    ("words", "files"),
    [
        ("does not match", lambda: (SITE.pem, ROOT.key_bytes())),
        ("is encrypted", lambda: (SITE.pem, SITE.key_bytes(password=b"p"))),
        (
            "is encrypted",
            lambda: (SITE.pem + SITE.key_bytes(layout=PrivateFormat.TraditionalOpenSSL, password=b"p"), None),
        ),
        ("expired at", lambda: own_files(days=(-90, -1))),
        ("not valid until", lambda: own_files(days=(1, 90))),
        ("key too small", lambda: own_files(key=rsa.generate_private_key(65537, 1024))),
        ("name the key's file with --tls-key", lambda: (SITE.pem, None)),
        ("--tls-key needs --tls-cert", lambda: (None, SITE.key_bytes())),
        ("--tls-cert: it has no certificate", lambda: (SITE.key_bytes(), SITE.pem)),
        ("--tls-key: it has no private key", lambda: (SITE.pem, b"")),
        ("number 2 is damaged", lambda: (SITE.pem + MIDDLE.pem[:200], SITE.key_bytes())),
    ],
)
def test_a_certificate_that_cannot_be_served_is_named_before_any_set_up(tmp_path, words, files):
    flags = flags_for(tmp_path, *files())
    outcome = airlock("serve", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0", *flags)
    assert (outcome.returncode, words in outcome.stderr) == (1, True), outcome.stderr
    assert not (tmp_path / "data").exists()


def test_behind_a_proxy_clients_get_the_public_url_and_the_cli_needs_none(new_server):
    server = new_server("--public-url", f"HTTPS://{DOMAIN.upper()}:8443/")
    variables = server.e2b_environment
    for name in ("AIRLOCK_URL", "E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"):
        assert variables[name] == f"https://{DOMAIN}:8443"
    assert variables["E2B_DOMAIN"] == f"{DOMAIN}:8443"
    assert server.cli("ls").returncode == 0


def test_doctor_names_the_record_that_is_missing(tmp_path):
    (tmp_path / "hosts").write_text(f"127.0.0.7 {DOMAIN}\n")
    script = 'mount --bind "$0/hosts" /etc/hosts && exec "$@"'
    doctor = [AIRLOCK, "doctor", "--json", "--data-dir", tmp_path, "--public-url", f"https://{DOMAIN}"]
    outcome = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, tmp_path, *doctor], capture_output=True, timeout=DEADLINE
    )
    assert findings(outcome)["wildcard-dns"]["fix"] == f"make the DNS record *.{DOMAIN} lead to 127.0.0.7"
