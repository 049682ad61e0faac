"""What the rules run: `python -m alphadiana.pipeline.jobs STAGE INVOCATION [NUMBER...]`.

Each stage imports only what it needs, because every job pays for its imports.
"""

import gc
import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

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

    folder = _folder(invocation, run)
    config = job_config(folder)
    # A later invocation waits for this presence, so that no judge is paid twice.
    heartbeat = Heartbeat(invocation.statuses, unique_name(), invocation.name, f"grade-{run}-{job}")

    def stop_if_told() -> None:
        if invocation.is_halted(STOP):
            heartbeat.on_beat = lambda: None
            os.kill(os.getpid(), signal.SIGINT)

    heartbeat.on_beat = stop_if_told
    try:
        if invocation.is_current:
            scorer = _scorer(invocation, run, folder, config)
            grade(folder, scorer, job, invocation.plan.layout.grading[run].jobs)
    except Halt as halt:
        invocation.halt(f"grade-{run}", str(halt))
    finally:
        heartbeat.stop()


def _scorer(invocation: Invocation, run: int, folder: RunFolder, config: "RunConfig") -> "Scorer":
    from alphadiana.engine.components import check_source, job_sandbox, job_scorer
    from alphadiana.scorers.registry import ScorerRegistry

    assert config.scorer
    scorer, layout = job_scorer(config), invocation.plan.layout
    check_source(folder, ScorerRegistry, config.scorer.name)
    if scorer.needs_sandbox and config.sandbox:
        from alphadiana.sandboxes.registry import SandboxRegistry

        scorer.sandbox = job_sandbox(config, layout.hidden)
        check_source(folder, SandboxRegistry, config.sandbox.name)
    if layout.grading[run].heavy:
        from alphadiana.engine.plan.memory_needs import graded_at_once

        scorer.concurrency = graded_at_once(scorer, config.cluster)
    return scorer


def merge_attempts(invocation: Invocation, run: int) -> None:
    from alphadiana.engine.act.crash_watch import discard_crashes
    from alphadiana.engine.merge import merge

    discard_crashes(folder := _folder(invocation, run))
    merge(folder)


def aggregate(invocation: Invocation, run: int) -> None:
    from alphadiana.analysis.aggregate import aggregate

    aggregate(_folder(invocation, run))


def aggregate_study(invocation: Invocation) -> None:
    from alphadiana.analysis.aggregate import aggregate_study

    aggregate_study(invocation.root)


def _folder(invocation: Invocation, run: int) -> RunFolder:
    return RunFolder(Path(invocation.plan.layout.runs[run]))


class _Scrubbed(logging.Formatter):
    """A plug-in's traceback may quote the key."""

    def format(self, record: logging.LogRecord) -> str:
        return secrets.scrub_exported(super().format(record))


def main(stage: str, folder: str, *numbers: str) -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(_Scrubbed("%(asctime)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    gc.set_threshold(*FEW_COLLECTIONS)
    own_imports.hold()
    stages = {job.__name__: job for job in (act, grade, merge_attempts, aggregate, aggregate_study)}
    try:
        stages[stage](Invocation(Path(folder)), *map(int, numbers))
    except AlphaDianaError as error:
        print(secrets.scrub_exported(str(error)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        print(secrets.scrub_exported(traceback.format_exc()), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # all is written, and freeing it object by object takes a while
