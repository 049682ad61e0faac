"""Bounds on memory, disk and processes that need no cgroups, and so no root."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import psutil

from alphadiana.sandboxes.box import Box
from alphadiana.sandboxes.usage import NamelessFiles, files_in, greediest

_SHORTEST_PAUSE = 0.25
_MAX_CPU_SHARE = 0.05


@dataclass
class BoxUsage:
    processes: int
    disk_bytes: int
    too_greedy: list[psutil.Process]
    is_stopped: bool  # the program itself, by a signal


class Watchdog:
    """Looks at all the boxes of a job in one pass, a few times a second."""

    def __init__(self) -> None:
        self._boxes: dict[Box, int] = {}
        self._uncounted_bytes: dict[Box, int] = {}
        self._task: asyncio.Task[None] | None = None

    def watch(self, box: Box, pid: int) -> None:
        """Bound the descendants of `pid`."""
        self._boxes[box], self._uncounted_bytes[box] = pid, 0
        self._task = self._task or asyncio.create_task(self._patrol())

    def count_disk_anew(self, box: Box) -> None:
        """Count only what is written after the next reading."""
        self._uncounted_bytes.pop(box, None)

    def forget(self, box: Box) -> None:
        self._boxes.pop(box, None)
        self._uncounted_bytes.pop(box, None)
        if self._task and not self._boxes:
            self._task.cancel()
            self._task = None

    async def _patrol(self) -> None:
        cost = 0.0
        while True:
            await asyncio.sleep(max(_SHORTEST_PAUSE, cost / _MAX_CPU_SHARE))
            with suppress(OSError):  # such as no descriptor to spare; the next pass may have one
                readings, cost = await asyncio.to_thread(_inspect, dict(self._boxes))
                for box in readings.keys() & self._boxes.keys():
                    self._enforce(box, readings[box])

    def _enforce(self, box: Box, reading: BoxUsage) -> None:
        box.context.was_stopped |= reading.is_stopped and not box.context.clock.is_paused
        uncounted = self._uncounted_bytes.setdefault(box, reading.disk_bytes)
        if reading.processes > box.limits.processes:
            box.stop("processes")
        elif reading.disk_bytes - uncounted > box.limits.disk_mb << 20:
            box.stop("disk_mb")
        else:
            for process in reading.too_greedy:
                box.kill_for_memory(process)


def _inspect(boxes: dict[Box, int]) -> tuple[dict[Box, BoxUsage], float]:
    began = time.thread_time()
    children = defaultdict(list)
    for process in psutil.process_iter(["ppid", "status"]):
        children[process.info["ppid"]].append(process)
    readings = {}
    for box, pid in boxes.items():
        tree = children.pop(pid, [])
        is_stopped = bool(tree) and all(p.info["status"] == psutil.STATUS_STOPPED for p in tree)
        for process in tree:
            tree += children.pop(process.pid, [])
        nameless = NamelessFiles(tree)
        on_disk = nameless.on_disk | files_in(box.written_folders)
        in_memory = nameless.in_memory | files_in(box.memory_folders)
        too_greedy = greediest(tree, in_memory, nameless.holders, box.limits.memory_mb << 20)
        readings[box] = BoxUsage(len(tree), sum(on_disk.values()), too_greedy, is_stopped)
    return readings, time.thread_time() - began
