"""The HTTP routes."""

import asyncio
import json
import time
from collections.abc import Coroutine
from typing import Any

import tornado.web

from . import requests
from .context import Execution
from .contexts import Contexts, Refusal
from .events import Event
from .rehearsal import rehearse

QUIET_SECONDS = 5


@tornado.web.stream_request_body
class Route(tornado.web.RequestHandler):
    """Reads the body itself, since Tornado would parse it as a form, and give no reason for a limit."""

    largest_body = requests.LARGEST_BODY

    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts
        self._body = bytearray()

    def data_received(self, chunk: bytes) -> None:
        if len(self._body) <= self.largest_body:
            self._body += chunk

    def fields(self) -> dict[str, Any]:
        if len(self._body) > self.largest_body:
            raise Refusal(413, f"the body is larger than {self.largest_body} bytes")
        return requests.fields_of(bytes(self._body))

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(value))

    def write_error(self, status_code: int, **details: Any) -> None:
        failure = details["exc_info"][1] if "exc_info" in details else status_code
        if isinstance(failure, Refusal):
            self.set_status(failure.status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(str(failure))

    def log_exception(
        self, kind: type[BaseException] | None, value: BaseException | None, trace: Any
    ) -> None:
        if not isinstance(value, Refusal | tornado.web.HTTPError):
            super().log_exception(kind, value, trace)


class Missing(Route):
    def prepare(self) -> None:
        raise Refusal(404, "there is no such route")


class Health(Route):
    async def get(self) -> None:
        """Waits for the first warm-up, so that a template is not captured before it."""
        await asyncio.shield(self.settings["warm"])
        self.answer("OK")


class AllContexts(Route):
    def get(self) -> None:
        self.answer(self.contexts.describe())

    async def post(self) -> None:
        fields = self.fields()
        language, cwd = (requests.text_of(fields, name) for name in ("language", "cwd"))
        self.answer((await self.contexts.create(language, cwd)).describe())


class OneContext(Route):
    def delete(self, context_id: str) -> None:
        self.contexts.remove(self.contexts.find(context_id))


class Restart(Route):
    async def post(self, context_id: str) -> None:
        await self.contexts.restart(self.contexts.find(context_id))


class Stream(Route):
    """A reply of one JSON object to a line. It is a context's Client."""

    def initialize(self, contexts: Contexts) -> None:
        super().initialize(contexts)
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._turn = asyncio.Lock()  # Tornado forgets all flushes but the last.
        self._last_sent = time.monotonic()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        if not self.gone.done():
            self.gone.set_result(None)

    async def send(self, event: Event) -> None:
        async with self._turn:
            if self.gone.done():
                return
            # In ASCII, as the JavaScript SDK decodes each piece that it receives by itself.
            self.write(json.dumps(event) + "\n")
            await asyncio.wait([self.flush(), self.gone], return_when=asyncio.FIRST_COMPLETED)
            self._last_sent = time.monotonic()

    def take_sandbox_variables(self) -> dict[str, str]:
        """A request from inside the sandbox has none, and gets the last that were seen."""
        if (header := self.request.headers.get(requests.VARIABLES_HEADER)) is not None:
            self.contexts.sandbox_variables = requests.sandbox_variables_of(header)
        return self.contexts.sandbox_variables

    async def stream(self, work: Coroutine[Any, Any, None]) -> None:
        self.set_header("Content-Type", "application/x-ndjson")
        await asyncio.wait([self.flush(), self.gone], return_when=asyncio.FIRST_COMPLETED)
        working = asyncio.create_task(work)
        while not (working.done() or self.gone.done()):
            if (left := self._last_sent + QUIET_SECONDS - time.monotonic()) > 0:
                await asyncio.wait([working], timeout=left)
            else:
                await self.send({"type": "keepalive"})
        await working
        await self.send({"type": "end_of_execution"})


class Execute(Stream):
    largest_body = requests.LARGEST_EXECUTION

    async def post(self) -> None:
        fields = self.fields()
        code, context_id, language = (requests.text_of(fields, n) for n in ("code", "context_id", "language"))
        if code is None:
            raise Refusal(400, "code is missing")
        if context_id and language:
            raise Refusal(400, "give context_id or language, and not both")
        execution = Execution(code, self.take_sandbox_variables(), requests.variables_of(fields))
        context = self.contexts.find(context_id) if context_id else self.contexts.default(language)
        await self.stream(context.execute(execution, self))


class Rehearse(Stream):
    async def post(self) -> None:
        await self.stream(rehearse(self.contexts.default("python"), self.take_sandbox_variables(), self))


def application(contexts: Contexts, warm: asyncio.Task[None]) -> tornado.web.Application:
    routes = {
        "/health": Health,
        "/execute": Execute,
        "/execute/rehearsal": Rehearse,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
        ".*": Missing,
    }
    return tornado.web.Application(
        [(path, route, {"contexts": contexts}) for path, route in routes.items()],
        log_function=lambda _: None,
        warm=warm,
    )
