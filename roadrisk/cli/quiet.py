"""Import this before Lightning, to keep libraries' advice about roadrisk's own choices off the terminal."""

import logging
import warnings

from roadrisk.cli import without_collections

for _message in (
    ".*torch.jit.script.* is deprecated",
    ".*does not have many workers",
    ".*LeafSpec",
    "`max_epochs` was not set",  # A model without epochs needs none.
    ".*Checkpoint directory .* exists and is not empty",
    ".*module.s. in eval mode at the start of training",
    ".*it is recommended to use `Trainer.devices=1",
    "`broadcast_buffers` is deprecated",  # torch 2.11 does not have its successor.
    "Grad strides do not match bucket view strides",
):
    warnings.filterwarnings("ignore", _message)

with without_collections():
    import lightning  # noqa: F401  (it resets its loggers' levels when imported)

for _name in ("lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.WARNING)
