"""A whole cluster on this machine, with real servers and real VMs."""

import collections
import contextlib
import hashlib
import itertools
import os
import secrets
import shutil
import tempfile
import uuid
from pathlib import Path

from clients import Client, answered
from harness import AIRLOCK, wait_until
from machines import Switch
from parts import NOBODY, Bucket, Database, Node, Replica
from test_suspend import succeed

SHARDS = 16
LEASE = 30  # Much less, and a busy machine would lose nodes by itself.
FAULTS_IN_LOGS = ("a background task failed", "Sanitizer", "runtime error:", "terminate called")


def shard_of(tenant):
    return hashlib.sha256(tenant.encode()).digest()[0] % SHARDS


class Cluster:
    """Nothing runs until `start`. A `lease` of None is the default one."""

    def __init__(self, replicas=2, nodes=3, lease=LEASE, replica_flags=(), node_flags=()):
        self.lease, self.replica_flags, self.node_flags = lease, replica_flags, node_flags
        self.key = f"alk_{secrets.token_hex(32)}"
        self.parts, self.tenants = [], {}
        with contextlib.ExitStack() as self._held:
            self.folder = Path(tempfile.mkdtemp(prefix="airlock-cluster-", dir="/var/tmp"))
            self._held.callback(shutil.rmtree, self.folder)
            self._held.callback(self._keep_logs)
            self.folder.chmod(0o755)
            self.program = Path(shutil.copy(AIRLOCK, self.folder / "airlock"))  # Where nobody can reach it.
            self.master_key = self.secret_file("master-key", secrets.token_hex(32))
            self.api_key_file = self.secret_file("api-key", self.key)
            self.switch = Switch()
            self._held.callback(self.switch.close)
            self.database = self.add(Database(self))
            self.bucket = self.add(Bucket(self))
            self.replicas = [self.add(Replica(self, number + 1)) for number in range(replicas)]
            self.nodes = [self.add(Node(self, number + 1)) for number in range(nodes)]
            self._held = self._held.pop_all()

    def add(self, part):
        self.parts.append(part)
        self._held.callback(part.close)
        return part

    def secret_file(self, name, text):
        file = self.folder / name
        file.touch(0o600)
        file.write_text(text + "\n")
        os.chown(file, NOBODY, NOBODY)
        return file

    def start(self):
        """Mends every link, starts what does not run, and waits until all is in order."""
        self.mend()
        for part in self.parts:
            part.go_on()
        # Of nodes that all start for the first time, each would publish the images.
        first = [node for node in self.nodes[:1] if not node.process]
        for launched, awaited in (
            ([self.bucket, self.database], [self.database]),
            (self.replicas, [*self.replicas, self.bucket]),  # The bucket takes 15 s.
            (first, first),
            (self.nodes, self.nodes),
        ):
            for part in launched:
                if not part.running:
                    part.launch()
            for part in awaited:
                part.wait_until_ready()
        self.settle()
        return self

    def settle(self):
        """Until the running replicas serve even shares of the shards, and the nodes are ready."""
        replicas = [replica for replica in self.replicas if replica.running]
        if not replicas:
            return

        def are_even():
            shares = collections.Counter(self.owners().values())
            return shares.keys() == set(replicas) and max(shares.values()) - min(shares.values()) <= 1

        def are_ready(replica):
            reply = answered(lambda: replica.client.api.get("/v1/nodes"))
            listed = reply.raise_for_status().json()["data"] if reply else []
            ready = {node["id"] for node in listed if node["health"] == "ready"}
            return reply and ready >= {node.id for node in self.nodes if node.running}

        wait_until(are_even, "the replicas share the shards")
        for replica in replicas:
            wait_until(lambda r=replica: are_ready(r), f"{replica} finds every node ready")
            if any(node.running for node in self.nodes):
                wait_until(lambda r=replica: r.client.api.get("/health").is_success, f"{replica} is healthy")
            stranger = Client(replica.url, f"alk_{secrets.token_hex(32)}")
            wait_until(
                lambda s=stranger: s.api.get("/v1/whoami").status_code == 401, f"{replica} looks keys up"
            )
            for tenant in self.tenants.values():
                self.wait_until_served(tenant.via(replica))

    @staticmethod
    def wait_until_served(client):
        reply = wait_until(lambda: answered(lambda: client.api.get("/v1/sandboxes")), "its tenant is served")
        reply.raise_for_status()

    def cut(self, one, *others):
        """Silently drops all packets between `one` and the others, or every other part. Clients reach all."""
        for other in others or [part for part in self.parts if part is not one]:
            one.note(f"cut from {other}")
            one.machine.lose_packets_to(other.machine)
            other.machine.lose_packets_to(one.machine)

    def mend(self, *parts):
        """The links among these parts, or all."""
        for one, other in itertools.permutations(parts or self.parts, 2):
            one.machine.deliver_packets_to(other.machine)

    @property
    def operator(self):
        """The first key, through the first replica that runs."""
        return next(replica.client for replica in self.replicas if replica.running)

    def owners(self):
        """The replica, or None, that the database has for each shard."""
        replicas = {replica.cluster_address: replica for replica in self.replicas}
        rows = self.database.rows("SELECT shard, address FROM shards")
        return {int(shard): replicas.get(address) for shard, address in rows}

    def owner_of(self, client):
        return self.owners()[shard_of(client.tenant)]

    def new_tenant(self, owner=None, **quotas):
        """An admin's client of a new tenant, which that replica owns for now, and through which it asks.

        It never shares the operator's shard.
        """
        owner, owners = owner or self.replicas[0], self.owners()
        names = (f"t-{uuid.uuid4().hex[:8]}" for _ in range(10_000))
        owners[shard_of("default")] = None
        name = next(name for name in names if owners[shard_of(name)] is owner)
        self.operator.api.post("/v1/tenants", json={"name": name, "quotas": quotas}).raise_for_status()
        made = self.operator.api.post(f"/v1/tenants/{name}/keys", json={"name": "test", "role": "admin"})
        self.tenants[name] = Client(owner.url, made.raise_for_status().json()["secret"], name)
        return self.tenants[name]

    def listed(self, node):
        """Its record in /v1/nodes, or None."""
        reply = wait_until(lambda: answered(lambda: self.operator.api.get("/v1/nodes")), "nodes are listed")
        return next((each for each in reply.raise_for_status().json()["data"] if each["id"] == node.id), None)

    def wait_for_health(self, node, health):
        wait_until(lambda: self.listed(node)["health"] == health, f"{node} is {health}")

    def set_mode(self, node, mode):
        """Returns once every replica shows it."""
        self.operator.api.patch(f"/v1/nodes/{node.id}", json={"mode": mode}).raise_for_status()
        for replica in (replica for replica in self.replicas if replica.running):

            def shows(replica=replica):
                listed = replica.client.api.get("/v1/nodes").raise_for_status().json()["data"]
                return (node.id, mode) in [(each["id"], each["mode"]) for each in listed]

            wait_until(shows, f"{replica} shows that {node} is {mode}")

    def vms(self, sandbox=None):
        return [vm for node in self.nodes for vm in node.vms() if not sandbox or vm.sandbox_id == sandbox.id]

    def vm_of(self, sandbox):
        """Its one VM. An earlier one may take a moment to go."""
        return wait_until(lambda: len(vms := self.vms(sandbox)) == 1 and vms, "it has one VM")[0]

    @contextlib.contextmanager
    def cordoned(self, *nodes):
        for node in nodes:
            self.set_mode(node, "cordoned")
        yield
        for node in nodes:
            self.set_mode(node, "open")

    def create_on(self, node, client, **fields):
        """A new mode takes a moment to be heeded, so this may need more than one try. So may `move`."""

        def attempt():
            sandbox = client.create(**fields)
            return sandbox if self.vm_of(sandbox).node is node else sandbox.delete()

        with self.cordoned(*(other for other in self.nodes if other is not node)):
            return wait_until(attempt, f"a sandbox is placed on {node}")

    def move(self, sandbox):
        """Suspends it, and wakes it on another node, which it gives."""
        home = self.vm_of(sandbox).node

        def attempt():
            succeed(sandbox, "suspend")
            wait_until(lambda: not self.vms(sandbox), "its VM is gone")
            succeed(sandbox, "wake")
            return (host := self.vm_of(sandbox).node) is not home and host

        with self.cordoned(home):
            return wait_until(attempt, "it wakes elsewhere")

    def casualties(self):
        """What has ended unasked, or logged a fault of its own."""
        ended = [part for part in self.parts if part.is_meant_to_run and not part.running]
        return [f"{part} ended with {part.process.returncode}" for part in ended] + [
            f"{part}: {line}"
            for part in (*self.replicas, *self.nodes)
            for line in part.log.splitlines()
            if any(word in line for word in (*FAULTS_IN_LOGS, self.database.password, self.key))
        ]

    def leftovers(self):
        """What the nodes and the database hold for sandboxes."""
        held = [f"{node} has the jail {cgroups}" for node in self.nodes for cgroups in node.jails().values()]
        held += [f"{node} has the disk {disk}" for node in self.nodes for disk in node.disks()]
        return held + [f"the database has the life {row}" for row in self.database.rows("TABLE lives")]

    def reset(self):
        """Puts all in order and deletes every sandbox, after which nothing may be left of any."""
        self.start()
        for node in self.nodes:
            if self.listed(node)["mode"] != "open":
                self.set_mode(node, "open")
        for client in (self.operator, *self.tenants.values()):
            for sandbox_id in client.sandboxes():
                reply = client.api.delete(f"/v1/sandboxes/{sandbox_id}")
                assert reply.status_code == 404 or client.finish(reply)["state"] == "succeeded"
        self.tenants.clear()
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.leftovers(), "nothing is left", 90)
        assert self.leftovers() == []

    def _keep_logs(self):
        if kept := os.environ.get("AIRLOCK_TEST_LOGS"):
            folder = Path(kept) / self.folder.name
            folder.mkdir(parents=True)
            for log in self.folder.glob("*.log"):
                shutil.copy(log, folder)

    def close(self):
        self._held.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
