"""The bash kernel: bash_kernel's, which also follows a Setting."""

import os
import re
import secrets
import shlex
from pathlib import Path
from typing import Any

import bash_kernel.kernel

from ..cell import SETTING_KEY, Setting
from .python import set_variables

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")  # Bash can set no other.


def _assignments(variables: dict[str, str | None]) -> list[str]:
    return [
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in variables.items()
        if _NAME.fullmatch(name)
    ]


class _Prompt(bash_kernel.kernel.IREPLWrapper):
    """Without the pause before each line, which adds up to seconds at the start."""

    def __init__(self, child: Any, *arguments: Any, **options: Any) -> None:
        child.delaybeforesend = None
        super().__init__(child, *arguments, **options)


bash_kernel.kernel.IREPLWrapper = _Prompt


class BashKernel(bash_kernel.kernel.BashKernel):
    """Code reaches bash in a file. If it were typed, a tab would complete and `read` take the next line."""

    def _start_bash(self) -> None:
        super()._start_bash()
        self.bashwrapper.run_command("set +o history; unset HISTFILE")

    async def do_execute(self, code: str, cell_meta: Any, **options: Any) -> Any:
        setting: Setting = cell_meta[SETTING_KEY]
        set_variables(setting["lasting"])  # For the shell that follows an `exit`.
        passing = [name for name in setting["passing"] if _NAME.fullmatch(name)]
        before = _assignments(setting["lasting"])
        if setting["reseed"]:
            before.append(f"RANDOM={secrets.randbits(31)}")
        if passing:
            names = " ".join(passing)
            before.append(f'_airlock_undo="unset {names}"')
            before += [f'[[ ! -v {name} ]] || _airlock_undo+="; ${{{name}@A}}"' for name in passing]
            before += _assignments({**setting["passing"]})
        if before:
            self._run_unseen(before)
        try:
            return super().do_execute(self._sourcing("cell", code) + " </dev/null", silent=False)
        finally:
            if passing:
                self._run_unseen(['eval "${_airlock_undo-}"', "unset _airlock_undo"])

    def _run_unseen(self, lines: list[str]) -> None:
        self.bashwrapper.run_command(self._sourcing("setting", "\n".join(lines)))

    def _sourcing(self, name: str, script: str) -> str:
        path = Path(self.parent.connection_file).with_name(name)
        path.write_bytes(os.fsencode(script + "\n"))
        return f"source {shlex.quote(str(path))}"
