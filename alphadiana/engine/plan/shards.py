"""Dividing the pending samples among jobs, and working out what each job asks for."""

import inspect
import math
from pathlib import Path

from alphadiana.config.experiment import Experiment
from alphadiana.config.schema import MAX_JOBS, Cluster
from alphadiana.engine.coordination import slurm
from alphadiana.engine.coordination.invocation import (
    Grading,
    JobPlan,
    Pool,
)
from alphadiana.engine.plan import chains, memory_needs
from alphadiana.engine.plan.chains import Chain
from alphadiana.engine.plan.pending import PendingRun
from alphadiana.errors import ConfigError
from alphadiana.records import digest

_SLOTS_PER_JOB, _SAMPLES_PER_JOB = 32, 64  # below these, one more process is not worth its start
_SAMPLES_PER_GRADER, _MAX_GRADERS = 2000, 8
_AMOUNTS = ("cpus", "memory_mb", "minutes", "gpus")  # of `cluster`, where more does no harm


def lay_out(
    experiment: Experiment, works: list[PendingRun], cores: int, on_cluster: bool
) -> JobPlan:
    by_endpoint: dict[str, list[int]] = {}
    for position, work in enumerate(works):
        if work.chains:
            serve, model = work.config.serve, work.run.resolved.model
            endpoint = (
                serve.model_dump() if serve else sorted(a.rstrip("/") for a in model.addresses)
            )
            by_endpoint.setdefault(digest(endpoint), []).append(position)
    hidden = [experiment.root.parent, Path.cwd(), *experiment.sources]
    for work in works:
        values = work.config.benchmark.config
        sources = [values.get(key) for key in ("path", "tasks_dir", "dataset")]
        hidden += [
            Path(s).resolve() for s in sources if s and isinstance(s, str) and Path(s).exists()
        ]
    return JobPlan(
        [str(work.run.folder.path) for work in works],
        [_pool(works, positions, cores, on_cluster) for positions in by_endpoint.values()],
        [_grading(work, cores, on_cluster) for work in works],
        experiment.is_study,
        on_cluster,
        list(dict.fromkeys(map(str, hidden))),
    )


def _pool(works: list[PendingRun], positions: list[int], cores: int, on_cluster: bool) -> Pool:
    members = [works[position] for position in positions]
    config, serves = members[0].config, members[0].config.serve is not None
    for key in ("shards", "shard_size"):
        _require_same(members, key, [getattr(work.config, key) for work in members])
    queue = chain_queue(members)
    caps = [work.run.endpoint_cap for work in members]
    cap = max(caps)
    if config.shard_size:
        jobs = sum(1 for _ in chains.fixed_chunks(queue, config.shard_size))
        if jobs > MAX_JOBS:
            raise ConfigError(f"shard_size: {jobs:,} jobs, and at most {MAX_JOBS:,} are allowed")
        at_once = math.ceil(min(caps) / config.shard_size)
        slots = [min(caps) // at_once] * jobs
        cap = slots[0] * at_once
    else:
        by_size = min(cap // _SLOTS_PER_JOB, len(queue) // _SAMPLES_PER_JOB, cores)
        budgeted = any(work.config.token_budget for work in members)  # one job counts exactly
        jobs = config.shards or (1 if budgeted or on_cluster else by_size)
        if serves and not on_cluster:
            jobs = 1  # one server a machine
        jobs = max(1, min(jobs, len(queue), *caps))
        slots = [chains.share(cap, job, jobs) for job in range(jobs)]
    pending = sum(len(chain.samples) for chain in queue)
    resources = _act_resources(members, slots[0], serves) if on_cluster else {}
    fixed = bool(config.shard_size)
    return Pool(positions, cap, jobs, slots, pending, serves, fixed, resources)


def _act_resources(members: list[PendingRun], slots: int, serves: bool) -> slurm.Resources:
    """One job works on all these cells, so it asks for the most that any of them does."""
    shared = {}
    for key in Cluster.model_fields:
        values = [getattr(work.config.cluster, key) for work in members]
        if key not in _AMOUNTS:
            _require_same(members, f"cluster.{key}", values)
        shared[key] = max(filter(None, values), default=values[0]) if key in _AMOUNTS else values[0]
    cluster = Cluster.parse(shared)
    needs: list[memory_needs.Need] = []
    for work in members:
        at_once = min(slots, work.config.max_concurrent, len(work.chains))
        needs += [memory_needs.of_attempt(work.run.resolved)] * at_once
        needs = sorted(needs, key=lambda need: -need.enough)[:slots]
    given = [work.config.cluster.memory_mb for work in members]
    # A cell that names no amount gets what fits, whatever the others name.
    fitting = 0 if all(given) else memory_needs.memory_mb(None, needs, "attempts", serves=serves)
    memory = memory_needs.memory_mb(
        max(cluster.memory_mb or 0, fitting), needs, "attempts", serves=serves
    )
    return slurm.resources(cluster, serves, memory)


def _require_same(members: list[PendingRun], key: str, values: list[object]) -> None:
    for work, value in zip(members, values, strict=True):
        if value != values[0]:
            cells = " and ".join(each.run.folder.path.name for each in (members[0], work))
            raise ConfigError(
                f"{key}: the cells {cells} share an endpoint, and so their jobs, but ask for "
                f"{values[0]} and {value}. Give them the same, or run them as two studies."
            )


def chain_queue(members: list[PendingRun]) -> list[Chain]:
    # Long chains go first, or the run would end with one of them running alone.
    return sorted((c for work in members for c in work.chains), key=lambda c: -len(c.samples))


def _grading(work: PendingRun, cores: int, on_cluster: bool) -> Grading:
    resolved, cluster = work.run.resolved, work.config.cluster
    if resolved.scorer.heavy and on_cluster:
        memory = memory_needs.memory_mb(
            cluster.memory_mb, memory_needs.of_grading(resolved), "graders"
        )
        return Grading(work.config.shards or 1, True, slurm.resources(cluster, False, memory))
    jobs = min(cores, _MAX_GRADERS, math.ceil(resolved.requested / _SAMPLES_PER_GRADER))
    waits = inspect.iscoroutinefunction(resolved.scorer.score)  # it has a cap of its own
    return Grading(1 if waits else jobs, False, {})
