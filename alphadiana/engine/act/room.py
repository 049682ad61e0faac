"""Whether this machine has room for one more attempt."""

import math
import resource
from contextlib import suppress
from pathlib import Path

import psutil

from alphadiana.errors import Halt
from alphadiana.util.machine import MACHINE, lack_of_space

_SPARE_FILES, _FILES_PER_RUN, _FILES_PER_SANDBOX = 32, 4, 24
_SPACE_FOR_RECORDS, _SPACE_FOR_SANDBOX, _MEMORY_FOR_SANDBOX = 64 << 20, 256 << 20, 512 << 20
_PATIENCE_SECONDS = 10  # with a full disk, and no attempt of ours that could free some of it
_FRESH_SECONDS = 0.05
_FIRST_HOLD_SECONDS = 30


def raise_file_limit() -> None:
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))


def slots_within_file_limit(wanted: int, runs: int, has_sandbox: bool) -> int:
    """How many attempts can be in flight before this process runs out of file descriptors."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    reserved = psutil.Process().num_fds() + _SPARE_FILES + _FILES_PER_RUN * runs
    each = _FILES_PER_SANDBOX if has_sandbox else 1.25  # a socket, and some that are closing
    if (fitting := int((limit - reserved) / each)) < 1:
        raise Halt(f"too few files may be open: raise `ulimit -n` from {limit} to 1024 or more.")
    return min(wanted, fitting)


class Room:
    """`results` are the runs' folders, and `scratch` those where attempts keep their files."""

    def __init__(self, results: list[Path], scratch: list[Path]) -> None:
        self.in_flight = 0
        self._needs = {results[0]: _SPACE_FOR_RECORDS} | dict.fromkeys(scratch, _SPACE_FOR_SANDBOX)
        self._runs_programs = bool(scratch)
        self._lack, self._looked_at, self._idle_since = "", -math.inf, math.inf
        self._most, self._shrunk_at, self._hold_seconds = math.inf, -math.inf, 0.0

    def lack(self) -> str:
        """Why no attempt should start now, if so. Raises Halt if waiting is no use."""
        now = MACHINE.now()
        if now - self._looked_at > _FRESH_SECONDS:
            lacks = (lack_of_space(folder, size) for folder, size in self._needs.items())
            self._lack, self._looked_at = next(filter(None, lacks), ""), now
        is_stuck = self._lack and not self.in_flight
        self._idle_since = min(self._idle_since, now) if is_stuck else math.inf
        if now - self._idle_since > _PATIENCE_SECONDS:
            raise Halt(f"{self._lack}. Make room there, or move TMPDIR or output_dir.")
        if self._lack or not self.in_flight:
            return self._lack
        if self.in_flight >= self._most and now - self._shrunk_at < self._hold_seconds:
            return f"this machine ran out of room, so {self._most} attempts run at once"
        if self._runs_programs and psutil.virtual_memory().available < _MEMORY_FOR_SANDBOX:
            return "this machine is short of memory"
        return ""

    def shrink(self, began: float) -> None:
        """An attempt that `began` then has met a shortage. Half as many run at once for a time,
        which is twice as long each time."""
        if began > self._shrunk_at:  # the others that met the same shortage change nothing more
            self._shrunk_at = MACHINE.now()
            self._most = max(1, (self.in_flight + 1) // 2)
            took = self._shrunk_at - began
            self._hold_seconds = 2 * max(self._hold_seconds, took, _FIRST_HOLD_SECONDS)
