"""The parts of a chat completion that we read. Decoding skips everything else."""

import json
from typing import Any

import msgspec
from msgspec import Struct


class Alternative(Struct, gc=False):
    token: str = ""
    logprob: float | None = None


class TokenLogprobs(Struct, gc=False):
    token: str = ""
    logprob: float | None = None
    top_logprobs: list[Alternative] | None = None


class Logprobs(Struct, gc=False):
    content: list[TokenLogprobs] | None = None


class Function(Struct, omit_defaults=True):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class ToolCallDelta(Struct, omit_defaults=True):
    index: int | None = None
    id: str | None = None
    function: Function | None = None


class Delta(Struct, omit_defaults=True, gc=False):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCallDelta] | None = None


class Choice(Struct, gc=False):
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

    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    object: str | None = None
    model: Any = None


_decode = msgspec.json.Decoder(Chunk, strict=False).decode


def decode(payload: bytes | bytearray) -> Chunk:
    """Raises ValueError for anything but a chunk."""
    try:
        return _decode(payload)
    except ValueError:
        # Python servers write NaN and -Infinity, and a token can be half a character.
        loose = json.loads(payload.decode(errors="replace"), parse_constant=lambda name: None)
        return _decode(json.dumps(loose, ensure_ascii=False).encode(errors="replace"))


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return content or ""
