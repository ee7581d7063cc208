"""Whether the rows' bins, of one input or of several, give the outcome away. No rule looks at a name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

FOLDS = 5
# An AUC that is refused, where there are enough rows to be sure of the second; and a Matthews correlation. The speed
# of impact, the strongest honest input in real tables, has 0.8. Honest inputs add up, so several must reach more.
ALONE, TOGETHER = (0.95, 0.88, 0.85), (0.98, 0.95, 0.9)
RARELY, COMMON = 0.01, 0.05  # Of the rows that were expected; and of all rows.
MANY_ROWS, FEW_ROWS = 150, 12
# For a pattern among all columns, values and classes; and for one value that is known beforehand.
CHANCE, CHANCE_OF_ONE = 1e-7, 1e-4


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
