"""The grade stage: give a verdict to each completed attempt that has none under this scorer."""

import asyncio
import functools
import gc
import inspect
import zlib
from collections import defaultdict
from contextlib import suppress

from alphadiana.engine.components import job_config, job_scorer
from alphadiana.engine.grade.grader import AttemptGrader, GradeRequest, wait_for
from alphadiana.engine.grade.process_pool import Supervisor
from alphadiana.errors import ConfigError
from alphadiana.records import grade_fingerprint
from alphadiana.registry import tear_down
from alphadiana.scorers.base import Scorer
from alphadiana.scorers.registry import ScorerRegistry
from alphadiana.store.journal import Journal
from alphadiana.store.journal_reader import JournalReader
from alphadiana.store.run_folder import RunFolder
from alphadiana.util.machine import MACHINE


def grade(folder: RunFolder, scorer: Scorer, shard: int, shards: int) -> None:
    """Grades share number `shard`, from 0. Each grade is stored as soon as it is known."""
    try:
        grader = AttemptGrader(folder, scorer, _pending(folder, shard, shards))
        if inspect.iscoroutinefunction(scorer.score):
            asyncio.run(_grade_concurrently(grader))
            return
        Supervisor(grader).run()
        wait_for(scorer.teardown())
    finally:
        gc.unfreeze()


def _pending(folder: RunFolder, shard: int, shards: int) -> list[GradeRequest]:
    """The attempts that need a grade. Only one writer's journal is in memory at a time."""
    reader = JournalReader(folder.path)
    graded: defaultdict[str, set[tuple[int, str, bool]]] = defaultdict(set)
    for record in reader.grades():
        if record.correct is not None:
            graded[record.writer].add((record.serial, record.fingerprint, record.as_thought))

    scorer, tasks, pending = folder.manifest.fingerprints.grading, folder.tasks, []
    # A verdict given before the run's first closed thought was recorded is given again.
    thinks = functools.cache(lambda: any(end.closed_a_thought for end in folder.ends()))
    for writer in reader.writers():
        done = graded.pop(writer, set())
        history = folder.history(grades=False, writers=[writer])
        for (task_id, sample_id), attempts in history.items():
            task = tasks.get(task_id)
            if not task or (zlib.crc32(task_id.encode()) + sample_id) % shards != shard:
                continue
            fingerprint = grade_fingerprint(scorer, task)
            for attempt in attempts:
                if attempt.end and attempt.status == "completed":
                    as_thought = attempt.end.cut_without_tags and thinks()
                    if (attempt.start.serial, fingerprint, as_thought) not in done:
                        pending.append(GradeRequest(attempt, task, fingerprint, as_thought))
        del history
    gc.freeze()  # a collection in a worker would otherwise copy every page of its parent
    return pending


async def _grade_concurrently(grader: AttemptGrader) -> None:
    if grader.scorer.needs_sandbox and grader.pending:
        MACHINE.watch(grader.scorer.sandbox.scratch_folders())
    scorer, journal, queue = grader.scorer, Journal(grader.folder.grades_dir), iter(grader.pending)

    async def consume() -> None:
        for work in queue:
            grader.announce(work, journal)
            journal.write(await grader.grade_async(work))

    consumers = [asyncio.create_task(consume()) for _ in range(scorer.concurrency)]
    try:
        await asyncio.gather(*consumers)
    finally:
        for consumer in consumers:
            consumer.cancel()
        await asyncio.wait(consumers)
        journal.close()
        await tear_down(scorer)


def grade_if_free(folder: RunFolder) -> None:
    """Grade what a live or dead run has completed, if that takes no judge and no sandbox."""
    from alphadiana.config.resolve import scorer_fingerprint

    if folder.manifest.scorer_name not in ScorerRegistry.built_in:
        return  # opening a run must not import whatever its manifest names
    with suppress(ConfigError, KeyError):  # a scorer that is not installed here
        config = job_config(folder)
        assert config.scorer
        scorer = job_scorer(config)
        same = scorer_fingerprint(config.scorer, scorer) == folder.manifest.fingerprints.grading
        if same and not (scorer.needs_sandbox or inspect.iscoroutinefunction(scorer.score)):
            grade(folder, scorer, shard=0, shards=1)
