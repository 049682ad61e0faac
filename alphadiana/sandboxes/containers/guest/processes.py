"""The processes of a sandbox: starting an image's own, and halting those that an agent left."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

_SECONDS_FOR_ENTRYPOINT = 10
_TCP_LISTENS, _UNIX_LISTENS = "0A", "00010000"


def start(entrypoint: list[str], folder: str) -> None:
    """Start the entry point, and wait until it has handed over to its command or had time to."""
    idle = ["sh", "-c", "sleep infinity"]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        [*entrypoint, *idle], cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet, process_group=0
    )
    deadline = time.monotonic() + _SECONDS_FOR_ENTRYPOINT
    while process.poll() is None and time.monotonic() < deadline:
        if any(command_line(pid) == "sleep infinity" for pid in others()):
            return
        time.sleep(0.02)


def halt(keep_all: bool, cut_short: bool) -> None:
    """Prints the command lines of the services. With any, the processes are suspended; without,
    they are ended. An agent that was `cut_short` keeps nothing but its services' sessions."""
    send_all(signal.SIGSTOP)
    sockets = listening_sockets()
    services = [pid for pid in others() if keep_all or holds_any(pid, sockets)]
    print(json.dumps([command_line(pid)[:200] for pid in services[:20]]))
    sessions = {session(pid) for pid in services}
    for pid in others():
        if not services or (cut_short and session(pid) not in sessions):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def resume() -> None:
    send_all(signal.SIGCONT)


def send_all(number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, number)


def others() -> list[int]:
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if pid not in (1, os.getpid()) and command_line(pid)]


def command_line(pid: int) -> str:
    """A process's command line, or nothing if it has ended."""
    with suppress(OSError):
        words = Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ")
        return words.decode(errors="replace").strip()
    return ""


def session(pid: int) -> int:
    with suppress(ProcessLookupError):
        return os.getsid(pid)
    return 0


def listening_sockets() -> set[str]:
    def rows(*tables: str) -> list[list[str]]:
        files = filter(Path.exists, (Path("/proc/net", table) for table in tables))
        texts = (file.read_text(errors="replace") for file in files)
        return [line.split() for text in texts for line in text.splitlines()[1:]]

    inodes = [row[9] for row in rows("tcp", "tcp6") if row[3] == _TCP_LISTENS]
    inodes += [row[9] for row in rows("udp", "udp6") if row[2].endswith(":0000")]
    inodes += [row[6] for row in rows("unix") if row[3:4] == [_UNIX_LISTENS]]
    return {f"socket:[{inode}]" for inode in inodes}


def holds_any(pid: int, sockets: set[str]) -> bool:
    try:
        return any(str(link.readlink()) in sockets for link in Path(f"/proc/{pid}/fd").iterdir())
    except PermissionError:
        return True  # it became another user, which is what services do
    except OSError:
        return False


if __name__ == "__main__":
    if os.getppid() != 1:
        sys.exit("the sandbox has no processes of its own")  # these signals would reach the user's
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
