"""The ways in which one request goes wrong, and what each means for cost and for retrying."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

from alphadiana.util.redaction import scrub

_MAX_MESSAGE_CHARACTERS = 600
_ECHO = re.compile(r"""['"](?:input|messages)\\?['"]: |input_value=""")
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum (allowed|model) length|prompt is too long"
    r"|max_model_len|max_total_tokens",
    re.IGNORECASE,
)
_CONTEXT = re.compile(r"(?:context length|max_model_len|max_total_tokens)\D{1,8}(\d+)")
_OVERLOAD = re.compile(r"overload|resource|capacity|rate.?limit|too many requests", re.IGNORECASE)
_MODERATION = re.compile(r"moderat|flagged|content.(policy|filter)", re.IGNORECASE)


class RequestError(Exception):
    """One request has failed. `status` is the server's code, from the response's head or body;
    a cut or stalled stream has none. `sent` is false when no connection was made."""

    def __init__(
        self, message: str, status: int | None = None, *, sent: bool = True, wait: float = 0
    ) -> None:
        self._message = " ".join(message.split())
        self.status, self.sent, self.wait = status, sent, wait
        # A server may quote the whole request, whose words say nothing about what went wrong.
        self.cause = _ECHO.split(self._message[:_MAX_MESSAGE_CHARACTERS], maxsplit=1)[0]

    def __str__(self) -> str:
        head = f"HTTP {self.status}: " if self.status else ""
        return head + self._message[:_MAX_MESSAGE_CHARACTERS]

    def without(self, secrets: Iterable[str]) -> Self:
        """Take the secrets out of the message, since servers echo the key that they reject."""
        self._message = scrub(self._message, secrets)
        return self

    @property
    def refused(self) -> bool:
        """The server did no work."""
        return self.status is not None and (400 <= self.status < 500 or self.status == 503)

    @property
    def retryable(self) -> bool:
        return self.status is None or self.status in (408, 409, 425, 429) or self.status >= 500

    @property
    def is_endpoint_wide(self) -> bool:
        """It says that the server is busy or locked, and nothing about this request."""
        if self.status == 403:
            return not _MODERATION.search(self.cause)
        return self.status in (429, 503, 529) or (
            self.retryable and bool(_OVERLOAD.search(self.cause))
        )

    @property
    def denies_account(self) -> bool:
        return self.status in (401, 402) or ("insufficient_quota" in self.cause and not self.wait)

    @property
    def overflows(self) -> bool:
        if self.status and self.retryable:  # a proxy's wrapping, or else a full shared cache
            return self.status >= 500 and "maximum context length" in self.cause
        return bool(_OVERFLOW.search(self.cause))

    @property
    def stated_context(self) -> int | None:
        stated = _CONTEXT.search(self.cause)
        return int(stated[1]) if stated else None


def retry_after(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0
