"""What it costs to score a row."""

import time
from collections import Counter
from contextlib import ExitStack

import polars as pl
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from roadrisk.datamodules.tabular.datamodule import SCORING_ROWS
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.trees import Trees


def cost(module: SeverityModule, rows: pl.DataFrame) -> dict[str, float]:
    """Size, arithmetic and time of scoring on the CPU, in a batch. A tree's comparison counts as an operation."""
    x = torch.from_numpy(module.inputs.preprocessing.apply(rows.head(min(SCORING_ROWS, module.pass_rows))))
    module = module.cpu().eval()
    # With gradients on and oneDNN off, attention and LSTMs run as the plain products that the counter knows.
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        module(x[:1])
    seconds = []
    with torch.no_grad():
        for _ in range(3):
            started = time.perf_counter()
            module(x)
            seconds.append(time.perf_counter() - started)
    found = Counter(
        parameters=sum(p.numel() for p in module.network.parameters()), flops_per_row=counter.get_total_flops()
    )
    forests = [part for part in module.modules() if isinstance(part, Trees)]
    with torch.no_grad(), ExitStack() as hooks:
        for trees in forests:
            hooks.enter_context(trees.register_forward_pre_hook(lambda part, given: found.update(part.cost(*given))))
        if forests:
            module(x)
    return {**found, "ms_per_row": 1e3 * min(seconds) / len(x)}
