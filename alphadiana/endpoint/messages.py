"""A request to a model, in a form that belongs to no API."""

from typing import Any

from msgspec import Struct

from alphadiana.records import Step, ToolCall


class TextPart(Struct):
    text: str


class ReasoningPart(Struct):
    """What the model thought before it spoke."""

    text: str


class ImagePart(Struct):
    """An image, by its address or as a `data:` URL."""

    url: str


class ToolResultPart(TextPart):
    call_id: str


Part = ReasoningPart | ImagePart | ToolCall


class Message(Struct, frozen=True):
    """One message. Unless it is edited, it is sent on as its author wrote it (`original`), so
    that fields and parts which we do not know survive."""

    role: str
    body: TextPart
    parts: list[Part] = []  # what it holds beside its text
    original: dict[str, Any] = {}
    is_edited: bool = False

    @classmethod
    def of(cls, role: str, text: str, *parts: Part) -> "Message":
        return cls(role, TextPart(text), list(parts))

    def with_text(self, text: str) -> "Message":
        return Message(self.role, TextPart(text), original=self.original, is_edited=True)

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def call_id(self) -> str:
        """The tool call that it answers, if any."""
        return self.body.call_id if isinstance(self.body, ToolResultPart) else ""

    def as_step(self) -> Step:
        step = Step(self.role, self.body.text, tool_call_id=self.call_id)
        for part in self.parts:
            if isinstance(part, ReasoningPart):
                step.reasoning += part.text
            elif isinstance(part, ToolCall) and (part.name or part.arguments):
                step.tool_calls.append(part)
        return step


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
        has_result = False
        for message in reversed(self.messages):
            if message.role == "assistant":
                return has_result
            has_result |= message.role == "tool"
        return False
