"""Where a benchmark's rows come from, and which column holds what: by default, and as set."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from string import ascii_lowercase
from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from alphadiana.benchmarks.fields import BadRow
from alphadiana.settings import Settings

_SAME_IN_CONFIG = ["dataset", "data_config", "split", "answer_form"]
_SAME_IN_CONFIG += ["shuffle_options", "allow_repeated_options"]


class DatasetConfig(Settings):
    """Says where the rows are, which column holds what, and which rows to run."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str = Field("", description="A JSONL, JSON, CSV, TSV or Parquet file to read instead.")
    dataset: str = Field("", description="A Hugging Face id, or a folder with the same layout.")
    data_config: str = Field("", description="Which of the dataset's configurations.")
    split: str = Field("", description="Default: the benchmark's own, else `test`.")
    revision: str = Field(
        "", description="A commit, tag or branch. Default: `main` as it was at the first download."
    )

    id_field: str = Field("", description="Default: `id`, else the row's number from 0.")
    problem_field: str = Field("", description="Default: `problem`, `question` or `prompt`.")
    answer_field: str = Field("", description="Default: `answer` or `expected_answer`.")
    category_field: str = Field("", description="Default: `category` or `subject`.")
    options_field: str = Field("", description="Default: `options` or `choices`.")
    answer_form: Literal["letter", "text", "index"] | None = Field(
        None, description="How the answer names its option. Needed only where that is ambiguous."
    )
    image_fields: list[str] | None = Field(None, description="Default: `image`. `[]` sends none.")

    dataset_indices: list[NonNegativeInt] = Field([], description="Only these rows, from 0.")
    task_ids: list[str] = Field([], description="Only these tasks.")
    category: list[str] = Field([], description="Only tasks of these categories.")
    max_tasks: PositiveInt | None = Field(None, description="Only the first of those selected.")

    instruction: str | None = Field(
        None, description="Replaces the instruction on the answer's form. Empty sends none."
    )
    shuffle_options: bool | None = Field(
        None, description="Default: only GPQA's original columns, whose first option is right."
    )
    seed: int = Field(42, description="Row n is shuffled with `seed + n`.")
    allow_repeated_options: bool | None = Field(
        None, description="Accept a question that has one option twice. Default: only `mmmu_pro`."
    )

    @field_validator("dataset_indices", "task_ids", "category", "image_fields", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any, info: Any) -> Any:
        if value is None or value == "":
            return None if info.field_name == "image_fields" else []
        if isinstance(value, str) and info.field_name == "dataset_indices":
            return value.strip("[]").split(",")  # as `-o` passes it
        return value if isinstance(value, list | tuple) else [value]

    @field_validator("path", "dataset", "data_config", "split", "revision", mode="before")
    @classmethod
    def _null_is_unset(cls, value: Any) -> Any:
        return "" if value is None else str(value) if hasattr(value, "__fspath__") else value


def column_key(name: str) -> str:
    """Normalise a column's name, so that `Problem ID` and `problem_id` are the same."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The name of each column in one row, or None where the row has no such column."""

    id: str | None
    problem: str | None
    answer: str | None
    category: str | None
    options: str | None
    images: list[str]
    lettered: list[str]  # options in columns named A, B, C...
    by_key: dict[str, str]


@dataclass(frozen=True)
class Layout:
    """A benchmark's dataset, and the names that each column may have, the preferred first."""

    dataset: str = ""
    data_config: str = ""
    split: str = "test"
    id_prefix: str = ""
    id: tuple[str, ...] = ("id", "task_id", "problem_id", "question_id", "unique_id")
    problem: tuple[str, ...] = ("problem", "question", "prompt")
    answer: tuple[str, ...] = ("answer", "expected_answer", "final_answer", "ground_truth")
    category: tuple[str, ...] = ("category", "subject")
    options: tuple[str, ...] = ("options", "choices")
    answer_form: str | None = None
    images: tuple[str, ...] = ("image",)
    shuffle_options: bool = False
    allow_repeated_options: bool = False

    def configured(self, config: DatasetConfig) -> "Layout":
        """Return this layout with the user's settings laid over it."""
        given: dict[str, Any] = {key: getattr(config, key) for key in _SAME_IN_CONFIG}
        for role in ("id", "problem", "answer", "category", "options"):
            if name := getattr(config, f"{role}_field"):
                given[role] = (column_key(name),)
        images = self.images if config.image_fields is None else config.image_fields
        given["images"] = tuple(map(column_key, images))
        return replace(self, **{k: value for k, value in given.items() if value not in ("", None)})

    def columns(self, names: Iterable[str]) -> Columns:
        by_key: dict[str, str] = {}
        for name in names:
            key = column_key(name)
            if by_key.setdefault(key, name) != name and key in (*self.problem, *self.answer):
                raise BadRow(f"both {by_key[key]!r} and {name!r} are there: rename one")

        def first(keys: tuple[str, ...]) -> str | None:
            return next((by_key[key] for key in keys if key in by_key), None)

        lettered = [by_key[key] for key in takewhile(by_key.__contains__, ascii_lowercase)]
        return Columns(
            id=first(self.id),
            problem=first(self.problem),
            answer=first(self.answer),
            category=first(self.category),
            options=first(self.options),
            images=[by_key[key] for key in self.images if key in by_key],
            lettered=lettered if len(lettered) > 1 else [],
            by_key=by_key,
        )
