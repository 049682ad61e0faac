"""The `act` job: keeps its share of attempts in flight until its pool has no work left."""

import asyncio
import signal
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import uvloop

from alphadiana.config import secrets
from alphadiana.endpoint.client import Endpoint
from alphadiana.endpoint.served import ServedModel
from alphadiana.engine.act.admission import Admission
from alphadiana.engine.act.attempt import AttemptRunner
from alphadiana.engine.act.crash_watch import CrashWatch
from alphadiana.engine.act.room import Room, raise_file_limit, slots_within_file_limit
from alphadiana.engine.components import job_agent, job_config, job_sandbox, job_scorer
from alphadiana.engine.coordination.invocation import Invocation
from alphadiana.engine.coordination.work_queue import Claim, WorkQueue
from alphadiana.engine.plan.chains import Chain, PendingSample, remaining, share
from alphadiana.errors import AlphaDianaError, Halt, HandOver, SetupError
from alphadiana.harness.outcome import AttemptResult
from alphadiana.registry import tear_down
from alphadiana.store.job_status import Heartbeat
from alphadiana.store.journal import Journal, unique_name
from alphadiana.store.run_folder import History, RunFolder
from alphadiana.util.machine import MACHINE

_MAX_INTERRUPTIONS = 5  # of one sample, in one job
_MAX_SAMPLES_GIVEN_UP = 3  # in a row, before the job takes no more
_FIRST_PAUSE = 0.25  # seconds before an interrupted attempt is made again; it doubles


def act(invocation: Invocation, pool: int, job: int) -> None:
    raise_file_limit()
    heartbeat = Heartbeat(invocation.statuses, unique_name(), invocation.name, f"{pool}-{job}")
    try:
        # Checked after our presence is written: a newer invocation either sees us or is seen.
        if invocation.is_current:
            uvloop.run(ActJob(invocation, pool, job, heartbeat).run())
    finally:
        heartbeat.stop()


