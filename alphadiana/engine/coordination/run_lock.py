"""Beginning and ending an invocation, in the one process that leads it."""

import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from alphadiana.config import secrets
from alphadiana.config.experiment import Experiment
from alphadiana.engine.act.crash_watch import discard_crashes
from alphadiana.engine.coordination import slurm
from alphadiana.engine.coordination.invocation import REDOING, Invocation, JobPlan
from alphadiana.engine.plan import pending, resume, write
from alphadiana.engine.plan.pending import PendingRun
from alphadiana.errors import AlphaDianaError, SetupError, StoreError
from alphadiana.store.job_status import BEAT_SECONDS, Heartbeat, JobStatus
from alphadiana.store.run_folder import RunFolder
from alphadiana.util.files import write_json

_SURELY_BEATING = 20 * BEAT_SECONDS
_ABANDONED_SECONDS = 600  # for a half-written table


class RunLock:
    def __init__(
        self,
        invocation: Invocation,
        experiment: Experiment,
        works: list[PendingRun],
        layout: JobPlan,
    ) -> None:
        self.invocation, self._experiment = invocation, experiment
        self._works, self._layout = works, layout
        self._prepared: dict[int, dict[str, object]] = {}
        self._contexts: dict[int, int | None] = {}
        self._heartbeat: Heartbeat | None = None

    def begin(self) -> None:
        """Check this machine and the endpoint, then become the only one working on the run."""
        self._check()
        self._take_lead()
        self._wait_for_earlier_jobs()
        if pending.starts_again(self._experiment):
            self._start_again()
            write_json(self._experiment.root / REDOING, "until it has run to its end")
        for work in self._works:
            if work.starts_anew and work.run.folder.manifest_file.exists():
                self._start_again(work.run.folder.path)
            if not work.run.folder.manifest_file.exists():
                self._move_aside(work.run.folder.records_file)  # it has outlived its folder
        secrets.export(
            {str(w.run.folder.path): resume.stored_config(w.run)[1] for w in self._works}
        )

    def store_plan(self) -> None:
        """The `resolve_config` job."""
        for position, work in enumerate(self._works):
            folder = work.run.folder
            folder.forget()
            if folder.manifest_file.exists():
                _review(folder)
            if folder.manifest_file.exists() and folder.stamp() != work.stamp:
                # Earlier jobs recorded more after the DAG was laid out.
                history = folder.history(grades=False)
                if changes := resume.changes(work.run, history):
                    raise StoreError(f"{folder.path} was changed meanwhile: {changes[0]}")
                pending.update(work, position, history)
            prepared = self._prepared.get(position, {})
            write.write_manifest(work.run, prepared, self._contexts.get(position))
        if self._experiment.is_study:
            write.write_study_index(self._experiment)
        write.write_plan(self.invocation, self._layout, self._works)
        for work in self._works:
            work.chains = []

    def end(self) -> None:
        """Leave nothing but results, and logs that say something."""
        if not self._heartbeat:
            return
        self._heartbeat.stop()
        self._heartbeat = None
        for log in self.invocation.logs.glob("*.log"):
            if not log.stat().st_size:
                log.unlink()
        for folder in (self.invocation.logs, self.invocation.logs.parent):
            with suppress(OSError):
                folder.rmdir()

    def sweep(self) -> None:
        """Remove the receipts, leases and drafts of invocations that no job works on any more."""
        statuses, work = self.invocation.statuses, self.invocation.folder.parent
        presences = list(statuses)
        busy = {presence.invocation for presence in presences if presence.is_alive}
        for presence in presences:
            if presence.job and presence.invocation not in busy:
                (statuses.folder / presence.name).unlink(missing_ok=True)
        root = self.invocation.root
        drafts = [*root.glob(".*.draft"), *root.glob("[!.]*/.*.draft")]
        for draft in (*drafts, *root.parent.glob(f".{root.name}.jsonl.*.draft")):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()
        for folder in work.glob("[0-9]*"):
            if folder.name not in busy:
                shutil.rmtree(folder, ignore_errors=True)

    def _check(self) -> None:
        requests = [pool.resources for pool in self._layout.pools]
        requests += [grading.resources for grading in self._layout.grading]
        for request in {str(request): request for request in requests if request}.values():
            slurm.check_request(request)
        listings = {}
        for position, work in enumerate(self._works):
            resolved = work.run.resolved
            resolved.scorer.check()
            if (sandbox := resolved.sandbox) and (work.chains or resolved.scorer.needs_sandbox):
                sandbox.hidden = [Path(path) for path in self._layout.hidden]
                sandbox.check()
                self._prepared[position] = sandbox.prepare(resolved.tasks)
            if not work.chains:
                continue
            resolved.agent.check()
            model, serve = resolved.model, work.config.serve
            if serve and not serve.command:
                from alphadiana.engine.serving.llama_cpp import server_command

                server_command(serve.model or "")  # downloads now, as compute nodes may not
            elif serve and serve.command and not self._layout.on_cluster:
                if not shutil.which(serve.command[0]):
                    raise SetupError(f"serve.command: there is no program {serve.command[0]!r}")
            elif not serve and model.addresses and model.model:
                from alphadiana.endpoint.probe import list_models
                from alphadiana.endpoint.server import listed_context_length

                if (key := (*model.addresses, model.api_key)) not in listings:
                    listings[key] = list_models(model)
                self._contexts[position] = listed_context_length(listings[key], model.model)
                if not work.starts_anew:
                    resume.check_context(work.run, self._contexts[position])

    def _take_lead(self) -> None:
        invocation = self.invocation
        self._heartbeat = Heartbeat(invocation.statuses, invocation.name, invocation.name)
        while True:
            holders = invocation.lead.holders()
            holder = invocation.statuses.read(holders[-1]) if holders else None
            if not (holder and holder.is_alive):
                if invocation.lead.take(len(holders), invocation.statuses.folder / invocation.name):
                    return
            elif holder.is_local or holder.silent_for < _SURELY_BEATING:
                self.end()
                raise AlphaDianaError(
                    f"{invocation.root.name} is already running, as {_describe(holder)}. "
                    f"Follow it with: alphadiana status {invocation.root}"
                )
            else:
                self._wait_while(holder)

    def _wait_for_earlier_jobs(self) -> None:
        """They have seen the lead change hands, and are finishing the attempts in flight."""
        for job in list(self.invocation.statuses):
            if job.job and job.is_alive:
                self._wait_while(job)
        self.sweep()

    def _wait_while(self, other: JobStatus) -> None:
        print(f"Waiting for {_describe(other)}, of an earlier invocation, to end.", file=sys.stderr)
        while (now := self.invocation.statuses.read(other.name)) and now.is_alive:
            if not other.job and now.silent_for < other.silent_for:
                return  # it is beating again
            time.sleep(0.1)

    def _start_again(self, path: Path | None = None) -> None:
        """Move a run, or the whole experiment, aside. Nothing paid for is overwritten."""
        path = path or self._experiment.root
        if not any(path.glob("[!.]*")):
            return
        takes_lease = path == self._experiment.root
        if takes_lease:
            self.end()
        self._move_aside(path.with_name(f"{path.name}.jsonl"))
        self._move_aside(path)
        if takes_lease:
            self.invocation.statuses.forget()
            self._take_lead()

    def _move_aside(self, path: Path) -> None:
        if path.exists():
            suffix = "" if path.is_dir() else path.suffix
            name = f"{path.name.removesuffix(suffix)}.before-{self.invocation.name}{suffix}"
            print(
                f"Earlier results are now in {path.rename(path.with_name(name))}", file=sys.stderr
            )


def _review(folder: RunFolder) -> None:
    """Settle what an earlier invocation may have left open."""
    discard_crashes(folder)
    if not any(end.status == "completed" for end in folder.ends()):
        # Nothing binds the run to the model that was served then.
        shutil.rmtree(folder.served_dir, ignore_errors=True)
    elif context := folder.manifest.context_length:
        folder.first_seen("context", context)


def _describe(presence: JobStatus) -> str:
    return f"process {presence.pid} on {presence.machine.split()[0]}"
