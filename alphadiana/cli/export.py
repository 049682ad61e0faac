"""`alphadiana export` writes a run's results in another format."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from alphadiana.analysis.export import FORMATS, export
from alphadiana.cli import options
from alphadiana.errors import StoreError
from alphadiana.store.run_folder import experiment_folder


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    formats = "; ".join(f"{name}: {summary}" for name, summary in FORMATS.items())
    parser.add_argument("-f", "--format", choices=FORMATS, required=True, help=formats)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="default: RUN/export/FORMAT"
    )


def main(arguments: Namespace) -> None:
    folder = experiment_folder(arguments.run)
    target = arguments.output or folder / "export" / arguments.format
    if not (count := sum(1 for _ in export(arguments.format, folder, target))):
        raise StoreError(f"{arguments.run} has no {arguments.format} to export")
    print(f"Wrote {count:,} files in {target}/")
