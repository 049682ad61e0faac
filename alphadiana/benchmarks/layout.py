"""Where a benchmark's rows come from, and which column holds what."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from string import ascii_lowercase
from typing import Any

from alphadiana.benchmarks.cells import BadRow
from alphadiana.benchmarks.config import DatasetConfig

_SAME_IN_CONFIG = ["dataset", "data_config", "split", "answer_form"]
_SAME_IN_CONFIG += ["shuffle_options", "allow_repeated_options"]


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
