"""The run under audit. Each of its parts may be gone, and is asked for only by the checks that need it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from roadrisk.analysis.audit.findings import Finding, once
from roadrisk.analysis.audit.performance import Measured
from roadrisk.analysis.comparison.runs import Run
from roadrisk.core.errors import UserError, suggest
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.devices import default_device

T = TypeVar("T")
SAME_SCORE = 0.02  # Cached features are rounded to half precision, and hardware differs.


class Audited(Run):
    def __init__(self, path: Path, source: Callable[[], Any], by: Sequence[str]) -> None:
        """`source` gives the run's dataset, and `by` names the slices that were asked for."""
        super().__init__(path)
        self.source, self.by, self.model = once(source), by, Measured(self.table())
        self.modules = once(self._modules)

    def need_training(self) -> None:
        if "run" in self.about:
            raise UserError(f"this folder holds a test of {self.about['run']}, and not its model. Audit that run.")

    def _modules(self) -> list[Any]:
        """One per fold."""
        self.need_training()
        paths = RunFolder(self.path).best_checkpoints()
        return [checkpoints.load(path).requires_grad_(False).to(default_device()) for path in paths]

    def reading(self, read: Callable[[], T]) -> T:
        try:
            return read()
        except (UserError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"the run's data cannot be read. {cause} If it has moved, give --data.root.") from error

    def chosen(self, conditions: pl.DataFrame, usual: Sequence[str]) -> pl.DataFrame:
        """The usual conditions, and those that were asked for."""
        known = {name.lower(): name for name in conditions.columns}
        for name in (name for name in self.by if name.lower() not in known):
            raise UserError(f"--by {name} is not known of this data. {suggest(name, known.values()) if known else ''}")
        return conditions.select(list(dict.fromkeys([*usual, *(known[name.lower()] for name in self.by)])))


def repeats(gaps: pl.Series, unit: str) -> Finding:
    """From how far each new score lies from its stored one, which is null where there is none."""
    changed = int((gaps > SAME_SCORE).fill_null(True).sum())
    evidence = [{f"{unit}_scored_again": len(gaps), "changed": changed, "largest_change": gaps.max()}]
    if not changed:
        return Finding("clear", f"Yes. The checkpoint gives them again on {len(gaps):,} {unit}.", evidence)
    answer = (
        f"No. {changed:,} of {len(gaps):,} {unit} get another score, so the data, the checkpoint or the predictions "
        "have changed since the run. The checks that read data describe it as it is now."
    )
    return Finding("problem", answer, evidence)
