"""Writing down an invocation's plan: each run's manifest, and the chunks of work for its jobs."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from alphadiana.config import masking, secrets
from alphadiana.config.changes import scorer_edits, show
from alphadiana.config.experiment import Experiment, Run
from alphadiana.engine.coordination.invocation import Invocation, JobPlan, Plan
from alphadiana.engine.plan import chains
from alphadiana.engine.plan.pending import PendingRun
from alphadiana.engine.plan.resume import (
    differences,
    grading_fingerprints,
    revision,
    served_record,
    stored_config,
)
from alphadiana.engine.plan.shards import chain_queue
from alphadiana.errors import ConfigError
from alphadiana.records import FORMAT_VERSION, digest
from alphadiana.store import provenance
from alphadiana.store.journal import Journal
from alphadiana.store.manifest import Checksums, Fingerprints, InvocationRecord, Manifest, Versions
from alphadiana.store.memory import FROZEN_FILE
from alphadiana.util.files import replacing, write_json


def write_manifest(run: Run, prepared: dict[str, Any], context_length: int | None) -> None:
    """Store a run's manifest and tasks. The top of the manifest describes its first invocation."""
    resolved, folder = run.resolved, run.folder
    earlier = folder.manifest if folder.manifest_file.exists() else None
    found = [*differences(run), *scorer_edits(earlier, resolved)] if earlier else []
    earlier = earlier or Manifest(format_version=FORMAT_VERSION)
    for key, before in earlier.sandbox.items():
        if prepared.get(key, before) != before:
            raise ConfigError(f"sandbox: {key} was {show(before)}, now {show(prepared[key])}")
    exact, accepted = resolved.experiment(), resolved.config.harmless_changes
    experiment = masking.for_storage(exact, resolved.own_secrets)[0]
    config, hidden = stored_config(run)
    this = InvocationRecord(
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        code=provenance.code_sha256(),
        source_files={kind: files for kind, files in resolved.sources.items() if files},
        harmless_changes={c.waiver: c.description for c in found if c.waiver in accepted},
        **provenance.source(),
        **served_record(run),
    )
    first = [*earlier.invocations, this][0]
    masked = {key: digest(value) for key, value in exact.items() if value != experiment[key]}
    packages = earlier.versions.packages or provenance.package_versions()
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        run_id="/".join(folder.path.parts[-2 if run.labels else -1 :]),
        labels=run.labels,
        created=first.time,
        commit=first.commit,
        dirty=first.dirty,
        config=config,
        secret_variables=secrets.variables_holding(hidden),
        context_length=earlier.context_length or context_length,
        experiment=experiment,
        requested=resolved.requested,
        fingerprints=Fingerprints(
            resolved.execution_fingerprint, **grading_fingerprints(run), revision=revision(run)
        ),
        sha256=Checksums(first.code, resolved.tasks_sha256, exact.get("agent.skills", {}), masked),
        versions=Versions(experiment.get("agent.version"), packages),
        benchmark=resolved.benchmark.provenance(),
        sandbox=earlier.sandbox | prepared,
        invocations=[*earlier.invocations, this],
    )
    if resolved.frozen_memory is not None:
        with replacing(folder.path / FROZEN_FILE, durable=True) as file:
            file.write(resolved.frozen_memory)
    folder.write_tasks(resolved.tasks)
    write_json(folder.manifest_file, manifest, durable=True)
    folder.manifest = manifest


def write_plan(invocation: Invocation, layout: JobPlan, works: list[PendingRun]) -> None:
    pack, chunks = Journal(invocation.folder, "chunks"), []
    for pool in layout.pools:
        members = [works[position] for position in pool.runs]
        if size := members[0].config.shard_size:
            split = chains.fixed_chunks(chain_queue(members), size)
        else:
            split = chains.shrinking_chunks(chain_queue(members), pool.jobs)
        chunks.append([pack.write_blob(msgspec.msgpack.encode(chunk)) for chunk in split])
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
