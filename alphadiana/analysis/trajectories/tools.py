"""How much tools were used, and how often they reported an error."""

from collections import Counter
from typing import Any

import polars as pl

from alphadiana.analysis.results import OUTCOME, Results
from alphadiana.analysis.trajectories.sampling import drawn_samples

MAX_SAMPLES_READ = 1000
MAX_TOOLS = 30


def tool_use(results: Results) -> dict[str, Any] | None:
    calls, errors = pl.col("tool_calls"), pl.col("tool_errors")
    samples = results.samples.select(OUTCOME, calls, errors).drop_nulls()
    if not samples["tool_calls"].sum():
        return None
    by_outcome = samples.group_by("outcome").agg(
        samples=pl.len(),
        with_tools=(calls > 0).sum(),
        with_errors=(errors > 0).sum(),
        calls=calls.sum(),
        errors=errors.sum(),
    )
    called: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    rows = list(drawn_samples(results.samples, calls > 0, MAX_SAMPLES_READ))
    for row in rows:
        names: dict[tuple[int, str], str] = {}  # some servers give every call the same id
        for step in results.transcript(row).trajectory:
            names |= {(step.thread, call.id): call.name for call in step.tool_calls}
            called.update(call.name for call in step.tool_calls)
            if step.is_error and (name := names.get((step.thread, step.tool_call_id))):
                failed[name] += 1
    return {
        "by_outcome": by_outcome.sort("outcome").to_dicts(),
        "samples": by_outcome["with_tools"].sum(),
        "samples_read": len(rows),
        "by_tool": [
            {"tool": name, "calls": count, "errors": failed[name]}
            for name, count in called.most_common(MAX_TOOLS)
        ],
    }
