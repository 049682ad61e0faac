"""The body of a request: the experiment's settings, in the form that this server accepts."""

import re
from typing import Any

import msgspec

from alphadiana.endpoint.config import ModelConfig
from alphadiana.endpoint.faults import RequestError

Body = dict[str, Any]

DEFAULT_OUTPUT_LIMIT = 131072
PROMPT_ROOM = 8192
_SURE_ROOM = 1024
# A harness's own values for these would make the comparison unequal.
_IMPOSED = {"temperature", "top_p", "top_k", "min_p", "seed", "n", "logprobs", "top_logprobs"}
_IMPOSED |= {"presence_penalty", "frequency_penalty", "repetition_penalty"}
_IMPOSED |= {"max_tokens", "max_completion_tokens"}
_CONTEXT = re.compile(r"(?:context length|max_model_len|max_total_tokens)\D{1,8}(\d+)")
_PROMPT = re.compile(
    r"(?<!at least )\b(\d+) (?:in the messages|input tokens|tokens from the input|of text input)"
)
_OUTPUT_CAP = re.compile(r"max_(?:completion_)?tokens.*?(?:at most|equal to|\[1,)\D{0,3}(\d+)")
_TOP_CAP = re.compile(r"(?:equal to|allowed:?|at most|\[0,|between 0 and)\D{0,3}(\d+)")


class ServerCapabilities:
    """Learns from a server's refusals what it cannot do. None of that changes the sampling."""

    def __init__(self, config: ModelConfig, context_length: int | None, impose: bool) -> None:
        self.config, self.context_length, self._impose = config, context_length, impose
        self.output_limit = config.max_tokens or default_output_limit(context_length)
        self.limit_field: str = config.max_tokens_field
        self.top_logprobs = config.top_logprobs if config.capture_logprobs else None
        self._streams_tool_logprobs = self._takes_stream_options = True
        sampling = {
            "temperature": config.temperature,
            "top_p": config.top_p,
            "presence_penalty": config.presence_penalty,
        }
        self._settings: Body = {key: value for key, value in sampling.items() if value is not None}
        self._settings |= config.extra_body
        if config.enable_thinking is not None:
            template = self._settings.get("chat_template_kwargs", {})
            thinking = {"enable_thinking": config.enable_thinking}
            self._settings["chat_template_kwargs"] = template | thinking

    def body(self, request: Body, seed: int | None, logprobs: bool) -> Body:
        """All but the output limit."""
        if self._impose:
            body = {key: value for key, value in request.items() if key not in _IMPOSED}
            body |= self._settings
            body["stream"] = self.config.stream
        else:
            body = self._settings | request
        if self.config.model:
            body["model"] = self.config.model
        if seed is not None:
            body["seed"] = seed
        if logprobs and self.top_logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": self.top_logprobs}
            if body.get("tools") and not self._streams_tool_logprobs:
                body["stream"] = False
        body.pop("stream_options", None)
        if body.get("stream") and self._takes_stream_options:
            body["stream_options"] = {"include_usage": True}
        return body

    def first_limit(self, body: Body) -> int | None:
        """The output limit, less what would probably overflow. None: the caller's own stands."""
        if not self._impose:
            return None
        if not self.context_length:
            return self.output_limit
        room = self.context_length - estimate_tokens(body)
        # Near the edge a guess is too rough to cut a reply short by: the server decides.
        return min(self.output_limit, max(room, min(_SURE_ROOM, self.context_length)))

    def smaller_limit(self, limit: int, fault: RequestError) -> int:
        """The limit to try after an overflow. Below 1, the prompt itself does not fit."""
        message = fault.cause
        if "exceeds the available context size" in message:  # llama.cpp counts only the prompt
            return 0
        context = self.context_length = stated_context(fault) or self.context_length
        if context and (prompt := _PROMPT.search(message)) and context - int(prompt[1]) < limit:
            return context - int(prompt[1])
        if context and limit >= context:
            return context - min(_SURE_ROOM, context // 2)
        # vLLM says only that the prompt is too long. Refusals are free, so the steps are small.
        step = max((context - limit) // 12, 256) if context else limit
        return max(limit - step, limit // 2)

    def learn(self, body: Body, fault: RequestError) -> bool:
        """True if the request is worth sending again in the form just learnt."""
        if fault.status not in (400, 403, 422, 501):
            return False
        message = fault.cause.lower()
        if "stream_options" in message and "stream_options" in body:
            self._takes_stream_options = False
        elif re.search(r"log.?prob", message) and body.get("logprobs"):
            cap = _TOP_CAP.search(message)
            if "stream" in message and body.get("tools") and body.get("stream"):
                self._streams_tool_logprobs = False
            elif cap and int(cap[1]) < body.get("top_logprobs", 0):
                self.top_logprobs = int(cap[1])
            else:
                self.top_logprobs = None
        elif not self._impose or fault.overflows:
            return False
        elif re.search(r"use .?max_completion_tokens", message) and "max_tokens" in body:
            self.limit_field = "max_completion_tokens"
        elif not self.config.max_tokens and (cap := _OUTPUT_CAP.search(message)):
            self.output_limit = min(self.output_limit, int(cap[1]))  # our default was a guess
        else:
            return False
        return True


def default_output_limit(context_length: int | None) -> int:
    if not context_length:
        return DEFAULT_OUTPUT_LIMIT
    return max(context_length - PROMPT_ROOM, min(context_length, PROMPT_ROOM))


def stated_context(fault: RequestError) -> int | None:
    stated = _CONTEXT.search(fault.cause)
    return int(stated[1]) if stated else None


def estimate_tokens(body: Body) -> int:
    """At four bytes a token. An image is far cheaper than its bytes, and is left out."""
    size = len(msgspec.json.encode(body)) + 64
    for message in body.get("messages", ()):
        if isinstance(parts := message.get("content"), list):
            size -= sum(len(msgspec.json.encode(p)) for p in parts if "image_url" in p)
    return size // 4
