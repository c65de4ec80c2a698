#!/usr/bin/python3
"""Usage: await-daemonset NAME

Waits, in a pod, until a DaemonSet of the pod's namespace is ready on all its machines. The chart's hooks use
it, under Helm's --timeout.
"""

import http.client
import json
import os
import ssl
import sys
import time
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def progress(name: str) -> tuple[bool, str]:
    """Whether it is ready, and how far it has come."""
    connection = http.client.HTTPSConnection(
        os.environ["KUBERNETES_SERVICE_HOST"],
        int(os.environ["KUBERNETES_SERVICE_PORT"]),
        context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt"),
        timeout=10,
    )
    path = f"/apis/apps/v1/namespaces/{(ACCOUNT / 'namespace').read_text()}/daemonsets/{name}"
    try:
        connection.request(
            "GET", path, headers={"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"}
        )
        response = connection.getresponse()
        if response.status != 200:
            return False, f"the API server says {response.status} {response.reason}"
        status = json.load(response)["status"]
    except (OSError, http.client.HTTPException) as error:
        return False, f"the API server cannot be reached: {error}"
    finally:
        connection.close()
    if "observedGeneration" not in status:
        return False, "its machines have not been counted yet"
    ready, wanted = status["numberReady"], status["desiredNumberScheduled"]
    return ready >= wanted, f"ready on {ready} of {wanted} machines"


def main(name: str) -> None:
    said = ""
    while True:
        is_ready, text = progress(name)
        if text != said:
            print(f"{name}: {text}", flush=True)
            said = text
        if is_ready:
            return
        time.sleep(1)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
