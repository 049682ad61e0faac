import argparse
import os
import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

from alphadiana.endpoint.config import ModelConfig
from alphadiana.errors import AlphaDianaError, SetupError, suggestion
from alphadiana.harness.registry import HARNESSES, AgentRegistry
from alphadiana.registry import Registry
from alphadiana.sandboxes.registry import SandboxRegistry
from alphadiana.util.paths import cache_dir


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="check only these, and fail if one is missing"
    )


def main(arguments: argparse.Namespace) -> int:
    checks: dict[str, Callable[[], str]] = {"cache": _cache, "endpoint": _endpoint}
    checks |= {name: partial(_component, SandboxRegistry, name) for name in SandboxRegistry.list()}
    checks |= {name: partial(_component, AgentRegistry, name) for name in HARNESSES}
    checks["slurm"] = _slurm
    for name in arguments.names:
        if name not in checks:
            raise SetupError(f"there is no check {name!r}. {suggestion(name, checks)}")
    missing = 0
    for name in arguments.names or checks:
        try:
            print(f"ok       {name:<11} {checks[name]()}".rstrip())
        except AlphaDianaError as error:
            print(f"missing  {name:<11} {error}")
            missing += 1
    return int(bool(missing and arguments.names))


def _component(registry: Registry[Any], name: str) -> str:
    component = registry.create(name, {})
    component.check()
    if name in HARNESSES:
        return str(component.version)
    return "" if component.isolates else "isolates nothing"


def _cache() -> str:
    folder = cache_dir().absolute()
    existing = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise SetupError(f"cannot write to {folder}: set ALPHADIANA_CACHE")
    return f"{folder}, {shutil.disk_usage(existing).free >> 30} GB free"


def _endpoint() -> str:
    from alphadiana.endpoint.probe import list_models

    config = ModelConfig.parse({})
    if not config.addresses:
        raise SetupError("OPENAI_BASE_URL is not set: an experiment needs `api_base` or `serve`")
    return ", ".join(str(model.get("id")) for model in list_models(config)[:5])


def _slurm() -> str:
    if not (sbatch := shutil.which("sbatch")):
        raise SetupError("sbatch is not on PATH; only `--profile slurm` needs it")
    return sbatch
