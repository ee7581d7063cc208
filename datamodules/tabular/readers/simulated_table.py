"""The embedded default: seeded crashes whose severity follows a known rule."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.source import SIMULATED_NOTE
from roadrisk.datamodules.tabular.records import Records, Variable
from roadrisk.datamodules.tabular.source import TableSource

CLASSES = ("slight", "serious", "fatal")
CUTS = (3.9, 6.6)  # On the hidden risk, between the classes.
CATEGORIES = {
    "light": ("Light conditions", {"Daylight": 0.6, "Darkness, lights lit": 0.2, "Darkness, no lighting": 0.2}),
    "motorcycle": ("Motorcycle involved", {"No": 0.8, "Yes": 0.2}),
    "overturned": ("Vehicle overturned", {"No": 0.8, "Yes": 0.2}),
    "weather": ("Weather", {"Fine": 0.7, "Rain": 0.2, "Snow": 0.05, "Fog": 0.05}),
    "sex_of_driver": ("Sex of driver", {"Male": 0.65, "Female": 0.35}),
    "season": ("Season", dict.fromkeys(["Spring", "Summer", "Autumn", "Winter"], 0.25)),
}
NUMBERS = {
    "speed_limit": "Speed limit",
    "age_of_driver": "Age of driver",
    "age_of_vehicle": "Age of vehicle",
    "hour": "Hour",
}
# The rule. No other variable has any effect.
RISK = {
    "speed_limit": (pl.col("speed_limit") - 20) * 0.07,
    "age_of_driver": (pl.col("age_of_driver") - 17) * 0.03,
    "light": (pl.col("light") == "Darkness, no lighting") * 1.5,
    "motorcycle": (pl.col("motorcycle") == "Yes") * 2.0,
    "overturned": (pl.col("overturned") == "Yes") * 1.5,
}


@dataclass
class SimulatedTable(TableSource):
    """Simulated crash records.

    Args:
        rows: Number of crashes.
        table_seed: Seed of the crashes.
    """

    rows: int = 6000
    table_seed: int = 0

    def read(self) -> Records:
        if self.root is not None:
            raise UserError("--data.root was given, but the dataset is simulated. Name its --dataset.")
        check_range("--data.rows", self.rows, 10, 10**7)
        check_range("--data.table_seed", self.table_seed, 0, 2**32)
        rng, n = np.random.default_rng(self.table_seed), self.rows
        columns = {name: rng.choice([*shares], n, p=[*shares.values()]) for name, (_, shares) in CATEGORIES.items()}
        rows = pl.DataFrame(columns).with_columns(
            speed_limit=rng.integers(2, 8, n) * 10,
            age_of_driver=rng.integers(17, 90, n),
            age_of_vehicle=pl.when(pl.Series(rng.random(n) > 0.2)).then(pl.Series(rng.integers(0, 20, n))),
            hour=rng.integers(0, 24, n),
            year=rng.integers(2016, 2021, n),
            id=pl.int_range(n).cast(pl.String),
        )
        risk = rows.select(pl.sum_horizontal(RISK.values())).to_series().to_numpy() + rng.logistic(size=n) - 1.2
        variables = [Variable(name, title) for name, title in NUMBERS.items()]
        variables += [Variable(name, title, tuple(shares)) for name, (title, shares) in CATEGORIES.items()]
        rows = rows.with_columns(label=np.searchsorted(CUTS, risk), group="id")
        namespace = f"simulated-table-seed{self.table_seed}-{n}"
        return Records(rows, variables, CLASSES, namespace, notes=[SIMULATED_NOTE], simulated=True)
