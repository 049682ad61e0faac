"""Compares sets of real numbers, written as intervals, as inequalities or by a rule."""

import re
from typing import Any

import sympy

from alphadiana.scorers.maths import symbolic
from alphadiana.scorers.maths.notation import enclosed, split

Region = Any

_VARIABLE = re.compile(r"[a-zA-Z]|\\(?:theta|alpha|beta|lambda)|[a-zA-Z]\([a-z]\)")
_ORDER = r"(<|>|\\le\b|\\ge\b|\\ne\b|=|\\in\b)"
_MIRRORED = {"<": ">", ">": "<", r"\le": r"\ge", r"\ge": r"\le"}


class _NoRegion(Exception):
    """The text does not describe a set of real numbers."""


def same_region(first: str, second: str) -> bool:
    variables: set[str] = set()
    try:
        one, other = (_pieces(_region(text, variables)) for text in (first, second))
    except (_NoRegion, TypeError, ValueError):  # SymPy cannot order the ends
        return False
    return len(variables) <= 1 and len(one) == len(other) and all(map(_same_piece, one, other))


def _same_piece(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    return one[2:] == other[2:] and all(map(symbolic.equal, one[:2], other[:2]))


def _pieces(region: Region) -> list[tuple[Any, ...]]:
    pieces = []
    for part in region.args if isinstance(region, sympy.Union) else [region]:
        if isinstance(part, sympy.Interval):
            pieces.append((part.start, part.end, part.left_open, part.right_open))
        elif isinstance(part, sympy.FiniteSet):
            pieces += [(point, point, False, False) for point in part.args]
        else:
            raise _NoRegion
    return sorted(pieces, key=lambda piece: piece[0].evalf())


def _region(text: str, variables: set[str]) -> Region:
    def each(parts: list[str]) -> list[Region]:
        return [_region(part, variables) for part in parts]

    if size := re.fullmatch(r"\|(\w)\| ?(<|>|\\le|\\ge)(.+)", text):
        name, order, bound = size.groups()
        word = "and" if order in ("<", r"\le") else "or"
        text = f"{name} {order} {bound} {word} {name} {_MIRRORED[order]} -({bound})"
    if len(parts := split(text, r"\bor\b|\\lor\b")) > 1:
        return sympy.Union(*each([part.rstrip(", ") for part in parts]))
    if excluded := re.fullmatch(r"(\w) ?\\ne ([^<>=a-z]+)", text):
        variables.add(excluded[1])
        return sympy.Interval(-sympy.oo, sympy.oo) - _points(excluded[2])
    if len(parts := split(text, r",? ?\band\b|\\land\b|,")) > 1:
        # "x > 0, x < 2" narrows down, while "x < 0, x > 2" can only be a list.
        common = sympy.Intersection(*each(parts))
        narrows = common != sympy.EmptySet and len(split(parts[-1], _ORDER)) > 1
        return common if narrows else sympy.Union(*each(parts))
    if len(parts := split(text, _ORDER)) > 1:
        return _solutions(parts, variables)
    if len(parts := split(text, r"\\cup\b")) > 1:
        return sympy.Union(*each(parts))
    if len(parts := split(text, r"\\setminus\b|\\backslash\b|-(?= ?\\\{)")) == 2:
        return sympy.Complement(*each(parts))
    if text == r"\mathbb{R}":
        return sympy.Interval(-sympy.oo, sympy.oo)
    return _bracketed(text, variables)


def _bracketed(text: str, variables: set[str]) -> Region:
    opening, inside, closing = enclosed(text) or ("", "", "")
    if opening.endswith("{"):
        rule = re.fullmatch(r"\w ?(?:\\in ?\\mathbb\{R\})? ?(?:\\mid|\||:)(.+)", inside)
        return _region(rule[1].strip(), set()) if rule else _points(inside)
    if len(ends := split(inside, ",")) != 2:
        raise _NoRegion
    interval = sympy.Interval(*map(_value, ends), opening == "(", closing == ")")
    if interval == sympy.EmptySet:
        raise _NoRegion
    return interval


def _solutions(chain: list[str], variables: set[str]) -> Region:
    """Read the set that `a < x < b` and the like describe. The variable must stand alone."""
    place = next((i for i in range(0, len(chain), 2) if _is_variable(chain[i])), None)
    if place is None or place > 2 or len(chain) - place > 3:
        raise _NoRegion
    variables.add(chain[place])
    bounds = [(chain[place + 1], chain[place + 2])] if place + 1 < len(chain) else []
    bounds += [(_MIRRORED.get(chain[1], chain[1]), chain[0])] if place else []
    region = sympy.Interval(-sympy.oo, sympy.oo)
    for order, bound in bounds:
        if order == r"\in":
            region &= _region(bound, variables)
        elif order == r"\ne":
            region -= _points(bound)
        elif order == "=":
            region &= _points(bound)
        elif order in ("<", r"\le"):
            region &= sympy.Interval(-sympy.oo, _value(bound), True, order == "<")
        else:
            region &= sympy.Interval(_value(bound), sympy.oo, order == ">", True)
    return region


def _is_variable(text: str) -> bool:
    return text != "e" and bool(_VARIABLE.fullmatch(text))


def _points(text: str) -> Region:
    signs = [text.replace(r"\pm", sign) for sign in "+-"]
    return sympy.FiniteSet(*(_value(point) for each in signs for point in split(each, ",")))


def _value(text: str) -> Any:
    if (value := symbolic.parse(text)) is None or value.free_symbols:
        raise _NoRegion
    return value
