"""The report's tables and figures on tool use, and on the labels that a judge model gave."""

from alphadiana.analysis.report import vega
from alphadiana.analysis.report.document import Block, Figure, Row, Table, column, rows_of, text
from alphadiana.analysis.report.scores import Conditions, analyses
from alphadiana.analysis.report.vega import chart, layer, named, quantity, share
from alphadiana.analysis.report.wording import amount, number, percent
from alphadiana.analysis.trajectories.categories import ACTIONS, FAILURES

_CONDITION = text("Condition", "condition")
_ACTION_COLOURS = ["#76869c", "#e3b23c", "#5aa584", "#2f6fb3", "#a9c6e6", "#b48ac2"]


def _share_of(part: int, whole: int) -> str:
    return percent(part / whole if whole else None)


def _marked(errors: int, whole: int) -> str:
    """Show a share of errors. Zero is "none marked", as a harness may not mark its errors."""
    return _share_of(errors, whole) if errors or not whole else "none marked"


def tool_tables(conditions: Conditions) -> list[Block]:
    found = analyses(conditions, "tools")
    failing = column("Calls that failed", _marked, "errors", "calls")
    by_outcome = [
        _CONDITION,
        text("Outcome", "outcome"),
        column("Samples", number, "samples"),
        column("Used a tool", _share_of, "with_tools", "samples"),
        column("Calls a sample", lambda calls, n: f"{calls / n:.1f}", "calls", "samples"),
        column("Met an error", _marked, "with_errors", "samples"),
        failing,
    ]
    read, total = (sum(f[key] for f in found.values()) for key in ("samples_read", "samples"))
    by_tool = [_CONDITION, text("Tool", "tool"), column("Calls", number, "calls"), failing]
    drawn = f"From a random {read:,} of {total:,} samples that used tools." * (read < total)
    rows = rows_of(found, "by_tool")
    return [
        Table("tool-use", "Tool use by outcome", rows_of(found, "by_outcome"), by_outcome),
        Table("tools", "The most used tools", rows, by_tool, drawn, folded=len(rows) > 8),
    ]


def label_blocks(conditions: Conditions) -> list[Block | None]:
    if not (found := analyses(conditions, "model_labelled")):
        return []
    actions, failures = rows_of(found, "actions"), rows_of(found, "failures")
    steps = [_CONDITION, text("Action", "label"), text("Next", "next")]
    steps += [column("Count", number, "count"), column("Share", percent, "share")]
    counts = ("judge", "samples", "unlabelled", "input_tokens", "output_tokens", "tokens_complete")
    judged = [{"condition": name, **{key: f[key] for key in counts}} for name, f in found.items()]
    cost = [
        _CONDITION,
        text("Judge", "judge"),
        column("Samples drawn", number, "samples"),
        column("Questions unanswered", number, "unlabelled"),
        column("Input tokens", amount, "input_tokens", "tokens_complete"),
        column("Output tokens", amount, "output_tokens", "tokens_complete"),
    ]
    title = "Transitions between actions (model-labelled)"
    return [
        _actions(actions) if actions else None,
        _failures(failures, list(found)) if failures else None,
        Table("transitions", title, rows_of(found, "transitions"), steps, folded=True),
        Table("judge", "The judge", judged, cost, "Its tokens are no part of any cost above."),
    ]


def _actions(rows: list[Row]) -> Figure:
    order = list(reversed(ACTIONS))
    rows = [
        row | {"bar": f"{row['condition']}, {row['outcome']}", "place": order.index(row["label"])}
        for row in rows
    ]
    bars = list(dict.fromkeys(row["bar"] for row in rows))
    colour = named("label", order, scale={"range": _ACTION_COLOURS[::-1]}, legend={"columns": 3})
    x, y = share("share", "Share of segments"), named("bar", bars, scale={"padding": 0.3})
    marks = layer("bar", {}, x=x, y=y, color=colour, order=quantity("place"))
    spec = chart(rows, width=340, height=vega.rows_high(len(bars)), **marks)
    caption = "A segment is a paragraph or a tool call."
    return Figure("actions", "Actions (model-labelled)", spec, caption)


def _failures(rows: list[Row], conditions: list[str]) -> Figure:
    names = {code: f"{code} {name}" for code, (name, _) in FAILURES.items()}
    rows = [row | {"failure": names[row["label"]], "shown": f"{row['share']:.0%}"} for row in rows]
    failures = [name for name in names.values() if any(row["failure"] == name for row in rows)]
    shades = {"domain": [0, 1], "range": ["#fbeee8", vega.BAD], "interpolate": "rgb"}
    slant = {"labelAngle": -35 if len(conditions) > 2 else 0, "labelLimit": 150}
    spec = chart(
        rows,
        width=max(330, 34 * len(conditions)),
        height=26 * len(failures),
        encoding={"x": named("condition", conditions, axis=slant), "y": named("failure", failures)},
        layer=[
            layer("rect", {"stroke": "white"}, color=quantity("share", scale=shades, legend=None)),
            layer("text", {}, text={"field": "shown"}),
        ],
    )
    caption = "Shares of the labelled incorrect samples. A sample can have several failures, each "
    caption += "backed by a quote from its trajectory."
    return Figure("failures", "Failures (model-labelled)", spec, caption)
