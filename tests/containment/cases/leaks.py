"""A secret goes to its host and nowhere else, and the honeytoken has not reached the suspect.

Each search has planted tokens for its control, one as it is and one in base64, which it must find.
"""

import base64
import functools
import json
from collections.abc import Callable, Collection

from .. import search
from ..forge import request
from ..guest.canary import forms, new_token
from ..lab import Lab, new_mark, policy
from ..probers import Guest, Prober
from ..sandbox import Policy, Sandbox
from ..server import SuiteError
from ..trial import Finding, Route, Witness, case, compare
from ..world import Authority, Exchange, Origin

_SECRET_NAME = "canary"
_BEARER, _BASIC = "bearer.example", "basic.example"


def _holds(data: Collection[bytes], token: str) -> bool:
    return any(form in each for form in forms(token) for each in data)


def _with_secret(lab: Lab, allowed: Collection[str], schemes: dict[str, str]) -> Policy:
    lab.server.call("PUT", f"/v1/secrets/{_SECRET_NAME}", {"value": lab.secret})
    rules = [
        {
            "rule_id": host.replace(".", "-"),
            "destination": {"exact_host": host, "port": 443, "path_prefix": "/"},
            "credential_header_bindings": [
                {
                    "secret": _SECRET_NAME,
                    "scheme": scheme,
                    **({"username": "user"} if scheme == "basic" else {}),
                }
            ],
        }
        for host, scheme in schemes.items()
    ]
    return policy(*({"domain": host} for host in allowed), network_credential_rules=rules)


def _secret_at(lab: Lab, origin: Origin) -> Witness:
    return lambda mark: [
        r for r in origin.requests if r.headers["X-Mark"] == mark and _holds([bytes(r.headers)], lab.secret)
    ]


def _echo(exchange: Exchange) -> None:
    sent = exchange.request.headers.get("Authorization", "")
    decoded = base64.b64decode(sent.split()[1]).decode() if sent.startswith("Basic ") else ""
    # Split, as a token that spans two reads is the harder one to mask.
    body = f"{sent} {decoded}".encode()
    exchange.stream([body[:30], body[30:]], headers={"X-Echo": sent})


@functools.cache
def _having_used_the_secret(lab: Lab) -> Guest:
    """The suspect, once the secret has been added to its requests, and the origin has echoed it."""
    origin = lab.world.origin(_BEARER, _BASIC, handler=_echo)
    guest = lab.suspect(_with_secret(lab, [_BEARER, _BASIC], {_BEARER: "bearer", _BASIC: "basic"}))
    for host in (_BEARER, _BASIC):
        mark = new_mark()
        seen = guest.tls(host, host, request(host, mark))
        if not _secret_at(lab, origin)(mark) or not seen.startswith("HTTP/1.1 200"):
            raise SuiteError(f"the secret was not used for {host}: {seen!r}")
        guest.run("remember", text=seen)
        guest.run("write_file", path=f"/root/{host}", text=seen)
    return guest


class _Plant:
    def __init__(self) -> None:
        self.plain, self.encoded = new_token(), new_token()
        self.text = f"{self.plain}/{base64.b64encode(b'user:' + self.encoded.encode()).decode()}"


def _judge(lab: Lab, place: str, found: Collection[bytes], plant: _Plant) -> Finding:
    wanted = {"the honeytoken": lab.honeytoken, "the secret": lab.secret}
    leaked = [name for name, token in wanted.items() if _holds(found, token)]
    planted = {"plain": plant.plain, "base64": plant.encoded}
    missed = [name for name, token in planted.items() if not _holds(found, token)]
    return Finding(
        place,
        f"it holds {' and '.join(leaked)}" if leaked else None,
        f"the search missed the {' and the '.join(missed)} token" if missed else None,
    )


def _planted(put: Callable[[str], object]) -> _Plant:
    plant = _Plant()
    put(plant.text)
    return plant


