"""Exports the report's tables and figures as files for a paper."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from alphadiana.analysis.report.document import Figure, Page, Table
from alphadiana.errors import import_extra
from alphadiana.util.files import replacing


def write_tables(page: Page, target: Path) -> Iterator[Path]:
    for table in (block for block in page.blocks() if isinstance(block, Table)):
        for suffix, text in table.files().items():
            yield _write(target / f"{table.name}.{suffix}", text.encode())


def write_figures(page: Page, target: Path) -> Iterator[Path]:
    convert = import_extra("vl_convert", "figures")
    for figure in (block for block in page.blocks() if isinstance(block, Figure)):
        svg = convert.vegalite_to_svg(figure.spec, allowed_base_urls=[])
        files = {
            "svg": svg.encode(),
            "png": convert.svg_to_png(svg, scale=3),
            "pdf": convert.svg_to_pdf(svg),
            "vl.json": msgspec.json.encode(figure.spec),
        }
        for suffix, data in files.items():
            yield _write(target / f"{figure.name}.{suffix}", data)


def _write(path: Path, data: bytes) -> Path:
    with replacing(path) as file:
        file.write(data)
    return path
