"""Whether an `act` job may start another attempt, given what the other processes do and want."""

import asyncio
from collections.abc import Callable

from alphadiana.config.secrets import scrub_exported
from alphadiana.engine.act.attempt import AttemptRunner
from alphadiana.engine.coordination.invocation import STOP, Invocation
from alphadiana.engine.coordination.slurm import TimeLimit
from alphadiana.errors import Halt
from alphadiana.records import Call
from alphadiana.store.job_status import JobStatus

_MAX_FRUITLESS_JOBS = 3


class Admission:
    def __init__(self, invocation: Invocation, pool: int, me: JobStatus) -> None:
        self.runners: dict[int, AttemptRunner] = {}
        self.time_limit = TimeLimit()
        self.draining = False  # nothing more is to start, here or in a successor
        self.hands_over = False  # a successor is to continue
        self.is_cancelled = False  # by a signal, which may have reached its server too
        self.lack = self.remark = ""  # for the progress line: what holds attempts back
        self._halted_runs: set[int] = set()
        self._invocation, self._scope, self._me = invocation, f"pool-{pool}", me
        self._spent_elsewhere = dict(enumerate(invocation.plan.tokens_spent))
        me.tokens_by_run = dict.fromkeys(invocation.plan.layout.pools[pool].runs, 0)

    @property
    def is_open(self) -> bool:
        return not (self.draining or self.hands_over)

    def may_start(self, run: int) -> bool:
        budget = self.runners[run].config.token_budget
        if budget and (spent := self._spent_elsewhere[run] + self._me.tokens_by_run[run]) >= budget:
            name = self.runners[run].folder.manifest.run_id
            reason = f"{name} has used {spent:,} tokens of its token_budget of {budget:,}."
            self.halt_run(run, f"{reason} Raise it.")
        if run in self._halted_runs:
            self.draining |= len(self._halted_runs) == len(self.runners)
            return False
        if self.time_limit.is_near and self._invocation.plan.layout.on_cluster:
            self.hands_over = True
        elif self.time_limit.is_near:
            self.halt(Halt("this SLURM allocation is near its time limit."))
        return self.is_open

    def count(self, run: int, call: Call) -> None:
        output = (call.output_tokens or 0) + call.seen_tokens
        self._me.output_tokens += output
        self._me.tokens_by_run[run] += output + (call.input_tokens or 0)

    def halt(self, reason: BaseException) -> None:
        """Stop every job of this pool, once its attempts in flight are over."""
        self.draining = True
        if not self.is_cancelled:
            self._invocation.halt(self._scope, scrub_exported(str(reason)))

    def halt_run(self, run: int, reason: str) -> None:
        """Start no more attempts of one run, in any job. The other cells of a study go on."""
        self._halted_runs.add(run)
        self._invocation.halt(f"run-{run}", reason)

    def look(self, cancel: Callable[[], object] = lambda: None) -> None:
        """On each heartbeat, and so on its thread."""
        invocation, runners = self._invocation, dict(self.runners)
        for runner in runners.values():
            runner.journal.sync()
        if invocation.is_halted(STOP):
            self.draining = True
            cancel()
        lead = invocation.statuses.read(invocation.name)
        # On a cluster the work goes on without Snakemake; on a workstation it was killed to stop.
        orphaned = not invocation.plan.layout.on_cluster and not (lead and lead.is_alive)
        if orphaned or invocation.is_halted(self._scope) or not invocation.is_current:
            self.draining = True
        self._halted_runs |= {run for run in runners if invocation.is_halted(f"run-{run}")}
        if runners:
            endpoints = [runner.endpoint for runner in runners.values() if runner.endpoint]
            self._me.arriving_tokens = sum(endpoint.arriving_tokens for endpoint in endpoints)
            outages = (f"paused, {e.outages.problem}" for e in endpoints if e.outages.problem)
            self._me.activity = next(outages, self.lack or self.remark)
        if any(runner.config.token_budget for runner in runners.values()):
            others = self._other_jobs()
            for run in runners:
                spent = sum(job.tokens_by_run.get(run, 0) for job in others)
                self._spent_elsewhere[run] = invocation.plan.tokens_spent[run] + spent

    async def wait_for_predecessors(self) -> None:
        """An earlier job in this place may still run, as when SLURM requeues one."""
        earlier: list[JobStatus] = []
        while self._invocation.plan.layout.on_cluster:
            me = self._me
            earlier = [
                job for job in self._other_jobs() if job.job == me.job and job.name < me.name
            ]
            if not any(job.is_alive for job in earlier):
                break
            await asyncio.sleep(1)
        latest = sorted(earlier, key=lambda job: job.name)[-_MAX_FRUITLESS_JOBS:]
        if sum(not (job.completed or job.failed) for job in latest) == _MAX_FRUITLESS_JOBS:
            raise Halt(
                f"{_MAX_FRUITLESS_JOBS} jobs in a row ended before finishing an attempt. "
                "They may need more cluster.minutes or cluster.memory_mb."
            )

    def _other_jobs(self) -> list[JobStatus]:
        return [job for job in self._invocation.jobs() if job.name != self._me.name]
