"""Dividing what is left of an experiment among jobs."""

import inspect
import math
from dataclasses import dataclass
from pathlib import Path

import msgspec

from alphadiana.config.experiment import Experiment, Run
from alphadiana.config.schema import MOST_JOBS, Cluster, Config
from alphadiana.engine import chains, footprint, manifest, slurm
from alphadiana.engine.chains import Chain
from alphadiana.engine.folder import History, holds_experiment
from alphadiana.engine.invocation import REDOING, WORK, Grading, Invocation, Layout, Plan, Pool
from alphadiana.engine.journal import Journal
from alphadiana.errors import ConfigError
from alphadiana.files import read_json, write_json
from alphadiana.records import digest

OUTPUTS = ["summary.json", "latest_status.csv", "cost.csv", "latest_status.parquet", "cost.parquet"]
OUTPUTS += ["attempts.parquet", "report.html"]
_SLOTS_PER_JOB, _SAMPLES_PER_JOB = 32, 64  # below these, one more process is not worth its start
_SAMPLES_PER_GRADER, _MOST_GRADERS = 2000, 8
_AMOUNTS = ("cpus", "memory_mb", "minutes", "gpus")  # of `cluster`, where more does no harm


@dataclass
class Work:
    """What one run still needs."""

    run: Run
    starts_anew: bool  # an earlier folder of this name is to be moved aside
    stamp: str | None  # of the records that `chains` was worked out from
    chains: list[Chain]
    tokens_spent: int = 0

    @property
    def config(self) -> Config:
        return self.run.resolved.config


def is_foreign(root: Path) -> bool:
    """As are the original AlphaDiana's results, and records that have lost their manifest."""
    if holds_experiment(root):
        return False
    began_here = (root / WORK).exists() and not any(root.glob("attempts/*.jsonl"))
    return not began_here and (root.is_file() or any(root.glob("[!.]*")))


def starts_again(experiment: Experiment) -> bool:
    """`redo_all` continues what it began itself: that is the same command run again."""
    if not experiment.runs[0].resolved.config.redo_all:
        return False
    begun = [run for run in experiment.runs if run.folder.manifest_file.exists()]
    return not (begun and (experiment.root / REDOING).exists()) or any(
        manifest.changes(run, run.folder.history(grades=False)) for run in begun
    )


def find_work(experiment: Experiment) -> list[Work]:
    """The runs that are not finished. Reads only, and refuses what rule 8 refuses."""
    found: list[Work] = []
    again = starts_again(experiment)
    if not again and is_foreign(experiment.root):
        raise ConfigError(
            f"run_id: {experiment.root} holds files that are not a run of this AlphaDiana. "
            "Choose another run_id, or move them aside with --redo-all."
        )
    for run in experiment.runs:
        config, folder = run.resolved.config, run.folder
        continues = folder.manifest_file.exists() and not again
        if continues and _is_finished(run):
            continue
        stamp = folder.stamp() if continues else None
        history = folder.history(grades=False) if continues else {}
        if continues and (changes := manifest.changes(run, history)):
            if _holds_results(history):
                raise ConfigError(
                    f"{folder.manifest['run_id']} was started with other settings:\n  "
                    + "\n  ".join(changes)
                    + "\nUndo the change, choose another run_id, or start again with --redo-all "
                    "(with snakemake: --config redo_all=true), which keeps the old results."
                )
            continues, history = False, {}
        if config.frozen:
            manifest.check_frozen(run, continues)
        found.append(Work(run, folder.manifest_file.exists() and not continues, stamp, []))
        update(found[-1], len(found) - 1, history)
    return found


def update(work: Work, position: int, history: History) -> None:
    task_ids = (task.task_id for task in work.run.resolved.tasks)
    everything = chains.all_chains(position, task_ids, work.config)
    work.chains = list(
        chains.remaining(everything, history, work.config) if history else everything
    )
    work.tokens_spent = sum(
        attempt.input_tokens + attempt.output_tokens + attempt.seen_tokens
        for tries in history.values()
        for attempt in tries
    )


def _holds_results(history: History) -> bool:
    """A run with no result yet, as after a misspelt model or a crash, may be mended."""
    ends = (attempt.end for tries in history.values() for attempt in tries if attempt.end)
    return any(end.status == "completed" and not end.crash for end in ends)


def _is_finished(run: Run) -> bool:
    folder = run.folder
    if not all(
        path.exists() for path in (folder.records_file, *map(folder.path.joinpath, OUTPUTS))
    ):
        return False
    summary = read_json(folder.path / "summary.json")
    retried = summary["interrupted"] if run.resolved.config.memory.is_shared else summary["failed"]
    return (
        not (retried or summary["missing"] or summary["ungraded"] or summary.get("running"))
        and summary["stamp"] == folder.stamp()
        and folder.manifest["fingerprints"]["revision"] == manifest.revision(run)
    )


