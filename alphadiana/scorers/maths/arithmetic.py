"""Exact arithmetic on rational numbers, which settles most answers without SymPy."""

import math
import re
from decimal import Decimal
from fractions import Fraction

MAX_BITS = 200_000
MAX_FACTORIAL_ARGUMENT = 15_000
_MAX_LEVELS = 40
_TOKEN = re.compile(
    r"(?<![\^_\d])(\d+) ?\\frac\{ ?(\d+) ?\}\{ ?(\d+) ?\}(?!\^)|(\d+\.\d*)\\overline\{(\d+)\}"
    r"|(\d+(?:\.\d+)?)|\\[a-zA-Z]+|!!|\S"
)


class _NotRational(Exception):
    """The text is not plain arithmetic, or its value is too large to write out."""


def rational(text: str) -> Fraction | None:
    """Evaluate tidied LaTeX, if it is plain arithmetic of a size that can be worked out."""
    if text.isdecimal() and len(text) < 100:
        return Fraction(int(text))
    parser = _RationalParser(text)
    try:
        value = parser.sum()
    except (_NotRational, ZeroDivisionError):
        return None
    return None if parser.tokens else value


def with_plain_numbers(text: str) -> str:
    """Rewrite decimals, repeating decimals and mixed numbers as fractions of integers."""

    def rewrite(found: re.Match[str]) -> str:
        value = _token(found)
        if isinstance(value, str) or found[0].isdecimal():
            return found[0]
        return rf"(\frac{{{Decimal(value.numerator)}}}{{{Decimal(value.denominator)}}})"

    return _TOKEN.sub(rewrite, text)


def _token(found: re.Match[str]) -> Fraction | str:
    whole, top, bottom, start, period, number = found.groups()
    if whole:
        return _number(whole) + _number(top) / _number(bottom) if bottom.strip("0") else found[0]
    if period:
        shift = 10 ** len(start.partition(".")[2]) * (10 ** len(period) - 1)
        return _number(start) + _number(period) / Fraction(shift)
    return _number(number) if number else found[0]


def _number(digits: str) -> Fraction:
    return Fraction(Decimal(digits))  # int() refuses more than 4,300 digits


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


class _RationalParser:
    """Evaluates arithmetic by recursive descent, consuming `tokens` from the end."""

    def __init__(self, text: str) -> None:
        self.tokens = [_token(found) for found in _TOKEN.finditer(text)][::-1]
        self._depth = 0

    def sum(self) -> Fraction:
        value = self._product()
        while sign := self._take("+", "-"):
            value = self._bounded(value + self._product() * (1 if sign == "+" else -1))
        return value

    def _product(self) -> Fraction:
        value = self._signed()
        while operator := self._take("*", "/"):
            factor = self._signed()
            value = self._bounded(value * factor if operator == "*" else value / factor)
        return value

    def _signed(self) -> Fraction:
        sign = self._take("+", "-")
        value = self._atom()
        if self._take("!"):
            value = Fraction(math.factorial(self._whole(value, 0, MAX_FACTORIAL_ARGUMENT)))
        if self._take("^"):
            most = MAX_BITS // _bits(value)
            value **= self._whole(self._atom(), -most, most)
        return -value if sign == "-" else value

    def _atom(self) -> Fraction:
        if not self.tokens or self._depth > _MAX_LEVELS:
            raise _NotRational
        token = self.tokens.pop()
        if not isinstance(token, str):
            return token
        self._depth += 1
        if token == r"\frac":
            value = self._atom() / self._atom()
        elif token == r"\binom":
            n, k = (self._whole(self._atom(), 0, MAX_BITS) for _ in "nk")
            value = Fraction(math.comb(n, k))
        elif token in ("(", "{"):
            value = self.sum()
            if not self._take(")" if token == "(" else "}"):
                raise _NotRational
        else:
            raise _NotRational
        self._depth -= 1
        return value

    def _take(self, *symbols: str) -> str | None:
        if self.tokens and isinstance(self.tokens[-1], str) and self.tokens[-1] in symbols:
            return str(self.tokens.pop())
        return None

    @staticmethod
    def _whole(value: Fraction, least: int, most: int) -> int:
        if value.denominator != 1 or not least <= value <= most:
            raise _NotRational
        return value.numerator

    @staticmethod
    def _bounded(value: Fraction) -> Fraction:
        if _bits(value) > MAX_BITS:
            raise _NotRational
        return value
