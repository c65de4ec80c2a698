"""The lines of the reply to /execute."""

import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from ..cell import CHART_TYPE, DATA_TYPE

Event = dict[str, Any]
Emit = Callable[[Event], Awaitable[None]]  # It waits while the client is behind.

LARGEST_RESULT = 64 << 20

_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    DATA_TYPE: "data",
    CHART_TYPE: "chart",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def output(stream: str, text: str) -> Event:
    return {"type": stream, "text": text, "timestamp": time.time_ns()}


def error(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": _COLOUR.sub("", traceback)}


def too_large() -> Event:
    return error("OutputTooLarge", f"a result of more than {LARGEST_RESULT >> 20} MiB was left out")


def result(bundle: dict[str, Any], *, is_main: bool) -> Event:
    """Of a bundle of MIME types, as Jupyter has them."""
    event: Event = {"type": "result", "is_main_result": is_main}
    for mime_type, value in bundle.items():
        if mime_type in _FORMATS:
            event[_FORMATS[mime_type]] = value
        else:
            event.setdefault("extra", {})[mime_type] = value
    return event
