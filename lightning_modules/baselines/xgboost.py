"""XGBoost alone."""

from typing import Any

import numpy as np

from roadrisk.lightning_modules.severity.base import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.training_rows import Lesson
from roadrisk.lightning_modules.severity.xgboost_module import Boosting
from roadrisk.lightning_modules.severity.xgboost_network import Booster


class XGBoost(Boosting, Estimator):
    """Boosted trees on the variables themselves."""

    TAKES_MISSING = True
    network: Booster

    def __init__(self, inputs: TableSpec, **kwargs: Any) -> None:
        super().__init__(inputs, **kwargs)
        self.network = Booster()

    def finish(self, lesson: Lesson) -> None:
        self.boost(self.network, lesson, np.asarray)
