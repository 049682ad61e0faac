"""Token entropy by outcome, against length, and after tool results."""

from typing import Any

import polars as pl

from alphadiana.analysis.results import OUTCOME, Results
from alphadiana.analysis.trajectories.sampling import draw, drawn_samples

MAX_POINTS = 1000
MAX_SAMPLES_READ, MAX_TOKENS_READ = 300, 2_000_000
FEWEST_IN_BIN = 5
_QUANTILES = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


def entropy_profile(results: Results) -> dict[str, Any] | None:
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
