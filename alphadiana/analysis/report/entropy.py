"""The entropy plots."""

from alphadiana.analysis.report import vega
from alphadiana.analysis.report.document import Analyses, Figure, Row, Spec, rows_of
from alphadiana.analysis.report.scores import Conditions, analyses
from alphadiana.analysis.report.vega import TIP, chart, layer, named, quantity
from alphadiana.analysis.report.wording import counted, one_line
from alphadiana.analysis.trajectories.entropy import FEWEST_IN_BIN

MAX_PANELS, MAX_POINTS = 12, 3000
_ENTROPY = "Mean entropy (nats)"


def entropy_figures(conditions: Conditions) -> list[Figure]:
    if not (profiles := analyses(conditions, "entropy")):
        return []
    curves = {n: c for n, p in profiles.items() if (c := p["after_tools"]) and c["curve"]}
    figures = [_by_outcome(profiles), _against_length(profiles)]
    return [*figures, _after_tools(curves)] if curves else figures


def _colour(rows: list[Row]) -> Spec:
    return vega.coloured("outcome", vega.OUTCOME_COLOURS, rows)


def _by_outcome(profiles: Analyses) -> Figure:
    rows = rows_of(profiles, "by_outcome")
    for row in rows:
        row["tip"] = f"{counted(row['samples'], 'sample')}, mean {row['mean']:.3f}"
    colour = _colour(rows)
    box = {"strokeWidth": 24 if len(profiles) == 1 else 7, "opacity": 0.55}
    spec = chart(
        rows,
        width=370,
        height=max(200, 40 * len(profiles)) if len(profiles) <= 6 else 32 * len(profiles),
        encoding={
            "y": named("condition", profiles, scale={"paddingInner": 0.45, "paddingOuter": 0.2}),
            "yOffset": named("outcome", colour["scale"]["domain"]),
            **TIP,
        },
        layer=[
            layer("rule", {}, x=quantity("p5", _ENTROPY), x2={"field": "p95"}, color=colour),
            layer("rule", box, x=quantity("p25"), x2={"field": "p75"}, color=colour),
            layer("circle", {"size": 55, "opacity": 1}, x=quantity("median"), color=colour),
        ],
    )
    caption = "Each sample's mean over its tokens: median, quartiles, 5th and 95th percentile."
    return Figure("entropy-by-outcome", "Entropy by outcome", spec, caption)


def _panels(rows: list[Row], names: list[str], spec: Spec) -> Spec:
    """Draw a panel per condition, on the same axes."""
    if len(names) == 1:
        return chart(rows, width=440, height=200, title=one_line(names[0]), **spec)
    columns = 2 if len(names) in (2, 4) else 3
    header = {"labelLimit": 470 // columns, "labelFontSize": 11, "labelPadding": 4}
    facet: Spec = {"field": "condition", "type": "nominal", "title": None, "header": header}
    rows = [row | {"place": names.index(row["condition"])} for row in rows]
    size = {"width": 450 // columns, "height": 200 if len(names) <= 3 else 95}
    facet |= {"sort": {"field": "place", "op": "min"}}
    return chart(rows, facet=facet, columns=columns, spacing=14, spec=size | spec)


def _first(profiles: Analyses) -> tuple[Analyses, str]:
    shown = dict(list(profiles.items())[:MAX_PANELS])
    return shown, f" The first {MAX_PANELS} conditions." * (len(shown) < len(profiles))


def _against_length(profiles: Analyses) -> Figure:
    profiles, remark = _first(profiles)
    rows = rows_of(profiles, "points", MAX_POINTS // len(profiles))
    if len(rows) < (total := sum(profile["samples"] for profile in profiles.values())):
        remark += f" A random {len(rows):,} of {total:,} samples."
    axis: Spec = {"format": "~s", "tickCount": 2 if len(profiles) > 1 else 5}
    dots = layer(
        "circle",
        {"size": 28 if len(rows) < 500 else 14, "opacity": 0.6},
        x=quantity("tokens", "Tokens", scale={"type": "log"}, axis=axis),
        y=quantity("entropy", "Entropy (nats)"),
        color=_colour(rows),
    )
    caption = "A dot per sample. Entropy is over the alternatives that the server returned."
    spec = _panels(rows, list(profiles), dots)
    return Figure("entropy-against-length", "Entropy against length", spec, caption + remark)


def _after_tools(curves: Analyses) -> Figure:
    curves, remark = _first(curves)
    rows = rows_of(curves, "curve")
    rows = [r | {"low": r["mean"] - r["error"], "high": r["mean"] + r["error"]} for r in rows]
    read, total = (sum(c[key] for c in curves.values()) for key in ("samples_read", "samples"))
    remark += f" A random {read:,} of {total:,} samples that used tools." * (read < total)
    x = quantity("position", "Tokens into the reply", scale={"type": "log", "base": 2})
    lines = {
        "encoding": {"x": x, "color": _colour(rows)},
        "layer": [
            layer("area", {"opacity": 0.2}, y=quantity("low"), y2={"field": "high"}),
            layer("line", {"point": True}, y=quantity("mean", "Entropy (nats)")),
        ],
    }
    caption = "In replies to a tool result: the mean over samples, with one standard error. "
    caption += f"Each bin is twice the last, and has at least {FEWEST_IN_BIN} samples."
    spec = _panels(rows, list(curves), lines)
    return Figure("entropy-after-tools", "Entropy after a tool result", spec, caption + remark)
