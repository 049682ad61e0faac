"""An experiment, what is left of it, and what to tell the user at the end."""

import os
import sys
from typing import TextIO

from alphadiana.analysis.text import describe
from alphadiana.config.experiment import Experiment
from alphadiana.engine.plan import pending, write
from alphadiana.util.files import read_json

RESUME = "Nothing that was finished is lost: run the same command again to continue."


class PendingWork:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.works = experiment, pending.find_work(experiment)
        self.is_nothing = not self.works and (not experiment.is_study or self._study_is_reported())
        self.was_stopped = False  # by a signal
        if experiment.notice:
            print(experiment.notice, file=sys.stderr)

    def conclude(self, reasons: list[str], output: TextIO | None = None) -> int:
        """Print the results, and return the exit status. `reasons` say why it stopped early."""
        runs, root = self.experiment.runs, self.experiment.root
        summaries = [read_json(run.folder.path / "summary.json") for run in runs]
        unknown = [summary["unknown"] for summary in summaries]
        lines = ["", describe(summaries)]
        if any(unknown):
            lines.append(f"Samples without a grade, which count against p_known: {sum(unknown):,}")
        place = min(os.path.relpath(root), str(root), key=len)
        print(*lines, "", f"Tables and report.html: {place}/", sep="\n", file=output, flush=True)
        if reasons:
            return fail("\n".join([f"the run stopped early: {reasons[0]}", *reasons[1:], RESUME]))
        if empty := [s["run_id"] for s in summaries if s["unknown"] == s["requested"]]:
            return fail(f"no sample of {', '.join(empty)} has a grade: see above.\n{RESUME}")
        if any(n and r.resolved.config.strict_report for n, r in zip(unknown, runs, strict=True)):
            return fail(f"strict_report: {sum(unknown):,} samples have no grade")
        return 0

    def _study_is_reported(self) -> bool:
        root = self.experiment.root
        index, report = root / "study.json", root / "report.html"
        sources = [index, *(run.folder.path / "summary.json" for run in self.experiment.runs)]
        return (
            index.exists()
            and report.exists()
            and read_json(index) == write.study_index(self.experiment)
            and report.stat().st_mtime >= max(source.stat().st_mtime for source in sources)
        )


def fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr, flush=True)
    return 1
