"""What the scorers that follow fixed rules share: extract the answer, then compare it."""

import hashlib
import re
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, PositiveFloat

from alphadiana.errors import ConfigError
from alphadiana.records import Task
from alphadiana.scorers.answers.extract import Answer, Reader, extract
from alphadiana.scorers.base import Scorer, Submission, Verdict, require_reference
from alphadiana.settings import Settings

# The files that decide a verdict, as patterns from this folder.
_SOURCES = ("*.py", "answers/*.py", "maths/*.py", "../endpoint/reasoning.py")
_MAX_SHOWN = 1000


class RuleConfig(Settings):
    free = frozenset({"timeout"})

    timeout: PositiveFloat = Field(
        30, description="Seconds for one answer, after which it is left ungraded."
    )


class RuleScorer(Scorer):
    Config: ClassVar[type[RuleConfig]] = RuleConfig
    config: RuleConfig

    @abstractmethod
    def reader(self, task: Task) -> Reader: ...

    @abstractmethod
    def matches(self, task: Task, answer: str) -> bool: ...

    def matches_together(self, task: Task, answers: tuple[str, ...]) -> bool:
        """Whether these are the parts of a reference that has several."""
        return False

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.deadline = self.config.timeout

    def identity(self) -> dict[str, Any]:
        """Grading again costs nothing, so every change to the rules does it."""
        files = []
        for pattern in _SOURCES:
            if not (found := list(Path(__file__).parent.glob(pattern))):
                raise FileNotFoundError(f"the rules' source {pattern} has moved: mend _SOURCES")
            files += found
        code = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files)))
        return {**super().identity(), "rules": code.hexdigest()[:16]}

    def check_task(self, task: Task) -> None:
        require_reference(task)

    def refuse(self, task: Task, expected: str, remedy: str) -> ConfigError:
        return ConfigError(
            f"task {task.task_id!r}: the {self.name} scorer needs {expected} as the reference, "
            f"not {task.reference[:80]!r}. {remedy}"
        )

    def score(self, task: Task, submission: Submission) -> Verdict:
        values, source = self._answer(task, submission)
        if not values:
            return Verdict(False, None, f"no answer: {source}")
        if len(values) == 1:
            correct = self.matches(task, values[0])
            outcome = "equals the reference" if correct else "differs from the reference"
        else:
            values = tuple(dict.fromkeys(values))
            correct = all(self.matches(task, value) for value in values)
            correct = correct or self.matches_together(task, values)
            outcome = "equals the reference" if correct else "offers answers beside the reference"
        return Verdict(correct, ", ".join(values)[:_MAX_SHOWN], f"{source} {outcome}")

    def _answer(self, task: Task, submission: Submission) -> Answer:
        reader, named = self.reader(task), submission.answer
        if named is None:
            return extract(submission.message, reader, finished=submission.stop_reason == "stop")
        if re.search(r"(?i)\\boxed|answer|\n.", named):  # a whole message, after all
            return extract(named, reader)
        values = reader.boxed(named) if named.strip() else []
        return Answer(tuple(values), "the agent's answer" if values else "the agent named none")
