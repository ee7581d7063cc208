"""Which rows train, validate and test. A row's split never depends on any row's outcome or variables."""

import polars as pl

from datamodules.errors import UserError
from datamodules.splits import deal_folds, hold_out
from datamodules.tabular.records import Records
from datamodules.tabular.source import TableSource


def _latest_years(rows: pl.DataFrame, fraction: float) -> list[int]:
    """As many of the latest years as come nearest to that share of the rows: at least one, and never all."""
    years = rows.group_by("year").len().sort("year", descending=True)
    if len(years) < 2 or rows["year"].has_nulls():
        raise UserError(
            f"--data.split year needs a year in every row, and two years. Found: {years['year'].to_list()}."
        )
    distance = (years["len"].cum_sum() / len(rows) - fraction).abs()[:-1]
    return years["year"][: (distance.arg_min() or 0) + 1].to_list()


def split_rows(
    records: Records, source: TableSource, seed: int, folds: int = 1, seen: pl.Series | None = None
) -> list[dict[str, pl.DataFrame]]:
    """The rows of each split, for each fold. Groups that the starting weights have `seen` only train."""
    rows, unit = records.rows, pl.col("id" if source.split == "row" else "group")
    free = rows if seen is None else rows.filter(~pl.col("group").is_in(seen.implode()))
    units = dict.fromkeys(free.select(unit).to_series().to_list(), "")
    if folds > len(units):
        raise UserError(f"--folds {folds}: there are only {len(units)} crashes to test on.")
    if folds > 1:
        if source.split == "year":
            raise UserError("--folds draws its folds at random. Leave out it, or --data.split year.")
        tests = deal_folds(units, folds, seed)
    elif source.split == "year" and source.test_fraction:
        tests = [set(free.filter(pl.col("year").is_in(_latest_years(rows, source.test_fraction)))["group"])]
    else:
        tests = [hold_out(units, source.test_fraction, seed)]

    result = []
    for test in tests:
        rest = {name: "" for name in units if name not in test}
        val = hold_out(rest, source.val_fraction * len(units) / max(len(rest), 1), seed)
        in_val, in_test = (unit.is_in(pl.Series(list(names), dtype=pl.String).implode()) for names in (val, test))
        splits = {"train": rows.filter(~in_val & ~in_test), "val": rows.filter(in_val)}
        result.append(splits | ({"test": rows.filter(in_test)} if test else {}))
    return result


def check_classes(records: Records, splits: dict[str, pl.DataFrame], names: list[str]) -> None:
    """Every class must be there to be learnt and calibrated."""
    counts = {name: records.class_counts(rows) for name, rows in splits.items()}
    for name in names:
        if absent := [label for label, count in counts[name].items() if not count]:
            found = "\n".join(f"  {split}: {by_class}" for split, by_class in counts.items())
            raise UserError(
                f"The {name} split has no row of the class {absent[0]}.\n{found}\n"
                "Add rows, or change --data.val_fraction, --data.test_fraction or --seed."
            )
