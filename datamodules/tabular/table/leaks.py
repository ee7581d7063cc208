"""The leak guard: how much each input says about the outcome, and which give it away, alone or together.

The evidence is in the rows' bins. No rule looks at a name.
"""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise, product

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.table.cells import Cells
from roadrisk.datamodules.tabular.table.classes import Target
from roadrisk.datamodules.tabular.table.inputs import Input

FOLDS = 5
# An AUC that is refused, where there are enough rows to be sure of the second; and a Matthews correlation. The speed
# of impact, the strongest honest input in real tables, has 0.8. Honest inputs add up, so several must reach more.
ALONE, TOGETHER = (0.95, 0.88, 0.85), (0.98, 0.95, 0.9)
RARELY, COMMON = 0.01, 0.05  # Of the rows that were expected; and of all rows.
MANY_ROWS, FEW_ROWS = 150, 12
# For a pattern among all columns, values and classes; and for one value that is known beforehand.
CHANCE, CHANCE_OF_ONE = 1e-7, 1e-4

BINS, MAX_CODES = 32, 100
# Sets are looked for in at most so many rows, among the strongest inputs.
SAMPLE, MOST_CROSSED, MOST_SUMMED = 20_000, 30, 40
# The best few differences take further terms, as long as each gains that much AUC.
EXTENDED, GAIN, REACH = 3, 0.02, 8
SUMS = [f"is {-REACH} or less", *(f"is {total}" for total in range(1 - REACH, REACH)), f"is {REACH} or more"]
Terms = tuple[tuple[str, int], ...]  # Inputs with their signs.


@dataclass
class Finding:
    auc: float  # Cross-validated, for the outcome that is told best.
    evidence: str | None


def _auc(score: np.ndarray, yes: np.ndarray, no: np.ndarray) -> float:
    """Of cells that each hold `yes` and `no` rows with one score."""
    rank = np.unique(score, return_inverse=True)[1].ravel()
    yes, no = np.bincount(rank, yes.ravel()), np.bincount(rank, no.ravel())
    return float((yes * (no.cumsum() - no / 2)).sum() / (yes.sum() * no.sum()))


