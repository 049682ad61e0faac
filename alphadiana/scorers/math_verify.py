"""The `math_verify` and `imo_verify` scorers, for answers that are mathematics."""

import re
from typing import Any

from alphadiana.records import Task
from alphadiana.scorers.answers.extract import Reader
from alphadiana.scorers.answers.letters import Letters
from alphadiana.scorers.answers.quantities import Quantities
from alphadiana.scorers.answers.words import Words, same_text
from alphadiana.scorers.choice import is_right_letter
from alphadiana.scorers.maths.compare import is_prose, same_maths
from alphadiana.scorers.rules import RuleScorer

_OPTION = re.compile(r"(?:\\text\w*\{)?\([A-Z]\)\}?|\\text\w*\{[A-Z]\}")


class MathVerify(RuleScorer):
    """Accepts an answer that is mathematically equal to the reference."""

    name = "math_verify"

    def identity(self) -> dict[str, Any]:
        from importlib.metadata import version

        libraries = ("math-verify", "latex2sympy2-extended", "sympy")
        return super().identity() | {name: version(name) for name in libraries}

    def reader(self, task: Task) -> Reader:
        if _OPTION.fullmatch(task.reference):
            return Letters()
        return Words(task.reference) if is_prose(task.reference) else Quantities()

    def matches(self, task: Task, answer: str) -> bool:
        if _OPTION.fullmatch(task.reference):
            return is_right_letter(task, answer)
        if is_prose(task.reference):
            return same_text(task.reference, answer)
        return same_maths(task.reference, answer)

    def matches_together(self, task: Task, answers: tuple[str, ...]) -> bool:
        return not is_prose(task.reference) and same_maths(task.reference, ", ".join(answers))


class ImoVerify(MathVerify):
    """Also accepts other wordings of the condition that often ends an olympiad answer."""

    name = "imo_verify"
    _REMARK = re.compile(
        r"(?i)[\s,$]*(?:\\q?quad|\\[ ,;])*\s*(?:\\text\{)?[\s(]*"
        r"\b(?:where|for (?:some|any|all|every))\b(.*)"
    )
    _ONLY_NAMES_A_CONSTANT = re.compile(
        r"(?i)(?>(?:\\text|\\in|\\mathbb\{R\}|[\s${}().,]|\\[ ,;]"
        r"|\b(?:[a-z]|is|are|an|and|any|some|arbitrary|real|constants?|numbers?)\b)*)"
    )

    def matches(self, task: Task, answer: str) -> bool:
        if super().matches(task, answer):
            return True
        (expected, condition), (given, other) = map(self._parts, (task.reference, answer))
        if (expected, given) == (task.reference, answer):
            return False
        same_condition = condition == other or bool(condition and same_maths(condition, other))
        return same_condition and same_maths(expected, given)

    def _parts(self, text: str) -> tuple[str, str]:
        """Split an answer from its condition, dropping one like "for any real constant c"."""
        found = len(text) < 1000 and self._REMARK.search(text)
        if not found:
            return text, ""
        is_empty = self._ONLY_NAMES_A_CONSTANT.fullmatch(found[1])
        return text[: found.start()], "" if is_empty else found[1].strip(" }")
