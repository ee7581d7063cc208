"""A model that ends its process after one optimiser step, so that the process's time is the time to get there."""

import os
from typing import Any

from roadrisk.lightning_modules.ear.module import EAR


class FirstStep(EAR):
    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step:
            os._exit(0)
