"""The report's figure that shows every task under every condition."""

import polars as pl

from alphadiana.analysis.report import vega
from alphadiana.analysis.report.document import Figure
from alphadiana.analysis.report.scores import Conditions
from alphadiana.analysis.report.vega import TIP, chart, layer, named, quantity
from alphadiana.analysis.report.wording import counted
from alphadiana.analysis.trajectories import draw

MAX_GRID_TASKS, MAX_GRID_CELLS = 120, 4000
_COUNTS = ("correct", "samples", "unknown")


def grid_figure(conditions: Conditions) -> Figure:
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
