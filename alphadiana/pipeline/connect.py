"""What happens when Snakemake reads the Snakefile."""

import io
import os
import sys
from argparse import Namespace
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from alphadiana.config import secrets
from alphadiana.config.experiment import load_experiment
from alphadiana.config.files import parse_overrides
from alphadiana.engine.coordination.invocation import Invocation, JobPlan
from alphadiana.engine.plan import shards
from alphadiana.errors import ConfigError
from alphadiana.pipeline.conclusion import PendingWork
from alphadiana.pipeline.dag import Dag
from alphadiana.pipeline.hooks import Hooks, NoHooks, plain_errors
from alphadiana.store.job_status import WORK
from alphadiana.store.journal import unique_name
from alphadiana.util.paths import PACKAGE, SHIPPED

_INVOCATION = "ALPHADIANA_INVOCATION"  # tells a Snakemake that runs one job where it belongs

# `alphadiana run` hands its experiment over here: Snakemake logs its command line, keys and all.
preloaded: PendingWork | None = None


def connect(workflow: Any) -> tuple[Dag, Hooks | NoHooks]:
    if not SHIPPED.is_relative_to(PACKAGE):  # jobs must import this checkout, and no other
        search = [str(SHIPPED), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys(search)))
    cores = workflow.resource_settings.cores or 1
    with plain_errors():
        if not workflow.is_main_process:
            invocation = Invocation(Path(os.environ[_INVOCATION]))
            if not (invocation.folder / "plan.json").exists():
                raise ConfigError("use the default workflow profile, or add --force-use-threads")
            return Dag(invocation, invocation.plan.layout, cores), NoHooks()
        if "fixture" in sys.argv and list(command_line()[1].targets) == ["fixture"]:
            # It runs experiments of its own, and needs none from us.
            return Dag(Invocation(Path("results", WORK, "none")), JobPlan(), cores), NoHooks()

        outstanding = preloaded or _load(workflow)
        experiment = outstanding.experiment
        invocation = Invocation(experiment.root / WORK / unique_name())
        os.environ[_INVOCATION] = str(invocation.folder)
        on_cluster = _on_cluster(workflow)
        cores = workflow.resource_settings.local_cores if on_cluster else cores
        layout = shards.lay_out(experiment, outstanding.works, cores, on_cluster)

    dag = Dag(invocation, layout, cores)
    if on_cluster:
        dag.resubmit_failed_jobs()
    for name, seats in dag.seats().items():
        workflow.register_resource(name, seats)
    if outstanding.is_nothing:
        dag.finished = [str(run.folder.path / "summary.json") for run in experiment.runs]
        if outstanding.conclude([], sys.stderr):  # under --dag, standard output goes to `dot`
            sys.exit(1)
    hooks = Hooks(workflow, invocation, outstanding, layout)
    if preloaded and "--dry-run" not in sys.argv:
        hooks.quieten_snakemake()
    return dag, hooks


def command_line() -> tuple[Any, Namespace]:
    """Snakemake's parser and arguments, profiles included."""
    from snakemake.cli import parse_args

    with redirect_stderr(io.StringIO()) as said:  # it announces each profile
        try:
            parser, arguments = parse_args(None)
        except SystemExit:
            raise ConfigError(
                said.getvalue().strip().splitlines()[-1].removeprefix("Error: ")
            ) from None
    return parser, arguments


def _load(workflow: Any) -> PendingWork:
    """The files are read again, since Snakemake's YAML turns the answer 073 into 59."""
    overrides = parse_overrides(workflow.config_settings.config_args or [])
    if secrets.separate(overrides)[1]:
        raise ConfigError(
            "Snakemake would write the key in --config to its log. Put it in OPENAI_API_KEY, "
            "or use `alphadiana run -o`."
        )
    default = Path("config/config.yaml")
    files = workflow.overwrite_configfiles or [default if default.exists() else SHIPPED / default]
    return PendingWork(load_experiment(map(Path, files), overrides))


def _on_cluster(workflow: Any) -> bool:
    """Snakemake chooses its executor only after it has read the Snakefile."""
    has_nodes = workflow.resource_settings.nodes is not None
    return has_nodes and command_line()[1].executor not in (None, "local", "dryrun", "touch")
