"""`alphadiana compare` compares runs task by task."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="the base and then the others, or one study"
    )
    parser.add_argument("--json", action="store_true", help="print an object per comparison")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report")


def main(arguments: Namespace) -> None:
    from alphadiana.analysis.compare import Comparisons
    from alphadiana.analysis.report.pages import study_page
    from alphadiana.analysis.report.terminal import describe
    from alphadiana.errors import ConfigError
    from alphadiana.util.files import replacing

    comparisons = Comparisons.named(arguments.runs)
    if not comparisons.found:
        raise ConfigError(next(iter(comparisons.refused), "no cell of this study has a baseline"))
    for reason in comparisons.refused:
        print(f"left out: {reason}", file=sys.stderr)
    print(json.dumps(comparisons.found, indent=2) if arguments.json else describe(comparisons))
    if arguments.report:
        with replacing(arguments.report) as file:
            file.write(study_page(comparisons).html().encode())
