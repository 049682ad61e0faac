"""Describing an agent's crash, and telling whether two crashes are alike."""

import asyncio
import re
import traceback
from pathlib import Path

from alphadiana.util.paths import PACKAGE

# How a shell or Python reports a child process that a signal ended.
KILLED = re.compile(
    r"(?m)^(.*: line \d+: +\d+ )?(Killed|Terminated)\b|died with <Signals.SIG(KILL|TERM)"
)

_MAX_LINES, _MAX_CHARACTERS = 12, 1500
_PYTHON_FRAME = re.compile(r'(?m)^ *File "[^"]*", line \d+')
_PARTICULARS = re.compile(r"""'.*'|".*"|\w*\d\w*""")


def traceback_of(error: Exception) -> str:
    """The end of its traceback, without the frames that only led to the agent's code."""
    ours = (PACKAGE, Path(asyncio.__file__).parent)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, ours))]
    lines = [*traceback.format_list(own or frames), *traceback.format_exception_only(error)]
    return end_of("".join(lines), "the agent raised an exception")


def end_of(text: str, title: str) -> str:
    lines = [line for line in text.strip("\n").splitlines() if not line.startswith("Traceback (")]
    end = "\n".join(line[:300] for line in lines[-_MAX_LINES:])[-_MAX_CHARACTERS:]
    return f"{title}:\n{end}" if end else title


def signature(crash: str) -> str:
    """Where a Python program crashed, or else the last line without its names and numbers."""
    places = _PYTHON_FRAME.findall(crash)
    last_line = crash.rpartition("\n")[2]
    return (places[-1].strip() if places else _PARTICULARS.sub("_", last_line))[-200:]
