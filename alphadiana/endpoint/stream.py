"""Bytes from a server, streamed or whole, read into one reply."""

import io
import re
from collections.abc import Callable

import msgspec

from alphadiana.endpoint import faults, wire
from alphadiana.endpoint.faults import RequestError
from alphadiana.endpoint.finish_reasons import meaning_of
from alphadiana.records import Call, Step, ToolCall
from alphadiana.util.machine import MACHINE

MAX_EVENT_BYTES = 1 << 30
Event = tuple[bytes, wire.Chunk]

_OPENS_THOUGHT = re.compile(r"\s*<think>")


def split_reasoning(text: str) -> tuple[str, str]:
    """Reasoning and final message. The opening tag may have been part of the prompt."""
    thought, closed, message = text.rpartition("</think>")
    if _OPENS_THOUGHT.match(message):
        thought, message = thought + message, ""
    elif not closed:
        return "", text
    return thought.replace("<think>", "").strip(), message.strip()


class Reply:
    """Grows as bytes are fed to it, so that a broken stream still shows what arrived."""

    def __init__(self, keep_logprobs: Callable[[list[wire.TokenLogprobs]], None]) -> None:
        self.tool_calls: list[ToolCall] = []
        self.server_finish_reason = ""  # in the server's own word
        self.model = ""  # as the server names it
        self.usage: wire.Usage | None = None
        self.step = Step("assistant")  # filled in by the endpoint, once the reply is over
        self.heard_at = MACHINE.now()  # of its last token, or of its start
        self._keep_logprobs = keep_logprobs
        self._content, self._reasoning = io.StringIO(newline=""), io.StringIO(newline="")
        self._calls_by_index: dict[int | None, ToolCall] = {}
        self.seen_tokens = 0
        self._usage_is_final = self._done = self._has_choice = False
        self.is_whole: bool | None = None
        self._buffer = bytearray()
        self._unfinished_event = b""

    @property
    def content(self) -> str:
        """As sent, with any inline reasoning."""
        return self._content.getvalue()

    @property
    def reasoning(self) -> str:
        return self._reasoning.getvalue()

    @property
    def finish_reason(self) -> str | None:
        """`stop`, `tool_calls`, `length` or `content_filter`, if the server gave one of those."""
        return meaning_of(self.server_finish_reason)

    @property
    def is_over(self) -> bool:
        return self._done

    def feed(self, data: bytes) -> list[Event]:
        """Returns the events that these bytes completed."""
        if self.is_whole is None and (start := data.lstrip()[:1]):
            self.is_whole = start == b"{"
        if not self.is_whole and b"\r" in data:
            data = data.replace(b"\r", b"\n")
        # Lines are split as bytes: text can hold U+2028, and a read can end inside a character.
        if self.is_whole or b"\n" not in data:
            self._buffer += data
            if len(self._buffer) > MAX_EVENT_BYTES:
                raise RequestError(
                    f"the reply is over {MAX_EVENT_BYTES >> 20} MB in one piece", 413
                )
            return []
        lines = data.split(b"\n")
        if self._buffer:
            lines[0] = bytes(self._buffer) + lines[0]
        self._buffer = bytearray(lines.pop())
        return self._read_lines(lines)

    def finish(self) -> list[Event]:
        """The connection has ended. Raises RequestError unless the reply is complete."""
        rest, self._buffer = bytes(self._buffer), bytearray()
        if self.is_whole:
            try:
                events = [(rest, wire.decode(rest))]
            except ValueError as error:
                raise RequestError(f"the reply is not a chat completion: {error}") from None
            self._done = True
            self._add(*events[0])
        else:
            events = self._read_lines([rest])
        self._usage_is_final |= self._done
        if problem := self._problem():
            raise RequestError(problem)
        return events

    def _problem(self) -> str:
        """Why what has arrived is not a reply that the model itself ended, if so."""
        if self.server_finish_reason:
            if not self.finish_reason:
                return f"the server ended the reply with {self.server_finish_reason[:80]!r}"
        elif self._unfinished_event:
            return "the stream was cut, or holds an event that cannot be read"
        elif not self.is_whole:
            return "the stream ended without a finish reason"
        # A model that chooses to say nothing still writes the token that ends its reply.
        has_tokens = self.seen_tokens or (self._has_choice and self.cost(0).output_tokens)
        if not has_tokens and self.finish_reason != "content_filter":
            return "the server sent an empty reply"
        return ""

    def cost(self, serial: int, error: str = "", *, refused: bool = False) -> Call:
        usage = self.usage or wire.Usage()
        inputs, outputs = usage.prompt_tokens, usage.completion_tokens
        reason = self.server_finish_reason[:80]
        if refused and not self.seen_tokens and not outputs:
            return Call(serial, 0, 0, error=error)
        if inputs is not None and usage.total_tokens:
            # Some servers count reasoning outside completion_tokens, but inside the total.
            outputs = max(outputs or 0, usage.total_tokens - inputs)
        inputs = inputs if inputs and inputs > 0 else None  # proxies fill in zeros
        if not self._usage_is_final or outputs is None or outputs < bool(self.seen_tokens):
            seen = max(self.seen_tokens, outputs or 0)
            return Call(serial, inputs, None, seen, error=error, finish_reason=reason)
        cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
        return Call(serial, inputs, outputs, 0, cached or 0, error, reason)

    def _read_lines(self, lines: list[bytes]) -> list[Event]:
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                payload = self._unfinished_event + line[5:]
                if len(line) < 16 and line[5:].strip() in (b"[DONE]", b""):
                    self._done |= b"DONE" in line
                    continue
                try:
                    chunk = wire.decode(payload)
                except ValueError:
                    # An event may span several data lines; more than a few is garbage.
                    if payload.count(b"\n") > 200:
                        raise RequestError(
                            "the stream holds an event that cannot be read"
                        ) from None
                    self._unfinished_event = payload + b"\n"
                    continue
                self._unfinished_event = b""
                self._add(payload, chunk)
                events.append((payload, chunk))
            elif line.startswith(b"error:"):
                raise faults.from_body(line[6:])
        return events

    def _add(self, payload: bytes, chunk: wire.Chunk) -> None:
        if chunk.choices:
            self._has_choice = True
            choice = chunk.choices[0]
            tokens = 0
            if delta := choice.delta or choice.message:
                if text := delta.content or delta.refusal:
                    self._content.write(text if type(text) is str else wire.text_of(text))
                    tokens = 1
                if text := delta.reasoning_content or delta.reasoning:
                    self._reasoning.write(text)
                    tokens = 1
                for part in delta.tool_calls or ():
                    self._add_tool_call(part)
                    tokens = 1
            if choice.logprobs and (entries := choice.logprobs.content):
                self._keep_logprobs(entries)
                tokens = len(entries)
            self.seen_tokens += tokens
            if type(chunk.model) is str and chunk.model and (tokens or choice.finish_reason):
                self.model = chunk.model  # events that only keep a stream open have stand-ins
            self.server_finish_reason = choice.finish_reason or self.server_finish_reason
            chunk.error = chunk.error or choice.error
        if chunk.usage:
            # Running totals replace each other; only one sent at the end is the whole count.
            self.usage = chunk.usage
            self._usage_is_final = bool(self.server_finish_reason or self._done)
        if chunk.error or chunk.object == "error":
            raise faults.from_error(chunk.error) if chunk.error else faults.from_body(payload)

    def _add_tool_call(self, part: wire.ToolCallDelta) -> None:
        function = part.function or wire.Function()
        call = self._calls_by_index.get(part.index)
        # Servers omit the index or repeat it, so a new id, or a second name, starts a new call.
        if call is None or (part.id != call.id if part.id else bool(function.name and call.name)):
            call = self._calls_by_index[part.index] = ToolCall(part.id or "")
            self.tool_calls.append(call)
        call.name = call.name or function.name or ""
        if isinstance(function.arguments, dict):
            call.arguments += msgspec.json.encode(function.arguments).decode()
        else:
            call.arguments += function.arguments or ""
