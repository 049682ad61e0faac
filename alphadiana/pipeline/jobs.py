"""What the rules run: `python -m alphadiana.pipeline.jobs STAGE INVOCATION [ARGUMENT...]`.

Each stage imports only what it needs, because every job pays for its imports.
"""

import gc
import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from alphadiana import FEW_COLLECTIONS
from alphadiana.config import secrets
from alphadiana.engine.coordination.invocation import STOP, Invocation
from alphadiana.errors import AlphaDianaError, Halt
from alphadiana.store.run_folder import RunFolder
from alphadiana.util import own_imports

if TYPE_CHECKING:
    from alphadiana.config.schema import RunConfig
    from alphadiana.scorers.base import Scorer


def act(invocation: Invocation, pool: int, job: int) -> None:
    from alphadiana.engine.act.job import act

    act(invocation, pool, job)


def grade(invocation: Invocation, run: int, job: int) -> None:
    from alphadiana.engine.components import job_config
    from alphadiana.engine.grade.job import grade
    from alphadiana.store.job_status import Heartbeat
    from alphadiana.store.journal import unique_name

    folder = RunFolder(Path(invocation.plan.job_plan.runs[run]))
    config = job_config(folder)
    # A later invocation waits for this status file, so that no judge is paid twice.
    heartbeat = Heartbeat(invocation.statuses, unique_name(), invocation.name, f"grade-{run}-{job}")

    def stop_if_told() -> None:
        if invocation.is_halted(STOP):
            heartbeat.on_beat = lambda: None
            os.kill(os.getpid(), signal.SIGINT)

    heartbeat.on_beat = stop_if_told
    try:
        if invocation.is_current:
            scorer = _scorer(invocation, run, folder, config)
            grade(folder, scorer, job, invocation.plan.job_plan.grading[run].jobs)
    except Halt as halt:
        invocation.halt(f"grade-{run}", str(halt))
    finally:
        heartbeat.stop()


def _scorer(invocation: Invocation, run: int, folder: RunFolder, config: "RunConfig") -> "Scorer":
    from alphadiana.engine.components import check_source, job_sandbox, job_scorer
    from alphadiana.scorers.registry import ScorerRegistry

    assert config.scorer
    scorer, job_plan = job_scorer(config), invocation.plan.job_plan
    check_source(folder, ScorerRegistry, config.scorer.name)
    if scorer.needs_sandbox and config.sandbox:
        from alphadiana.sandboxes.registry import SandboxRegistry

        scorer.sandbox = job_sandbox(config, job_plan.hidden)
        check_source(folder, SandboxRegistry, config.sandbox.name)
    if job_plan.grading[run].heavy:
        from alphadiana.engine.plan.memory_needs import graded_at_once

        scorer.concurrency = graded_at_once(scorer, config.cluster)
    return scorer


def merge_attempts(invocation: Invocation, path: Path) -> None:
    from alphadiana.engine.act.crash_watch import discard_crashes
    from alphadiana.engine.merge import merge

    discard_crashes(folder := RunFolder(path))
    merge(folder)


def aggregate(invocation: Invocation, path: Path) -> None:
    from alphadiana.analysis.aggregate import aggregate

    aggregate(RunFolder(path))


def aggregate_study(invocation: Invocation, path: Path) -> None:
    from alphadiana.analysis.aggregate import aggregate_study

    aggregate_study(path)


def write_tables(invocation: Invocation, *paths: Path) -> None:
    """The last three stages at once, for a run on which they do not succeed as jobs."""
    for path in paths:
        merge_attempts(invocation, path)
        aggregate(invocation, path)
    if invocation.root not in paths:
        aggregate_study(invocation, invocation.root)


class _Scrubbed(logging.Formatter):
    """Takes keys out of log lines, since a plug-in's traceback may quote one."""

    def format(self, record: logging.LogRecord) -> str:
        return secrets.scrub_exported(super().format(record))


def run(log: TextIO, stage: str, folder: str, *words: str, logger: str = "alphadiana") -> int:
    """Run a stage in this process, and return its exit status."""
    handler = logging.StreamHandler(log)
    handler.setFormatter(_Scrubbed("%(asctime)s %(message)s"))
    logging.getLogger(logger).addHandler(handler)
    stages: list[Any] = [act, grade, merge_attempts, aggregate, aggregate_study, write_tables]
    arguments = (int(word) if word.isdecimal() else Path(word) for word in words)
    try:
        next(job for job in stages if job.__name__ == stage)(Invocation(Path(folder)), *arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        text = str(error) if isinstance(error, AlphaDianaError) else traceback.format_exc()
        print(secrets.scrub_exported(text), file=log)
        return 1
    finally:
        logging.getLogger(logger).removeHandler(handler)
    return 0


if __name__ == "__main__":
    gc.set_threshold(*FEW_COLLECTIONS)
    own_imports.hold()
    status = run(sys.stderr, *sys.argv[1:], logger="root")
    sys.stdout.flush()
    os._exit(status)  # all is written, and freeing it object by object takes a while