class ActJob:
    def __init__(self, invocation: Invocation, pool: int, job: int, heartbeat: Heartbeat) -> None:
        self._invocation, self._heartbeat, self._me = invocation, heartbeat, heartbeat.presence
        self._layout, self._job = invocation.plan.layout, job
        self._pool = self._layout.pools[pool]
        self._queue = WorkQueue(invocation, pool, job, self._me, self._remaining)
        self._admission = Admission(invocation, pool, self._me)
        self._runners = self._admission.runners
        self._run_slots: dict[int, asyncio.Semaphore] = {}
        self._histories: dict[tuple[object, ...], History] = {}
        self._crash_watches: dict[int, CrashWatch] = {}
        self._given_up = 0

    async def run(self) -> None:
        loop, task, admission = asyncio.get_running_loop(), asyncio.current_task(), self._admission

        def cancel() -> None:
            admission.is_cancelled = True
            if task and not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, cancel)
        self._heartbeat.on_beat = lambda: admission.look(lambda: loop.call_soon_threadsafe(cancel))
        try:
            await admission.wait_for_predecessors()
            admission.look(cancel)
            # A job that waited long in the queue need not load a model for nothing.
            if admission.is_open and self._queue.any_left():
                await self._work()
        except* (Halt, SetupError) as halts:
            admission.halt(_first(halts))
        except* asyncio.CancelledError:
            admission.is_cancelled = True
        except* AlphaDianaError as errors:
            admission.halt(_first(errors))
            raise _first(errors) from None
        except* Exception as errors:
            raise _first(errors) from None  # so that the log ends with its cause
        finally:
            self._heartbeat.on_beat = lambda: None
        if admission.is_cancelled:
            raise HandOver("stopped; the attempts in flight are recorded as interrupted")
        if admission.hands_over and not admission.draining:
            raise HandOver("near its time limit; a new job takes over")

    async def _work(self) -> None:
        folders = {run: RunFolder(Path(self._layout.runs[run])) for run in self._pool.runs}
        async with AsyncExitStack() as stack:
            access = {}
            if serve := job_config(folders[self._pool.runs[0]]).serve:
                from alphadiana.engine.serving.process import served

                self._me.activity = f"starting {serve.model}"
                log = self._invocation.logs / f"server-{self._me.name}.log"
                access = await stack.enter_async_context(served(serve, log))
                self._me.activity = ""
            for run, folder in folders.items():
                runner = self._runners[run] = await self._open(run, folder, access, stack)
                # A cell of a study may allow itself fewer attempts than its endpoint does.
                jobs = 1 if self._pool.fixed_chunks else self._pool.jobs
                own_cap = share(runner.config.max_concurrent, self._job, jobs)
                self._run_slots[run] = asyncio.Semaphore(max(1, own_cap))
                self._crash_watches[run] = CrashWatch(folder, runner.config, self._invocation)
            self._admission.look()
            supply = iter(self._queue)
            async with asyncio.TaskGroup() as slots:
                for _ in range(self._measure_room()):
                    slots.create_task(self._fill_slot(supply))

    def _measure_room(self) -> int:
        """Returns how many attempts may be in flight."""
        runners = self._runners.values()
        scratch = [
            f for runner in runners if runner.sandbox for f in runner.sandbox.scratch_folders()
        ]
        has_sandbox = bool(scratch)
        if any(runner.config.memory.policy != "isolated" for runner in runners):
            scratch.append(Path(tempfile.gettempdir()))
        MACHINE.watch(scratch)
        self._room = Room([runner.folder.path for runner in runners], scratch)
        wanted = min(self._pool.slots[self._job], self._pool.pending)
        if (slots := slots_within_file_limit(wanted, len(runners), has_sandbox)) < wanted:
            self._admission.remark = f"`ulimit -n` allows only {slots:,} attempts at once in a job"
        return slots

    async def _open(
        self, run: int, folder: RunFolder, access: dict[str, str], stack: AsyncExitStack
    ) -> AttemptRunner:
        """`access` is the address and key of a server that this job started."""
        config = job_config(folder)
        journal = Journal(folder.attempts_dir, self._me.name)
        stack.callback(journal.close)
        agent = job_agent(folder, config, access)
        model = agent.Config.parse(config.agent.config | access)
        sandbox = endpoint = collect_artifacts = None
        if model.addresses and (agent.needs_model or model.model):
            served = ServedModel(folder.first_seen, config.harmless_changes)
            endpoint = Endpoint(model, outage_timeout=config.outage_timeout, served=served)
            await stack.enter_async_context(endpoint)
        if config.sandbox:
            sandbox = job_sandbox(config, self._layout.hidden)
            stack.push_async_callback(tear_down, sandbox)
            if (scorer := job_scorer(config)).needs_sandbox:
                scorer.sandbox, collect_artifacts = sandbox, scorer.collect_artifacts
                self._me.activity = "trying the tests"
                await scorer.preflight(list(folder.tasks.values()))
        stack.push_async_callback(tear_down, agent)
        keys = secrets.redactor(folder.manifest.config, str(folder.path), access)
        count = partial(self._admission.count, run)
        return AttemptRunner(
            folder, config, model, agent, endpoint, sandbox, journal, keys, count, collect_artifacts
        )

    async def _fill_slot(self, supply: Iterator[tuple[Claim, Chain]]) -> None:
        while self._admission.is_open and (item := next(supply, None)):
            claim, chain = item
            try:
                async with self._run_slots[chain.run]:
                    if await self._run_chain(claim, chain):
                        self._queue.finished(claim)
            except (Halt, SetupError) as halt:
                self._admission.halt(halt)  # the other attempts may still finish

    async def _run_chain(self, claim: Claim, chain: Chain) -> bool:
        """True if nothing is left of it."""
        runner = self._runners[chain.run]
        memory = runner.starting_memory(chain.memory)
        for todo in chain.samples:
            interruptions = 0
            while True:
                if not await self._wait_for_turn(claim, chain.run):
                    return False
                outcome, memory = await self._attempt(chain.run, todo, memory)
                if outcome.status == "completed" or todo.failures > runner.config.task_retries:
                    break
                if outcome.status == "interrupted":
                    if (interruptions := interruptions + 1) == _MAX_INTERRUPTIONS:
                        self._give_up(todo, runner.redactor.hide(outcome.error))
                        return False
                    await asyncio.sleep(_FIRST_PAUSE * 2**interruptions)
            self._me.completed += outcome.status == "completed"
            self._me.failed += outcome.status == "failed"
            self._given_up = 0
        return True

    async def _wait_for_turn(self, claim: Claim, run: int) -> bool:
        """False if no attempt of this run is to start any more."""
        while not claim.is_lost and self._admission.may_start(run):
            self._admission.lack = self._room.lack()
            if not (self._admission.lack or self._crash_watches[run].is_in_doubt):
                return True
            await asyncio.sleep(0.1)
        return False

    async def _attempt(
        self, run: int, todo: PendingSample, memory: bytes | None
    ) -> tuple[AttemptResult, bytes | None]:
        began, watch, end = MACHINE.now(), self._crash_watches[run], None
        watch.begin()
        self._room.in_flight += 1
        try:
            outcome, end, memory = await self._runners[run].attempt(todo, memory)
        finally:
            self._room.in_flight -= 1
            if reason := watch.see(end):
                self._admission.halt_run(run, reason)
        if outcome.blame == "machine":
            self._room.shrink(began)
        self._admission.time_limit.observe(end.wall_time_sec)
        todo.attempt += 1
        todo.failures += outcome.status == "failed"
        return outcome, memory

    def _give_up(self, todo: PendingSample, error: str) -> None:
        """The sample may itself be the cause, so the first few do not stop the others."""
        reason = f"task {todo.task_id!r} was interrupted {_MAX_INTERRUPTIONS} times: {error}"
        self._me.failed += 1
        self._given_up += 1
        self._invocation.halt("interruptions", reason)
        self._admission.draining |= self._given_up >= _MAX_SAMPLES_GIVEN_UP

    def _remaining(self, chunk: list[Chain], holders: list[str]) -> list[Chain]:
        left: list[Chain] = []
        for chain in chunk:
            runner = self._runners[chain.run]
            # A job that was taken for dead may have written more since.
            journals = (runner.folder.attempts_dir / f"{holder}.jsonl" for holder in holders)
            key = (chain.run, *((path, path.stat().st_size) for path in journals if path.exists()))
            if key not in self._histories:
                self._histories[key] = runner.folder.history(grades=False, writers=holders)
            left += remaining([chain], self._histories[key], runner.config, same_invocation=True)
        return left


def _first(errors: BaseException) -> BaseException:
    return _first(errors.exceptions[0]) if isinstance(errors, BaseExceptionGroup) else errors
