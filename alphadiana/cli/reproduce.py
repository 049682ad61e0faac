"""`alphadiana reproduce` runs a stored experiment again and compares the results."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from alphadiana.cli import options


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    options.add_overrides(parser)
    options.add_execution(parser)
    parser.add_argument(
        "--current-code", action="store_true", help="use this install, not the recorded commit"
    )


def main(arguments: Namespace) -> None:
    from alphadiana.config.files import parse_overrides
    from alphadiana.engine.reproduce.checkout import python_for
    from alphadiana.engine.reproduce.rerun import compare, reproduce
    from alphadiana.store.run_folder import find_runs

    overrides = parse_overrides(arguments.override)
    given = {name: getattr(arguments, name) for name in ("cores", "profile")}
    passed_on = [f"--{name}={value}" for name, value in given.items() if value]
    for original in find_runs(arguments.run):
        python = Path(sys.executable) if arguments.current_code else python_for(original.manifest)
        again = reproduce(original, python, overrides, passed_on)
        print(*compare(original, again), sep="\n")
