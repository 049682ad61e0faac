"""Errors whose message is written for the user, and shown without a traceback.

AlphaDianaError
├── ConfigError      the experiment, or a file that it names, is wrong
│   └── DownloadError    its tasks cannot be fetched from this machine
├── SetupError       this machine lacks something
├── StoreError       a run's folder cannot be read or written
│   └── DamagedFrame     one part of a pack file cannot be read
├── AttemptFailed    the machinery broke under one attempt
│   ├── ProviderFailed   ...because the server failed a request that was sound
│   ├── CutByOutage      ...because the server went down
│   ├── MachineShort     ...because this machine ran out of disk, memory or file descriptors
│   └── SandboxBroke     ...because its sandbox did not start, or ended under it
├── BudgetSpent      one attempt used up a declared budget
├── HandOver         a job ends with work left, for another job to do
└── Halt             no attempt can succeed now; the run stops and can be resumed
"""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

from alphadiana.records import StopReason


class AlphaDianaError(Exception):
    pass


class ConfigError(AlphaDianaError):
    pass


class DownloadError(ConfigError):
    pass


class SetupError(AlphaDianaError):
    pass


class StoreError(AlphaDianaError):
    pass


class DamagedFrame(StoreError):
    pass


class AttemptFailed(AlphaDianaError):
    pass


class ProviderFailed(AttemptFailed):
    pass


class MachineShort(AttemptFailed):
    pass


class CutByOutage(AttemptFailed):
    pass


class SandboxBroke(AttemptFailed):
    pass


class BudgetSpent(AlphaDianaError):
    def __init__(self, stop_reason: StopReason) -> None:
        super().__init__(f"the attempt reached its limit ({stop_reason})")
        self.stop_reason: StopReason = stop_reason


class HandOver(AlphaDianaError):
    pass


class Halt(AlphaDianaError):
    pass


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or all of them."""
    choices = sorted(choices)
    if near := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is not installed. In the AlphaDiana checkout, run: "
            f"pip install '.[{extra}]'"
        ) from error
