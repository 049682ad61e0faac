"""The list of runs, and the pages that the viewer shares with report.html."""

from typing import Any

from alphadiana.analysis.compare import Comparisons
from alphadiana.analysis.report.pages import run_page, study_page
from alphadiana.analysis.viewer.library import Library, NotFound
from alphadiana.analysis.viewer.query import Query
from alphadiana.errors import ConfigError
from alphadiana.store.job_status import WORK, JobStatuses

View = tuple[str, dict[str, Any]]


def index(library: Library, query: Query) -> View:
    experiments = library.experiments()
    summaries = library.summaries([name for runs in experiments.values() for name in runs])
    progress = {name: _progress(library, name) for name in experiments}
    values = {"experiments": experiments, "summaries": summaries, "progress": progress}
    return "runs.html", {"root": library.root, **values}


def _progress(library: Library, experiment: str) -> str | None:
    """Describe the progress that an experiment's jobs report. None unless it is running."""
    everyone = list(JobStatuses(library.root / experiment / WORK))
    if not (alive := [process for process in everyone if process.is_alive]):
        return None
    invocations = {process.invocation for process in alive}
    jobs = [process for process in everyone if process.invocation in invocations]
    parts = [
        f"{sum(job.completed for job in jobs):,} completed",
        f"{sum(job.failed for job in jobs):,} failed",
        f"{sum(job.output_tokens for job in jobs):,} output tokens",
    ]
    return ", ".join([*parts, *sorted({process.activity for process in alive} - {""})])


def report(library: Library, query: Query) -> View:
    name = query["run"]
    cells = library.experiments().get(name, [name])
    if cells == [name]:
        return "study.html", {"page": run_page(library.reading(name).overview), "run": name}
    if not cells:
        raise NotFound(f"No cell of {name} has started yet.")
    runs = [library.reading(cell).overview for cell in cells]
    page = study_page(Comparisons.of_study(library.root / name, runs))
    return "study.html", {"page": page, "run": None}


def comparison(library: Library, query: Query) -> View:
    names = list(dict.fromkeys(query.all("base") + query.all("run")))
    if len(names) < 2:
        raise ConfigError("Choose a base, and at least one other run to compare with it.")
    page = study_page(Comparisons.of_runs([library.reading(name).overview for name in names]))
    return "study.html", {"page": page, "run": None}
