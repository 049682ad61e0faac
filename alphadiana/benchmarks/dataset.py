"""A benchmark whose tasks are the rows of files, local or from the Hugging Face Hub."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from string import ascii_uppercase
from typing import Any, ClassVar

from msgspec.structs import replace

from alphadiana.benchmarks import fields
from alphadiana.benchmarks.base import Benchmark
from alphadiana.benchmarks.fields import BadRow
from alphadiana.benchmarks.hub import find_split
from alphadiana.benchmarks.layout import Columns, DatasetConfig, Layout, column_key
from alphadiana.benchmarks.rows import Row, Rows, counts_lines, read_rows
from alphadiana.errors import ConfigError, suggestion
from alphadiana.records import Attachment, Task
from alphadiana.util.files import file_sha256

LETTER = "Answer the question. End your reply with the letter of the right option in \\boxed{}."


class Dataset(Benchmark):
    """Makes a task of each row. A subclass sets `layout`, and overrides `task` if it must."""

    name = "huggingface"
    scorer = "math_verify"
    layout = Layout()
    Config: ClassVar[type[DatasetConfig]] = DatasetConfig
    config: DatasetConfig

    def setup(self, config: Mapping[str, Any]) -> None:
        super().setup(config)
        self.layout = self.default_layout().configured(self.config)
        self._grade_with(self.default_scorer())
        self._provenance: dict[str, Any] = {}
        self._image_folder: Path | None = None
        self._lettered: set[str] = set()
        self._shapes: dict[tuple[str, ...], Columns] = {}

    def default_layout(self) -> Layout:
        return type(self).layout

    def default_scorer(self) -> str:
        return type(self).scorer

    def provenance(self) -> dict[str, Any]:
        return self._provenance

    def load(self) -> list[Task]:
        config, self._provenance = self.config, {}
        ids, categories = set(config.task_ids), set(map(column_key, config.category))
        tasks: dict[int, Task] = {}
        seen_categories: set[str] = set()
        for index, task in self._tasks():
            seen_categories.add(task.category)
            is_elsewhere = categories and column_key(task.category) not in categories
            if is_elsewhere or (ids and task.task_id not in ids):
                continue
            tasks[index] = task
            if len(tasks) == config.max_tasks and not (ids or categories or config.dataset_indices):
                break

        self._check_selection(tasks, seen_categories)
        order = dict.fromkeys(config.dataset_indices) or tasks
        selected = [tasks[index] for index in order][: config.max_tasks]
        if selected and all(task.task_id in self._lettered for task in selected):
            self._grade_with("choice")
        return selected

    def sources(self) -> Iterator[tuple[str, Rows]]:
        """Yield each file's rows, with the words that lead up to a row's number in an error."""
        layout, config = self.layout, self.config
        single = Path(config.path or layout.dataset).expanduser()
        if config.path or single.is_file():
            files, self._provenance["source"] = [single], str(single)
        elif not layout.dataset:
            raise ConfigError(f"the {self.name} benchmark needs `dataset` or `path`")
        else:
            found = find_split(layout.dataset, layout.data_config, layout.split, config.revision)
            files = list(map(Path, found.files))
            self._provenance |= {"source": layout.dataset, "data_config": layout.data_config}
            self._provenance |= {"split": layout.split, "revision": found.commit or None}
        for path in files:
            if not self._provenance.get("revision") and path.is_file():
                self._image_folder = path.parent
                self._provenance.setdefault("sha256", {})[path.name] = _sha256(path)
            unit = "line" if counts_lines(path) else "row"
            yield f"{path}, {unit}", read_rows(path, layout)

    def task(self, row: Row, columns: Columns, index: int) -> Task | None:
        """Turn one row into a task, or return None to leave it out."""
        problem = fields.text(row[columns.problem], "problem").strip() if columns.problem else ""
        if not problem:
            raise BadRow(f"the problem is missing or empty. {_remedy('problem', row)}")
        answer = fields.text(row[columns.answer], "answer").strip() if columns.answer else ""
        if "#### " in answer:  # GSM8K's worked solutions end in the answer
            answer = answer.rpartition("#### ")[2]
        name = fields.text(row[columns.id], "id").strip() if columns.id else str(index)
        if not name:
            raise BadRow("the id is empty")
        category = row[columns.category] if columns.category else ""
        images = self._images(row, columns) if columns.images else ()
        task = Task(
            self.layout.id_prefix + name, problem, answer, images, fields.category(category)
        )
        listed = row[columns.options] if columns.options else None
        if not listed and columns.lettered and len(answer) == 1 and answer.isalpha():
            listed = [row[column] for column in columns.lettered]
            while listed and listed[-1] in (None, ""):
                listed.pop()
        if listed:
            choices = fields.options(listed)
            right = fields.right_option(choices, answer, self.layout.answer_form)
            return self.with_options(task, choices, right, index, self.layout.shuffle_options)
        return task

    def with_options(
        self, task: Task, choices: list[str], right: int, index: int, shuffle: bool
    ) -> Task:
        if len(set(choices)) < len(choices):
            if not self.layout.allow_repeated_options:
                raise BadRow(
                    "two options are the same. Mend them, or set `allow_repeated_options: true`."
                )
            self._provenance.setdefault("repeated_options", []).append(task.task_id)
        if shuffle:
            choices, right = fields.shuffled(choices, right, self.config.seed + index)
            self._provenance["seed"] = self.config.seed
        self._lettered.add(task.task_id)
        lettered = dict(zip(ascii_uppercase, choices, strict=False))
        lines = [f"({letter}) {choice}" for letter, choice in lettered.items()]
        twins = "".join(letter for letter, choice in lettered.items() if choice == choices[right])
        return replace(
            task,
            problem="\n".join([task.problem, "", *lines]),
            reference=ascii_uppercase[right],
            grading={"same_options": twins} if len(twins) > 1 else None,
        )

    def _check_selection(self, tasks: dict[int, Task], seen_categories: set[str]) -> None:
        """Refuse a setting that matches nothing. It is a slip that would change the run."""
        config, ids = self.config, set(self.config.task_ids)
        present = {key for columns in self._shapes.values() for key in columns.by_key}
        for name in filter(None, [*(config.image_fields or ()), config.category_field]):
            if present and column_key(name) not in present:
                raise ConfigError(f"no row has a column {name!r}. {suggestion(name, present)}")
        known = set(map(column_key, seen_categories))
        if unknown := [name for name in config.category if column_key(name) not in known]:
            hint = suggestion(unknown[0], seen_categories)
            raise ConfigError(f"category: no task is in {unknown[0]!r}. {hint}")
        if missing := sorted(ids and ids - {task.task_id for task in tasks.values()}):
            raise ConfigError(f"task_ids: no selected task has the id {missing[0]!r}")
        if absent := [index for index in config.dataset_indices if index not in tasks]:
            raise ConfigError(
                f"dataset_indices: row {absent[0]} (from 0) does not exist, or another setting "
                "leaves it out"
            )

    def _grade_with(self, scorer: str) -> None:
        default = LETTER if scorer == "choice" else type(self).instruction
        self.scorer = scorer
        self.instruction = default if self.config.instruction is None else self.config.instruction

    def _images(self, row: Row, columns: Columns) -> tuple[Attachment, ...]:
        named: dict[str, Any] = {}
        for column in columns.images:
            # A name becomes a file in the workspace, so it is never taken from the data.
            stem = "".join(c for c in column_key(column) if c.isalnum() or c == "_")
            if isinstance(row[column], list):
                named |= {f"{stem}_{n}": value for n, value in enumerate(row[column], 1)}
            else:
                named[stem] = row[column]
        return tuple(fields.image(v, name, self._image_folder) for name, v in named.items() if v)

    def _tasks(self) -> Iterator[tuple[int, Task]]:
        wanted, index, known = set(self.config.dataset_indices), -1, self._shapes
        places: dict[str, int] = {}
        for where, rows in self.sources():
            for number, row in rows:
                index += 1
                if wanted and index not in wanted:
                    continue
                try:
                    if (columns := known.get(names := tuple(row))) is None:
                        columns = known[names] = self._columns(row)
                    if (task := self.task(row, columns, index)) is None:
                        continue
                    if task.task_id in places:
                        earlier = places[task.task_id]
                        raise BadRow(f"duplicate task id {task.task_id!r}, first seen at {earlier}")
                except BadRow as error:
                    raise ConfigError(f"{where} {number}: {error}") from None
                places[task.task_id] = number
                yield index, task

    def _columns(self, row: Row) -> Columns:
        columns = self.layout.columns(row)
        for what in ("id", "problem", "answer", "options"):
            named = getattr(self.config, f"{what}_field")
            if named and getattr(columns, what) is None:
                raise BadRow(f"there is no {what} under {named!r}. {_remedy(what, row)}")
        return columns


def _remedy(what: str, row: Row) -> str:
    return f"The row has {', '.join(map(repr, list(row)[:30])) or 'nothing'}; see `{what}_field`."


def _sha256(path: Path) -> str:
    try:
        return file_sha256(path)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
