"""The four kinds of server in a cluster, each on a machine of its own."""

import contextlib
import dataclasses
import hashlib
import os
import secrets
import shutil
import signal
import subprocess
import urllib.parse
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import httpx
from clients import Client
from harness import DEADLINE, FIRST_GATEWAY_UID, SERVER_UID, copy_prepared_data, wait_until
from machines import CGROUP_V2, Machine, is_frozen

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
NOBODY = 65534


def shell(script, line, *arguments):
    """The command that runs a line with the functions of scripts/SCRIPT."""
    text = f'set -euo pipefail; source "$0/common.sh"; source "$0/{script}"; {line}'
    return ["bash", "-c", text, SCRIPTS, *map(str, arguments)]


def answers(url):
    try:
        return httpx.get(url, timeout=10, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


class Part:
    polite_signal = signal.SIGTERM

    def __init__(self, cluster, name, number):
        self.cluster, self.name = cluster, name
        self.machine = Machine(cluster.switch, number)
        self.address = self.machine.address
        self.data_dir = cluster.folder / name
        # Held open, so that a failure can show it after the folder has gone.
        self._log = (cluster.folder / f"{name}.log").open("a+")
        self.process = None
        self.is_meant_to_run = False
        self.environment = {}  # Over the tests' own.
        self._mark = 0

    def __repr__(self):
        return self.name

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        """What it has printed during this test."""
        return os.pread(self._log.fileno(), 1 << 26, self._mark).decode(errors="replace")

    def mark_log(self, text):
        self._mark = os.fstat(self._log.fileno()).st_size
        self.note(text)

    def note(self, text):
        print(f"---- {datetime.now(UTC):%T.%f} {text}", file=self._log, flush=True)

    def launch(self, command=None):
        """Starts it, or another command in its place, and does not wait."""
        assert not self.running
        self.note("starting")
        self.process = self.machine.spawn(
            command or self.command, stdout=self._log, stderr=self._log, env=os.environ | self.environment
        )
        self.is_meant_to_run = command is None

    def wait_until_ready(self):
        def ready():
            assert self.running, f"{self.name} has ended:\n{self.log[-3000:]}"
            return self.is_ready()

        wait_until(ready, f"{self.name} is ready", 2 * DEADLINE)

    def start(self):
        self.launch()
        self.wait_until_ready()

    def stop(self, how=None):
        """Signals the server alone, and gives its exit status."""
        how = how or self.polite_signal
        self.note(f"sending {how.name}")
        self.is_meant_to_run = False
        self.process.send_signal(how)
        return self.process.wait(DEADLINE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def hang(self):
        self.note("hanging")
        self.process.send_signal(signal.SIGSTOP)

    def go_on(self):
        if self.running:
            self.process.send_signal(signal.SIGCONT)

    def power_off(self):
        """Ends all that its machine runs, without a word to its peers. `start` turns it on again."""
        self.note("powering off")
        self.is_meant_to_run = False
        self.machine.power_off()

    def close(self):
        self.power_off()
        self.machine.close()


class Database(Part):
    polite_signal = signal.SIGINT

    def __init__(self, cluster):
        super().__init__(cluster, "database", 2)
        self.password = secrets.token_hex(12)
        self.environment = {"POSTGRES_PASSWORD": self.password}
        self.url = f"postgres://airlock:{self.password}@{self.address}:5432/airlock"
        self.command = shell("postgres.sh", 'run_postgres "$@"', self.data_dir, self.address, 5432)

    def _psql(self, statement):
        program = Path(os.environ["AIRLOCK_TEST_POSTGRES_BIN"]) / "psql"
        command = [program, "-XqAt", "-h", self.data_dir, "-U", "airlock", "-c", statement, "airlock"]
        return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)

    def rows(self, statement):
        """Each is a list of texts. It needs no network."""
        done = self._psql(statement)
        assert done.returncode == 0, done.stderr
        return [line.split("|") for line in done.stdout.splitlines()]

    def is_ready(self):
        return self._psql("SELECT 1").returncode == 0

    def kill(self):
        """With the process of each connection, whose peer is told."""
        self.note("killing")
        self.is_meant_to_run = False
        self.machine.kill_all()


class Bucket(Part):
    polite_signal = signal.SIGKILL  # It takes seconds to stop by itself.

    def __init__(self, cluster):
        super().__init__(cluster, "bucket", 3)
        self.endpoint = f"http://{self.address}:8333"
        self.command = shell("seaweedfs.sh", 'run_seaweedfs "$@"', self.data_dir, self.address, 8333)
        asking = shell("seaweedfs.sh", 'echo "$S3_BUCKET $S3_ACCESS_KEY $S3_SECRET_KEY"')
        self._name, access_key, secret_key = subprocess.check_output(asking, text=True).split()
        self.url = f"s3://{self._name}/cluster"
        self.flags = ("--bucket", self.url, "--s3-endpoint", self.endpoint)
        self.credentials = {"AWS_ACCESS_KEY_ID": access_key, "AWS_SECRET_ACCESS_KEY": secret_key}

    def is_ready(self):
        return (
            subprocess.run(shell("seaweedfs.sh", 'wait_for_seaweedfs "$@"', self.address, 8333)).returncode
            == 0
        )

    def names(self, folder):
        """Of the cluster's objects there."""
        credentials = ":".join(self.credentials.values())
        query = f"list-type=2&prefix={urllib.parse.quote(f'cluster/{folder}', safe='')}"
        command = ["curl", "-sSf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", credentials]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"{self.endpoint}/{self._name}?{query}"]
        listing = ElementTree.fromstring(subprocess.check_output(command, timeout=DEADLINE))
        assert listing.findtext("{*}IsTruncated") == "false"
        return {key.text for key in listing.iterfind("{*}Contents/{*}Key")}


