"""What trajectories show beyond the score: entropy and tool use here, a judge's labels in `labels`.
Draws are bounded and repeatable, so that an analysis costs the same for a run of any size."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from alphadiana.analysis.results import OUTCOME, Results
from alphadiana.analysis.stats.costs import correct_by_tokens
from alphadiana.util.files import read_json

FILE = "trajectories.json"
LABELS_FILE = "labels.parquet"
MAX_POINTS = 1000
MAX_SAMPLES_READ, MAX_TOKENS_READ = 300, 2_000_000  # for their logprobs
MAX_TRANSCRIPTS_READ, MAX_TOOLS = 1000, 30
FEWEST_IN_BIN = 5
_QUANTILES = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


def analyse(results: Results) -> dict[str, Any]:
    """Run every analysis that needs no model. An entry is None if the run has nothing for it."""
    return {
        "stamp": results.stamp,
        "correct_by_tokens": correct_by_tokens(results.attempts, len(results.samples)),
        "entropy": _entropy_profile(results),
        "tools": _tool_use(results),
        "model_labelled": None,
    }


def stored_trajectories(results: Results) -> dict[str, Any]:
    """Read the analyses that `aggregate` wrote, or redo them if the run has moved on since."""
    file = results.folder.path / FILE
    if file.exists() and (stored := read_json(file))["stamp"] == results.stamp:
        return dict(stored)
    return analyse(results)


def _entropy_profile(results: Results) -> dict[str, Any] | None:
    """Describe token entropy by outcome, against length, and after tool results."""
    samples = results.samples.select(OUTCOME, tokens="entropy_tokens", entropy="entropy_mean")
    if (samples := samples.drop_nulls()).is_empty():
        return None
    entropy = pl.col("entropy")
    by_outcome = samples.group_by("outcome").agg(
        samples=pl.len(),
        mean=entropy.mean(),
        **{name: entropy.quantile(q, "linear") for name, q in _QUANTILES.items()},
        median_tokens=pl.col("tokens").median(),
    )
    return {
        "samples": len(samples),
        "by_outcome": by_outcome.sort("outcome").to_dicts(),
        "points": draw(samples, MAX_POINTS).with_columns(entropy.round(4)).to_dicts(),
        "after_tools": _after_tools(results),
    }


def _after_tools(results: Results) -> dict[str, Any] | None:
    """Average the entropy at the 1st, 2nd to 3rd, 4th to 7th... token of a reply to a tool result.

    Tokens of one sample are not independent, so each sample gives one mean to each bin.
    """
    eligible = (pl.col("tool_calls") > 0) & (pl.col("entropy_tokens") > 0)
    position = pl.col("call_token_index") + 1
    bins, tokens_read = [], 0
    for row in drawn_samples(results.samples, eligible, MAX_SAMPLES_READ):
        tokens = results.logprobs_of(row, alternatives=False)
        bins.append(
            tokens.filter("follows_tool_result", pl.col("entropy_nats").is_not_null())
            .group_by(position=pl.lit(2, pl.Int64) ** (63 - position.bitwise_leading_zeros()))
            .agg(entropy=pl.col("entropy_nats").cast(float).mean())
            .with_columns(outcome=pl.lit(row["outcome"]))
        )
        if (tokens_read := tokens_read + len(tokens)) >= MAX_TOKENS_READ:
            break
    if not bins:
        return None
    entropy = pl.col("entropy")
    curve = (
        pl.concat(bins)
        .group_by("outcome", "position")
        .agg(samples=pl.len(), mean=entropy.mean(), error=entropy.std() / pl.len().sqrt())
        .filter(pl.col("samples") >= FEWEST_IN_BIN)
    )
    return {
        "samples": results.samples.select(eligible.sum()).item(),
        "samples_read": len(bins),
        "curve": curve.sort("outcome", "position").to_dicts(),
    }


def _tool_use(results: Results) -> dict[str, Any] | None:
    """Count how much tools were used, and how often they reported an error."""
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
    rows = list(drawn_samples(results.samples, calls > 0, MAX_TRANSCRIPTS_READ))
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


def draw(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    """Draw rows in random order, so that any first part is a fair sample too."""
    return rows[random.Random(0).sample(range(len(rows)), min(most, len(rows)))]


def drawn_samples(samples: pl.DataFrame, condition: pl.Expr, most: int) -> Iterator[dict[str, Any]]:
    """Draw samples that meet a condition, as rows for `Results.transcript` with an `outcome`."""
    numbers = samples.select(pl.arg_where(condition).alias("row"))
    return samples[draw(numbers, most)["row"]].with_columns(OUTCOME).iter_rows(named=True)
