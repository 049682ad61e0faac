"""Reads a file of tasks as rows. Numbers stay as they were written."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from alphadiana.benchmarks.layout import Layout, column_key
from alphadiana.errors import ConfigError

Row = dict[str, Any]
# Each row comes with the number of its line, or of its place where the format has no lines.
Rows = Iterator[tuple[int, Row]]

_JSON = msgspec.json.Decoder(float_hook=str)
_DELIMITERS = ",;\t|"
_COMMA_NUMBER = re.compile(r"-?[\d.]+,\d+ *")
_MAX_TITLE_LINES = 20
_MAX_CELL_CHARS = 2**27


def read_rows(path: Path, layout: Layout) -> Rows:
    """Yield a file's rows. In a table, the header is the first line with a column of problems."""
    if not (reader := _READERS.get(path.suffix.lower())):
        kinds = ", ".join(_READERS)
        raise ConfigError(f"cannot read {path}: the name of a task file ends in one of {kinds}")
    try:
        yield from reader(path, layout)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise ConfigError(f"{path} is nested too deeply to be a list of tasks") from error


def counts_lines(path: Path) -> bool:
    return _READERS.get(path.suffix.lower()) in (_json_lines, _table)


def _json_lines(path: Path, _: Layout) -> Rows:
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                row = _JSON.decode(line)
            except msgspec.DecodeError as error:
                problem = f"{error}. Each line must be one JSON object."
                raise ConfigError(f"{path}, line {number}: {problem}") from error
            if not isinstance(row, dict):
                raise ConfigError(f"{path}, line {number}: each line must be one JSON object")
            yield number, row


def _json(path: Path, layout: Layout) -> Rows:
    source = path.read_text(encoding="utf-8-sig").encode()
    try:
        value = _JSON.decode(source)
    except msgspec.DecodeError as error:
        if "trailing characters" not in str(error):
            byte = re.search(r"\(byte (\d+)\)", str(error))
            line = source.count(b"\n", 0, int(byte[1]) if byte else None) + 1
            raise ConfigError(f"{path}, line {line}: {error}") from error
        value = [row for _, row in _json_lines(path, layout)]  # as `datasets` writes .json
    if isinstance(value, dict):
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        is_task = not set(map(column_key, value)).isdisjoint(layout.problem)
        value = [value] if is_task else lists[0] if len(lists) == 1 else None
    if not isinstance(value, list):
        raise ConfigError(f"{path} must hold a list of tasks, or an object with one such list")
    for number, row in enumerate(value, 1):
        if not isinstance(row, dict):
            raise ConfigError(f"{path}, row {number}: a task must be a JSON object")
        yield number, row


def _table(path: Path, layout: Layout) -> Rows:
    csv.field_size_limit(_MAX_CELL_CHARS)
    file = io.StringIO(path.read_text(encoding="utf-8-sig"))
    above, delimiter, header = _find_header(file, path, layout)
    names = [column_key(name) for name in header if name.strip()]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"{path}, line {above}: two columns are named {twice!r}")
    reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=True)
    number = above + 1
    answers = [name for name in header if column_key(name) in layout.answer]
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(header) :])):
                raise csv.Error(f"{len(cells)} cells stand under {len(header)} column names")
            if any(map(str.strip, cells)) and cells != header:
                row = dict(zip(header, cells + [""] * len(header), strict=False))
                # Spreadsheets part cells with semicolons where the comma is the decimal mark.
                if delimiter == ";" and answers and _COMMA_NUMBER.fullmatch(row[answers[0]]):
                    raise ConfigError(
                        f"{path}, line {number}: the comma in {row[answers[0]]!r} is ambiguous. "
                        "Write a decimal as 1.5, a thousand as 1500 and a list as 1, 5."
                    )
                yield number, row
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(
            f"{path}, line {number}: {error}. Put a cell that holds {delimiter!r} or a quote in "
            "double quotes, and double the quotes inside it."
        ) from error


def _find_header(file: io.StringIO, path: Path, layout: Layout) -> tuple[int, str, list[str]]:
    first = ""
    for number in range(1, _MAX_TITLE_LINES + 1):
        line = file.readline()
        first = first or line.strip()
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if not set(map(column_key, cells)).isdisjoint(layout.problem):
                return number, delimiter, cells
    raise ConfigError(
        f"{path} has no header with a column named {' or '.join(layout.problem)}; "
        f"it begins {first[:100]!r}. Name the column of the problems in `problem_field`."
    )


def _parquet(path: Path, _: Layout) -> Rows:
    import polars as pl

    try:
        with path.open("rb") as file:
            frame = pl.read_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ConfigError(f"cannot read {path} as Parquet: {error}") from error
    # Widening a 32-bit 0.1 to Python's float would give it digits that it never had.
    frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String))
    yield from enumerate(frame.iter_rows(named=True, buffer_size=64), 1)


_READERS: dict[str, Callable[[Path, Layout], Rows]] = {
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".csv": _table,
    ".tsv": _table,
}
SUFFIXES = tuple(_READERS)
