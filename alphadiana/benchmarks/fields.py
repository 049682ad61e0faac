"""Turns the fields of a row into text, options and images."""

import ast
import base64
import binascii
import random
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from alphadiana.records import Attachment

_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
_SIGNATURES |= {b"BM": "bmp", b"II*\0": "tiff", b"MM\0*": "tiff"}
_MAX_IMAGE_BYTES = 64 * 2**20


class BadRow(Exception):
    """A row cannot become a task. The code that catches this adds the file and line."""


def text(value: Any, what: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:  # pandas writes a missing number as NaN
        return ""
    if isinstance(value, list | dict | bytes):
        raise BadRow(f"the {what} must be text or a number, not a {type(value).__name__}")
    if isinstance(value, float) and value.is_integer():
        if abs(value) > 2**53:
            raise BadRow(f"the {what} {value} is a float that has lost digits: store it as text")
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def category(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return text(value, "category").strip()


def options(value: Any) -> list[str]:
    """Read the options from a list, a list written out as text, or a mapping from letters."""
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            raise BadRow(f'the options must be a list like ["x", "y"]: {value[:80]!r}') from None
    if isinstance(value, dict) and "".join(sorted(map(str, value))).upper() in ascii_uppercase:
        value = [value[letter] for letter in sorted(value)]
    if not isinstance(value, list) or not 2 <= len(value) <= len(ascii_uppercase):
        raise BadRow("the options must be a list of 2 to 26 texts")
    return [text(option, "option").strip() for option in value]


def right_option(choices: list[str], answer: str, form: str | None) -> int:
    """Find the place of the option that `answer` names, by its letter, its text or its index."""
    letters = list(ascii_uppercase[: len(choices)])
    names = {"letter": letters, "text": choices, "index": list(map(str, range(len(choices))))}
    keys = {"letter": answer.strip("()").upper(), "text": answer, "index": answer}
    forms = [form] if form else list(names)
    places = {f: names[f].index(keys[f]) for f in forms if keys[f] in names[f]}
    # A number alone could count from 0 or from 1.
    if not form and (len(set(places.values())) > 1 or list(places) == ["index"]):
        raise BadRow(
            f"the answer {answer!r} is ambiguous: set `answer_form` to letter, text or index "
            "(from 0)"
        )
    if not places:
        raise BadRow(f"the answer {answer[:80]!r} names none of its {len(choices)} options")
    return next(iter(places.values()))


def shuffled(choices: list[str], right: int, seed: int) -> tuple[list[str], int]:
    order = list(range(len(choices)))
    random.Random(seed).shuffle(order)
    return [choices[place] for place in order], order.index(right)


def image(value: Any, name: str, folder: Path | None) -> Attachment:
    """Read an image from bytes, a data URL or a file in `folder`, which a download lacks."""
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, str) and value.startswith("data:"):
        try:
            value = base64.b64decode(value.partition(",")[2])
        except binascii.Error:
            raise BadRow(f"{name} is not valid base64") from None
    elif isinstance(value, str) and folder:
        try:
            with (folder / value).open("rb") as file:
                value = file.read(_MAX_IMAGE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise BadRow(f"cannot read the image {value[:200]!r}: {error}") from None
    if not isinstance(value, bytes) or len(value) > _MAX_IMAGE_BYTES:
        raise BadRow(f"{name} must be bytes, a data URL or a local file, of at most 64 MB")
    kind = next((kind for start, kind in _SIGNATURES.items() if value.startswith(start)), None)
    if kind is None:
        raise BadRow(f"{name} is not a PNG, JPEG, GIF, WebP, BMP or TIFF image")
    extension = {"jpeg": "jpg"}.get(kind, kind)
    return Attachment(f"{name}.{extension}", f"image/{kind}", value)
