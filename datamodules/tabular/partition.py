"""Which rows train, validate and test.

A row's split depends on no row's outcome, unless a class is so rare that chance could leave a split without it.
"""

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.splits import deal_folds, hold_out
from roadrisk.datamodules.tabular.records import Records, by_class, by_year
from roadrisk.datamodules.tabular.source import TableSource

FEWEST_CRASHES = 5  # Of a class: one each to validate and to test, and a few to learn from.
_UNIT = " unit"  # No variable's name starts with a space.
THIN = 4  # Crashes of the rarest class that a split expects, below which it is stratified.


def _latest_years(rows: pl.DataFrame, fraction: float) -> list[int]:
    """As many of the latest years as come nearest to that share of the rows: at least one, and never all."""
    years = rows.group_by("year").len().sort("year", descending=True)
    if len(years) < 2 or rows["year"].has_nulls():
        found = by_year(rows).replace("in None", "without one")
        raise UserError(f"--data.split year needs a year in every row, and two years. Found: {found}.")
    distance = (years["len"].cum_sum() / len(rows) - fraction).abs()[:-1]
    return years["year"][: (distance.arg_min() or 0) + 1].to_list()


def split_rows(
    records: Records, source: TableSource, seed: int, folds: int = 1, seen: pl.Series | None = None
) -> list[dict[str, pl.DataFrame]]:
    """The rows of each split, for each fold. Groups that the starting weights have `seen` only train."""
    unit = pl.col("id" if source.split == "row" else "group")
    rows = records.rows.with_columns(pl.col("id").min().over(unit).alias(_UNIT))
    free = rows if seen is None else rows.filter(~pl.col("group").is_in(seen.implode()))
    # Each unit with its rarest class, by its first id.
    sized = free.select(_UNIT, "label", size=pl.col(_UNIT).n_unique().over("label")).sort("size", "label")
    kinds = dict(sized.unique(_UNIT, keep="first").select(_UNIT, pl.col("label").cast(pl.String)).iter_rows())
    plain, rarest = dict.fromkeys(kinds, ""), sized["size"][0] if len(sized) else 0
    # The test split is stratified last, so that recipes with different shares of validation test on the same rows.
    test_share = 1 / folds if folds > 1 else source.test_fraction or 1
    for share, val_kinds in ((min(source.val_fraction, test_share), plain), (test_share, kinds)):
        if source.split == "row" or rarest * share >= THIN:  # By row, as the papers draw.
            drawn = _draw(rows, plain, val_kinds, source, seed, folds)
            fewest = min(splits[name]["label"].n_unique() for splits in drawn for name in ("train", "val"))
            if fewest >= free["label"].n_unique():
                return drawn
    return _draw(rows, kinds, kinds, source, seed, folds)


def _draw(
    rows: pl.DataFrame, units: dict[str, str], val_kinds: dict[str, str], source: TableSource, seed: int, folds: int
) -> list[dict[str, pl.DataFrame]]:
    if folds > len(units):
        raise UserError(f"--folds {folds}: there are only {len(units)} crashes to test on.")
    if folds > 1:
        if source.split == "year":
            raise UserError("--folds draws its folds at random. Leave out it, or --data.split year.")
        tests = deal_folds(units, folds, seed)
    elif source.split == "year" and source.test_fraction:
        latest = rows.filter(pl.col("year").is_in(_latest_years(rows, source.test_fraction)))
        tests = [units.keys() & set(latest[_UNIT])]
    else:
        tests = [hold_out(units, source.test_fraction, seed)]

    result = []
    for test in tests:
        rest = {name: kind for name, kind in val_kinds.items() if name not in test}
        val = hold_out(rest, source.val_fraction * len(units) / max(len(rest), 1), seed)
        in_val, in_test = (pl.col(_UNIT).is_in(pl.Series(list(s), dtype=pl.String).implode()) for s in (val, test))
        splits = {"train": rows.filter(~in_val & ~in_test), "val": rows.filter(in_val)}
        splits |= {"test": rows.filter(in_test)} if test else {}
        result.append({name: some.drop(_UNIT) for name, some in splits.items()})
    return result


def check_classes(records: Records, splits: dict[str, pl.DataFrame], names: list[str]) -> None:
    """Every class must be there to be learnt and calibrated."""
    counts = {name: records.class_counts(rows) for name, rows in splits.items()}
    absent = [f"The {s} split has no row of the class {c}. " for s in names for c, n in counts[s].items() if not n]
    crashes = records.class_counts(records.rows.unique(["group", "label"]))
    rarest = min(crashes, key=crashes.__getitem__)
    if crashes[rarest] < FEWEST_CRASHES:
        found = by_class(records.class_counts(records.rows))
        raise UserError(
            f"{''.join(absent[:1])}There are too few rows of the class {rarest}: it is in {crashes[rarest]} crashes, "
            f"and training needs {FEWEST_CRASHES}. Rows by class: {found}.\n"
            "Add rows, or for your own table merge or leave out classes with --data.classes."
        )
    if absent:
        found = "\n".join(f"  {split}: {by_class(some)}" for split, some in counts.items())
        raise UserError(
            f"{absent[0]}\n{found}\nAdd rows, or change --data.val_fraction, --data.test_fraction or --seed."
        )