def lay_out(experiment: Experiment, works: list[Work], cores: int, on_cluster: bool) -> Layout:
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
    return Layout(
        [str(work.run.folder.path) for work in works],
        [_pool(works, positions, cores, on_cluster) for positions in by_endpoint.values()],
        [_grading(work, cores, on_cluster) for work in works],
        experiment.is_study,
        on_cluster,
        list(dict.fromkeys(map(str, hidden))),
    )


def _pool(works: list[Work], positions: list[int], cores: int, on_cluster: bool) -> Pool:
    members = [works[position] for position in positions]
    config, serves = members[0].config, members[0].config.serve is not None
    for key in ("shards", "shard_size"):
        _require_same(members, key, [getattr(work.config, key) for work in members])
    queue = _queue(members)
    caps = [work.run.endpoint_cap for work in members]
    cap = max(caps)
    if config.shard_size:
        jobs = sum(1 for _ in chains.fixed_chunks(queue, config.shard_size))
        if jobs > MOST_JOBS:
            raise ConfigError(f"shard_size: {jobs:,} jobs, and at most {MOST_JOBS:,} are allowed")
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


def _act_resources(members: list[Work], slots: int, serves: bool) -> slurm.Resources:
    """One job works on all these cells, so it asks for the most that any of them does."""
    shared = {}
    for key in Cluster.model_fields:
        values = [getattr(work.config.cluster, key) for work in members]
        if key not in _AMOUNTS:
            _require_same(members, f"cluster.{key}", values)
        shared[key] = max(filter(None, values), default=values[0]) if key in _AMOUNTS else values[0]
    cluster = Cluster.parse(shared)
    needs: list[footprint.Need] = []
    for work in members:
        at_once = min(slots, work.config.max_concurrent, len(work.chains))
        needs += [footprint.of_attempt(work.run.resolved)] * at_once
        needs = sorted(needs, key=lambda need: -need.enough)[:slots]
    given = [work.config.cluster.memory_mb for work in members]
    # A cell that names no amount gets what fits, whatever the others name.
    fitting = 0 if all(given) else footprint.memory_mb(None, needs, "attempts", serves=serves)
    memory = footprint.memory_mb(
        max(cluster.memory_mb or 0, fitting), needs, "attempts", serves=serves
    )
    return slurm.resources(cluster, serves, memory)


def _require_same(members: list[Work], key: str, values: list[object]) -> None:
    for work, value in zip(members, values, strict=True):
        if value != values[0]:
            cells = " and ".join(each.run.folder.path.name for each in (members[0], work))
            raise ConfigError(
                f"{key}: the cells {cells} share an endpoint, and so their jobs, but ask for "
                f"{values[0]} and {value}. Give them the same, or run them as two studies."
            )


def _queue(members: list[Work]) -> list[Chain]:
    # Long chains go first, or the run would end with one of them running alone.
    return sorted((c for work in members for c in work.chains), key=lambda c: -len(c.samples))


def _grading(work: Work, cores: int, on_cluster: bool) -> Grading:
    resolved, cluster = work.run.resolved, work.config.cluster
    if resolved.scorer.heavy and on_cluster:
        memory = footprint.memory_mb(cluster.memory_mb, footprint.of_grading(resolved), "graders")
        return Grading(work.config.shards or 1, True, slurm.resources(cluster, False, memory))
    jobs = min(cores, _MOST_GRADERS, math.ceil(resolved.requested / _SAMPLES_PER_GRADER))
    waits = inspect.iscoroutinefunction(resolved.scorer.score)  # it has a cap of its own
    return Grading(1 if waits else jobs, False, {})


def write_plan(invocation: Invocation, layout: Layout, works: list[Work]) -> None:
    pack, chunks = Journal(invocation.folder, "chunks"), []
    for pool in layout.pools:
        members = [works[position] for position in pool.runs]
        if size := members[0].config.shard_size:
            split = chains.fixed_chunks(_queue(members), size)
        else:
            split = chains.shrinking_chunks(_queue(members), pool.jobs)
        chunks.append([pack.keep(msgspec.msgpack.encode(chunk)) for chunk in split])
        pool.pending = sum(len(chain.samples) for work in members for chain in work.chains)
    pack.close()
    invocation.write_plan(Plan(layout, chunks, [work.tokens_spent for work in works]))


def study_index(experiment: Experiment) -> dict[str, object]:
    """The contents of study.json: each cell's labels, and the cell that it is compared with."""
    cells = {}
    for run in experiment.runs:
        base = (other.folder.path.name for other in experiment.runs if other.labels == run.baseline)
        cells[run.folder.path.name] = {"labels": run.labels, "baseline": next(base, None)}
    return {"run_id": experiment.root.name, "cells": cells}


def write_study_index(experiment: Experiment) -> None:
    write_json(experiment.root / "study.json", study_index(experiment), durable=True)
