"""A run's settings as a job gets them."""

from pathlib import Path
from typing import TYPE_CHECKING

from alphadiana.config import secrets
from alphadiana.config.schema import Config
from alphadiana.engine.folder import RunFolder
from alphadiana.errors import Halt
from alphadiana.records import digest

if TYPE_CHECKING:
    from alphadiana.harness.base import Agent
    from alphadiana.sandboxes.base import Sandbox
    from alphadiana.scorers.base import Scorer


def job_config(folder: RunFolder) -> Config:
    """The run's stored config, with the secrets that this invocation passed on."""
    stored = folder.manifest["config"]
    return Config.parse(secrets.restore(stored, secrets.exported(str(folder.path))))


def job_agent(folder: RunFolder, config: Config, access: dict[str, str]) -> "Agent":
    """Raises Halt if the agent is not the recorded one, as after an edit while the job queued."""
    from alphadiana.harness.registry import AgentRegistry

    agent = AgentRegistry.create(config.agent.name, config.agent.config | access)
    identity = secrets.separate(agent.identity(), keys_from=config.agent.config)[0]
    for key, value in identity.items():
        if digest(folder.manifest["experiment"].get(f"agent.{key}")) != digest(value):
            raise Halt(f"agent.{key} has changed since the run began: put it back.")
    return agent


def job_sandbox(config: Config, hidden: list[str]) -> "Sandbox":
    from alphadiana.sandboxes.registry import SandboxRegistry

    assert config.sandbox
    sandbox = SandboxRegistry.create(config.sandbox.name, config.sandbox.config)
    sandbox.hidden = [Path(path) for path in hidden]
    return sandbox


def job_scorer(config: Config) -> "Scorer":
    from alphadiana.scorers.registry import ScorerRegistry

    assert config.scorer
    return ScorerRegistry.create(config.scorer.name, config.scorer.config)
