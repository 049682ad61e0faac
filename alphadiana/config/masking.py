"""Takes secrets out of settings, so that neither a run's identity nor its prompts depend on
variables that the experiment has nothing to do with.

`secrets.separate` hides the value of every variable that is named like a key, and `SORT_KEY` is.
"""

import re
from typing import Any

from alphadiana.config import secrets
from alphadiana.config.variables import PROMPTS, TASK_TEXT
from alphadiana.endpoint.config import NO_KEY

_ASKED = {*PROMPTS, "model"}


def mask(value: Any, own: Any) -> Any:
    """Hide the secrets that `value` or `own` holds by name, whatever the environment holds."""
    return secrets.separate(value, keys_from=own, with_environment=False)[0]


def for_storage(value: Any, own: Any) -> tuple[Any, secrets.Secrets]:
    """Split as `secrets.separate` does, but hide only the experiment's own secrets in prompts."""
    public, hidden = secrets.separate(value, keys_from=own)
    kept = {path: text for path, text in hidden.items() if _is_asked(path)}
    kept = mask(kept, own) | {path: text for path, text in hidden.items() if text == NO_KEY}
    hidden = {path: text for path, text in hidden.items() if kept.get(path) != text}
    return secrets.restore(public, kept), hidden


def _is_asked(path: str) -> bool:
    parts = re.split(r"[/.]", path)
    return parts[-1] in _ASKED or not TASK_TEXT.isdisjoint(parts)
