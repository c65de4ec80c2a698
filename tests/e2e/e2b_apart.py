"""E2B's Python SDK in a process of its own.

Its HTTP client has threads, which stay in the network namespace where it was first used.
"""

import multiprocessing
import operator
from concurrent.futures import ProcessPoolExecutor

import e2b
from harness import DEADLINE


def call(name, arguments, options):
    result = operator.attrgetter(name)(e2b)(*arguments, **options)
    return result.sandbox_id if isinstance(result, e2b.Sandbox) else result


def run(sandbox_id, command, options):
    try:
        result = e2b.Sandbox.connect(sandbox_id, **options).commands.run(command)
    except e2b.CommandExitException as failure:
        result = failure
    return result.exit_code, result.stdout


class Sdk(ProcessPoolExecutor):
    """It starts in the namespace of its first call."""

    def __init__(self, server):
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.options = server.e2b_options

    def __call__(self, name, *arguments, **options):
        """Calls a static method, such as "Secret.create". A sandbox comes back as its id."""
        return self.submit(call, name, arguments, options | self.options).result(DEADLINE)

    def run(self, sandbox_id, command):
        """Its exit code and its output."""
        return self.submit(run, sandbox_id, command, self.options).result(DEADLINE)
