"""The HTTP side of the gateway and the standalone proxy: the token, the routes, a sound request."""

import asyncio
import json
import logging
import secrets
import socket
from abc import ABC, abstractmethod
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from alphadiana.endpoint.request import Body

MAX_REQUEST_BYTES = 256 << 20
# What a client gets wrong is answered, and is no news for the job's log.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class _Function(Struct):
    name: str | None = None


class _Tool(Struct):
    id: str | None = None
    function: _Function | None = None


class _Part(Struct):
    text: str | None = None


class _Message(Struct):
    role: str
    content: str | list[_Part] | None = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str | None = None


class _Request(Struct):
    """The shape that the stages rely on. The rest is for the server to judge."""

    messages: Annotated[list[_Message], Meta(min_length=1)]
    tools: list[_Tool] | None = None
    n: Annotated[int, Meta(le=1)] | None = None
    stream_options: dict[str, Any] | None = None
    provider: dict[str, Any] | None = None


def error_response(status: int, message: str, code: str) -> web.Response:
    error = {"message": message, "type": code, "code": code}
    return web.json_response({"error": error}, status=status)


class GatewayServer(ABC):
    def __init__(self, models: list[dict[str, Any]], token: str = "") -> None:
        self.token = token or secrets.token_urlsafe(24)
        self.refusal = ""  # why the latest request was turned away, if it was
        self._models = models
        self._handlers: set[asyncio.Task[Any]] = set()
        self._accepting: asyncio.Task[None] | None = None
        self._http = web.Server(
            self._handle, handler_cancellation=True, access_log=None, logger=_SILENT
        )

    @abstractmethod
    async def chat(self, body: Body, request: web.BaseRequest) -> web.StreamResponse:
        """Cancelled when the client hangs up."""

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        listener.listen(1024)
        self._accepting = asyncio.create_task(self._accept(listener))
        self._accepting.add_done_callback(lambda _: listener.close())

    async def cannot_accept(self, error: OSError) -> None:
        """Called when this process has no room for a client, who stays in the queue."""
        await asyncio.sleep(0.1)

    async def _accept(self, listener: socket.socket) -> None:
        # Out of descriptors, uvloop's own server would hang up on the client and tell nobody.
        loop = asyncio.get_running_loop()
        while True:
            try:
                await loop.connect_accepted_socket(
                    self._http, (await loop.sock_accept(listener))[0]
                )
            except ConnectionError:
                continue
            except OSError as error:
                await self.cannot_accept(error)

    async def close(self) -> None:
        """Returns when every call has ended and is metered."""
        self.token = ""
        if self._accepting:
            self._accepting.cancel()
            await asyncio.wait([self._accepting])
        for connection in self._http.connections:
            connection.force_close()
        for handler in self._handlers:
            handler.cancel()
        if self._handlers:
            await asyncio.wait(self._handlers)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not (self.token and secrets.compare_digest(given, f"Bearer {self.token}".encode())):
            return self._refuse(401, "the API key is not this gateway's token")
        route = (request.method, request.path.rstrip("/").removeprefix("/v1"))
        if route == ("GET", "/models"):
            return web.json_response({"object": "list", "data": self._models})
        if route != ("POST", "/chat/completions"):
            return self._refuse(404, f"only /chat/completions is served, not {request.path[:80]}")

        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            try:
                body = await _read(request)
            except (ValueError, RecursionError) as error:
                return self._refuse(400, f"not a chat request that can be served: {error}")
            self.refusal = ""
            return await self.chat(body, request)
        finally:
            self._handlers.discard(handler)

    def _refuse(self, status: int, reason: str) -> web.Response:
        self.refusal = reason
        return error_response(status, reason, "invalid_request_error")


async def _read(request: web.BaseRequest) -> Body:
    if "Expect" in request.headers and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    data = bytearray()
    while piece := await request.content.readany():
        data += piece
        if len(data) > MAX_REQUEST_BYTES:
            raise ValueError(f"it is over {MAX_REQUEST_BYTES >> 20} MB")
    body: Body = decode(data)
    msgspec.convert(body, _Request)
    return body


def decode(data: bytes | bytearray) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # A harness that shortens a tool's output can cut a character in half.
        loose = json.loads(data.decode(errors="replace"), parse_constant=lambda name: None)
        return msgspec.json.decode(json.dumps(loose, ensure_ascii=False).encode(errors="replace"))
