"""The grade stage: give a verdict to each completed attempt that has none under this scorer."""

import functools
import gc
import inspect
import zlib
from collections import defaultdict

from alphadiana.engine.folder import RunFolder
from alphadiana.engine.grade_work import Grader, Work, wait_for
from alphadiana.engine.grade_workers import Supervisor
from alphadiana.engine.history import JournalReader
from alphadiana.engine.journal import Journal
from alphadiana.machine import MACHINE
from alphadiana.records import grade_fingerprint
from alphadiana.registry import tear_down
from alphadiana.scorers.base import Scorer


def grade(folder: RunFolder, scorer: Scorer, shard: int, shards: int) -> None:
    """Grades share number `shard`, from 0. Each grade is stored as soon as it is known."""
    try:
        grader = Grader(folder, scorer, _pending(folder, shard, shards))
        if inspect.iscoroutinefunction(scorer.score):
            import asyncio

            asyncio.run(_grade_concurrently(grader))
            return
        Supervisor(grader).run()
        wait_for(scorer.teardown())
    finally:
        gc.unfreeze()


def _pending(folder: RunFolder, shard: int, shards: int) -> list[Work]:
    """Reads one writer at a time, so that only what is to be graded stays in memory."""
    reader = JournalReader(folder.path)
    graded: defaultdict[str, set[tuple[int, str, bool]]] = defaultdict(set)
    for record in reader.grades():
        if record.correct is not None:
            graded[record.writer].add((record.serial, record.fingerprint, record.as_thought))

    scorer, tasks, pending = folder.manifest["fingerprints"]["grading"], folder.tasks, []
    # A verdict given before the run's first closed thought was recorded is given again.
    thinks = functools.cache(lambda: any(end.closed_a_thought for end in folder.ends()))
    for writer in reader.writers():
        done = graded.pop(writer, set())
        history = folder.history(grades=False, writers=[writer])
        for (task_id, sample_id), attempts in history.items():
            if task_id not in tasks or (zlib.crc32(task_id.encode()) + sample_id) % shards != shard:
                continue
            fingerprint = grade_fingerprint(scorer, tasks[task_id])
            for attempt in attempts:
                if attempt.end and attempt.status == "completed":
                    as_thought = attempt.end.cut_without_tags and thinks()
                    if (attempt.start.serial, fingerprint, as_thought) not in done:
                        pending.append(Work(attempt, tasks[task_id], fingerprint, as_thought))
        del history
    gc.freeze()  # a collection in a worker would otherwise copy every page of its parent
    return pending


async def _grade_concurrently(grader: Grader) -> None:
    import asyncio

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
