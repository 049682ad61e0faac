"""The settings that every benchmark made of rows takes."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from alphadiana.settings import Settings


def as_list(value: Any) -> list[Any]:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list) else [value]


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
