"""How a run stands now, found as cheaply as possible."""

import inspect
from contextlib import suppress
from typing import Any

from alphadiana.engine.folder import RunFolder
from alphadiana.engine.leases import Presence
from alphadiana.errors import ConfigError
from alphadiana.files import read_json


def live_processes(folder: RunFolder) -> list[Presence]:
    return [presence for presence in folder.roster if presence.is_alive]


def current_summary(folder: RunFolder) -> dict[str, Any]:
    """summary.json, or if anything was recorded since, the same counts from the records."""
    stored = folder.path / "summary.json"
    if stored.exists() and (summary := read_json(stored))["stamp"] == folder.stamp():
        return {"running": 0, **summary}
    from alphadiana.analysis.results import Results

    return Results(folder).summary


def grade_if_free(folder: RunFolder) -> None:
    """Grade what a live or dead run has completed, if that takes no judge and no sandbox."""
    from alphadiana.config.resolve import scorer_fingerprint
    from alphadiana.config.stored import job_config, job_scorer
    from alphadiana.engine.grade import grade
    from alphadiana.scorers.registry import ScorerRegistry

    name = folder.manifest["config"]["scorer"]["name"]
    if (
        name not in ScorerRegistry.built_in
    ):  # opening a run must not import whatever its manifest names
        return
    with suppress(ConfigError, KeyError):  # a scorer that is not installed here
        config = job_config(folder)
        assert config.scorer
        scorer = job_scorer(config)
        same = (
            scorer_fingerprint(config.scorer, scorer) == folder.manifest["fingerprints"]["grading"]
        )
        if same and not (scorer.needs_sandbox or inspect.iscoroutinefunction(scorer.score)):
            grade(folder, scorer, shard=0, shards=1)
