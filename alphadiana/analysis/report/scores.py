"""The report's tables and figures on each condition's score, and on its unknown samples."""

from typing import Any

import polars as pl

from alphadiana.analysis.overview import Overview
from alphadiana.analysis.report import vega
from alphadiana.analysis.report.document import Analyses, Figure, Row, Table, column, ends, text
from alphadiana.analysis.report.vega import TIP, chart, layer, named, quantity, share
from alphadiana.analysis.report.wording import counted, number, percent, percent_range
from alphadiana.analysis.trajectories.sampling import draw

Conditions = dict[str, Overview]

MAX_CATEGORY_BARS = 30
MAX_GRID_TASKS, MAX_GRID_CELLS = 120, 4000
_COUNTS = ("correct", "samples", "unknown")
_SCORE_COLUMNS = [
    column("Score", percent, "p_known"),
    ends("95% interval", percent_range, "interval"),
    column("Unknown", number, "unknown"),
    column("Upper bound", percent, "p_upper"),
]
_RATES = {
    "First attempt": "first_attempt_accuracy",
    "Truncated": "truncation_rate",
    "Timed out": "timeout_rate",
    "No answer": "no_answer_rate",
    "Failed": "failure_rate",
}


def analyses(conditions: Conditions, key: str) -> Analyses:
    """Collect one analysis of trajectories from the conditions that have it."""
    return {name: found for name, run in conditions.items() if (found := run.trajectories.get(key))}


def _score(counts: dict[str, Any]) -> Row:
    """Make a row from the score of a summary, or of one of its categories."""
    low, high = counts["p_known_interval"] or (None, None)
    keys = ("tasks", "requested", "correct", "p_known", "p_upper", "unknown")
    return {key: counts[key] for key in keys} | {"interval_low": low, "interval_high": high}


def score_rows(conditions: Conditions) -> list[Row]:
    return [{"condition": name, **_score(run.summary)} for name, run in conditions.items()]


def score_tip(name: str, row: Row) -> str:
    interval = percent_range([row["interval_low"], row["interval_high"]])
    return f"{name}: {percent(row['p_known'])} ({interval}), {row['unknown']:,} unknown"


def score_bars(rows: list[Row], key: str, least_height: int) -> dict[str, Any]:
    parts = [
        {**row, "part": part, "from": start, "to": end, "tip": score_tip(row[key], row)}
        for row in rows
        for part, start, end in (
            ("correct", 0, row["p_known"]),
            ("unknown", row["p_known"], row["p_upper"]),
            ("incorrect", row["p_upper"], 1),
        )
    ]
    parts = [part | {"shown": percent(part["p_known"])} for part in parts]
    colours = {"correct": "#6f9fd2", "unknown": vega.UNKNOWN, "incorrect": vega.FAINT}
    once = {"transform": [{"filter": {"field": "part", "equal": "correct"}}]}
    bars = {"x": share("from", "Share of requested samples"), "x2": {"field": "to"}}
    whisker = {"x": share("interval_low"), "x2": {"field": "interval_high"}}
    label = {"x": 378, "align": "right", "fontSize": 12}
    return chart(
        parts,
        width=330,
        height=vega.rows_high(len(rows), least_height),
        encoding={"y": named(key, [row[key] for row in rows], scale={"paddingInner": 0.35})},
        layer=[
            layer("bar", {}, **bars, color=vega.coloured("part", colours, parts), **TIP),
            layer("rule", {"color": vega.INK, "strokeWidth": 1.5}, **whisker) | once,
            layer("circle", {"color": vega.INK, "size": 45, "opacity": 1}, x=share("to")) | once,
            layer("text", label, text={"field": "shown"}) | once,
        ],
    )


def score_figure(conditions: Conditions) -> Figure:
    spec = score_bars(score_rows(conditions), "condition", min(200, 50 * len(conditions)))
    caption = "Lines are 95% intervals, clustered by task. Unknown samples (failed, ungraded or "
    caption += "missing) count as not correct."
    return Figure("score", "Score, and what is unknown", spec, caption)


def score_table(conditions: Conditions) -> Table:
    rows = [
        row | {key: run.summary[key] for key in _RATES.values()} | {"run_id": run.run_id}
        for row, run in zip(score_rows(conditions), conditions.values(), strict=True)
    ]
    right = column("Correct", "{:,} / {:,}".format, "correct", "requested")
    rates = [column(title, percent, key) for title, key in _RATES.items()]
    columns = [text("Condition", "condition"), right, *_SCORE_COLUMNS, *rates]
    caption = "The upper bound is the score if every unknown sample were right. "
    caption += "Rates are shares of the requested samples."
    table = Table("scores", "Scores", rows, columns, caption)
    table.link = lambda row: {"page": "run", "run": row["run_id"]}
    return table


