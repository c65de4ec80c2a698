"""Serves E2B's code interpreter."""

import argparse
import asyncio
import gc
import sys
import tempfile
from pathlib import Path

from . import requests
from .contexts import Contexts
from .jupyter import Zygote
from .rehearsal import warm_up
from .routes import application


async def report_warm_up(contexts: Contexts) -> None:
    """A broken library of the user's is no reason to refuse them."""
    for error in await warm_up(contexts.default("python")):
        print(f"the Python kernel's warm-up failed: {error['name']}: {error['value']}", file=sys.stderr)
    gc.freeze()  # A collection would copy pages that sandboxes share.


async def serve(options: argparse.Namespace, folder: Path) -> None:
    contexts = Contexts(Zygote(folder), options.home)
    warm = asyncio.create_task(report_warm_up(contexts))
    application(contexts, warm).listen(
        options.port, options.address, max_header_size=requests.LARGEST_HEAD, max_body_size=sys.maxsize
    )
    await asyncio.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=49999)
    parser.add_argument("--home", default="/home/user", help="where contexts begin")
    parser.add_argument("--sockets", default="/run", help="where the kernels' sockets go")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="interpreter-", dir=options.sockets) as folder:
        asyncio.run(serve(options, Path(folder)))


main()
