"""What one attempt spends: its calls, its logprobs and its time, held against its budgets."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from alphadiana.context import Clock
from alphadiana.endpoint.config import ModelConfig
from alphadiana.endpoint.wire import text_of
from alphadiana.errors import AlphaDianaError, AttemptFailed, BudgetSpent, Halt
from alphadiana.records import Blob, Call, EntropyStats

if TYPE_CHECKING:
    from alphadiana.endpoint.logprobs import CallLogprobs
    from alphadiana.endpoint.server import Server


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
