"""Reads the query string of a request to the viewer."""

from collections.abc import Iterable
from typing import Any

from alphadiana.errors import ConfigError


class Query:
    """The parameters of a page. One that is not given reads as empty text."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._pairs = [(key, value) for key, value in pairs if key != "token" and value]

    def __getitem__(self, key: str) -> str:
        return next(iter(self.all(key)), "")

    def all(self, key: str) -> list[str]:
        return [value for name, value in self._pairs if name == key]

    def number(self, key: str, default: int = 0) -> int:
        if (text := self[key]) and not (text.isdecimal() and len(text) < 10):
            raise ConfigError(f"`{key}` must be a whole number.")
        return int(text) if text else default

    def changed(self, **changes: Any) -> dict[str, Any]:
        return dict(self._pairs) | changes
