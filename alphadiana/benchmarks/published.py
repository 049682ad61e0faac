"""Published benchmarks. Task ids are those of the original AlphaDiana."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from alphadiana.benchmarks import fields
from alphadiana.benchmarks.dataset import Dataset
from alphadiana.benchmarks.layout import Columns, DatasetConfig, Layout
from alphadiana.benchmarks.rows import Row
from alphadiana.records import Task


class GSM8K(Dataset):
    """Grade-school word problems with a number for an answer."""

    name, scorer = "gsm8k", "numeric"
    layout = Layout("openai/gsm8k", "main", id_prefix="gsm8k_", id=())


class Math500(Dataset):
    """Five hundred competition problems from the MATH dataset."""

    name, scorer = "math500", "math_verify"
    layout = Layout("HuggingFaceH4/MATH-500")


class ImoAnswerBench(Dataset):
    """Olympiad problems with short answers."""

    name, scorer = "imo_answerbench", "imo_verify"
    layout = Layout("Hwilner/imo-answerbench", split="train", answer=("short_answer", "answer"))


class AimeConfig(DatasetConfig):
    year: int = Field(2026, ge=2024, le=2026, description="Both papers of this year.")


class Aime(Dataset):
    """One year of the American Invitational Mathematics Examination."""

    name, scorer = "aime", "numeric"
    layout = Layout(split="train", id_prefix="aime_", id=("problem_idx", "id"))
    Config = AimeConfig
    config: AimeConfig

    def default_layout(self) -> Layout:
        year = self.config.year
        owner = "HuggingFaceH4" if year == 2024 else "MathArena"
        return replace(Aime.layout, dataset=f"{owner}/aime_{year}")


class GpqaDiamond(Dataset):
    """Graduate science questions, from the ungated copy or in the authors' own columns."""

    name, scorer = "gpqa_diamond", "choice"
    layout = Layout(
        "fingertap/GPQA-Diamond",
        id_prefix="gpqa_",
        id=(),
        answer=("answer", "correct_answer"),
        category=("high_level_domain", "category"),
    )

    def task(self, row: Row, columns: Columns, index: int) -> Task | None:
        task = super().task(row, columns, index)
        wrong = [columns.by_key.get(f"incorrect_answer_{n}") for n in (1, 2, 3)]
        if not (task and any(wrong)):
            return task
        choices = fields.options([task.reference, *(row[name] for name in wrong if name)])
        return self.with_options(task, choices, 0, index, self.config.shuffle_options is not False)


class HleConfig(DatasetConfig):
    answer_types: list[Literal["multipleChoice", "exactMatch"]] = Field(
        ["multipleChoice"], min_length=1, description="With `exactMatch`, a judge grades them all."
    )


class Hle(Dataset):
    """Humanity's Last Exam, by default only its multiple-choice questions."""

    name = "hle"
    layout = Layout("cais/hle", id_prefix="hle_", id=())
    Config = HleConfig
    config: HleConfig

    def default_scorer(self) -> str:
        return "llm_judge" if "exactMatch" in self.config.answer_types else "choice"

    def task(self, row: Row, columns: Columns, index: int) -> Task | None:
        if "answer_type" not in row:
            raise fields.BadRow("there is no `answer_type`, so this is not HLE's layout")
        wanted = row["answer_type"] in self.config.answer_types
        return super().task(row, columns, index) if wanted else None


class MmmuPro(Dataset):
    """Multiple-choice questions about images."""

    name, scorer = "mmmu_pro", "choice"
    layout = Layout(
        "MMMU/MMMU_Pro",
        "standard (4 options)",
        id_prefix="mmmu_pro_",
        answer_form="letter",
        images=("image", *(f"image_{n}" for n in range(1, 8))),
        allow_repeated_options=True,
    )

    def task(self, row: Row, columns: Columns, index: int) -> Task | None:
        if columns.problem:
            return super().task(row, columns, index)
        # `vision` tests reading the question and its options from a picture, so no text has them.
        row = row | {"question": "The question and its options are in the image."}
        task = super().task(row, replace(columns, problem="question", options=None), index)
        if task and not task.attachments:
            raise fields.BadRow("there is neither a question nor an image")
        return task
