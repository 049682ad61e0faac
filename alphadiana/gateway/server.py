"""The HTTP side of the gateway and the standalone proxy: the token, the routes, a sound request."""

import asyncio
import logging
import secrets
import socket
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from alphadiana.endpoint.messages import Request
from alphadiana.endpoint.reply import Listener, Reply
from alphadiana.errors import AlphaDianaError
from alphadiana.gateway.protocols.chat import ChatRelay, error_response
from alphadiana.gateway.tool_filter import ToolFilter, merge_system_messages

RELAYS = {"/chat/completions": ChatRelay}  # by path
MAX_REQUEST_BYTES = 256 << 20
# What a client gets wrong is answered, and is no news for the job's log.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


@dataclass(kw_only=True, eq=False, repr=False)
class GatewayServer(ABC):
    """Reads each request, has a subclass answer it, and relays the reply."""

    tool_filter: ToolFilter | None = None
    merges_system: bool = False
    token: str = ""
    models: list[dict[str, Any]] = field(default_factory=list)
    refusal: str = ""  # why the latest request was turned away, if it was

    def __post_init__(self) -> None:
        self.token = self.token or secrets.token_urlsafe(24)
        self._handlers: set[asyncio.Task[Any]] = set()
        self._accepting: asyncio.Task[None] | None = None
        self._http = web.Server(
            self._handle, handler_cancellation=True, access_log=None, logger=_SILENT
        )

    @abstractmethod
    async def answer(self, request: Request, listener: Listener | None) -> Reply:
        """Call the model with the `prepared` request. Cancelled when the client hangs up."""

    def prepared(self, request: Request, *, is_side_call: bool = False) -> Request:
        if self.tool_filter:
            request = self.tool_filter.apply(request, is_side_call=is_side_call)
        return merge_system_messages(request) if self.merges_system else request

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
                connection, _ = await loop.sock_accept(listener)
                await loop.connect_accepted_socket(self._http, connection)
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
        path = request.path.rstrip("/").removeprefix("/v1")
        if (request.method, path) == ("GET", "/models"):
            return web.json_response({"object": "list", "data": self.models})
        if request.method != "POST" or path not in RELAYS:
            return self._refuse(404, f"only {', '.join(RELAYS)} is served, not {request.path[:80]}")

        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            try:
                relay = RELAYS[path](request, await _read(request), self.tool_filter)
            except (ValueError, RecursionError) as error:
                return self._refuse(400, f"not a chat request that can be served: {error}")
            self.refusal = ""
            return await relay.finish(await self.answer(relay.request, relay.listener))
        except AlphaDianaError as error:
            return await relay.fail(error)
        finally:
            self._handlers.discard(handler)

    def _refuse(self, status: int, reason: str) -> web.Response:
        self.refusal = reason
        return error_response(status, reason, "invalid_request_error")


async def _read(request: web.BaseRequest) -> bytearray:
    if "Expect" in request.headers and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    data = bytearray()
    while piece := await request.content.readany():
        data += piece
        if len(data) > MAX_REQUEST_BYTES:
            raise ValueError(f"it is over {MAX_REQUEST_BYTES >> 20} MB")
    return data
