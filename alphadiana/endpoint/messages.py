"""A request to a model, in a form that belongs to no API."""

from typing import Any

from msgspec import Struct

from alphadiana.records import Step, ToolCall


class TextPart(Struct):
    """What a message says."""

    text: str


class ReasoningPart(Struct):
    """What the model thought before it spoke."""

    text: str


class ImagePart(Struct):
    """An image, by its address or as a `data:` URL."""

    url: str


class ToolResultPart(TextPart):
    """What a tool call returned."""

    call_id: str


Part = TextPart | ReasoningPart | ImagePart | ToolCall


class Message(Struct, frozen=True):
    """One message. Unless it is edited, it is sent on as its author wrote it (`original`), so
    that fields and parts which we do not know survive."""

    role: str
    parts: list[Part]
    original: dict[str, Any] = {}
    is_edited: bool = False

    @classmethod
    def of(cls, role: str, text: str, *more: Part) -> "Message":
        return cls(role, [TextPart(text), *more])

    def with_text(self, text: str) -> "Message":
        return Message(self.role, [TextPart(text)], self.original, is_edited=True)

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, TextPart)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def call_id(self) -> str:
        """The tool call that it answers, if any."""
        return "".join([part.call_id for part in self.parts if isinstance(part, ToolResultPart)])

    def as_step(self) -> Step:
        reasoning = "".join([part.text for part in self.parts if isinstance(part, ReasoningPart)])
        calls = [call for call in self.tool_calls if call.name or call.arguments]
        return Step(self.role, self.text, reasoning, calls, self.call_id)


class Tool(Struct):
    """A tool by its name, with what the agent wrote about it."""

    name: str
    original: dict[str, Any]


class Request(Struct, frozen=True):
    """What an agent asks of the model. All options are passed on without being read."""

    messages: list[Message]
    tools: list[Tool] = []
    forced_tool: Tool | None = None
    tool_options: dict[str, Any] = {}  # those that a server refuses when there are no tools
    options: dict[str, Any] = {}

    @property
    def follows_tool_result(self) -> bool:
        roles = [message.role for message in reversed(self.messages)]
        return "assistant" in roles and "tool" in roles[: roles.index("assistant")]
