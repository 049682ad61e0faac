"""The report's comparisons with the baseline. `names` gives each run id its name on the page."""

from os.path import commonprefix

from alphadiana.analysis.compare import Comparison, comparisons_table
from alphadiana.analysis.report import vega, wording
from alphadiana.analysis.report.document import Block, Figure, Row, Spec, Table, column, ends, text
from alphadiana.analysis.report.vega import TIP, chart, layer, named, quantity
from alphadiana.analysis.report.wording import counted, p_value, points, points_range, setting

Names = dict[str, str]


def side_name(comparison: Comparison, side: str, names: Names) -> str:
    first, *replicates = comparison[f"{side}_runs"]
    return names[first] + f" and {counted(len(replicates), 'replicate')}" * bool(replicates)


def blocks(comparisons: list[Comparison], names: Names, family: int) -> list[Block]:
    rows = [
        {"condition": side_name(c, "other", names), "baseline": side_name(c, "base", names), **row}
        for c, row in zip(comparisons, comparisons_table(comparisons).to_dicts(), strict=True)
    ]
    figures = [_rescue_figure(comparisons, rows), _difference_figure(rows)]
    return [*figures, _paired_table(rows, family), _differing_table(comparisons, names)]


def _by_condition(rows: list[Row]) -> dict[str, Spec]:
    return {"y": named("condition", [row["condition"] for row in rows], scale={"padding": 0.3})}


def _paired_table(rows: list[Row], family: int) -> Table:
    counts = {"Rescued": "rescued", "Regressed": "regressed", "Both right": "both_right"}
    counts |= {"Both wrong": "both_wrong", "Tied": "tied", "Unknown": "unknown"}
    columns = [text("Condition", "condition"), text("Baseline", "baseline")]
    columns += [
        column(title, wording.number, key)
        for title, key in counts.items()
        if key != "tied" or any(row[key] for row in rows)
    ]
    columns += [column("Difference", points, "difference")]
    columns += [ends("95% interval", points_range, "interval")]
    caption = "Counts are of tasks. Differences are in percentage points. "
    if any(row["unknown"] for row in rows):
        columns.append(ends("Bounds", points_range, "bounds"))
        caption += "An unknown sample counts as not correct; the bounds cover every other outcome. "
    columns += [column("p", p_value, "p_value"), column("Holm", p_value, "p_holm")]
    columns += [column("Cost", wording.ratio, "cost_ratio")]
    if tests := sorted({row["test"] for row in rows} - {None}):
        caption += f"Test: {', '.join(tests)}; Holm corrects for {counted(family, 'comparison')}. "
    caption += "Cost is the ratio of output tokens, where both are known in full."
    table = Table("comparisons", "Paired by task", rows, columns, caption)
    table.link = lambda row: {"page": "samples", "run": row["other"], "beside": row["base"]}
    return table


def _rescue_figure(comparisons: list[Comparison], rows: list[Row]) -> Figure:
    bars: list[Row] = []
    for comparison, row in zip(comparisons, rows, strict=True):
        for outcome, sign in (("regressed", -1), ("rescued", 1)):
            total = comparison[outcome]
            sure = total - comparison[f"{outcome}_by_unknown"]
            parts = [(outcome, 0, sure), (f"{outcome} by an unknown", sure, total)]
            bars += [
                {"condition": row["condition"], "part": part, "from": sign * a, "to": sign * b}
                | {"tip": f"{counted(b - a, 'task')} {part}", "total": total, "end": sign * total}
                for part, a, b in parts
                if a < b or part == outcome
            ]
    colours = {"regressed": vega.BAD, "regressed by an unknown": vega.PALE_BAD}
    colours |= {"rescued": vega.GOOD, "rescued by an unknown": vega.PALE_GOOD}
    reach = 1.2 * max(1, *(bar["total"] for bar in bars))
    axis = {"tickMinStep": 1, "labelExpr": "format(abs(datum.value), ',')"}
    x = quantity("from", "Tasks", axis=axis, scale={"domain": [-reach, reach], "nice": False})
    colour = vega.coloured("part", colours, bars) | {"legend": {"columns": 2}}
    counts = [
        layer("text", {"align": align, "dx": dx}, x=quantity("end"), text=quantity("total"))
        | {"transform": [{"filter": {"field": "part", "equal": outcome}}]}
        for outcome, align, dx in (("regressed", "right", -5), ("rescued", "left", 5))
    ]
    spec = chart(
        bars,
        width=370,
        height=vega.rows_high(len(rows)),
        encoding=_by_condition(rows),
        layer=[layer("bar", {}, x=x, x2={"field": "to"}, color=colour, **TIP), *counts],
    )
    caption = "Tasks on which the condition did better, or worse, than its baseline."
    return Figure("rescued-against-regressed", "Rescued against regressed", spec, caption)


def _difference_figure(rows: list[Row]) -> Figure:
    rows = [dict(row) for row in rows]  # the table's CSV must not get the tips
    for row in rows:
        row["tip"] = f"{points(row['difference'])} points against {row['baseline']}"
    axis = {"labelExpr": "datum.value ? format(100 * datum.value, '+~g') : '0'"}
    x = quantity("difference", "Difference in score (percentage points)", axis=axis)
    y = _by_condition(rows)

    def span(stem: str) -> dict[str, Spec]:
        return {"x": quantity(f"{stem}_low"), "x2": {"field": f"{stem}_high"}, **y}

    spec = chart(
        rows,
        width=370,
        height=vega.rows_high(len(rows)) + 28,
        layer=[
            layer("rule", {"color": "#8791a0", "strokeDash": [3, 3]}, x={"datum": 0}),
            layer("rule", {"color": vega.UNKNOWN, "strokeWidth": 10}, **span("bounds")),
            layer("rule", {"color": vega.INK, "strokeWidth": 1.5}, **span("interval")),
            layer("circle", {"color": vega.INK, "size": 70, "opacity": 1}, x=x, **y, **TIP),
        ],
    )
    caption = "Lines are 95% intervals, not corrected for the number of comparisons."
    if any(row["unknown"] for row in rows):
        caption += " Yellow spans every outcome of the unknown samples."
    return Figure("differences", "Difference from the baseline", spec, caption)


def _differing_table(comparisons: list[Comparison], names: Names) -> Table:
    rows = [
        {"condition": side_name(c, "other", names), "setting": key, "baseline": base, "value": own}
        for c in comparisons
        for key, base, own in differences(c)
    ]
    columns = [text(key.title(), key) for key in ("condition", "setting", "baseline", "value")]
    return Table("differing", "Every setting that differs", rows, columns, folded=len(rows) > 3)


def differences(comparison: Comparison, most: int = 300) -> list[tuple[str, str, str]]:
    """List each differing key with both values, cut to where they begin to differ."""
    found = []
    for key, pair in comparison["settings"].items():
        base, other = (setting(pair[side], 1 << 30) for side in ("base", "other"))
        alike = len(commonprefix([base, other]))  # noqa: RUF071 (these are not paths)
        if alike > most // 2:
            base, other = (f"…{value[alike - most // 4 :]}" for value in (base, other))
        found.append((key, setting(base, most), setting(other, most)))
    for part in ("problem", "reference"):
        if changed := comparison[f"{part}s_changed"]:
            found.append((f"{part} text", "as given", f"differs in {counted(changed, 'task')}"))
    return found
