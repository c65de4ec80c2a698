"""Reads what a request holds."""

import base64
import json
import os
from typing import Any

from .contexts import Refusal

# From the host alone: NAME=VALUE for each of the sandbox's variables, each ended by NUL, in base64.
VARIABLES_HEADER = "Airlock-Variables"

LARGEST_EXECUTION = 16 << 20
LARGEST_BODY = 64 << 10  # Of any other request, which needs no token.
LARGEST_HEAD = 256 << 10
LARGEST_VARIABLE = 128 << 10  # Linux starts no program with a longer one.


def fields_of(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body or b"{}")
    except (ValueError, RecursionError) as failure:
        raise Refusal(400, f"the body is not JSON: {failure}") from None
    if not isinstance(fields, dict):
        raise Refusal(400, "the body must be a JSON object")
    return fields


def text_of(fields: dict[str, Any], name: str) -> str | None:
    value = fields.get(name)
    if value is not None and not _is_text(value):
        raise Refusal(400, f"{name} must be a string of valid Unicode")
    return value


def variables_of(fields: dict[str, Any]) -> dict[str, str]:
    variables = fields.get("env_vars")
    if variables is None:
        return {}
    if not isinstance(variables, dict) or not all(map(_is_text, (*variables, *variables.values()))):
        raise Refusal(400, "env_vars must map names to strings")
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise Refusal(400, f"env_vars cannot have {name[:64]!r}: it is empty, or has '=' or a NUL")
        if len(f"{name}={value}".encode()) >= LARGEST_VARIABLE:
            raise Refusal(400, f"env_vars {name[:64]!r} must be shorter than {LARGEST_VARIABLE} bytes")
    return variables


def sandbox_variables_of(header: str) -> dict[str, str]:
    """A long header comes in pieces, which were joined with commas."""
    try:
        entries = os.fsdecode(base64.b64decode(header.replace(",", ""), validate=True)).split("\0")[:-1]
        return dict(entry.split("=", 1) for entry in entries)
    except ValueError:
        raise Refusal(400, f"{VARIABLES_HEADER} is malformed") from None


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
