"""For a severity model of your own."""

from roadrisk.lightning_modules.severity.base import SeverityModule, TableSpec
from roadrisk.lightning_modules.severity.one_hot import OneHot

__all__ = ["OneHot", "SeverityModule", "TableSpec"]
