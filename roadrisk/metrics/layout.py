"""What every metrics.json has in common."""

import math
from typing import Any

import polars as pl

FORMAT = 1


def headline_split(table: pl.DataFrame) -> str:
    """Test, unless the run has no test split."""
    return "test" if (table["split"] == "test").any() else "val"


def head(split: str, points: dict[str, Any]) -> dict[str, Any]:
    """How metrics.json begins: its format, its headline split, and the figures of each split."""
    return {"format": FORMAT, "split": split, "test": points.get("test"), "val": points.get("val")}


def nulls(figures: dict[str, float]) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else value for name, value in figures.items()}
