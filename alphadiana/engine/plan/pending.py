"""Dividing what is left of an experiment among jobs."""

from dataclasses import dataclass
from pathlib import Path

from alphadiana.config.experiment import Experiment, Run
from alphadiana.config.schema import RunConfig
from alphadiana.engine.coordination.invocation import REDOING
from alphadiana.engine.plan import chains, resume
from alphadiana.engine.plan.chains import Chain
from alphadiana.errors import ConfigError
from alphadiana.store.job_status import WORK
from alphadiana.store.run_folder import History, holds_experiment
from alphadiana.util.files import read_json

OUTPUTS = ["summary.json", "latest_status.csv", "cost.csv", "latest_status.parquet", "cost.parquet"]
OUTPUTS += ["attempts.parquet", "report.html"]


@dataclass
class PendingRun:
    """What one run still needs."""

    run: Run
    starts_anew: bool  # an earlier folder of this name is to be moved aside
    stamp: str | None  # of the records that `chains` was worked out from
    chains: list[Chain]
    tokens_spent: int = 0

    @property
    def config(self) -> RunConfig:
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
        resume.changes(run, run.folder.history(grades=False)) for run in begun
    )


def find_work(experiment: Experiment) -> list[PendingRun]:
    """The runs that are not finished. Reads only, and refuses what rule 8 refuses."""
    found: list[PendingRun] = []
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
        if continues and (changes := resume.changes(run, history)):
            if _holds_results(history):
                raise ConfigError(
                    f"{folder.manifest.run_id} was started with other settings:\n  "
                    + "\n  ".join(changes)
                    + "\nUndo the change, choose another run_id, or start again with --redo-all "
                    "(with snakemake: --config redo_all=true), which keeps the old results."
                )
            continues, history = False, {}
        if config.frozen:
            resume.check_frozen(run, continues)
        found.append(PendingRun(run, folder.manifest_file.exists() and not continues, stamp, []))
        update(found[-1], len(found) - 1, history)
    return found


def update(work: PendingRun, position: int, history: History) -> None:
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
        and folder.manifest.fingerprints.revision == resume.revision(run)
    )
