"""Counting model calls and their tokens."""

from collections.abc import Callable

from alphadiana.endpoint.config import ModelConfig
from alphadiana.errors import BudgetSpent
from alphadiana.records import Call


class Meter:
    """Holds one attempt's calls against its budgets. `record` stores each call as it ends."""

    def __init__(
        self,
        config: ModelConfig,
        *,
        serial: int = 0,
        record: Callable[[Call], None] = lambda call: None,
    ) -> None:
        self.config, self.serial, self._record = config, serial, record
        self.calls: list[Call] = []
        self.turns = 0
        self.tokens_left = config.max_attempt_tokens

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


def total_tokens(calls: list[Call]) -> tuple[int, int, bool]:
    """Return the known input and output tokens, and whether all of them are known."""
    return (
        sum(call.input_tokens or 0 for call in calls),
        sum(call.output_tokens or 0 for call in calls),
        all(None not in (call.input_tokens, call.output_tokens) for call in calls),
    )
