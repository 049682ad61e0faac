"""Starting Snakemake on the shipped workflow, from any folder."""

import os
import sys

from alphadiana.config.experiment import Experiment
from alphadiana.errors import ConfigError
from alphadiana.pipeline.conclusion import PendingWork
from alphadiana.util.paths import SHIPPED

_PROFILES = SHIPPED / "workflow" / "profiles"


def launch(
    experiments: list[Experiment], cores: int | None, profile: str | None, *, dry_run: bool = False
) -> int:
    """Run them one after another, in this process. Returns the worst exit status."""
    roots = [experiment.root for experiment in experiments]
    if twice := next((root for root in roots if roots.count(root) > 1), None):
        raise ConfigError(f"run_id: two files are both named {twice.name!r}")
    arguments = ["--snakefile", str(SHIPPED / "Snakefile")]
    arguments += ["--workflow-profile", str(_PROFILES / "default")]
    arguments += ["--dry-run"] * dry_run
    if profile:
        shipped = _PROFILES / profile
        arguments += ["--profile", str(shipped) if shipped.is_dir() else profile]
    if cores or not profile:
        arguments += ["--local-cores" if profile == "slurm" else "--cores", str(cores or "all")]

    worst = 0
    for outstanding in list(map(PendingWork, experiments)):
        if outstanding.is_nothing:
            worst = max(worst, outstanding.conclude([]))
            continue
        worst = max(worst, _snakemake(outstanding, arguments))
        if outstanding.was_stopped:
            break
    return worst


def _snakemake(outstanding: PendingWork, arguments: list[str]) -> int:
    if "--profile" not in arguments and "SNAKEMAKE_PROFILE" not in os.environ:
        from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

        # Snakemake imports every installed executor, and SLURM's takes a third of its start.
        ExecutorPluginRegistry.module_prefix = "none is needed"
    from snakemake.cli import args_to_api

    from alphadiana.pipeline import connect

    connect.preloaded = outstanding
    sys.argv = ["snakemake", *arguments]
    parser, parsed = connect.command_line()
    try:
        return 0 if args_to_api(parsed, parser) else 1
    except SystemExit as exit:
        return exit.code if isinstance(exit.code, int) else 1
