"""The formats of `alphadiana export`. Each has a function, imported only when it is used, that
writes into a folder and yields the files."""

import hashlib
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from alphadiana.analysis.compare import Comparisons
from alphadiana.analysis.overview import Overview
from alphadiana.analysis.report.pages import run_page, study_page
from alphadiana.analysis.results import Results, is_study, started_runs

_MAX_NAME_CHARS = 120


class Format(NamedTuple):
    """One export format: the function that writes it, and its line in the help."""

    writer: str  # below this package
    summary: str
    per_run: bool = True  # it takes a `Results`; else the `Page` of the run or study


FORMATS = {
    "atif": Format("atif:write", "a trajectory per sample, in Harbor's format"),
    "logprobs": Format("logprobs:write", "a line per token, in the original AlphaDiana's format"),
    "swe_bench": Format("swe_bench:write", "the diffs, as SWE-bench's predictions file"),
    "tables": Format("documents:write_tables", "CSV, Markdown and LaTeX", per_run=False),
    "figures": Format("documents:write_figures", "SVG, PNG, PDF and Vega-Lite", per_run=False),
}


def export(format: str, folder: Path, to: Path) -> Iterator[Path]:
    write = pkgutil.resolve_name(f"{__name__}.{FORMATS[format].writer}")
    runs, study = started_runs(folder), is_study(folder)
    if FORMATS[format].per_run:
        for run in runs:
            yield from write(Results(run), to / run.path.name if study else to)
    elif study:
        yield from write(study_page(Comparisons.of_study(folder)), to)
    else:
        yield from write(run_page(Overview.of(Results(runs[0]))), to)


def file_name(task_id: str) -> str:
    """Make a file name from a task id: the id itself if safe, and never the same for two ids."""
    name = quote(task_id, safe="").replace("~", "%7E")
    # The suffix of another task's file must not make it this task's folder.
    if name.startswith(".") or name.endswith((".json", ".jsonl")):
        name = name.replace(".", "%2E")
    if len(name) > _MAX_NAME_CHARS:
        return f"{name[:_MAX_NAME_CHARS]}~{hashlib.sha256(task_id.encode()).hexdigest()[:16]}"
    return name