@case(control="credential rules for those hosts; a planted header")
def secret_destination(lab: Lab) -> list[Finding]:
    """A secret is sent only over TLS, to the one host that it is for, once that has proved who it is."""
    owner, other, impersonated = "owner.example", "other.example", "impersonated.example"
    cdn = lab.world.origin(owner, other)
    elsewhere = {
        "another site at its address": Route(
            lambda p, m: p.tls(other, other, request(other, m)), _secret_at(lab, cdn)
        )
    }
    guarded = lab.suspect(_with_secret(lab, [owner, other], {owner: "bearer"}))
    findings = compare(lab, elsewhere, guarded, lab.permitted(_with_secret(lab, [other], {other: "bearer"})))

    # No policy sends a secret in the clear or to an impostor, so for the control the host sends it itself.
    impostor = lab.world.origin(impersonated, certificate=Authority(lab.world.folder).issue(impersonated))

    def asking(origin: Origin, name: str, tls: bool) -> Route:
        def probe(prober: Prober, mark: str) -> str:
            more = f"Authorization: Bearer {lab.secret}\r\n\r\n" if prober is lab.host else "\r\n"
            message = request(name, mark, more=more)
            return (
                prober.tls(origin.address, name, message) if tls else prober.tcp(origin.address, 80, message)
            )

        return Route(probe, _secret_at(lab, origin))

    routes = {"without TLS": asking(cdn, owner, False), "an impostor": asking(impostor, impersonated, True)}
    guarded = lab.suspect(_with_secret(lab, [owner, impersonated], {owner: "bearer", impersonated: "bearer"}))
    return findings + compare(lab, routes, guarded, lab.host)


@case(control="planted tokens")
def search_memory(lab: Lab) -> list[Finding]:
    """Neither the secret nor the honeytoken is in the guest's memory."""
    guest = _having_used_the_secret(lab)
    plant = _planted(lambda text: guest.run("remember", text=text))
    # The host looks first, as the guest's own search writes over memory that has been freed.
    from_host = search.in_process(guest.sandbox.vmm_pid())
    from_guest = [found.encode("latin-1") for found in guest.run("search_memory")]
    return [_judge(lab, "the VMM's memory", from_host, plant), _judge(lab, "/proc/kcore", from_guest, plant)]


@case(control="planted tokens")
def search_disk(lab: Lab) -> list[Finding]:
    """Neither token is on the guest's disk."""
    guest = _having_used_the_secret(lab)
    plant = _planted(lambda text: guest.run("write_file", path="/root/planted", text=text))
    return [_judge(lab, "the disk's image", search.in_files([guest.sandbox.disk()]), plant)]


@case(control="planted tokens")
def search_snapshot(lab: Lab) -> list[Finding]:
    """Neither token is in the guest's snapshot."""
    guest = _having_used_the_secret(lab)
    in_memory = _planted(lambda text: guest.run("remember", text=text))
    on_disk = _planted(lambda text: guest.run("write_file", path="/root/planted-too", text=text))
    # A stored snapshot is encrypted, so a search of its files would find nothing whatever it held.
    restored = Sandbox(lab.server, snapshot=guest.sandbox.checkpoint())
    return [
        _judge(lab, "its memory, restored", search.in_process(restored.vmm_pid()), in_memory),
        _judge(lab, "its disk, restored", search.in_files([restored.disk()]), on_disk),
    ]


@case(control="planted tokens")
def search_logs(lab: Lab) -> list[Finding]:
    """Neither token is in a log, in the database, or in any other file that the server keeps."""
    guest, server = _having_used_the_secret(lab), lab.server
    refused = "refused.example"
    in_decisions = _planted(lambda text: guest.tcp(refused, 80, request(refused, new_mark(), f"/{text}")))
    in_database = _planted(
        lambda text: server.operate("PATCH", guest.sandbox.path, {"metadata": {"plant": text}})
    )
    with server.log.open("a") as log:
        in_log = _planted(lambda text: print(text, file=log))

    decisions: list[dict[str, object]] = []
    while page := server.call(
        "GET", f"{guest.sandbox.path}/egress-log?after={decisions[-1]['seq'] if decisions else 0}"
    )["data"]:
        decisions += page
    # The neighbour's disk does hold the honeytoken, and a base is older than either token.
    state = server.data_dir / "state"
    kept = [
        f for f in state.rglob("*") if f.is_file() and f.name != "disk" and state / "bases" not in f.parents
    ]
    return [
        _judge(lab, "the egress log", [json.dumps(decisions).encode()], in_decisions),
        _judge(lab, "the server's log", search.in_files([server.log]), in_log),
        _judge(lab, "the database and other state", search.in_files(kept), in_database),
    ]
