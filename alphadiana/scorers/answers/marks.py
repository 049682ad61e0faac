"""Finds the places where a message gives an answer outright: boxes and statements."""

import re
from collections import deque
from typing import NamedTuple

_MAX_BOX_CHARS = 20_000
_MAX_STATEMENT_CHARS = 1000
_MAX_MARKS = 64

_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?![a-zA-Z])\s*")
_OPENS_WITH_BOX = re.compile(r"\W*?(?:\w ?= ?)?\\(?:boxed|fbox)")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_UNBRACED = re.compile(r"(?:[^\s$\\]|\\[^\s)\]])*")
_STATEMENT = re.compile(
    r"""
      \bans(?:wers?)?\b
        (?:\ (?:to|for)\ [^.:\n]{1,60}? | \ \([\w ]{1,20}\) | \ (?:choice|option|here))?
        [*_"'} ]{0,4}
        (?: [:：=] | [-–—]\s | ,?\ ?(?:therefore,?\ |then,?\ )?
            (?:is|are|(?:should|must|will|would|has\ to)\ be|becomes|remains)\b [*_ ]{0,3}:? )
    | ^[#*_ ]{0,8} (?:final\ )?answer [*_ ]{0,4}$
    | \b(?:(?:correct|right|best|final)\ (?:choice|option|one|letter|statement|value|result)
          |(?:my\ |^[*_]{0,2})(?:choice|selection))
        [*_]{0,2} (?::|\ is\b:?)
    | \b(?:I|we)(?:'ll|'d|\ will|\ would)?
        \ (?:go\ with|(?:choose|pick|select|answer|say)(?=\ option|\ \W*(?-i:[A-Z])\b))
    | \b(?:change|changing|revise)\ my\ answer\ to\b | \bcorrection[*_]{0,2}: | \bI\ meant?\b
    | \b(?:actually|wait|sorry|oops|no)[,:!.]?\ (?:it|that)(?:'s|\ is|\ should\ be|\ must\ be)\b
    | <answer> | 答案\s?[是为為:：]+
    | ^\#{4}(?=\ ?[-$]*[\d.,/]+\ *$) | ^(?-i:A):(?=\ [^\n]{0,40}\s*\Z)(?=\ [-$.]*\d)
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_FILLER = re.compile(r"(?:\n> |[\s:]|[*_]+(?=[\s:])|```\w*|\}|-(?= \D))*")
_DISPLAY = re.compile(r"\\\[.*?\\\]|\$\$.*?\$\$|[^\n]*(?:\n[-*•] [^\n]*)*", re.DOTALL)
_QUOTED = re.compile(r'"((?:[^"\\\n]|\\.)*)"|[^,}\n]*')


class Mark(NamedTuple):
    """One boxed answer, or one statement such as "the answer is 5", with its place."""

    start: int
    end: int  # of a box, or of the words that introduce a statement
    text: str | None  # None: a box that is never closed
    boxed: bool
    ends_message: bool = False  # nothing shows that the statement is complete

    @property
    def introduces_box(self) -> bool:
        return not self.boxed and bool(_OPENS_WITH_BOX.match(self.text or ""))


def closing_brace(text: str, opening: int) -> int | None:
    depth = 0
    for brace in _BRACE.finditer(text, opening, opening + _MAX_BOX_CHARS):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.start()
    return None


def find_marks(message: str) -> list[Mark]:
    """Find the last few marks, in order. One that lies inside a box is part of that box."""
    boxes = [_box(message, found) for found in deque(_BOX.finditer(message), _MAX_MARKS)]
    statements = deque(_STATEMENT.finditer(message), _MAX_MARKS)
    marks: list[Mark] = []
    for mark in sorted([*boxes, *(_statement(message, found) for found in statements)]):
        if not (marks and marks[-1].boxed and mark.start < marks[-1].end):
            marks.append(mark)
    return marks


def _box(message: str, found: re.Match[str]) -> Mark:
    start, inside = found.span()
    if not message.startswith("{", inside):
        end = _end_of(_UNBRACED, message, inside)
        return Mark(start, end, message[inside:end].rstrip(".,"), True, end == len(message))
    closing = closing_brace(message, inside)
    if closing is None:
        return Mark(start, inside, None, True)
    sign = "-" if message.endswith(("$-", "= -", "=-", "is -"), 0, start) else ""
    return Mark(start, closing + 1, sign + message[inside + 1 : closing], True)


def _statement(message: str, found: re.Match[str]) -> Mark:
    begin = _end_of(_FILLER, message, found.end())
    if found[0].lower() == "<answer>":
        end = message.find("</answer>", begin, begin + _MAX_STATEMENT_CHARS)
        if end >= 0:
            return Mark(*found.span(), message[begin:end].strip(), False)
    if '"' in found[0] and (field := _QUOTED.match(message, begin, begin + _MAX_STATEMENT_CHARS)):
        text = (field[1] or field[0]).replace("\\\\", "\\")
        return Mark(*found.span(), text, False, field.end() == len(message))
    end = _end_of(_DISPLAY, message, begin)
    text = re.sub(r"\s*\n[-*•] ", ", ", message[begin:end][:_MAX_STATEMENT_CHARS])
    complete = end < len(message) or re.search(r"[.!] |\D[.!]$|\S\*\*$", text)
    return Mark(*found.span(), " ".join(text.split()), False, not complete)


def _end_of(pattern: re.Pattern[str], message: str, start: int) -> int:
    found = pattern.match(message, start, start + _MAX_BOX_CHARS)
    return found.end() if found else start
