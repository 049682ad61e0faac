"""Running a plain scorer in forked processes, which are killed when it hangs or swells.

Nothing is sent to or from a worker for each sample. It takes the next number from a shared counter,
notes it where the supervisor can see it, and writes the grade to a journal of its own.
"""

import mmap
import os
import select
import signal
import sys
import tempfile
import time
from contextlib import suppress
from typing import NoReturn

import psutil

from alphadiana.engine.grade.grader import AttemptGrader
from alphadiana.errors import StoreError
from alphadiana.store.journal import Journal
from alphadiana.util.process_tree import die_with_parent

_POLL = 0.05
_SLOW = 2  # seconds on one sample, after which another worker carries on with the rest
_MAX_WORKERS = 8
_NO_SAMPLE = -1


class GraderProcess:
    """One forked worker, as its supervisor sees it."""

    def __init__(self, grader: AttemptGrader, counter: int) -> None:
        self._note = memoryview(mmap.mmap(-1, 8)).cast("q")
        self._note[0] = self._seen = _NO_SAMPLE
        self._since = time.monotonic()
        self._pipe, complaints = os.pipe()
        self._status: int | None = None
        parent = os.getpid()
        _flush()
        self.pid = os.fork()
        if not self.pid:
            self._work(grader, counter, parent, complaints)
        os.close(complaints)
        os.set_blocking(self._pipe, False)

    def _work(self, grader: AttemptGrader, counter: int, parent: int, complaints: int) -> NoReturn:
        try:
            die_with_parent()
            if os.getppid() == parent:
                journal = Journal(grader.folder.grades_dir)
                # Processes share a file's offset, and moving it is atomic.
                while (place := os.lseek(counter, 1, os.SEEK_CUR) - 1) < len(grader.pending):
                    self._note[0] = place
                    grader.announce(grader.pending[place], journal)
                    journal.write(grader.grade(grader.pending[place]))
                self._note[0] = _NO_SAMPLE
                journal.close()
        except StoreError as error:
            os.write(complaints, str(error).encode())
        finally:
            _flush()
            os._exit(0)

    def fileno(self) -> int:
        return self._pipe

    @property
    def place(self) -> int:
        return self._note[0]

    def seconds_on_sample(self) -> float:
        if self.place != self._seen or self.place == _NO_SAMPLE:
            self._seen, self._since = self.place, time.monotonic()
        return time.monotonic() - self._since

    def exit_status(self) -> int | None:
        if self._status is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status

    def growth(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self.pid).memory_info().rss - psutil.Process().memory_info().rss
        return 0

    def end(self) -> str:
        """Kills it, and what it started, if need be. Returns why it could not store a grade."""
        if self.exit_status() is None:
            with suppress(psutil.Error):
                for process in psutil.Process(self.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        with os.fdopen(self._pipe, "rb", buffering=0) as pipe:
            return (pipe.read(4096) or b"").decode(errors="replace")


class Supervisor:
    """Starts workers, and records a sample as ungraded if its worker hangs, swells or dies."""

    def __init__(self, grader: AttemptGrader) -> None:
        self._grader = grader
        self._journal = Journal(grader.folder.grades_dir)
        self._workers: list[GraderProcess] = []

    def run(self) -> None:
        with tempfile.TemporaryFile() as file:
            counter = file.fileno()
            try:
                while True:
                    waiting = os.lseek(counter, 0, os.SEEK_CUR) < len(self._grader.pending)
                    if waiting and self._needs_worker():
                        self._workers.append(GraderProcess(self._grader, counter))
                    if not self._workers:
                        return
                    if select.select(self._workers, [], [], _POLL)[0]:
                        time.sleep(0.002)  # a pipe closes just before its process can be reaped
                    for worker in list(self._workers):
                        self._inspect(worker)
            finally:
                for worker in self._workers:
                    worker.end()
                self._journal.close()

    def _needs_worker(self) -> bool:
        all_slow = all(worker.seconds_on_sample() > _SLOW for worker in self._workers)
        return all_slow and len(self._workers) < _MAX_WORKERS

    def _inspect(self, worker: GraderProcess) -> None:
        scorer, status = self._grader.scorer, worker.exit_status()
        seconds = worker.seconds_on_sample()
        swollen = status is None and seconds > _POLL / 2 and worker.growth() > scorer.memory
        if status is None and seconds <= scorer.deadline and not swollen:
            return
        self._workers.remove(worker)
        if complaint := worker.end():
            raise StoreError(complaint)
        if worker.place == _NO_SAMPLE:
            if status:
                raise StoreError(f"a grading process ended with status {status} outside any sample")
            return
        work = self._grader.pending[worker.place]
        if swollen:
            record = work.ungraded(f"the scorer was stopped at {scorer.memory >> 20} MB of memory")
        elif status is None:
            record = work.overdue(scorer.deadline)
        else:
            record = work.ungraded(f"the scorer's process ended with status {status}")
        self._journal.write(record)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