def pass_table(conditions: Conditions, *, sequential: bool) -> Table:
    keys = {"avg_at_k": "avg@{}", "pass_at_k": "pass@{}", "pass_hat_k": "pass^{}"}
    title = "Several samples"
    caption = "pass@k: at least one of k samples is correct. pass^k: all k are. Both are unbiased."
    if sequential:
        keys = {f"sequential_{kind}_at_k": f"{kind}@{{}}" for kind in ("mean", "any", "all")}
        title, caption = "Sequential samples", "Samples share a memory, so these are the first k."
    if any(run.summary["unknown"] for run in conditions.values()):
        caption += " Unknown samples make these lower bounds."
    mean, *curves = keys
    rows: list[Row] = []
    titles: dict[tuple[int, int], str] = {}
    for name, run in conditions.items():
        summary = run.summary
        if mean not in summary or (n := summary["num_samples"]) == 1:
            continue
        values = {(0, n): summary[mean]}
        for place, key in enumerate(curves, 1):
            sizes = [k for k in map(int, summary[key]) if k == n or k.bit_count() == 1]
            values |= {(place, k): summary[key][str(k)] for k in sizes[1:][-4:]}
        titles |= {(place, k): [*keys.values()][place].format(k) for place, k in values}
        rows.append({"condition": name, **{titles[key]: value for key, value in values.items()}})
    shown = [titles[key] for key in sorted(titles)]
    rows = [{"condition": None} | dict.fromkeys(shown) | row for row in rows]
    columns = [text("Condition", "condition"), *(column(key, percent, key) for key in shown)]
    return Table("sequential" if sequential else "pass-at-k", title, rows, columns, caption)


def category_blocks(conditions: Conditions) -> list[Figure | Table]:
    rows = [
        {"category": category, "condition": name, **_score(counts)}
        for name, run in conditions.items()
        for category, counts in run.summary["by_category"].items()
    ]
    rows.sort(key=lambda row: row["category"])
    shown, alone = len({row["category"] for row in rows}), len(conditions) == 1
    is_cut = shown < max(run.summary["categories"] for run in conditions.values())
    names = [text("Category", "category"), *([] if alone else [text("Condition", "condition")])]
    columns = [*names, column("Tasks", number, "tasks"), *_SCORE_COLUMNS]
    caption = f"The {shown} largest categories." * is_cut
    table = Table("categories", "Scores by category", rows, columns, caption, folded=len(rows) > 12)
    if not (alone and 1 < shown <= MAX_CATEGORY_BARS):
        return [table]
    table.wide = table.folded = False
    return [Figure("by-category", "By category", score_bars(rows, "category", 60)), table]


def grid_figure(conditions: Conditions) -> Figure:
    """Show every task under every condition."""
    tasks = next(iter(conditions.values())).tasks.select("task_id")
    drawn = draw(tasks, min(MAX_GRID_TASKS, max(10, MAX_GRID_CELLS // len(conditions))))
    cells = pl.concat(
        run.tasks.join(drawn, on="task_id", how="semi", maintain_order="left").select(
            *_COUNTS,
            task="task_id",
            condition=pl.lit(name),
            run=pl.lit(run.run_id),
            share=pl.col("correct") / pl.col("samples"),
        )
        for name, run in conditions.items()
    )
    ease = cells.group_by("task", maintain_order=True).agg(pl.col("share").mean())
    order = ease.sort("share", descending=True, maintain_order=True)["task"]
    tip = pl.format("{}, {}: {} of {} correct, {} unknown", "task", "condition", *_COUNTS)
    axis = {"labelAngle": -55, "labelLimit": 110, "labelFontSize": 11} if len(drawn) <= 60 else None
    shades = {"domain": [0, 1], "range": [vega.FAINT, vega.GOOD], "interpolate": "rgb"}
    legend = {"format": ".0%", "orient": "right", "gradientLength": 70, "tickCount": 2}
    mark = {"color": vega.UNKNOWN, "opacity": 1, "size": 70 if axis else 30}
    border = {"stroke": "white", "strokeWidth": 2 if axis else 1}
    spec = chart(
        cells.select("task", "condition", "run", "share", "unknown", tip=tip).to_dicts(),
        width=min(860, 52 * len(drawn)),
        height=len(conditions) * (26 if len(conditions) <= 20 else 16),
        encoding={"x": named("task", order, axis=axis), "y": named("condition", conditions), **TIP},
        layer=[
            layer("rect", border, color=quantity("share", "Correct", scale=shades, legend=legend)),
            layer("circle", mark) | {"transform": [{"filter": {"field": "unknown", "gt": 0}}]},
        ],
    )
    caption = "The easiest tasks are on the left. A dot marks a task with an unknown sample."
    if len(drawn) < len(tasks):
        caption += f" A random {len(drawn)} of {counted(len(tasks), 'task')}."
    return Figure("grid", "Task by condition", spec, caption, wide=True)
