"""XGBoost alone."""

from typing import Any

import numpy as np
from torch import nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.training_rows import TrainingRows
from roadrisk.lightning_modules.severity.xgboost_module import XGBoostModule
from roadrisk.lightning_modules.severity.xgboost_network import Booster


class XGBoost(XGBoostModule, Estimator):
    """Boosted trees on the variables themselves."""

    TAKES_MISSING = True
    network: Booster

    def __init__(self, **kwargs: Any) -> None:
        self.follow_recipe("xgboost", kwargs)
        super().__init__(**kwargs)

    def build(self, inputs: TableSpec) -> nn.Module:
        return Booster()

    def finish(self, given: TrainingRows) -> None:
        self.boost(self.network, given, np.asarray)
