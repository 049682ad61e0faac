"""The class that every benchmark extends."""

from abc import ABC, abstractmethod
from typing import Any

from alphadiana.records import Task
from alphadiana.registry import Component

BOXED = "Solve the problem. End your reply with the final answer in \\boxed{}."


class Benchmark(Component, ABC):
    """A source of tasks. Only the process that starts a run loads it; jobs read the stored copy."""

    scorer: str = "numeric"
    # Every harness receives these words. Read after `setup`.
    instruction: str = BOXED
    # The sandbox to use when the experiment names none. Read after `load`.
    sandbox: str | None = None

    @abstractmethod
    def load(self) -> list[Task]:
        """Return the selected tasks, in the order in which they are to run."""

    def provenance(self) -> dict[str, Any]:
        """Return the source, revision and seed for the manifest. Called after `load`."""
        return {}
