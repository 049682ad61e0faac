"""What an agent has for one attempt, beside its task."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from alphadiana.context import AttemptContext
from alphadiana.endpoint.meter import Meter
from alphadiana.endpoint.wire import text_of
from alphadiana.errors import AttemptFailed
from alphadiana.records import Call, Step, Task, ToolCall
from alphadiana.util.machine import MACHINE

if TYPE_CHECKING:
    from alphadiana.endpoint.client import Endpoint
    from alphadiana.endpoint.stream import Reply
    from alphadiana.sandboxes.base import Sandbox
    from alphadiana.sandboxes.box import Box, ProcessResult

Message = dict[str, Any]


@dataclass
class ProgramExit:
    """How an agent's program ended."""

    status: int
    stderr: str  # its end
    has_printed: bool
    exceeded: str = ""  # the sandbox limit at which we ended it
    commands_killed: int = 0  # by us, at a limit
    hung_up: bool = False  # on its last model call
    lacks_reply: bool = False  # it got none, although it needs one or did not succeed


@dataclass
class Session(AttemptContext):
    """What an agent has for one attempt, beside its task."""

    meter: Meter
    endpoint: "Endpoint | None" = None
    sample_id: int = 0
    attempt: int = 0
    instruction: str = ""  # the benchmark's words on the answer's form
    sandbox: "Sandbox | None" = None
    task: Task | None = None  # only for an agent that `sees_solutions`
    on_open: "Callable[[Box], None] | None" = None  # lets a scorer keep what it will grade
    exit: ProgramExit | None = None
    began: float = field(default_factory=MACHINE.now)
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _conversation: list[Message] = field(default_factory=list)
    _calls_from_threads: "set[asyncio.Task[Any]] | None" = field(default_factory=set)

    def __post_init__(self) -> None:
        self.clock, self.notes = self.meter.clock, self.meter.notes

    def open_box(self) -> "AbstractAsyncContextManager[Box]":
        """Open this attempt's sandbox."""
        assert self.sandbox
        return self.sandbox.open(self, self.on_open)

    async def chat(self, messages: list[Message], **options: Any) -> "Reply":
        """Call the model with the experiment's settings. `reply.step.content` is its message."""
        if self.endpoint is None:
            raise AttemptFailed("the agent called a model, but its api_base or model is not set")
        known = len(self._conversation)
        continues = 0 < known < len(messages) and messages[:known] == self._conversation
        # A conversation that goes on repeats the last reply, which is already a step.
        skip = known + (messages[known].get("role") == "assistant") if continues else 0
        self.trajectory += map(step_of, messages[skip:])
        self._conversation = list(messages)
        request = {"messages": messages, **options}
        return await self.endpoint.chat(request, self.meter, on_step=self.trajectory.append)

    def chat_sync(self, messages: list[Message], **options: Any) -> "Reply":
        """`chat`, for a plain `solve`."""

        async def call() -> "Reply":
            task = asyncio.current_task()
            if self._calls_from_threads is None or task is None:
                raise AttemptFailed("the attempt is over")
            self._calls_from_threads.add(task)
            return await self.chat(messages, **options)

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def charge(self, input_tokens: int | None, output_tokens: int | None) -> None:
        """Record a call that the agent made by its own means. Anything but a count is unknown."""
        inputs, outputs = (
            n if type(n) is int and n >= 0 else None for n in (input_tokens, output_tokens)
        )
        self.meter.add(Call(self.meter.serial, inputs, outputs))

    def note_exit(self, outcome: "ProcessResult") -> ProgramExit:
        """Call this while the program's files are still there, as they may have filled the disk."""
        MACHINE.look()
        stderr = outcome.stderr.decode(errors="replace").strip()
        self.exit = ProgramExit(
            outcome.status,
            stderr,
            bool(outcome.stdout.strip()),
            outcome.exceeded,
            outcome.commands_killed,
        )
        self.metadata["exit_code"] = outcome.status
        if stderr:
            self.metadata["stderr"] = stderr[-4000:]
        return self.exit

    async def close(self) -> None:
        """A thread cannot be stopped, but its calls can, before the usage is read."""
        calls, self._calls_from_threads = self._calls_from_threads, None
        if calls:
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)

    @property
    def last_message(self) -> str:
        """The latest reply in the main conversation."""
        replies = (s for s in reversed(self.trajectory) if s.call is not None and not s.thread)
        return next((step.content for step in replies), "")


def step_of(message: Message) -> Step:
    """A chat message as a step of a trajectory."""
    calls = [
        ToolCall(
            *(
                str(part or "")
                for part in (call.get("id"), function.get("name"), function.get("arguments"))
            )
        )
        for call in message.get("tool_calls") or ()
        if (function := call.get("function"))
    ]
    return Step(
        str(message.get("role") or "assistant"),
        str(text_of(message.get("content"))),
        str(message.get("reasoning_content") or message.get("reasoning") or ""),
        calls,
        str(message.get("tool_call_id") or ""),
    )
