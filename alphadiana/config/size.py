"""Refuses a study that is too large to hold, as soon as its size can be told."""

from collections import Counter
from contextlib import suppress

from alphadiana.config.files import Data, block_at
from alphadiana.errors import ConfigError
from alphadiana.records import Task

MAX_STUDY_SAMPLES, MAX_STUDY_TASKS, MAX_STUDY_BYTES = 5_000_000, 2_000_000, 4 << 30
# Settings of the built-in benchmarks that make another copy of the same number of tasks.
_SAME_SIZE = frozenset({"seed", "shuffle_options", "instruction", "problem_field", "answer_field"})


class StudySize:
    """Adds up a study's size as it loads. One cell's tasks tell the size of all cells like it."""

    def __init__(self, cells: list[Data]) -> None:
        self._samples_of_a_task: Counter[str] = Counter()
        for cell in cells:
            self._samples_of_a_task[_selection(cell, _SAME_SIZE)] += _num_samples(cell)
        copies = {_selection(cell): _selection(cell, _SAME_SIZE) for cell in cells}
        self._copies = Counter(copies.values())
        self._sizes: dict[str, tuple[int, int]] = {}  # tasks and bytes of one copy
        self._check()

    def add(self, cell: Data, tasks: list[Task]) -> None:
        if tasks and (selection := _selection(cell, _SAME_SIZE)) not in self._sizes:
            self._sizes[selection] = len(tasks), sum(map(_bytes, tasks))
            self._check()

    def _check(self) -> None:
        samples = tasks = size = 0
        for selection, copies in self._copies.items():
            count, each = self._sizes.get(selection, (1, 0))
            samples += count * self._samples_of_a_task[selection]
            tasks, size = tasks + count * copies, size + each * copies
        for what, amount, most in (
            ("samples", samples, MAX_STUDY_SAMPLES),
            ("loaded tasks", tasks, MAX_STUDY_TASKS),
            ("MB of tasks", size >> 20 if self._copies.total() > 1 else 0, MAX_STUDY_BYTES >> 20),
        ):
            if amount > most:
                raise ConfigError(
                    f"matrix: the cells come to at least {amount:,} {what}, and a study holds at "
                    f"most {most:,}. Divide it among several studies."
                )


def _selection(cell: Data, left_out: frozenset[str] = frozenset()) -> str:
    """Describe which tasks a cell loads. Cells share inherited lists, so none need be read."""
    name = str(block_at(cell, "benchmark").get("name"))
    settings = {
        key: id(value) if isinstance(value, list | dict) else value
        for key, value in block_at(cell, "benchmark.config").items()
        if key not in left_out or ":" in name
    }
    return repr((name, sorted(settings.items())))


def _num_samples(cell: Data) -> int:
    with suppress(TypeError, ValueError, OverflowError):  # the cell's own check says what is wrong
        return max(1, int(cell.get("num_samples", 1)))
    return 1


def _bytes(task: Task) -> int:
    return len(task.problem) + len(task.reference) + sum(len(a.data) for a in task.attachments)