def _auc_error(auc: float, yes: int, no: int) -> float:
    """Hanley and McNeil's standard error, with the rarer side as the cases."""
    few, many = sorted((yes, no))
    spread = auc * (1 - auc) + (few - 1) * (auc / (2 - auc) - auc**2) + (many - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return math.sqrt(spread / (few * many))


@dataclass
class Tally:
    """`yes` of the `rows` (folds, bins) have the outcome. `words` says what a bin's rows hold."""

    outcome: str
    yes: np.ndarray
    rows: np.ndarray
    words: list[str]

    @property
    def base(self) -> float:
        return self.yes.sum() / self.rows.sum()

    def _where(self, words: str, yes: int, rows: int) -> str:
        return f"where it {words}, {yes:,} of {rows:,} rows are {self.outcome}, against {self.base:.0%} overall"

    def told(self, bars: tuple[float, float, float]) -> Finding:
        """How well the bins tell the outcome. Each fold is told by the others."""
        yes, rows, total, cases = self.yes, self.rows, int(self.rows.sum()), int(self.yes.sum())
        share = (yes.sum(0) - yes + cases / total) / (rows.sum(0) - rows + 1)
        auc, said = _auc(share, yes, rows - yes), share > 0.5
        hits, calls = int(yes[said].sum()), int(rows[said].sum())
        spread = math.sqrt(calls * cases * (total - calls) * (total - cases))
        correlation = (hits * total - calls * cases) / spread if spread else 0
        orders = math.lgamma(total + 1) - math.lgamma(cases + 1) - math.lgamma(total - cases + 1)
        restates = correlation >= bars[2] and orders > -math.log(CHANCE)
        if not (restates or auc >= max(bars[0], bars[1] + 2 * _auc_error(bars[1], cases, total - cases))):
            return Finding(auc, None)
        best = int(np.argmax(yes.sum(0) - rows.sum(0) * cases / total))
        where = self._where(self.words[best], yes[:, best].sum(), rows[:, best].sum())
        return Finding(auc, f"tells {self.outcome} from the rest with a cross-validated AUC of {auc:.2f}; {where}")

    def ruled_out(self, marks: Mapping[str, np.ndarray]) -> str | None:
        """A common value, or one of the sets of bins in `marks`, that the outcome never has: 0 persons injured.

        An honest input falls by steps, so its safest value is held against the next safest, and not against the mean.
        """
        yes, rows = (np.append(c.sum(0), [c[:, bins].sum() for bins in marks.values()]) for c in (self.yes, self.rows))
        common, clear = rows >= COMMON * self.rows.sum(), yes <= RARELY * self.base * rows
        nearest = np.min(yes[common & ~clear] / rows[common & ~clear], initial=self.base)
        found = common & (yes <= RARELY * nearest * rows) & (rows * math.log1p(-nearest) < math.log(CHANCE))
        best = int(np.argmax(rows * found))
        return self._where([*self.words, *marks][best], int(yes[best]), int(rows[best])) if found.any() else None

    def certain(self, marks: Mapping[str, np.ndarray], nobody: int | None) -> str | None:
        """A value that only the outcome has, such as a date of death.

        Fewer rows do for the `marks`, the sets of bins in which such columns say yes, and for the bin in which a count
        of people is 0: where nobody is unhurt, somebody is hurt.
        """
        yes, rows, base = self.yes.sum(0), self.rows.sum(0), self.base
        many = (yes >= (1 - RARELY) * rows) & (rows >= MANY_ROWS) & (yes >= COMMON * yes.sum()) & (base < 0.75)
        found = [(self.words[i], yes[i], rows[i]) for i in np.flatnonzero(many)]
        for words, bins in marks.items():
            cases, count = yes[bins].sum(), rows[bins].sum()
            if count >= FEW_ROWS and count - cases <= RARELY * (1 - base) * count and base**cases < CHANCE:
                found.append((words, cases, count))
        if nobody is not None and base < 0.25 and yes[nobody] >= (1 - RARELY) * rows[nobody]:
            found += [("is 0", yes[nobody], rows[nobody])] if base ** yes[nobody] < CHANCE_OF_ONE else []
        return self._where(*max(found, key=lambda some: some[2])) if found else None


@dataclass
class Outcomes:
    """Each row's fold and its value of the target, and the values that make up each outcome."""

    fold: np.ndarray
    values: np.ndarray
    members: Mapping[str, list[int]]

    def tally(self, bins: np.ndarray, words: list[str]) -> dict[str, Tally]:
        """For each outcome that some rows have, and others do not."""
        shape = (FOLDS, len(words), 1 + max(self.values.max(), *map(max, self.members.values())))
        cells = (self.fold * shape[1] + bins) * shape[2] + self.values
        counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
        rows, cases = counts.sum(2), {outcome: counts[..., some].sum(2) for outcome, some in self.members.items()}
        return {name: Tally(name, yes, rows, words) for name, yes in cases.items() if 0 < yes.sum() < len(bins)}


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
        bins = binned[a].bins * len(binned[b].words) + binned[b].bins
        return judge(f"with {b} beside it, {a}", bins, words, is_sum=False)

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
        largest_first = sorted(left, key=lambda name: -numbers[name].sum())
        sums: list[Terms] = [((a, 1), (b, -1)) for a, b in combinations(largest_first, 2)]
        best = sorted(sums, key=lambda terms: -total(terms).auc)[:EXTENDED]
        sums += [more for terms in best for more in extended(terms, left)]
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
    order = [value for some in classes.values() for value in some]
    first = {some[0]: name for name, some in classes.items() if some}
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


def guard(where: str, outcome: Cells, records: Records, dropped: list[str], allowed: list[str]) -> list[str]:
    """Stop at an input that gives the outcome away. Otherwise give notes on how strong each is."""
    target, classes = Target(outcome), records.schema["classes"]
    if len(target.counts) > BINS:  # Too many to tell apart, so only the classes are.
        values, shown = records.rows["label"].to_numpy(), list(classes)
        members = {f"class {name}": [label] for label, name in enumerate(classes)}
    else:
        index = {word: i for i, word in enumerate(target.counts)}
        values = target.cells.spread(target.cells.words.replace_strict(index)).to_numpy()
        members = {f"class {name}": [index[w] for w in words if w in index] for name, words in classes.items()}
        shown = [f"{target.cells.name} {target.shown[word]}" for word in index]
    columns = {name: plain["column"] for plain in records.schema["inputs"] for name in Input(**plain).names}
    found = examine(records.rows, list(columns), values, members, shown)
    ranked = sorted(found, key=lambda name: -found[name].auc)
    leaking = {columns[name]: found[name].evidence for name in ranked if found[name].evidence}
    if refused := [name for name in leaking if name not in allowed]:
        evidence = "".join(f"\n  {name}: {leaking[name]}." for name in refused)
        quoted = ([f'"{name}"' if "," in name else name for name in (*given, *refused)] for given in (dropped, allowed))
        drop, allow = (shlex.quote(",".join(names)) for names in quoted)
        raise UserError(
            f"{where}: these columns give {target.cells.name} away.{evidence}\n"
            f"Leave them out with --data.drop {drop}. If they are known before the outcome is, keep them with "
            f"--data.allow {allow}."
        )
    notes = [f"ALLOWED, though it gives the outcome away: {name}: {why}." for name, why in leaking.items()]
    strengths = ", ".join(f"{name} {found[name].auc:.2f}" for name in ranked)
    return [*notes, f"Inputs, strongest first, with the AUC of each alone for its best class: {strengths}."]
