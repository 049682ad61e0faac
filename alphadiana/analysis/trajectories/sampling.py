"""Bounded, repeatable draws, so that an analysis costs the same for a run of any size."""

import random
from collections.abc import Iterator
from typing import Any

import polars as pl

from alphadiana.analysis.results import OUTCOME


def draw(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    """Draw rows in random order, so that any first part is a fair sample too."""
    return rows[random.Random(0).sample(range(len(rows)), min(most, len(rows)))]


def drawn_samples(samples: pl.DataFrame, condition: pl.Expr, most: int) -> Iterator[dict[str, Any]]:
    """Draw samples that meet a condition, as rows for `Results.transcript` with an `outcome`."""
    numbers = samples.select(pl.arg_where(condition).alias("row"))
    return samples[draw(numbers, most)["row"]].with_columns(OUTCOME).iter_rows(named=True)
