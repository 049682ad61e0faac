"""The Tool axis: what the model is offered and told, changed on the way to it."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from alphadiana.endpoint.request import Body
from alphadiana.endpoint.wire import text_of
from alphadiana.errors import Halt
from alphadiana.gateway.recorder import SYSTEM_ROLES
from alphadiana.gateway.tool_prompts import TOOL_GUIDANCE, without_tool_guidance
from alphadiana.settings import Settings


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(one_or_many)]
Patterns = Annotated[list[Annotated[Text, AfterValidator(_compiles)]], BeforeValidator(one_or_many)]


class ToolFilterConfig(Settings):
    allow: Patterns = Field([], description="Keep only the tools whose name one of these matches.")
    block: Patterns = Field([], description="Drop the tools that match, even if they are allowed.")
    harness_strip: bool | Literal["opencode", "openclaw", "zeroclaw"] = Field(
        False, description="Drop what the harness's system prompt says about its tools."
    )
    strip_prompt: Patterns = Field([], description="Delete what matches from the system prompt.")
    replace_system_prompt: str | None = Field(
        None, description="Sent in place of the harness's system prompt; empty sends none."
    )
    only_providers: Texts = Field([], description="OpenRouter: use only these providers.")
    ignore_providers: Texts = Field([], description="OpenRouter: never use these providers.")
    reasoning_effort: Text | None = Field(None, description="OpenRouter: `reasoning.effort`.")
    reasoning_max_tokens: PositiveInt | None = Field(
        None, description="OpenRouter: `reasoning.max_tokens`."
    )
    reasoning_exclude: bool = Field(
        False, description="OpenRouter: leave reasoning out of replies."
    )
    rename_reasoning: bool = Field(
        False, description="Hand the harness `reasoning` under the name `reasoning_content`."
    )


class ToolFilter:
    """One serves a whole job, and remembers which of its interventions have had an effect."""

    def __init__(self, config: ToolFilterConfig, harness: str = "") -> None:
        self.config = config
        strip = config.harness_strip
        self._harness = harness if strip is True else strip or ""
        if strip and self._harness not in TOOL_GUIDANCE:
            raise ValueError(f"harness_strip must name a harness: {', '.join(TOOL_GUIDANCE)}")
        self._waiting = {key for key in ("allow", "block", "strip_prompt") if getattr(config, key)}
        self._waiting |= {"harness_strip"} if strip else set()
        self.unmatched_patterns = {*config.allow, *config.block, *config.strip_prompt}
        self._offered: set[str] = set()

    def apply(self, body: Body, *, is_side_call: bool = False) -> Body:
        """Raises Halt rather than let a request with tools through without its intervention."""
        changed = dict(body)
        if self.config.allow or self.config.block:
            self._filter_tools(changed)
        if self._harness or self.config.strip_prompt:
            changed["messages"] = _with_system(changed["messages"], self._strip)
        if (prompt := self.config.replace_system_prompt) is not None and not is_side_call:
            system = [{"role": "system", "content": prompt}] if prompt else []
            changed["messages"] = system + _with_system(changed["messages"], lambda text: "")
        self._route(changed)
        if body.get("tools"):
            self.check()
        return changed

    def check(self) -> None:
        if self._waiting:
            key = min(self._waiting)
            where = f"the tools offered ({', '.join(sorted(self._offered)) or 'none'})"
            raise Halt(
                f"tool_filter.{key} matched nothing in "
                f"{where if key in ('allow', 'block') else 'the system prompt'}, so this would "
                "not be the condition that it claims to be. Mend it or remove it."
            )

    def edit_reply(self, message: dict[str, Any]) -> None:
        if self.config.rename_reasoning and "reasoning" in message:
            message["reasoning_content"] = message.pop("reasoning")
        for call in message.get("tool_calls") or ():
            function = call.get("function") or {}
            # A model can call a tool that it was not shown, and the harness would run it.
            if function.get("name") and not self.passes(function["name"]):
                function["name"] = f"unavailable_{function['name']}"

    def passes(self, name: str) -> bool:
        allowed, blocked = (
            any(re.search(pattern, name, re.IGNORECASE) for pattern in patterns)
            for patterns in (self.config.allow, self.config.block)
        )
        return not blocked and (allowed or not self.config.allow)

    def _filter_tools(self, body: Body) -> None:
        tools = body.pop("tools", None) or []
        for name in set(map(tool_name, tools)) - self._offered:
            self._offered.add(name)
            for key in ("allow", "block"):
                for pattern in getattr(self.config, key):
                    if re.search(pattern, name, re.IGNORECASE):
                        self._matched(key, pattern)
        choice = body.get("tool_choice")
        if kept := [tool for tool in tools if self.passes(tool_name(tool))]:
            body["tools"] = kept
        if not kept or (isinstance(choice, dict) and not self.passes(tool_name(choice))):
            body.pop("tool_choice", None)
        if not kept:
            body.pop("parallel_tool_calls", None)

    def _strip(self, prompt: str) -> str:
        if self._harness:
            prompt, sections = without_tool_guidance(prompt, self._harness)
            if sections:
                self._matched("harness_strip")
        for pattern in self.config.strip_prompt:
            if (shorter := re.sub(pattern, "", prompt, flags=re.IGNORECASE)) != prompt:
                prompt = shorter
                self._matched("strip_prompt", pattern)
        return prompt

    def _matched(self, key: str, pattern: str = "") -> None:
        self._waiting.discard(key)
        self.unmatched_patterns.discard(pattern)

    def _route(self, body: Body) -> None:
        config = self.config
        routing = {"only": config.only_providers, "ignore": config.ignore_providers}
        if routing := {key: names for key, names in routing.items() if names}:
            body["provider"] = (body.get("provider") or {}) | routing
        reasoning = {
            "effort": config.reasoning_effort,
            "max_tokens": config.reasoning_max_tokens,
            "exclude": config.reasoning_exclude,
        }
        if reasoning := {key: value for key, value in reasoning.items() if value}:
            body["reasoning"] = reasoning


def tool_name(tool: dict[str, Any]) -> str:
    function = tool.get("function")
    return str(function.get("name") if isinstance(function, dict) else tool.get("type"))


def _with_system(messages: list[Any], change: Callable[[str], str]) -> list[Any]:
    """The messages with each system prompt changed, and left out if nothing remains of it."""
    changed = []
    for message in messages:
        if message["role"] not in SYSTEM_ROLES:
            changed.append(message)
        elif (text := change(text_of(message.get("content")))).strip():
            changed.append({**message, "content": text})
    return changed


def merge_system_messages(messages: list[Any]) -> list[Any]:
    """Some chat templates, such as Qwen's, refuse a system message anywhere but first."""
    texts = [text_of(m.get("content")) for m in messages if m["role"] in SYSTEM_ROLES]
    if len(texts) == (messages[0]["role"] == "system"):
        return messages
    merged = {"role": "system", "content": "\n\n".join(texts)}
    return [merged, *(message for message in messages if message["role"] not in SYSTEM_ROLES)]
