"""For a severity model of your own."""

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.one_hot import OneHot

__all__ = ["OneHot", "SeverityModule", "TableSpec"]
