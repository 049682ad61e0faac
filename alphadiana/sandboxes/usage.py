"""Measuring the memory and the disk space that a sandbox's processes hold."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

FileId = tuple[int, int]  # device and inode, so that a file counts once under all its names
Sizes = dict[FileId, int]
_LEAST_FILE_BYTES = 4096  # so that empty files are not free
_MAPPING = re.compile(rb"(?ms)^\S+ \S{4} \S+ (\w+):(\w+) (\d+) .*?^Pss: +(\d+)")


class NamelessFiles:
    """Files that exist only because a process holds them open."""

    def __init__(self, processes: Iterable[psutil.Process]) -> None:
        self.on_disk: Sizes = {}
        self.in_memory: Sizes = {}
        self.holders: dict[FileId, set[int]] = defaultdict(set)
        for process in processes:
            with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
                for descriptor in descriptors:
                    with suppress(OSError):
                        self._add(process.pid, descriptor.path)

    def _add(self, pid: int, descriptor: str) -> None:
        if (name := os.readlink(descriptor)).endswith(" (deleted)"):  # noqa: PTH115
            info = Path(descriptor).stat()
            sizes = self.in_memory if name.startswith("/memfd:") else self.on_disk
            sizes[info.st_dev, info.st_ino] = info.st_blocks * 512
            self.holders[info.st_dev, info.st_ino].add(pid)


def files_in(folders: Iterable[Path]) -> Sizes:
    sizes: Sizes = {}
    waiting = [str(folder) for folder in folders]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    info = entry.stat(follow_symlinks=False)
                    sizes[info.st_dev, info.st_ino] = max(info.st_blocks * 512, _LEAST_FILE_BYTES)
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
    return sizes


def greediest(
    processes: list[psutil.Process], files: Sizes, holders: dict[FileId, set[int]], most: int
) -> list[psutil.Process]:
    """The largest processes, as many as must go for the rest and the memory `files` to fit."""
    resident = {process: _resident(process) for process in processes}
    if sum(resident.values()) + sum(files.values()) <= most:
        return []
    # Forked workers share their pages. Counting those once is slow, so it comes second.
    shares = Counter({process.pid: _own_share(process, files) for process in processes})
    excess = shares.total() + sum(files.values()) - most
    for file in files.keys() & holders.keys():
        shares.update(dict.fromkeys(holders[file], files[file] // len(holders[file])))
    chosen = []
    for process in sorted(processes, key=lambda process: -shares[process.pid]):
        if excess > 0 and shares[process.pid]:
            chosen.append(process)
            excess -= shares[process.pid]
    return chosen


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def _own_share(process: psutil.Process, counted: Sizes) -> int:
    """Its part of the pages that it maps, less those of the files that are `counted` whole."""
    try:
        mappings = _MAPPING.findall(Path(f"/proc/{process.pid}/smaps").read_bytes())
    except OSError:
        return _resident(process)
    return sum(
        int(kilobytes) << 10
        for major, minor, inode, kilobytes in mappings
        if (os.makedev(int(major, 16), int(minor, 16)), int(inode)) not in counted
    )
