"""`alphadiana list` prints the names of the agents, benchmarks, scorers and sandboxes."""

from argparse import ArgumentParser, Namespace

KINDS = ("agents", "benchmarks", "scorers", "sandboxes")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=KINDS)


def main(arguments: Namespace) -> None:
    from alphadiana.config.reference import REGISTRIES

    for kind, registry in zip(KINDS, REGISTRIES, strict=True):
        if arguments.kind in (None, kind):
            print(f"{kind}: {', '.join(registry.list())}")
