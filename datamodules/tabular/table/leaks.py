"""How much each input says about the outcome, and which give it away, alone or together."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise, product

import numpy as np
import polars as pl

from roadrisk.datamodules.tabular.table.evidence import ALONE, FOLDS, TOGETHER, Finding, Outcomes

BINS, MAX_CODES = 32, 100
# Sets are looked for in at most so many rows, among the strongest inputs.
SAMPLE, MOST_CROSSED, MOST_SUMMED = 20_000, 30, 40
# The best few differences take further terms, as long as each gains that much AUC.
EXTENDED, GAIN, REACH = 3, 0.02, 8
SUMS = [f"is {-REACH} or less", *(f"is {total}" for total in range(1 - REACH, REACH)), f"is {REACH} or more"]
Terms = tuple[tuple[str, int], ...]  # Inputs with their signs.


@dataclass
class Binned:
    """Each row's bin, and the bins in words. Missing has the last. `numbers` has the bins' values, if they are so."""

    bins: np.ndarray
    words: list[str]
    numbers: np.ndarray | None


def _binned(column: pl.Series) -> Binned:
    """A number with few values may be a code."""
    values = column.drop_nulls().unique().sort()
    if column.dtype.is_numeric() and len(values) > min(MAX_CODES, len(column) / 10):
        numbers = column.cast(pl.Float64).to_numpy()
        shares = np.linspace(0, 1, min(BINS, max(2, len(column) // 15)) + 1)
        edges = np.unique(np.nanquantile(numbers, shares, method="lower"))
        words = [f"is {edges[0]:g}", *(f"is over {low:g} and up to {high:g}" for low, high in pairwise(edges))]
        return Binned(np.searchsorted(edges, numbers), [*words, "is empty"], edges)
    if column.dtype.is_numeric():
        codes = np.searchsorted(values.to_numpy(), column.cast(pl.Float64).to_numpy())
    else:
        places = column.cast(pl.String).cast(pl.Enum(values.cast(pl.String))).to_physical()
        codes = places.cast(pl.Int64).fill_null(len(values)).to_numpy()
    words, parsed = [f"is {v:g}" if isinstance(v, float) else f"is {v}" for v in values], _numbers(values)
    return Binned(codes, [*words, "is empty"], None if parsed.has_nulls() else parsed.to_numpy())


def _numbers(column: pl.Series) -> pl.Series:
    return (column if column.dtype.is_numeric() else column.cast(pl.String)).cast(pl.Float64, strict=False)


def _alone(column: Binned, outcomes: Outcomes, classes: list[str], worse: list[str]) -> Finding:
    tallies, filled = outcomes.tally(column.bins, column.words), np.arange(len(column.words) - 1)
    told = {name: tally.told(ALONE) for name, tally in tallies.items()}
    # Of two classes each is told equally well, and the rarer shows it better.
    evidence = [told[n].evidence for n in sorted(told, key=lambda n: (-round(told[n].auc, 2), tallies[n].base))]
    evidence = [f"alone it {why}" for why in evidence if why]
    marks, nobody = {"is filled": filled} | ({column.words[i]: filled[[i]] for i in filled if len(filled) == 2}), None
    if column.numbers is not None and (zero := np.flatnonzero(column.numbers == 0)).size:
        marks["is above 0"] = np.flatnonzero(column.numbers > 0)
        nobody = int(zero[0]) if np.isin([1, 2, 3, 4], column.numbers).all() else None
    for tally in (tallies[name] for name in worse if name in tallies):
        evidence += [tally.ruled_out(marks), tally.certain(marks, nobody)]
    aucs = [told[name].auc for name in classes if name in told and tallies[name].yes.sum() >= FOLDS]
    return Finding(max([0.5, *aucs]), next(filter(None, evidence), None))


def _together(rows: pl.DataFrame, binned: Mapping[str, Binned], outcomes: Outcomes) -> dict[str, str]:
    """The evidence against each input of a pair whose values tell the outcome, or of a sum with signs that does."""
    crossed = [name for name in rows.columns if len(binned[name].words) <= BINS + 2][:MOST_CROSSED]
    numbers = {c.name: _numbers(c).fill_null(0).to_numpy() for c in rows if binned[c.name].numbers is not None}
    # Counts of people come first. Each may say nothing alone.
    summed = sorted(numbers, key=lambda name: np.median(numbers[name]) > REACH)[:MOST_SUMMED]

    def judge(what: str, bins: np.ndarray, words: list[str], *, is_sum: bool) -> Finding:
        tallies = outcomes.tally(bins, words).values()
        told = [tally.told(TOGETHER) for tally in tallies]
        spared = filter(None, (tally.ruled_out({}) for tally in tallies if is_sum))
        evidence = [*(one.evidence for one in told), *(f"rules the worse outcomes out; {why}" for why in spared)]
        return Finding(max([0.5, *(one.auc for one in told)]), next((f"{what} {e}" for e in evidence if e), None))

    @cache
    def pair(a: str, b: str) -> Finding:
        words = [f"{x} and the other {y}" for x, y in product(binned[a].words, binned[b].words)]
        return judge(
            f"with {b} beside it, {a}", binned[a].bins * len(binned[b].words) + binned[b].bins, words, is_sum=False
        )

    @cache
    def total(terms: Terms) -> Finding:
        bins = np.rint(sum(sign * numbers[name] for name, sign in terms)).clip(-REACH, REACH).astype(int) + REACH
        formula = " ".join(f"{'+' if sign > 0 else '-'} {name}" for name, sign in terms).removeprefix("+ ")
        return judge(formula, bins, SUMS, is_sum=True)

    def extended(terms: Terms, others: list[str]) -> list[Terms]:
        longer = [(*terms, term) for term in product(others, (1, -1)) if term[0] not in dict(terms)]
        best = max(longer, key=lambda some: total(some).auc, default=terms)
        return [best, *extended(best, others)] if total(best).auc > total(terms).auc + GAIN else []

    leaking: dict[str, str] = {}
    while True:  # Until nothing is left for a second refusal to find.
        left = [name for name in summed if name not in leaking]
        sums: list[Terms] = [
            ((a, 1), (b, -1)) for a, b in combinations(sorted(left, key=lambda n: -numbers[n].sum()), 2)
        ]
        sums += [
            more for terms in sorted(sums, key=lambda t: -total(t).auc)[:EXTENDED] for more in extended(terms, left)
        ]
        sets = [(list(dict(terms)), total(terms)) for terms in sums]
        sets += [([a, b], pair(a, b)) for a, b in combinations((name for name in crossed if name not in leaking), 2)]
        if not (sets := [(names, found) for names, found in sets if found.evidence]):
            return leaking
        names, clearest = min(sets, key=lambda some: (-round(some[1].auc, 2), len(some[0])))
        leaking |= dict.fromkeys(names, str(clearest.evidence))


def examine(
    rows: pl.DataFrame, names: list[str], values: np.ndarray, classes: Mapping[str, list[int]], shown: list[str]
) -> dict[str, Finding]:
    """`values` numbers each row's value of the target, `shown` words them, and `classes` lists each class's."""
    fold = rows["group"].rank("dense").to_numpy().astype(int) % FOLDS  # A crash's rows may share an outcome.
    order, first = (
        [value for some in classes.values() for value in some],
        {some[0]: n for n, some in classes.items() if some},
    )
    merged = {shown[value]: [value] for some in classes.values() if len(some) > 1 for value in some}
    worse = {f"{first.get(v, shown[v])}{' or worse' * (v != order[-1])}": order[i:] for i, v in enumerate(order) if i}
    outcomes, step = Outcomes(fold, values, merged | dict(classes) | worse), -(-len(rows) // SAMPLE)
    found, sampled = {}, {}
    for name in names:
        column = _binned(rows[name])
        found[name] = _alone(column, outcomes, list(classes), list(worse))
        sampled[name] = Binned(column.bins[::step].copy(), column.words, column.numbers)
    rest = sorted((name for name in names if not found[name].evidence), key=lambda name: -found[name].auc)
    for name, evidence in _together(rows[rest][::step], sampled, Outcomes(fold[::step], values[::step], worse)).items():
        found[name].evidence = evidence
    return found
