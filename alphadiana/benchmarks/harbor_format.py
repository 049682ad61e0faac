"""Harbor's `task.toml`: the keys that we honour, and those that make us refuse a task."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt

NetworkMode = Literal["public", "no-network", "allowlist"]


def _megabytes(size: Any) -> Any:
    found = isinstance(size, str) and re.fullmatch(r"([\d.]+)([KMG])", size.strip().upper())
    return int(float(found[1]) * 1024 ** ("KMG".index(found[2]) - 1)) if found else size


class _TomlTable(BaseModel):
    """A table of `task.toml`. Unknown keys are passed over, as Harbor itself does."""

    model_config = ConfigDict(extra="ignore", defer_build=True, allow_inf_nan=False)


class Phase(_TomlTable):
    """The settings of one phase of a task: the agent, the verifier or the solution."""

    timeout_sec: PositiveFloat | None = None
    user: str | int | None = None
    network_mode: NetworkMode | None = None
    env: dict[str, str] = {}


class Verifier(Phase):
    """The `[verifier]` table, which says how the tests run."""

    timeout_sec: PositiveFloat = 600
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Any = None
    collect: Any = None


class Healthcheck(_TomlTable):
    """A command that succeeds once the task's container is ready."""

    command: str
    interval_sec: float = 5
    timeout_sec: float = 30
    start_period_sec: float = 0
    start_interval_sec: float = 5
    retries: int = 3


class Environment(_TomlTable):
    """The `[environment]` table, which gives the task's image and resources."""

    docker_image: str | None = None
    build_timeout_sec: PositiveFloat = 600
    os: str = "linux"
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None
    storage_mb: PositiveInt | None = None
    workdir: str | None = Field(None, pattern="^/")
    env: dict[str, str] = {}
    network_mode: NetworkMode | None = None
    healthcheck: Healthcheck | None = None
    gpus: Any = None
    tpu: Any = None
    mcp_servers: Any = None
    skills_dir: Any = None
    # From older versions of the format.
    memory: Annotated[PositiveInt | None, BeforeValidator(_megabytes)] = None
    storage: Annotated[PositiveInt | None, BeforeValidator(_megabytes)] = None
    allow_internet: bool = True


class TaskFile(_TomlTable):
    metadata: dict[str, Any] = {}
    agent: Phase = Field(default_factory=Phase)
    verifier: Verifier = Field(default_factory=Verifier)
    environment: Environment = Field(default_factory=Environment)
    solution: Phase = Field(default_factory=Phase)
    steps: Any = None

    def has_network(self, phase: Phase) -> bool:
        mode = phase.network_mode or self.environment.network_mode
        return mode == "public" if mode else self.environment.allow_internet

    def unsupported(self) -> Iterator[str]:
        environment, verifier = self.environment, self.verifier
        if self.steps:
            yield "several steps"
        if environment.os.lower() != "linux":
            yield f"environment.os = {environment.os!r}"
        for key in ("gpus", "tpu", "mcp_servers", "skills_dir"):
            if getattr(environment, key):
                yield f"environment.{key}"
        if verifier.environment_mode == "separate" or verifier.environment is not None:
            yield "a separate environment for the verifier"
        if verifier.collect:
            yield "verifier.collect"
        for name, phase in (("agent", self.agent), ("verifier", verifier)):
            if phase.user not in (None, "root", 0, "0"):
                yield f"{name}.user = {phase.user!r}"
            if (phase.network_mode or environment.network_mode) == "allowlist":
                yield f"network_mode = 'allowlist' for the {name}"
