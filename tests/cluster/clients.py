"""A key and a replica, in the shape of the end-to-end tests' Server, so that their helpers work on both."""

import os
import subprocess

import httpx
from harness import AIRLOCK, DEADLINE, Sandbox, Server


class Client(Server):
    running = True

    def __init__(self, url, key, tenant="default"):
        self.url, self.key, self.tenant = url, key, tenant
        # A connection that is kept would be to a replica that a test may have killed since.
        self.api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(DEADLINE, connect=10),
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,
            verify=False,  # It speaks no TLS, and loading the roots is slow.
        )

    def trust(self):
        return False

    @property
    def environment(self):
        return {**os.environ, "AIRLOCK_URL": self.url, "AIRLOCK_API_KEY": self.key}

    def via(self, replica):
        return Client(replica.url, self.key, self.tenant)

    def spawn_cli(self, *arguments):
        return subprocess.Popen(
            [AIRLOCK, *arguments], env=self.environment, stderr=subprocess.PIPE, text=True
        )

    def sandboxes(self):
        page = self.api.get("/v1/sandboxes", params={"limit": 1000}).raise_for_status().json()
        return {record["id"]: record for record in page["data"]}


def via(sandbox, replica):
    """The same sandbox, reached through that replica."""
    return Sandbox(sandbox.server.via(replica), sandbox.id)


def is_retryable(response):
    if response.status_code not in (429, 503):
        return False
    body = response.json()
    return body.get("error", body)["retryable"] and "Retry-After" in response.headers


def answered(request):
    """For wait_until: the reply to `request()`, or None if a client is meant to try again."""
    try:
        response = request()
    except httpx.TransportError:
        return None
    return None if is_retryable(response) else response
