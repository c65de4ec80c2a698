"""Serves a page from a sandbox, and prints the URL at which a browser finds it.

pip install e2b && eval "$(airlock env)" && python3 preview.py
"""

import os
import sys
import urllib.parse

from e2b import Sandbox

with Sandbox.create(timeout=3600, allow_internet_access=False) as sandbox:
    sandbox.files.write("site/index.html", "<h1>Hello from a microVM</h1>")
    sandbox.commands.run("python3 -m http.server --directory site 8000", background=True, timeout=0)
    sandbox.commands.run("until curl -sfo /dev/null localhost:8000; do sleep 0.2; done")

    # The URL opens this port and nothing else: commands and files need the sandbox's own token.
    scheme = urllib.parse.urlsplit(os.environ["AIRLOCK_URL"]).scheme
    print(f"{scheme}://{sandbox.get_host(8000)}/", flush=True)
    print("Press Enter to delete the sandbox.", file=sys.stderr)
    sys.stdin.readline()
