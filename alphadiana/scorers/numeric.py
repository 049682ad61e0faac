"""The `numeric` scorer, for answers that are one number."""

import re
from fractions import Fraction
from functools import cached_property

from pydantic import Field, NonNegativeFloat

from alphadiana.records import Task
from alphadiana.scorers.answers.extract import Reader
from alphadiana.scorers.answers.quantities import Quantities
from alphadiana.scorers.maths.arithmetic import rational
from alphadiana.scorers.maths.compare import normal_form, same_maths
from alphadiana.scorers.maths.units import split_unit
from alphadiana.scorers.rules import RuleConfig, RuleScorer

_DECIMAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


class NumericConfig(RuleConfig):
    tolerance: NonNegativeFloat = Field(
        0,
        description="The error allowed, as a share of the reference (absolute if that is 0). "
        "Two integers must always be equal.",
    )


class Numeric(RuleScorer):
    """Accepts the reference's number in any notation, within the tolerance."""

    name = "numeric"
    Config = NumericConfig
    config: NumericConfig

    def check_task(self, task: Task) -> None:
        if not _DECIMAL.fullmatch(task.reference):
            super().check_task(task)
            if rational(split_unit(normal_form(task.reference), bare_letters=True)[0]) is None:
                remedy = "Write decimals with a point; use math_verify for expressions and lists, "
                raise self.refuse(task, "a number", remedy + "exact_match for text.")

    def reader(self, task: Task) -> Reader:
        return Quantities()

    def matches(self, task: Task, answer: str) -> bool:
        reference = task.reference
        if (reference + answer).isascii() and reference.isdigit() and answer.isdigit():
            return reference.lstrip("0") == answer.lstrip("0")
        reference = re.sub(r"(?<=\d) ([mgshL])$", r"\\text{\1}", reference)
        return same_maths(reference, answer, self._tolerance)

    @cached_property
    def _tolerance(self) -> Fraction:
        return Fraction(str(self.config.tolerance))
