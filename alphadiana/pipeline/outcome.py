"""What the user is told at the end."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from alphadiana.analysis.text import describe
from alphadiana.config.experiment import Experiment
from alphadiana.engine.coordination.invocation import Invocation
from alphadiana.engine.plan.pending import Summaries, shortfall, stored_summary
from alphadiana.errors import StoreError
from alphadiana.util.files import write_json

_RESUME = "Nothing that was finished is lost: run the same command again to continue."
_MAX_REASONS = 3


def current_summaries(experiment: Experiment) -> Summaries:
    return [(run, summary) for run in experiment.runs if (summary := stored_summary(run.folder))]


def conclude(experiment: Experiment, summaries: Summaries, reasons: list[str]) -> None:
    """Print the results. `reasons` say why the run stopped early."""
    lines = ["", describe([summary for _, summary in summaries])]
    if unknown := sum(summary["unknown"] for _, summary in summaries):
        lines.append(f"Samples without a grade, which count against p_known: {unknown:,}")
    place = min(os.path.relpath(experiment.root), str(experiment.root), key=len)
    print(*lines, "", f"Tables and report.html: {place}/", sep="\n", flush=True)
    if reasons:
        fail("\n".join([f"the run stopped early: {reasons[0]}", *reasons[1:], _RESUME]))
    elif problem := shortfall(summaries):
        fail(f"{problem}\n{_RESUME}")


def explain_failure(invocation: Invocation, runs: list[Path]) -> None:
    reasons = invocation.reasons()
    try:
        write_json(invocation.folder / "disk-check", "." * 65536, durable=True)
    except StoreError as error:  # so the jobs could not say what was wrong
        reasons = reasons or [f"cannot write in {invocation.root}: {str(error).split(': ')[-1]}"]
    reasons = reasons or [
        f"{log.read_text(errors='replace').strip().rpartition(os.linesep)[2]} (see {log})"
        for folder in _log_folders(invocation, runs)
        for log in sorted(folder.glob("*.log"))
        if not log.name.startswith("server")
    ]
    killed = ["a job was killed, perhaps for lack of memory: see the log in .snakemake/log"]
    fail("\n".join([*(reasons[:_MAX_REASONS] or killed), _RESUME]))


def remove_empty_logs(invocation: Invocation, runs: list[Path]) -> None:
    for folder in _log_folders(invocation, runs):
        with suppress(OSError):
            for log in folder.glob("*.log"):
                if not log.stat().st_size:
                    log.unlink()
            folder.rmdir()
            folder.parent.rmdir()


def fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr, flush=True)
    return 1


def _log_folders(invocation: Invocation, runs: list[Path]) -> list[Path]:
    return [path / "logs" / invocation.name for path in dict.fromkeys([invocation.root, *runs])]
