"""All the contexts of a sandbox."""

import functools
import os
from collections.abc import Callable

from .context import Context, Life
from .jupyter import JupyterKernel, Zygote
from .kernel import Kernel
from .node import NodeKernel

MOST_CONTEXTS = 64  # Besides the default ones.

_LANGUAGES = {"python": "python", "javascript": "javascript", "js": "javascript", "bash": "bash"}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Contexts:
    def __init__(self, zygote: Zygote, home: str) -> None:
        self._zygote, self._home = zygote, home
        self._by_id: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        self.sandbox_variables: dict[str, str] = {}  # As the host last gave them.
        for language in ("python", "javascript"):
            self.default(language)

    def describe(self) -> list[dict[str, str]]:
        return [context.describe() for context in self._by_id.values()]

    def find(self, context_id: str) -> Context:
        if context_id not in self._by_id:
            raise Refusal(404, f"there is no context {context_id[:64]!r}")
        return self._by_id[context_id]

    def default(self, language: str | None) -> Context:
        language = _known(language)
        if language not in self._defaults:
            self._defaults[language] = self._add(language, self._home)
        return self._defaults[language]

    async def create(self, language: str | None, cwd: str | None) -> Context:
        language = _known(language)
        cwd = os.path.join(self._home, cwd) if cwd else self._home
        if not os.path.isdir(cwd):
            raise Refusal(400, f"cwd {cwd[:4096]!r} is not a directory")
        if len(self._by_id) - len(self._defaults) >= MOST_CONTEXTS:
            raise Refusal(429, f"there are {MOST_CONTEXTS} contexts already; remove one")
        context = self._add(language, cwd)
        try:
            _check_start(await context.start())
        except Refusal:
            self.remove(context)
            raise
        return context

    async def restart(self, context: Context) -> None:
        _check_start(await context.restart())

    def remove(self, context: Context) -> None:
        context.remove()
        self._by_id.pop(context.id, None)
        if self._defaults.get(context.language) is context:
            del self._defaults[context.language]

    def _add(self, language: str, cwd: str) -> Context:
        new_kernel: Callable[[], Kernel]
        if language == "javascript":
            new_kernel = functools.partial(NodeKernel, cwd)
        else:
            new_kernel = functools.partial(JupyterKernel, self._zygote, language, cwd)
        context = Context(language, cwd, new_kernel)
        self._by_id[context.id] = context
        return context


def _known(language: str | None) -> str:
    name = (language or "python").strip().lower()
    if name not in _LANGUAGES:
        raise Refusal(400, f"the language {name[:64]!r} is not supported; use python, javascript or bash")
    return _LANGUAGES[name]


def _check_start(life: Life) -> None:
    if life.kernel.ended.done():
        raise Refusal(500, f"the kernel {life.kernel.ended.result()} before it was ready")
