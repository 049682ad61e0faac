"""The summary of a run as it stands now, found as cheaply as possible."""

from typing import Any

from alphadiana.store.run_folder import RunFolder
from alphadiana.util.files import read_json


def current_summary(folder: RunFolder) -> dict[str, Any]:
    """summary.json, or if anything was recorded since, the same counts from the records."""
    stored = folder.path / "summary.json"
    if stored.exists() and (summary := read_json(stored))["stamp"] == folder.stamp():
        return {"running": 0, **summary}
    from alphadiana.analysis.results import Results

    return Results(folder).summary
