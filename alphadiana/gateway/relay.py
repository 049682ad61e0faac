"""A server's reply, passed on in the form that the client asked for: streamed or whole."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from alphadiana.endpoint.finish_reasons import meaning_of
from alphadiana.endpoint.request import Body
from alphadiana.endpoint.server import Listener
from alphadiana.endpoint.stream import Event, Reply
from alphadiana.errors import BudgetSpent
from alphadiana.gateway.server import decode, error_response

Edit = Callable[[dict[str, Any]], None]

# We have already retried. Clients try a 5xx again for a minute or more, but not this.
_FAILED_DEPENDENCY = 424
# In words that harnesses know, so that they can compact and go on.
_OVERFLOW = (400, "Your input exceeds the context window of this model.", "context_length_exceeded")
_encode = msgspec.json.Encoder().encode


class Relay:
    """`edit` may change each message or delta that has tool calls or reasoning."""

    def __init__(self, request: web.BaseRequest, body: Body, edit: Edit | None = None) -> None:
        self._request, self._edit = request, edit
        self._streams, self._wants_logprobs = bool(body.get("stream")), bool(body.get("logprobs"))
        self._wants_usage = bool((body.get("stream_options") or {}).get("include_usage"))
        self._head = {"id": "chatcmpl-0", "created": int(time.time()), "model": body.get("model")}
        self._text_start = b""
        self._response: web.StreamResponse | None = None
        # A client may leave once it has the finish reason, so that waits for the usage.
        self._held: list[bytes] = []
        self._usage: Any = None
        self._logprobs: list[Any] = []

    @property
    def listener(self) -> Listener | None:
        """None if the reply is enough, which lets the endpoint try a broken stream again."""
        if self._streams:
            return self._pass_on
        return self._collect if self._wants_logprobs else None

    async def finish(self, reply: Reply) -> web.StreamResponse:
        reason = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
        if not self._streams:
            return self._whole(reply, reason)
        if not reply.finish_reason:
            self._held.append(self._event([{"index": 0, "delta": {}, "finish_reason": reason}]))
        if self._usage and self._wants_usage:
            self._held.append(self._event([], usage=self._usage))
        return await self._write(b"".join([*self._held, b"data: [DONE]\n\n"]))

    async def fail(self, error: Exception) -> web.StreamResponse:
        status, message, code = _FAILED_DEPENDENCY, str(error), "gateway_error"
        if isinstance(error, BudgetSpent) and error.stop_reason == "context":
            status, message, code = _OVERFLOW
        if self._response is None:
            return error_response(status, message, code)
        # Harnesses try a dropped connection again, as they would have without us in between.
        if self._request.transport:
            self._request.transport.close()
        return self._response

    async def _collect(self, events: list[Event]) -> None:
        for payload, chunk in events:
            if chunk.choices and chunk.choices[0].logprobs:
                self._logprobs += decode(payload)["choices"][0]["logprobs"].get("content") or ()

    async def _pass_on(self, events: list[Event]) -> None:
        ready: list[bytes] = []
        for payload, chunk in events:
            choice = chunk.choices[0] if chunk.choices else None
            if choice and choice.finish_reason and not self._held:
                self._held.append(b"")
            frames = self._held or ready
            delta = choice and choice.delta
            if (
                not (choice and delta and self._text_start)
                or self._held
                or delta.tool_calls
                or (delta.reasoning and self._edit)
                or b"\n" in payload
            ):
                frames.append(self._rewritten(payload))
            elif choice.logprobs and not self._wants_logprobs:
                # The commonest event. Its logprobs would cost the harness more than it costs us.
                frames += (self._text_start, _encode(delta), b',"finish_reason":null}]}\n\n')
            else:
                frames += (b"data:", payload if payload[:1] == b" " else b" " + payload, b"\n\n")
        if ready:
            await self._write(b"".join(ready))

    def _rewritten(self, payload: bytes) -> bytes:
        event = decode(payload)
        self._usage = event.pop("usage", None) or self._usage
        if not (choices := event.pop("choices", None)):
            return b""
        if not self._text_start:
            self._head |= {key: event[key] for key in self._head if event.get(key)}
            self._text_start = self._event([{"index": 0, "delta": 0}]).removesuffix(b"0}]}\n\n")
        choice = choices[0]
        if reason := choice.get("finish_reason"):  # harnesses know only the usual words
            choice["finish_reason"] = meaning_of(reason) or reason
        if not self._wants_logprobs:
            choice.pop("logprobs", None)
        if message := choice.pop("message", None):  # the server could not stream
            for index, call in enumerate(message.get("tool_calls") or ()):
                call["index"] = index
        choice["delta"] = choice.get("delta") or message or {}
        if self._edit:
            self._edit(choice["delta"])
        return self._event([choice])

    def _event(self, choices: list[dict[str, Any]], **more: Any) -> bytes:
        event = {**self._head, "object": "chat.completion.chunk", **more, "choices": choices}
        return b"data: %s\n\n" % _encode(event)

    def _whole(self, reply: Reply, reason: str) -> web.Response:
        message: dict[str, Any] = {"role": "assistant", "content": reply.content}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.tool_calls:
            message["tool_calls"] = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in reply.tool_calls
            ]
        if self._edit:
            self._edit(message)
        logprobs = {"content": self._logprobs} if self._logprobs else None
        choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": reason}
        whole = {**self._head, "object": "chat.completion", "choices": [choice]}
        if reply.usage:
            whole["usage"] = reply.usage
        return web.Response(body=_encode(whole), content_type="application/json")

    async def _write(self, data: bytes) -> web.StreamResponse:
        # When the client has gone, the handler is about to be cancelled: that is no fault of the
        # server's, which is what the endpoint would take this error for.
        with suppress(ConnectionError):
            if self._response is None:
                self._response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                await self._response.prepare(self._request)
            await self._response.write(data)
        assert self._response is not None
        return self._response
