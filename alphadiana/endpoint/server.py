"""One address of a model server: sending to it, and finding out whether it is there."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
import msgspec
from yarl import URL

from alphadiana.endpoint import faults
from alphadiana.endpoint.config import ModelConfig
from alphadiana.endpoint.faults import RequestError
from alphadiana.endpoint.stream import Event, Reply
from alphadiana.util.machine import MACHINE
from alphadiana.util.redaction import public_address, secrets_in_address

Listener = Callable[[list[Event]], Awaitable[None]]

_CONNECT_SECONDS = 30
_PROBE_SECONDS = 8
_STALE_CONNECTIONS = 5
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


def new_http_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # The caller bounds the concurrency. Servers drop a connection after 2 to 5 idle seconds,
        # and a request sent on one that is closing would have an unknown cost.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1.5),
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=False,
        read_bufsize=1 << 18,
    )


class Server:
    def __init__(self, address: str, config: ModelConfig, http: aiohttp.ClientSession) -> None:
        self.name = public_address(address)
        self.in_flight: set[Reply] = set()
        self.heard_at = 0.0  # when any call last made progress
        self.largest_accepted = 0  # prompt and output limit together
        given = {config.api_key, *secrets_in_address(address)}
        self._secrets = {secret for secret in given if len(secret) > 3}
        parts = urlsplit(address)
        base = self.name.rstrip("/").removesuffix("/chat/completions")
        query = f"?{parts.query}" if parts.query else ""
        self._chat_url = URL(f"{base}/chat/completions{query}")
        self._models_url = URL(f"{base}/models{query}")
        self._http, self._config = http, config
        self._headers = {"Content-Type": "application/json"}
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        elif config.api_key:
            self._headers["Authorization"] = f"Bearer {config.api_key}"

    async def send(
        self, body: dict[str, Any], reply: Reply, silence: float, listener: Listener | None = None
    ) -> None:
        """Fill `reply`, or raise RequestError."""
        self.in_flight.add(reply)
        try:
            await self._receive(body, reply, silence, listener)
            if (events := reply.finish()) and listener:
                await listener(events)
            self.heard_at = MACHINE.now()
        except RequestError as fault:
            fault.hide(self._secrets)
            raise
        finally:
            self.in_flight.discard(reply)

    async def _receive(
        self, body: dict[str, Any], reply: Reply, silence: float, listener: Listener | None
    ) -> None:
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence)
        try:
            async with await self._post(msgspec.json.encode(body), timeout) as response:
                await _raise_for_status(response)
                while data := await response.content.readany():
                    seen, events = reply.seen_tokens, reply.feed(data)
                    if events and listener:
                        await listener(events)
                    if reply.seen_tokens > seen or (reply.is_whole and data.strip()):
                        self.heard_at = reply.heard_at = MACHINE.now()
                    elif MACHINE.now() - reply.heard_at > silence and not reply.is_over:
                        raise TimeoutError  # comments, padding and empty events are silence too
                    if reply.is_over and not response.content.is_eof():
                        await _wait_briefly(response)
                        break
        except _NEVER_SENT as error:
            raise RequestError(_explain(error), sent=False) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # After the finish reason only the usage is lost, and the reply is not bought twice.
            if not reply.server_finish_reason:
                stalled = isinstance(error, TimeoutError)
                problem = f"no data for {silence:g} s" if stalled else _explain(error)
                raise RequestError(f"the reply broke off: {problem}") from None

    async def _post(self, data: bytes, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        for _ in range(_STALE_CONNECTIONS):
            try:
                return await self._http.post(
                    self._chat_url,
                    data=data,
                    headers=self._headers,
                    timeout=timeout,
                    proxy=self._config.proxy,
                    allow_redirects=False,
                )
            except aiohttp.ClientOSError as error:
                if "write request body" not in str(error):
                    raise
                # The server had closed this kept connection, so the request never reached it.
                self._headers["Connection"] = "close"
        raise RequestError(
            "the server closes each connection before it has the request", sent=False
        )

    async def models(self) -> list[dict[str, Any]]:
        """List the server's models, if it can. Raises RequestError if it is down or locked."""
        try:
            async with self._http.get(
                self._models_url,
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(total=_PROBE_SECONDS),
                proxy=self._config.proxy,
                allow_redirects=False,
            ) as response:
                if response.status == 401 or response.status >= 500:
                    await _raise_for_status(response)
                listing = await response.read()
                if response.headers.get("Server") == "llama.cpp":
                    # It hangs up after each stream without saying so.
                    self._headers["Connection"] = "close"
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RequestError(_explain(error), sent=False) from None
        except RequestError as fault:
            fault.hide(self._secrets)
            raise
        try:
            return msgspec.json.decode(listing, type=_Listing).data
        except msgspec.DecodeError:
            return []


class _Listing(msgspec.Struct):
    data: list[dict[str, Any]]


def listed_context_length(models: list[dict[str, Any]], model: str) -> int | None:
    named = [entry for entry in models if entry.get("id") == model]
    for entry in named or (models if len(models) == 1 else ()):
        served = (entry.get("meta") or {}).get("n_ctx")
        length = entry.get("max_model_len") or entry.get("context_length") or served
        return length if isinstance(length, int) and length > 0 else None
    return None


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status >= 300:
        body = await response.read()
        raise faults.from_body(body, response.status, faults.retry_after(response.headers))


async def _wait_briefly(response: aiohttp.ClientResponse) -> None:
    """Let a finished stream close, so that its connection can be used again."""
    try:
        async with asyncio.timeout(1):
            await response.content.read()
    except (aiohttp.ClientError, TimeoutError):
        pass


def _explain(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect ({error.os_error})"
    if isinstance(error, aiohttp.ClientResponseError):  # its own text holds the whole address
        return error.message
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection closed"
    return "no answer in time" if isinstance(error, TimeoutError) else str(error)
