"""The certificates that the guest is shown, and those that the gateway accepts."""

import datetime
import ssl

import pytest
from containment.world import Authority, Certificate
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from egress_client import assert_refused
from egress_wire import BROKEN

pytest_plugins = ["egress_fixtures"]


def shown(wire):
    return x509.load_der_x509_certificate(wire.socket.getpeercert(binary_form=True))


def loaded(certificate):
    return x509.load_pem_x509_certificate(certificate.file.read_bytes())


def redated(world, certificate, first_day, last_day):
    """The same, but valid between two other days, which are counted from today."""
    old, now = loaded(certificate), datetime.datetime.now(datetime.UTC)
    first, last = (now + datetime.timedelta(days) for days in (first_day, last_day))
    builder = x509.CertificateBuilder().subject_name(old.subject).issuer_name(old.issuer).serial_number(1)
    builder = builder.public_key(old.public_key()).not_valid_before(first).not_valid_after(last)
    for extension in old.extensions:
        builder = builder.add_extension(extension.value, extension.critical)
    key = serialization.load_pem_private_key(world.authority.root.key.read_bytes(), None)
    file = certificate.file.with_name("redated.pem")
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    return Certificate(file, certificate.key)


@pytest.fixture
def worlds_root(world):
    return world.authority.root.file.read_text()


def test_under_a_names_rule_the_certificate_is_ours_and_for_that_name_alone(client, sites):
    # Longer than a certificate's common name may be.
    origin = sites.origin(f"{'long' * 15}.{sites.new_name()}", sites.new_name())
    client.allow(origin.name)
    wire = client.open(f"https://{origin.name}")
    names = shown(wire).extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert list(names) == [x509.DNSName(origin.name)]
    assert wire.request().status == 200
    assert origin.requests.wait().server_name == origin.name


def test_tls_1_2_is_enough_at_either_end(world, client, sites):
    class Older(Certificate):
        def server_context(self):
            context = super().server_context()
            context.maximum_version = ssl.TLSVersion.TLSv1_2
            return context

    name = sites.new_name()
    issued = world.authority.issue(name)
    sites.origin(name, certificate=Older(issued.file, issued.key))
    client.allow(name)
    context = ssl.create_default_context(cadata=client.roots)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    wire = client.dial(name, 443)
    wire.socket = context.wrap_socket(wire.socket, server_hostname=name)
    assert (wire.request().status, wire.socket.version()) == (200, "TLSv1.2")


@pytest.mark.parametrize(
    "fault", ["none", "another issuer", "another name", "its address", "expired", "early"]
)
def test_an_origin_that_cannot_be_verified_gets_no_request_and_the_guest_gets_502(
    world, client, sites, fault
):
    name, address, issue = sites.new_name(), sites.new_address(), world.authority.issue
    certificate = {
        "none": lambda: redated(world, issue(name), -1, 1),
        "another issuer": lambda: Authority(world.folder).issue(name),
        "another name": lambda: issue(f"other.{name}", f"*.{name}"),
        "its address": lambda: issue(address),
        "expired": lambda: redated(world, issue(name), -2, -1),
        "early": lambda: redated(world, issue(name), 1, 2),
    }[fault]()
    origin = sites.origin(name, address=address, certificate=certificate)
    client.allow(name)
    reply = client.request(f"https://{name}")
    if fault == "none":
        assert reply.status == 200
        return
    assert (reply.status, len(origin.requests)) == (502, 0)
    assert name in reply.body.decode()
    assert any("certificate" in line["detail"] for line in client.log() if line["outcome"] == "failed")


def test_an_origin_that_is_not_there_gives_502(client, sites, scheme):
    name = sites.new_name()
    sites.place(name)
    client.allow(name)
    reply = client.request(f"{scheme}://{name}")
    assert reply.status == 502 and name in reply.body.decode()
    assert "failed" in {line["outcome"] for line in client.log() if line["kind"] != "dns"}


def test_without_interception_the_origins_own_certificate_is_shown(world, client, sites, worlds_root):
    name, denied = sites.new_name(), sites.new_name()
    certificate = world.authority.issue(name, denied)
    origin = sites.origin(name, denied, certificate=certificate)
    client.allow(name, tls_interception="off")
    wire = client.open(f"https://{name}", roots=worlds_root)
    assert (shown(wire), wire.request().status) == (loaded(certificate), 200)
    assert ("tls", "allowed", name) in [
        (line["kind"], line["outcome"], line["host"]) for line in client.log()
    ]

    with pytest.raises(BROKEN):
        client.start_tls(client.connect(origin.address, 443), denied, roots=worlds_root)
    assert list(origin.server_names) == [name]


def test_an_exemption_passes_through_its_own_name_and_port_and_allows_nothing(
    world, client, sites, worlds_root
):
    pinned, other, denied = sites.origin(), sites.origin(), sites.origin()
    pinned.listen(8443, world.authority.issue(pinned.name))
    exemptions = [{"domain": pinned.name, "port": 443}, {"domain": denied.name}]
    client.allow(pinned.name, other.name, tls_interception_exemptions=exemptions)
    assert client.request(f"https://{pinned.name}", roots=worlds_root).status == 200
    for terminated in (f"{pinned.name}:8443", other.name):
        assert client.request(f"https://{terminated}").status == 200

    with pytest.raises(BROKEN):
        client.open(f"https://{denied.name}", roots=worlds_root)
    assert_refused(client.request(f"http://{denied.name}"), denied.name)
    assert len(denied.connections) == 0


def test_tls_to_an_allowed_address_is_not_terminated(client, sites, worlds_root):
    origin = sites.origin()
    client.allow({"ip": origin.address})
    for server_name in (origin.address, origin.name):
        wire = client.start_tls(
            client.connect(origin.address, 443, origin.name), server_name, roots=worlds_root
        )
        assert wire.request().status == 200
