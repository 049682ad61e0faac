"""Each command, and the Python API, on a small and a large run, beside Snakemake's start."""

import sys
from functools import partial
from pathlib import Path

from scripts.timing import common

SIZES = (10, 20_000)
LOAD = "import alphadiana; alphadiana.load('run').samples"
COMMANDS = [
    "--help",
    "list",
    "validate experiment.yaml",
    "status run",
    "run experiment.yaml",
    "report run",
    "compare run other",
    "export run --format atif --output atif",
]


def measure(folder: Path, url: str, count: int) -> dict[str, float]:
    common.write_tasks(folder, count)
    run = common.run_command(folder, url, {"stream": False, "capture_logprobs": False})
    common.timed([*run, "-o", "run_id=other"], folder)
    common.timed(run, folder)
    (folder / "Snakefile").write_text("rule all:\n    input: 'tasks.jsonl'\n")
    commands = {"Snakemake, with nothing to do": [common.BIN / "snakemake", "--cores", "1"]}
    commands |= {f"`{line}`": [common.BIN / "alphadiana", *line.split()] for line in COMMANDS}
    commands["`alphadiana.load(...).samples`"] = [sys.executable, "-c", LOAD]
    contenders = [partial(common.timed, command, folder) for command in commands.values()]
    return {name: t.wall for name, t in zip(commands, common.medians(contenders, 3), strict=True)}


def main() -> None:
    columns = []
    with common.endpoint("--tokens", 200) as url:
        for count in SIZES:
            with common.scratch() as folder:
                columns.append(measure(folder, url, count))
    start = [next(iter(column.values())) for column in columns]
    common.print_table(
        ["seconds (times Snakemake's start)", *(f"{count:,} samples" for count in SIZES)],
        [
            [
                name,
                *(
                    f"{c[name]:.2f} ({c[name] / s:.2f})"
                    for c, s in zip(columns, start, strict=True)
                ),
            ]
            for name in columns[0]
        ],
    )


if __name__ == "__main__":
    main()