class Replica(Part):
    """It runs as nobody."""

    def __init__(self, cluster, number):
        super().__init__(cluster, f"replica{number}", 10 + number)
        self.url = f"http://{self.address}:8080"
        self.cluster_address = f"{self.address}:8081"
        self.client = Client(self.url, cluster.key)
        self.data_dir.mkdir()
        os.chown(self.data_dir, NOBODY, NOBODY)
        self.environment = {"HOME": str(self.data_dir)}

    def command_with(self, **changes):
        options = {
            "database": self.cluster.database.url,
            "master_key": self.cluster.master_key,
            "api_key_file": self.cluster.api_key_file,
            "listen": f"{self.address}:8080",
            "cluster_listen": self.cluster_address,
            "advertise": self.cluster_address,
            "data_dir": self.data_dir,
            "lease": self.cluster.lease,
        }
        as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        serve = [self.cluster.program, "serve", "--role", "control", *spell(options | changes)]
        return [*as_nobody, *serve, *self.cluster.replica_flags]

    @property
    def command(self):
        return self.command_with()

    def is_ready(self):
        return answers(f"{self.url}/health/ready")


def spell(options):
    return [
        word for name, value in options.items() if value for word in (f"--{name.replace('_', '-')}", value)
    ]


@dataclasses.dataclass(frozen=True)
class Vm:
    node: "Node"
    sandbox_id: str
    pid: int

    @property
    def is_frozen(self):
        return is_frozen(self.pid)

    @property
    def packets(self):
        """How many its guest has sent, by the count of its tap."""
        rows = [line.split(":") for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()[2:]]
        return sum(int(counts.split()[1]) for name, counts in rows if name.strip() != "lo")


class Node(Part):
    def __init__(self, cluster, number):
        super().__init__(cluster, f"node{number}", 20 + number)
        self.cluster_address = f"{self.address}:8082"
        self.health_url = f"http://{self.address}:8083/health"
        self.environment = dict(cluster.bucket.credentials)
        self._holder = hashlib.sha256(bytes(self.data_dir.resolve())).hexdigest()
        copy_prepared_data(self.data_dir)

    def command_with(self, **changes):
        options = {
            "data_dir": self.data_dir,
            "master_key": self.cluster.master_key,
            "bucket": self.cluster.bucket.url,
            "s3_endpoint": self.cluster.bucket.endpoint,
            "cluster_listen": self.cluster_address,
            "advertise": self.cluster_address,
            "health_listen": f"{self.address}:8083",
            "node_name": self.name,
            "vmm": "qemu",
            "pool": None if "--pool" in self.cluster.node_flags else "0",
        }
        controls = [word for each in self.cluster.replicas for word in ("--control", each.cluster_address)]
        serve = [self.cluster.program, "serve", "--role", "node", "--allow-emulation", *controls]
        return [*serve, *spell(options | changes), *self.cluster.node_flags]

    @property
    def command(self):
        return self.command_with()

    def is_ready(self):
        return answers(f"{self.health_url}/ready")

    @property
    def id(self):
        return (self.data_dir / "state/node-id").read_text().strip()

    def jails(self):
        """The cgroups of each, by the file that leases its uid."""
        found = {}
        for lease in Path("/run/airlock/leases").glob("*"):
            with contextlib.suppress(FileNotFoundError):
                if (text := lease.read_text()).startswith(self._holder):
                    found[lease] = [Path(line) for line in text.splitlines() if line.startswith("/")]
        return found

    def vms(self):
        """Its living VMMs, by the kernel's account and not the server's."""
        found = []
        for cgroup in (cgroups[0] for cgroups in self.jails().values() if cgroups):
            with contextlib.suppress(OSError):
                for pid in (cgroup / "cgroup.procs").read_text().split():
                    with contextlib.suppress(OSError):
                        if SERVER_UID < os.stat(f"/proc/{pid}").st_uid < FIRST_GATEWAY_UID:
                            found.append(Vm(self, cgroup.name.partition(".")[0], int(pid)))
        return found

    def disks(self):
        return sorted(os.listdir(self.data_dir / "state/lives"))

    def power_off(self):
        """Also removes what would not outlast a reboot."""
        super().power_off()
        for lease, cgroups in self.jails().items():
            for cgroup in cgroups:
                remove_cgroups(cgroup)
            lease.unlink()
        remove_cgroups(CGROUP_V2 / f"airlock-{self._holder[:16]}")

    def close(self):
        super().close()
        shutil.rmtree(self.data_dir)


def remove_cgroups(top):
    for folder, _, _ in os.walk(top, topdown=False):
        os.rmdir(folder)
