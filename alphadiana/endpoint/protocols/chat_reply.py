"""Decoding a chat completion, streamed or whole. What has no field here is skipped."""

import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from alphadiana.endpoint.errors import RequestError
from alphadiana.endpoint.protocols.base import decode_json
from alphadiana.endpoint.reply import KeepLogprobs, Reply, TokenLogprobs
from alphadiana.records import ToolCall


class Logprobs(Struct, gc=False):
    content: list[TokenLogprobs] | None = None


class Function(Struct, omit_defaults=True):
    """The name and arguments of a tool call, or a piece of them."""

    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class ToolCallDelta(Struct, omit_defaults=True):
    """A tool call, or a piece of one."""

    index: int | None = None
    id: str | None = None
    function: Function | None = None


class Delta(Struct, omit_defaults=True, gc=False):
    """A message, or a piece of one."""

    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCallDelta] | None = None


class ChunkChoice(Struct, gc=False):
    """What a chunk says about one of the replies asked for."""

    delta: Delta | None = None
    message: Delta | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None
    error: Any = None


class PromptDetails(Struct):
    cached_tokens: int | None = None


class Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: PromptDetails | None = None


class Chunk(Struct, gc=False):
    """An event of a stream, or a whole reply."""

    choices: list[ChunkChoice] | None = None
    usage: Usage | None = None
    error: Any = None
    object: str | None = None
    model: Any = None


_decode_chunk = msgspec.json.Decoder(Chunk, strict=False).decode


class ChatReply(Reply):
    """A reply that is put together from chunks."""

    _decode = staticmethod(partial(decode_json, _decode_chunk))

    def __init__(self, keep_logprobs: KeepLogprobs) -> None:
        super().__init__(keep_logprobs)
        self._calls_by_index: dict[int | None, ToolCall] = {}

    @staticmethod
    def classify(body: bytes, status: int | None = None, wait: float = 0) -> RequestError:
        error: Any = body.decode(errors="replace")
        with suppress(ValueError):
            error = json.loads(error)
        if isinstance(error, dict):
            error = error.get("error") or error
        return _error_from(error, status, wait)

    def _counts(self) -> tuple[int | None, int | None, int | None, int | None]:
        usage = self.usage or Usage()
        cached = (usage.prompt_tokens_details or PromptDetails()).cached_tokens
        return usage.prompt_tokens, usage.completion_tokens, usage.total_tokens, cached

    def _add(self, payload: bytes, chunk: Chunk) -> None:
        if chunk.choices:
            self._has_choice = True
            choice = chunk.choices[0]
            tokens = 0
            if delta := choice.delta or choice.message:
                if text := delta.content or delta.refusal:
                    self._content.write(text if type(text) is str else text_of(text))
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
            self._usage_is_final = bool(self.server_finish_reason or self.is_over)
        if chunk.error or chunk.object == "error":
            raise _error_from(chunk.error) if chunk.error else self.classify(payload)

    def _add_tool_call(self, part: ToolCallDelta) -> None:
        function = part.function or Function()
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


def _error_from(error: Any, status: int | None = None, wait: float = 0) -> RequestError:
    if not isinstance(error, dict):
        return RequestError(str(error) or "no message", status, wait=wait)
    code = str(error.get("code") or "")
    if status is None and re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    message = str(error.get("message") or json.dumps(error))
    if code and not code.isdigit():
        message += f" ({code})"
    return RequestError(message, status, wait=wait)


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return content or ""
