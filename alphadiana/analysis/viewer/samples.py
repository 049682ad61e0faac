"""The viewer's list of a run's samples, filtered, sorted and shown a page at a time."""

import polars as pl

from alphadiana.analysis.results import OUTCOME
from alphadiana.analysis.stats import paired
from alphadiana.analysis.viewer.library import Library
from alphadiana.analysis.viewer.query import Query
from alphadiana.analysis.viewer.runs import View

PAGE_SIZE = 50
_MAX_CHOICES = 200
_FILTERS = {
    "outcome": "Outcome",
    "execution_status": "Status",
    "stop_reason": "Stop reason",
    "category": "Category",
}
_ORDERS = {
    "output_tokens": "most tokens",
    "entropy_mean": "highest entropy",
    "wall_time_sec": "slowest",
    "tool_errors": "most tool errors",
    "attempts": "most attempts",
}


def listing(library: Library, query: Query) -> View:
    reading = library.reading(query["run"])
    samples, tasks = reading.results.samples.with_columns(OUTCOME), reading.results.folder.tasks
    filters = {
        key: (title, samples[key].drop_nulls().unique().sort().head(_MAX_CHOICES).to_list())
        for key, title in _FILTERS.items()
    }
    rows = samples.lazy().filter(True, *(pl.col(k) == query[k] for k in _FILTERS if query[k]))
    if words := query["search"].lower():
        found = [name for name, task in tasks.items() if words in task.problem.lower()]
        texts = pl.col("task_id", "answer", "error").str.to_lowercase()
        rows = rows.filter(
            pl.any_horizontal(texts.str.contains(words, literal=True))
            | pl.col("task_id").is_in(pl.Series(found, dtype=pl.String).implode())
        )
    if query["beside"]:
        base = library.reading(query["beside"]).overview
        paired.check_same_tasks(base, reading.overview)
        both = paired.paired_tasks([base], [reading.overview]).lazy()
        rows = rows.join(
            both.select("task_id", change="outcome"), on="task_id", maintain_order="left"
        )
        rows = rows.filter(change=query["change"]) if query["change"] else rows
    if query["order"] in _ORDERS:
        rows = rows.sort(query["order"], descending=True, nulls_last=True, maintain_order=True)
    matching, start = rows.collect(), query.number("start")
    return "samples.html", {
        "run": query["run"],
        "rows": matching.slice(start, PAGE_SIZE).to_dicts(),
        "tasks": tasks,
        "start": start,
        "size": PAGE_SIZE,
        "matching": len(matching),
        "filters": filters,
        "orders": _ORDERS,
        "changes": paired.OUTCOMES,
        "others": [name for name in library.names() if name != query["run"]],
    }
