"""What the rules declare.

Receipts lie in a new folder for each invocation. Snakemake therefore never finds a stale lock or an
incomplete file, and never decides what to run again: that follows from the records alone.
"""

import shlex
import sys
from typing import Any

from alphadiana.engine.coordination.invocation import Invocation, JobPlan

_ACT_RETRIES = 100  # on a cluster, each time limit and each cancelled job takes one
_GRADE_RETRIES = 5
_PYTHON = f"{shlex.quote(sys.executable)} -P"


class Dag:
    fixture_command = f"{_PYTHON} -m alphadiana.fixture 2>&1 | tee {{log:q}}"

    def __init__(self, invocation: Invocation, layout: JobPlan, cores: int) -> None:
        self._invocation, self._layout, self._cores = invocation, layout, cores
        self.finished: list[str] = []  # results that need no job
        self.act_retries = self.grade_retries = 0

    def resubmit_failed_jobs(self) -> None:
        """Only the submitting Snakemake may: one inside a job would retry in that same job."""
        self.act_retries, self.grade_retries = _ACT_RETRIES, _GRADE_RETRIES

    def receipt(self, name: str) -> str:
        return f"{self._invocation.folder}/{name}.done"

    def log(self, name: str) -> str:
        return f"{self._invocation.logs}/{name}.log"

    def command(self, stage: str, *wildcards: str) -> str:
        words = [stage, shlex.quote(str(self._invocation.folder))]
        words += [f"{{wildcards.{name}}}" for name in wildcards]
        return f"exec {_PYTHON} -m alphadiana.pipeline.jobs {' '.join(words)} >>{{log:q}} 2>&1"

    def targets(self) -> list[str]:
        last = [self.receipt("study")] if self._layout.is_study else self.aggregated()
        return self.finished or last

    def acted(self, wildcards: Any) -> list[str]:
        return [self.receipt("plan")] + [
            self.receipt(f"act-{number}-{job}")
            for number, pool in enumerate(self._layout.pools)
            if int(wildcards.run) in pool.runs
            for job in range(pool.jobs)
        ]

    def graded(self, wildcards: Any) -> list[str]:
        grading = self._layout.grading[int(wildcards.run)]
        rule = "node-grade" if grading.heavy else "grade"
        return [self.receipt(f"{rule}-{wildcards.run}-{job}") for job in range(grading.jobs)]

    def aggregated(self) -> list[str]:
        runs = range(len(self._layout.runs))
        return [self.receipt("plan"), *(self.receipt(f"aggregate-{run}") for run in runs)]

    def act_threads(self, wildcards: Any) -> int:
        pool = self._layout.pools[int(wildcards.pool)]
        if self._layout.on_cluster:
            return 1
        if pool.serves:
            return self._cores  # one server at a time: it takes the whole machine
        # These jobs mostly wait. If each held a core, some would never start beside the others.
        return 0 if sum(pool.jobs for pool in self._layout.pools) > self._cores else 1

    def act_resources(self) -> dict[str, Any]:
        resources = _by_wildcard("pool", [pool.resources for pool in self._layout.pools])
        for name in self.seats():
            resources[name] = lambda wildcards, name=name: int(name == f"seats_{wildcards.pool}")
        return resources

    def grade_resources(self) -> dict[str, Any]:
        return _by_wildcard("run", [grading.resources for grading in self._layout.grading])

    def seats(self) -> dict[str, int]:
        """Under `shard_size`, how many of a pool's jobs may run at once within its cap."""
        return {
            f"seats_{number}": pool.cap // pool.slots[0]
            for number, pool in enumerate(self._layout.pools)
            if pool.fixed_chunks
        }


def _by_wildcard(wildcard: str, resources: list[dict[str, str | int]]) -> dict[str, Any]:
    return {
        name: lambda wildcards, name=name: resources[int(wildcards[wildcard])].get(name)
        for name in {name for entry in resources for name in entry}
    }
