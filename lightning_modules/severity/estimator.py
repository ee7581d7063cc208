"""The base of severity models that have no gradient descent."""

from typing import Any

from roadrisk.lightning_modules.severity.base import SeverityModule, TableSpec


class Estimator(SeverityModule):
    """Fitted all at once, in `finish`."""

    DESCENDS, STAGED = False, True
    deep_shap, one_thread = False, True

    def __init__(self, inputs: TableSpec, **kwargs: Any) -> None:
        # Naming the optimiser's options here takes them off the command line.
        super().__init__(
            inputs,
            monitor="loss",
            lr=0,
            lr_scales=None,
            weight_decay=0,
            schedule="constant",
            patience=1,
            keep="last",
            **kwargs,
        )
