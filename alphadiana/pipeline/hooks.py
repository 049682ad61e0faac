"""What happens inside Snakemake's own process: before the first job, and after the last."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alphadiana.engine.coordination.invocation import REDOING, STOP, Invocation, JobPlan
from alphadiana.engine.coordination.run_lock import RunLock
from alphadiana.errors import AlphaDianaError, StoreError
from alphadiana.pipeline.conclusion import RESUME, PendingWork, fail
from alphadiana.pipeline.progress import Progress
from alphadiana.util.files import write_json

_MAX_REASONS = 3
# A job's own log says why it failed, and on a cluster a new job may simply take over.
_ABOUT_A_FAILED_JOB = ("Error in rule", "RuleException", "Exiting because", "WorkflowError in rule")


@contextmanager
def plain_errors() -> Iterator[None]:
    """One message, in place of Snakemake's traceback."""
    try:
        yield
    except AlphaDianaError as error:
        sys.exit(fail(str(error)))


class Hooks:
    def __init__(
        self, workflow: Any, invocation: Invocation, outstanding: PendingWork, layout: JobPlan
    ) -> None:
        self._workflow, self._invocation, self._outstanding = workflow, invocation, outstanding
        self._lead = RunLock(invocation, outstanding.experiment, outstanding.works, layout)
        self._progress = Progress(invocation, layout)

    def begin(self) -> None:
        self.quieten_snakemake()
        atexit.register(self._lead.end)
        with plain_errors():
            try:
                self._lead.begin()
            except KeyboardInterrupt:
                sys.exit(130)
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)
        self._progress.start()
        gc.freeze()  # what is loaded by now stays, and need not be searched again, even at exit

    def resolve_config(self) -> None:
        try:
            self._lead.store_plan()
        except AlphaDianaError as error:
            os._exit(fail(str(error)))  # this is a thread, and Snakemake would add a traceback

    def succeed(self) -> None:
        self._end()
        reasons = self._invocation.reasons()
        self._lead.sweep()
        if not reasons:
            (self._invocation.root / REDOING).unlink(missing_ok=True)
        with plain_errors():
            if status := self._outstanding.conclude(reasons):
                sys.exit(status)

    def fail(self) -> None:
        self._end()
        reasons = self._invocation.reasons() or self._last_words()
        sys.exit(fail("\n".join([*reasons[:_MAX_REASONS], RESUME])))

    def quieten_snakemake(self) -> None:
        """Our progress line takes the place of its account of each job, which its log keeps."""
        logging.raiseExceptions = False  # its log may lie on the disk that has filled up
        if not self._workflow.output_settings.verbose:
            for handler in self._workflow.logger_manager.logger.handlers:
                if not isinstance(handler, logging.FileHandler):
                    handler.addFilter(_is_news)

    def _end(self) -> None:
        self._progress.stop()
        self._lead.end()
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):  # the scheduler's would delay the exit by 1 s
                thread.cancel()

    def _stop(self, number: int, frame: object) -> None:
        """Left alone, Snakemake would wait for its jobs, and they would work on for days."""
        self._outstanding.was_stopped = True
        self._invocation.halt(STOP, f"stopped by {signal.Signals(number).name}")
        raise KeyboardInterrupt

    def _last_words(self) -> list[str]:
        try:
            write_json(self._invocation.folder / "disk-check", "." * 65536, durable=True)
        except StoreError as error:  # so the jobs could not say what was wrong
            return [f"cannot write in {self._invocation.root}: {str(error).rpartition(': ')[2]}"]
        logs = sorted(self._invocation.logs.glob("*.log"))
        return [
            f"{log.read_text(errors='replace').strip().rpartition(os.linesep)[2]} (see {log})"
            for log in logs
            if not log.name.startswith("server")
        ] or ["a job was killed, perhaps for lack of memory: see the log in .snakemake/log"]


class NoHooks:
    def begin(self) -> None:
        pass

    resolve_config = succeed = fail = begin


def _is_news(record: logging.LogRecord) -> bool:
    message = f"{record.msg} {getattr(record, 'rule_msg', '')}".strip()
    about_a_job = message.startswith(_ABOUT_A_FAILED_JOB) and "sbatch" not in message
    return record.levelno >= logging.ERROR and not about_a_job
