"""A page as data, and the forms in which its parts are written."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from alphadiana.analysis.report.wording import one_line
from alphadiana.analysis.tables import for_spreadsheets

Row = dict[str, Any]
Spec = dict[str, Any]
Analyses = dict[str, dict[str, Any]]  # one entry of trajectories.json, by condition

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, it would be an argument of the `\\` before it
    "*": "{*}",
    "≥": r"$\geq$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "…": r"\dots{}",
    "–": "--",
}


class Column(NamedTuple):
    title: str
    show: Callable[[Row], str]
    is_text: bool = False


@dataclass
class Table:
    """A table of a report. CSV holds its `rows`, unrounded; other forms show its `columns`."""

    name: str
    title: str
    rows: list[Row]
    columns: list[Column]
    caption: str = ""
    wide: bool = True
    folded: bool = False
    link: Callable[[Row], Row] | None = None  # in the viewer: the `page`, and its query

    def cells(self) -> list[list[str]]:
        """Return the text of every cell, with the titles as the first row."""
        body = [[one_line(column.show(row)) for column in self.columns] for row in self.rows]
        return [[column.title for column in self.columns], *body]

    def csv(self) -> str:
        return for_spreadsheets(pl.DataFrame(self.rows, infer_schema_length=None)).write_csv()

    def markdown(self) -> str:
        head, *body = (
            [re.sub(r"[\\`*_<>\[\]|$&~]", r"\\\g<0>", cell) for cell in row] for row in self.cells()
        )
        rule = [":--" if column.is_text else "--:" for column in self.columns]
        return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))

    def latex(self) -> str:
        """Write the table for LaTeX, where it needs the booktabs package."""
        escapes = str.maketrans(_LATEX)
        head, *body = (
            " & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in self.cells()
        )
        layout = "".join("l" if column.is_text else "r" for column in self.columns)
        lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", head, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def files(self) -> dict[str, str]:
        return {"csv": self.csv(), "md": self.markdown(), "tex": self.latex()}


@dataclass
class Figure:
    name: str
    title: str
    spec: Spec  # Vega-Lite, with its data
    caption: str = ""
    wide: bool = False


Block = Table | Figure


@dataclass
class Section:
    title: str
    blocks: list[Block]
    remarks: list[str] = field(default_factory=list)


class Tile(NamedTuple):
    """One headline number at the top of a page."""

    title: str
    value: str
    detail: str


@dataclass
class Page:
    """A whole report, of one run or of a study."""

    title: str
    facts: list[str]
    sections: list[Section]
    tiles: list[Tile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    contents: list[tuple[str, str]] = field(default_factory=list)  # a title, and a block's name

    def blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)

    def html(self) -> str:
        """Render the page as one file that needs nothing else."""
        from alphadiana.analysis.web import render

        return render("report.html", page=self)


def section(title: str, blocks: Iterable[Block | None], remarks: Iterable[str] = ()) -> Section:
    """Make a section, leaving out the blocks that have nothing to show."""
    kept = [block for block in blocks if block and (isinstance(block, Figure) or block.rows)]
    return Section(title, kept, list(remarks))


def rows_of(analyses: Analyses, key: str, most: int | None = None) -> list[Row]:
    """Join the rows that each condition has under `key`, and name the condition in each."""
    return [{"condition": n, **row} for n, parts in analyses.items() for row in parts[key][:most]]


def text(title: str, key: str) -> Column:
    return Column(title, lambda row: str(row[key]), is_text=True)


def column(title: str, show: Callable[..., str], *keys: str) -> Column:
    return Column(title, lambda row: show(*(row[key] for key in keys)))


def ends(title: str, show: Callable[..., str], stem: str) -> Column:
    """Make a column that shows the range from `STEM_low` to `STEM_high`."""
    return Column(title, lambda row: show([row[f"{stem}_low"], row[f"{stem}_high"]]))
