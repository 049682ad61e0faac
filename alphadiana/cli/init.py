"""`alphadiana init` writes a commented experiment file and its JSON Schema."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, default=Path("experiment.yaml"))
    parser.add_argument("--schema", action="store_true", help="only print the JSON Schema")


def main(arguments: Namespace) -> None:
    from alphadiana.config.reference import json_schema
    from alphadiana.errors import ConfigError
    from alphadiana.util.files import replacing, write_json
    from alphadiana.util.paths import PACKAGE

    if arguments.schema:
        print(json.dumps(json_schema(), indent=2))
        return
    if arguments.file.exists():
        raise ConfigError(f"{arguments.file} exists already: name another file")
    with replacing(arguments.file) as file:
        file.write((PACKAGE / "config" / "template.yaml").read_bytes())
    write_json(arguments.file.with_name("alphadiana.schema.json"), json_schema())
    print(f"Wrote {arguments.file} and its schema. Next: alphadiana run {arguments.file}")
