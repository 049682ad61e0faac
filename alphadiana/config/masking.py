"""Taking secrets out of settings, so that neither a run's identity nor its prompts depend on
variables that the experiment has nothing to do with.

`secrets.separate` hides the value of every variable that is named like a key, and `SORT_KEY` is.
"""

import re
from collections.abc import Mapping
from typing import Any

from alphadiana.config import secrets
from alphadiana.config.variables import PROMPTS, TASK_TEXT
from alphadiana.endpoint.config import NO_KEY
from alphadiana.records import digest

_ASKED = {*PROMPTS, "model"}


def mask(value: Any, own: Any) -> Any:
    """The value without the secrets that it, or `own`, holds by name."""
    words = sorted(secrets.known_values(None), key=len, reverse=True)
    stand_ins = {word: digest(word) for word in words}  # which the environment does not hold
    disguised, keys_from = _swapped([value, own], stand_ins)
    public = secrets.separate(disguised, keys_from=keys_from)[0]
    return _swapped(public, {stand_in: word for word, stand_in in stand_ins.items()})


def for_storage(value: Any, own: Any) -> tuple[Any, secrets.Secrets]:
    """As `secrets.separate`, but what the model is asked loses only the experiment's secrets."""
    public, hidden = secrets.separate(value, keys_from=own)
    kept = {path: text for path, text in hidden.items() if _is_asked(path)}
    kept = mask(kept, own) | {path: text for path, text in hidden.items() if text == NO_KEY}
    hidden = {path: text for path, text in hidden.items() if kept.get(path) != text}
    return secrets.restore(public, kept), hidden


def _is_asked(path: str) -> bool:
    parts = re.split(r"[/.]", path)
    return parts[-1] in _ASKED or not TASK_TEXT.isdisjoint(parts)


def _swapped(value: Any, words: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _swapped(item, words) for key, item in value.items()}
    if isinstance(value, list):
        return [_swapped(item, words) for item in value]
    for word, other in words.items() if isinstance(value, str) else ():
        value = value.replace(word, other)
    return value
