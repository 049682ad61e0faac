"""The `act` job: keeps its share of attempts in flight until its pool has no work left."""

import asyncio
import itertools
import resource
import signal
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import uvloop

from alphadiana.config import secrets
from alphadiana.config.stored import job_agent, job_config, job_sandbox, job_scorer
from alphadiana.endpoint.client import Endpoint
from alphadiana.engine.attempt import Actor
from alphadiana.engine.chains import Chain, remaining, share
from alphadiana.engine.claims import Claim, Claims
from alphadiana.engine.folder import History, RunFolder
from alphadiana.engine.invocation import Invocation
from alphadiana.engine.journal import Journal, unique_name
from alphadiana.engine.leases import Heartbeat
from alphadiana.engine.lookout import Lookout
from alphadiana.errors import AlphaDianaError, Halt, HandOver, SetupError
from alphadiana.registry import tear_down

_MOST_OUTAGES = 4  # under one sample, in one job


def act(invocation: Invocation, pool: int, job: int) -> None:
    with suppress(ValueError, OSError):  # a socket for each attempt in flight
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 16), most_files))
    heartbeat = Heartbeat(invocation.roster, unique_name(), invocation.name, f"{pool}-{job}")
    try:
        # Checked after our presence is written: a newer invocation either sees us or is seen.
        if invocation.is_current:
            uvloop.run(Worker(invocation, pool, job, heartbeat).run())
    finally:
        heartbeat.stop()


class Worker:
    def __init__(self, invocation: Invocation, pool: int, job: int, heartbeat: Heartbeat) -> None:
        self._invocation, self._heartbeat, self._me = invocation, heartbeat, heartbeat.presence
        self._layout, self._job = invocation.plan.layout, job
        self._pool = self._layout.pools[pool]
        self._claims = Claims(invocation, pool, job, self._me, self._remaining)
        self._lookout = Lookout(invocation, pool, self._me)
        self._actors = self._lookout.actors
        self._run_slots: dict[int, asyncio.Semaphore] = {}
        self._histories: dict[tuple[object, ...], History] = {}

    async def run(self) -> None:
        loop, task, lookout = asyncio.get_running_loop(), asyncio.current_task(), self._lookout

        def cancel() -> None:
            lookout.is_cancelled = True
            if task and not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, cancel)
        self._heartbeat.on_beat = lambda: lookout.look(lambda: loop.call_soon_threadsafe(cancel))
        try:
            await lookout.wait_for_predecessors()
            lookout.look(cancel)
            # A job that waited long in the queue need not load a model for nothing.
            if lookout.is_open and self._claims.any_left():
                await self._work()
        except* (Halt, SetupError) as halts:
            lookout.halt(_first(halts))
        except* asyncio.CancelledError:
            lookout.is_cancelled = True
        except* AlphaDianaError as errors:
            lookout.halt(_first(errors))
            raise _first(errors) from None
        except* Exception as errors:
            raise _first(errors) from None  # so that the log ends with its cause
        finally:
            self._heartbeat.on_beat = lambda: None
        if lookout.is_cancelled:
            raise HandOver("stopped; the attempts in flight are recorded as interrupted")
        if lookout.hands_over and not lookout.draining:
            raise HandOver("near its time limit; a new job takes over")

    async def _work(self) -> None:
        folders = {run: RunFolder(Path(self._layout.runs[run])) for run in self._pool.runs}
        async with AsyncExitStack() as stack:
            access = {}
            if serve := job_config(folders[self._pool.runs[0]]).serve:
                from alphadiana.engine.serving import served

                self._me.activity = f"starting {serve.model}"
                log = self._invocation.logs / f"server-{self._me.name}.log"
                access = await stack.enter_async_context(served(serve, log))
                self._me.activity = ""
            for run, folder in folders.items():
                actor = self._actors[run] = await self._open(run, folder, access, stack)
                # A cell of a study may allow itself fewer attempts than its endpoint does.
                jobs = 1 if self._pool.fixed_chunks else self._pool.jobs
                own_cap = share(actor.config.max_concurrent, self._job, jobs)
                self._run_slots[run] = asyncio.Semaphore(max(1, own_cap))
            self._lookout.look()
            supply = iter(self._claims)
            async with asyncio.TaskGroup() as slots:
                for _ in range(min(self._pool.slots[self._job], self._pool.pending)):
                    slots.create_task(self._fill_slot(supply))

    async def _open(
        self, run: int, folder: RunFolder, access: dict[str, str], stack: AsyncExitStack
    ) -> Actor:
        """`access` is the address and key of a server that this job started."""
        config = job_config(folder)
        journal = Journal(folder.attempts_dir, self._me.name)
        stack.callback(journal.close)
        agent = job_agent(folder, config, access)
        model = agent.Config.parse(config.agent.config | access)
        sandbox = endpoint = attend = None
        if model.addresses and (agent.needs_model or model.model):
            endpoint = Endpoint(model, outage_timeout=config.outage_timeout)
            await stack.enter_async_context(endpoint)
        if config.sandbox:
            sandbox = job_sandbox(config, self._layout.hidden)
            stack.push_async_callback(tear_down, sandbox)
            if (scorer := job_scorer(config)).needs_sandbox:
                scorer.sandbox, attend = sandbox, scorer.attend
        stack.push_async_callback(tear_down, agent)
        keys = secrets.known_values([config.model_dump(), access])
        count = partial(self._lookout.count, run)
        return Actor(folder, config, model, agent, endpoint, sandbox, journal, keys, count, attend)

    async def _fill_slot(self, supply: Iterator[tuple[Claim, Chain]]) -> None:
        while self._lookout.is_open and (item := next(supply, None)):
            claim, chain = item
            try:
                async with self._run_slots[chain.run]:
                    if await self._run_chain(claim, chain):
                        self._claims.finished(claim)
            except (Halt, SetupError) as halt:
                self._lookout.halt(halt)  # the other attempts may still finish

    async def _run_chain(self, claim: Claim, chain: Chain) -> bool:
        """True if nothing is left of it."""
        actor, memory = self._actors[chain.run], None
        if actor.config.memory.policy == "frozen":
            memory = actor.frozen_memory
        elif chain.memory:
            memory = actor.folder.packs.read(*chain.memory)
        for todo in chain.samples:
            for tries in itertools.count():
                if claim.is_lost or not self._lookout.may_start(chain.run):
                    return False
                end, memory = await actor.attempt(todo, memory)
                self._lookout.time_limit.observe(end.wall_time_sec)
                todo.attempt += 1
                todo.failures += end.status == "failed"
                if end.status == "completed" or todo.failures > actor.config.task_retries:
                    break
                if tries >= _MOST_OUTAGES + actor.config.task_retries:
                    self._me.failed += 1  # it may be what brings the server down
                    return False
            self._me.completed += end.status == "completed"
            self._me.failed += end.status == "failed"
        return True

    def _remaining(self, chunk: list[Chain], holders: list[str]) -> list[Chain]:
        left: list[Chain] = []
        for chain in chunk:
            actor = self._actors[chain.run]
            # A job that was taken for dead may have written more since.
            journals = (actor.folder.attempts_dir / f"{holder}.jsonl" for holder in holders)
            key = (chain.run, *((path, path.stat().st_size) for path in journals if path.exists()))
            if key not in self._histories:
                self._histories[key] = actor.folder.history(grades=False, writers=holders)
            left += remaining([chain], self._histories[key], actor.config, same_invocation=True)
        return left


def _first(errors: BaseException) -> BaseException:
    return _first(errors.exceptions[0]) if isinstance(errors, BaseExceptionGroup) else errors
