"""For a table dataset of your own."""

from roadrisk.datamodules.tabular.records import Records, Variable
from roadrisk.datamodules.tabular.source import TableSource

__all__ = ["Records", "TableSource", "Variable"]
