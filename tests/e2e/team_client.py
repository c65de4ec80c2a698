"""The command line, with one key or another."""

import dataclasses
import json
import uuid

from harness import Server


@dataclasses.dataclass
class Caller:
    server: Server
    key: str

    @property
    def environment(self):
        return {**self.server.environment, "AIRLOCK_API_KEY": self.key}

    def run(self, *arguments, **options):
        return self.server.cli(*arguments, env=self.environment, **options)

    def says(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.says(*arguments, "--json"))

    def complaint(self, *arguments, status=1):
        """The one line of a command that must fail."""
        done = self.run(*arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done
        return done.stderr

    def new_tenant(self, *quotas):
        return self.says("tenant", "create", f"t-{uuid.uuid4().hex[:8]}", *quotas).strip()

    def new_key(self, *flags, name="test"):
        return Caller(self.server, self.says("key", "create", name, *flags).strip())
