"""Live progress, read from the jobs' presences."""

import os
import shutil
import sys
import threading
import time
from collections import deque
from datetime import timedelta

from alphadiana.engine.coordination.invocation import Invocation, JobPlan
from alphadiana.errors import StoreError

_RATE_WINDOW_SECONDS = 300


class Progress:
    """One line that is redrawn on a terminal, and a line now and then in a log."""

    def __init__(self, invocation: Invocation, layout: JobPlan) -> None:
        self._invocation, self._layout = invocation, layout
        self._terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._readings: deque[tuple[float, int, int]] = deque([(time.monotonic(), 0, 0)])
        self._shown = ""
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        if self._layout.pools:
            self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._stopped.set()
            self._thread.join()
            self._show()
            print(end="\n" * self._terminal, file=sys.stderr)

    def line(self) -> str:
        jobs = self._invocation.jobs()
        failed = sum(job.failed for job in jobs)
        done = sum(job.completed for job in jobs) + failed
        tokens = sum(job.output_tokens + job.arriving_tokens * (not job.over) for job in jobs)
        total, now = sum(pool.pending for pool in self._layout.pools), time.monotonic()
        self._readings.append((now, done, tokens))
        # Slow samples need a long window: keep at least the last 20 of them in it.
        while (
            now - self._readings[1][0] > _RATE_WINDOW_SECONDS and done - self._readings[1][1] > 20
        ):
            self._readings.popleft()
        then, done_then, tokens_then = self._readings[0]
        parts = [f"{done:,}/{total:,} done", f"{failed:,} failed"]
        parts.append(f"{(tokens - tokens_then) / (now - then):,.0f} tokens/s")
        if done_then < done < total:
            left = (total - done) * (now - then) / (done - done_then)
            parts.append(f"{timedelta(seconds=round(left))} left")
        if not jobs:
            parts.append("waiting for a job to start")
        return " | ".join(
            [*parts, *{job.activity for job in jobs if job.activity and job.is_alive}]
        )

    def _show(self) -> None:
        try:
            line = self.line()
            if line == self._shown and not self._terminal:
                return
            self._shown = line
            if self._terminal:
                line = f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}"
            print(line, end="" if self._terminal else "\n", file=sys.stderr, flush=True)
        except (StoreError, OSError):
            pass  # progress must never stop a run

    def _run(self) -> None:
        pause = 0.5 if self._terminal else 2.0
        while not self._stopped.wait(pause):
            self._show()
            pause = pause if self._terminal else min(pause * 1.3, 60)
