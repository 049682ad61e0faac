"""Small pieces of Vega-Lite. A user's or a model's text goes into data and domains only, never
into a field name or an expression."""

from collections.abc import Iterable
from typing import Any

from alphadiana.analysis.report.document import Row, Spec
from alphadiana.analysis.report.wording import one_line

GOOD, BAD, UNKNOWN, INK = "#2f6fb3", "#d9663d", "#e3b23c", "#1f2733"
PALE_GOOD, PALE_BAD, FAINT = "#a9c6e6", "#f0bfab", "#eceff3"
OUTCOME_COLOURS = {"correct": GOOD, "incorrect": BAD, "unknown": UNKNOWN}
TIP = {"tooltip": {"field": "tip"}}

_MUTED = "#596475"
_TEXT = {"labelColor": INK, "labelFontSize": 12, "titleColor": _MUTED, "titleFontSize": 12}
_TEXT |= {"titleFontWeight": "normal", "labelLimit": 230}
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {**_TEXT, "gridColor": FAINT, "domainColor": "#b9c0cb", "tickColor": "#b9c0cb"},
    "axisQuantitative": {"tickCount": 5, "labelColor": _MUTED, "titlePadding": 8},
    "axisDiscrete": {"ticks": False, "domain": False, "labelPadding": 8},
    "legend": {**_TEXT, "orient": "top", "symbolOpacity": 1},
    "header": _TEXT,
    "title": {"color": INK, "fontSize": 11, "fontWeight": "normal", "limit": 440},
}


def chart(rows: Iterable[Row], **spec: Any) -> Spec:
    values = [{k: one_line(v) if isinstance(v, str) else v for k, v in r.items()} for r in rows]
    return {"config": _CONFIG, "data": {"values": values}, **spec}


def layer(mark: str, style: Spec, **encoding: Spec) -> Spec:
    return {"mark": {"type": mark, **style}, "encoding": encoding}


def quantity(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **({"title": title} if title else {}), **more}


def share(field: str, title: str | None = None) -> Spec:
    return quantity(field, title, axis={"format": ".0%"}, scale={"domain": [0, 1]})


def named(field: str, order: Iterable[str], **more: Any) -> Spec:
    """Encode a field as categories, in the order given."""
    scale = {"domain": list(dict.fromkeys(map(one_line, order))), **more.pop("scale", {})}
    return {"field": field, "type": "nominal", "title": None, "scale": scale, **more}


def coloured(field: str, colours: dict[str, str], rows: Iterable[Row]) -> Spec:
    """Encode a field as colours, with a legend of only the values that occur."""
    present = {row[field] for row in rows}
    used = {value: colour for value, colour in colours.items() if value in present}
    return named(field, used, scale={"range": list(used.values())})


def rows_high(count: int, least: int = 60) -> int:
    return max(least, count * (34 if count <= 8 else 22))
