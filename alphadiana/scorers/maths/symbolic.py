"""Compares expressions that need SymPy. Math-Verify compares only those that have no value.

Its own comparison rounds to six places and drops tiny differences, so wherever both sides can be
evaluated, their difference decides, at whatever precision it takes to see one.
"""

import logging
import re
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from math_verify import verify
from sympy.core.evalf import PrecisionExhausted

from alphadiana.scorers.maths.arithmetic import MAX_BITS, MAX_FACTORIAL_ARGUMENT, with_plain_numbers

Expression = Any

# It warns that it has no deadline. The process that it runs in has one.
logging.getLogger("math_verify").setLevel(logging.ERROR)

_MAX_CHARS, _MAX_LEVELS = 1000, 12
_DIGITS = 300
_CONVERSION = ConversionConfig(interpret_as_mixed_fractions=False, lowercase_symbols=False)
_COUNTS = (5, 2, 7, 12, 3, 4, 9, 6, 1, 8, 11, 16, 37, 10, 101)
_REALS = ("13/7", "-17/11", "5/13", "97/9", "-2/7", "31/8", "-61/6", "2/23", "43/17", "1013/3")


_Huge = sympy.Function("Huge")


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression | None:
    """Read one expression exactly, and evaluate it as far as is safe. None if it is not one."""
    depth = deepest = 0
    for bracket in re.findall(r"[(){}]", text):
        deepest = max(deepest, depth := depth + (1 if bracket in "({" else -1))
    if len(text) > _MAX_CHARS or deepest > _MAX_LEVELS or re.search(r"\d \d|!!|\d_|\\dots", text):
        return None
    text = re.sub(r"(\d+(?:\.\d+)?) ?°", r"(\1*\\pi/180)", text)
    text = with_plain_numbers(text).replace("*", r"\cdot ")
    # Only f, g and h are applied to what follows them: n(n+1) is a product.
    text = re.sub(r"(?<![a-zA-Z\\])([a-zA-Z]+) ?\(", _times_bracket, text)
    try:
        parsed = latex2sympy(text, normalization_config=None, conversion_config=_CONVERSION)
        if not isinstance(parsed, sympy.Expr) or parsed.is_Matrix:
            return None
        constants = {"i": sympy.I, "e": sympy.E}
        value = _evaluate(parsed, {s: constants.get(s.name, s) for s in parsed.free_symbols})
    except (MemoryError, RecursionError):
        raise
    except Exception:  # the parser raises nothing more specific
        return None
    return None if value.has(sympy.nan, sympy.zoo) else value


def _times_bracket(found: re.Match[str]) -> str:
    return found[0] if found[1] in ("f", "g", "h") else rf"{found[1]}\cdot ("


def equal(first: Expression, second: Expression) -> bool:
    if first == second:
        return True
    if any(side.has(sympy.oo, -sympy.oo, _Huge) for side in (first, second)):
        return bool(first - second == 0)
    agree = _agree_in_value(first - second)
    if agree is None or (agree and (first - second).has(sympy.Min, sympy.Max)):
        return bool(verify(first - second, sympy.S.Zero, timeout_seconds=None))
    return agree


def proportion(first: Expression, second: Expression) -> Expression | None:
    """Find the constant, other than 0, that `second` must be multiplied by to give `first`."""
    for point in _points(first.free_symbols | second.free_symbols, whole=False):
        factor = _evaluate(first, point) / _evaluate(second, point)
        if factor.is_finite and factor.is_zero is False:
            return factor if equal(first, factor * second) else None
    return None


def _agree_in_value(difference: Expression) -> bool | None:
    """Tell whether the difference is 0 at every trial point. None if it cannot be evaluated."""
    tried = 0
    for point in _points(difference.free_symbols, whole=True):
        value = _evaluate(difference, point)
        if value.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, _Huge):
            continue
        try:
            size = value.evalf(15, maxn=_DIGITS + _digits_in(value), strict=True)
        except PrecisionExhausted:  # every digit cancels, in the whole or in a part of it
            size = value.evalf(_DIGITS + _digits_in(value), chop=True)
        if not all(part.is_Number for part in size.as_real_imag()):
            return None
        # Outside the real domain, log(x^2) and 2 log(x) part ways.
        if size != 0 and (size.is_real or not point or difference.has(sympy.I)):
            return False
        tried += size == 0
    return True if tried >= (4 if difference.free_symbols else 1) else None


def _digits_in(value: Expression) -> int:
    numbers = value.atoms(sympy.Rational)
    return int(max((max(n.p.bit_length(), n.q.bit_length()) for n in numbers), default=0))


def _points(unknowns: set[Expression], whole: bool) -> list[dict[Expression, Expression]]:
    """Choose values to try. With `whole`, letters that stand for counts get positive integers."""
    symbols = sorted(unknowns, key=str)

    def value(symbol: Expression, place: int, turn: int) -> Expression:
        values = _COUNTS if whole and symbol.name.lower() in ("k", "m", "n") else _REALS
        return sympy.Rational(values[(turn * (2 * place + 1) + place) % len(values)]) + place // 8

    turns = range(len(_COUNTS) if symbols else 1)
    return [{s: value(s, place, turn) for place, s in enumerate(symbols)} for turn in turns]


def _evaluate(node: Expression, point: dict[Expression, Expression]) -> Expression:
    """Evaluate at a point, from the leaves up. A number too large to write out becomes a call of an
    unknown function, which equals only the same call."""
    if not node.args:
        return point.get(node, node)
    if isinstance(node, sympy.Sum | sympy.Product | sympy.Integral | sympy.Limit):
        return node.doit().subs(point)
    parts = [_evaluate(part, point) for part in node.args]
    if isinstance(node, sympy.Pow) and parts[0].is_number and parts[1].is_number:
        base, exponent = parts
        if base.is_Integer and base > 1 and (root := sympy.perfect_power(base)):
            base, exponent = sympy.Integer(root[0]), exponent * root[1]
        if base not in (0, 1, -1) and _exceeds(exponent * max(_digits_in(base), 1), 2 * MAX_BITS):
            return _Huge(base, exponent)
        if base.is_Rational and base < 0 and exponent.is_Rational and exponent.q % 2:
            return (-1) ** (exponent.p % 2) * (-base) ** exponent  # the real root
    elif isinstance(node, sympy.Pow) and not parts[0].is_Atom and _exceeds(parts[1], 5000):
        return _Huge(*parts)
    elif isinstance(node, sympy.factorial | sympy.binomial | sympy.gamma):
        few_chosen = len(parts) == 2 and not _exceeds(parts[1], 100)
        if _exceeds(parts[0], MAX_FACTORIAL_ARGUMENT) and not few_chosen:
            return _Huge(sympy.Function(str(node.func) + "_of")(*parts))
    elif isinstance(node, sympy.exp) and _exceeds(parts[0], MAX_BITS):
        return _Huge(sympy.E, parts[0])
    return node.func(*parts)


def _exceeds(value: Expression, limit: int) -> bool:
    return bool(value.is_number and value.is_finite and abs(value.evalf(5)) > limit)
