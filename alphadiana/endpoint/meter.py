"""What one attempt spends: its calls, its logprobs and its time, held against its budgets."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any

from alphadiana.endpoint.config import ModelConfig
from alphadiana.endpoint.wire import text_of
from alphadiana.errors import AlphaDianaError, AttemptFailed, BudgetSpent, Halt
from alphadiana.records import Blob, Call, EntropyStats
from alphadiana.util.machine import MACHINE

if TYPE_CHECKING:
    from alphadiana.endpoint.logprobs import CallLogprobs
    from alphadiana.endpoint.server import Server


class Clock:
    """An attempt's own time. It stands still while we back off, wait for an endpoint or are
    suspended."""

    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self._timeout: asyncio.Timeout | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._zero = MACHINE.now()
        self._pauses = 0
        self._paused_at = 0.0

    @property
    def elapsed(self) -> float:
        return (self._paused_at if self._pauses else MACHINE.now()) - self._zero

    @property
    def is_paused(self) -> bool:
        return bool(self._pauses)

    @property
    def has_expired(self) -> bool:
        """Tells the deadline's cancellation from any other."""
        return bool(self._timeout and self._timeout.expired())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Cancels its body at the limit, and then raises BudgetSpent."""
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self._timeout, self._zero = timeout, MACHINE.now()
                self._schedule()
                yield
        except TimeoutError:
            if timeout.expired():
                raise BudgetSpent("timeout") from None
            raise
        finally:
            self._timeout = None
            self._schedule()

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._pauses:
            self._paused_at = MACHINE.now()
        self._pauses += 1
        self._schedule()
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._zero += MACHINE.now() - self._paused_at
            self._schedule()

    def set_limit(self, seconds: float | None) -> None:
        """Start again from zero with another limit, or with none."""
        self.limit = seconds
        self._zero = self._paused_at = MACHINE.now()
        self._schedule()

    def rewind(self, elapsed: float) -> None:
        """Give back the time since `elapsed`, which a broken call took."""
        self._zero += max(0, self.elapsed - elapsed)
        self._schedule()

    def _schedule(self) -> None:
        """The alarm only looks at the clock again, which a suspension may have put back."""
        if self._alarm:
            self._alarm.cancel()
        if self._timeout and self.limit and not self._pauses and not self._timeout.expired():
            loop, left = asyncio.get_running_loop(), self.limit - self.elapsed
            if left > 0:
                self._alarm = loop.call_later(left, self._schedule)
            else:
                self._timeout.reschedule(loop.time())


class Meter:
    """`record` stores each call as it ends. Without `keep`, no logprobs are stored."""

    def __init__(
        self,
        config: ModelConfig,
        *,
        serial: int = 0,
        seed: int | None = None,
        record: Callable[[Call], None] = lambda call: None,
        keep: Callable[[bytes], Blob] | None = None,
    ) -> None:
        self.config, self.serial, self.seed, self.keep = config, serial, seed, keep
        self.clock = Clock(config.timeout)
        self.calls: list[Call] = []
        self.logprobs: list[CallLogprobs] = []
        self.notes: set[str] = set()
        self.turns = 0
        self.server: Server | None = None  # an attempt stays with one, for its prefix cache
        self.silent_since: float | None = None  # of its last call, if that was cancelled
        self.is_last_chance = False  # under shared memory a failed sample gets no second attempt
        self.closed_a_thought = self.cut_without_tags = False
        self.halt: Halt | None = None  # what a call has shown to be wrong with the whole run
        self._unanswered: dict[str | None, AttemptFailed] = {}
        self.output_limit: int | None = None  # the one last sent
        self.tokens_left = config.max_attempt_tokens
        self._record = record

    def begin_turn(self) -> None:
        if self.tokens_left is not None and self.tokens_left <= 0:
            raise BudgetSpent("tokens")
        if self.turns == self.config.max_turns:
            raise BudgetSpent("turns")
        self.turns += 1

    def add(self, call: Call) -> None:
        self.calls.append(call)
        # A broken call is paid for, but it is not the agent's doing and spares its budget.
        if self.tokens_left is not None and not call.error:
            self.tokens_left -= call.output_tokens or call.seen_tokens
        self._record(call)

    @property
    def failure(self) -> AlphaDianaError | None:
        """What kept the agent from a reply that it asked for, even if it went on without it."""
        return self.halt or next(reversed(self._unanswered.values()), None)

    def note_failure(self, request: dict[str, Any], failure: AttemptFailed) -> None:
        """A request that was at fault itself is made up for by any reply. A sound one only by the
        reply to a request that repeats its last message."""
        is_sound = type(failure) is not AttemptFailed
        self._unanswered["".join(_texts(request)[-1:]) if is_sound else None] = failure

    def note_reply(self, request: dict[str, Any]) -> None:
        for text in (None, *_texts(request)) if self._unanswered else ():
            self._unanswered.pop(text, None)

    def entropy(self) -> EntropyStats | None:
        if not self.logprobs:
            return None
        from alphadiana.endpoint.logprobs import entropy_stats

        return entropy_stats([part for call in self.logprobs for part in call.entropies])


def _texts(request: dict[str, Any]) -> list[str]:
    return [text_of(message.get("content")) for message in request.get("messages", ())]
